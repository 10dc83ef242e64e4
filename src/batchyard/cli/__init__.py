"""The `batchyard` command. People call it in loops, so each command imports only what it uses."""

import gc
import sys


def main() -> int:
    if sys.platform != "linux":
        sys.exit("batchyard: Batchyard runs only on Linux; use WSL, a container or a Linux host.")
    gc.disable()  # Imports make no garbage, and looking for it takes a tenth of a short command.
    try:
        from batchyard.cli.application import execute

        return execute(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()  # Nor is it worth a look on the way out.
