"""The `batchyard` command. People call it in loops, so each command imports only what it uses."""

import gc
import os
import sys


def main() -> int:
    if sys.platform != "linux":
        sys.exit("batchyard: Batchyard runs only on Linux; use WSL, a container or a Linux host.")
    gc.disable()  # Imports make no garbage, and looking for it takes a tenth of a short command.
    _undo_locale_coercion()
    try:
        from batchyard.cli.application import execute

        return execute(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()  # Nor is it worth a look on the way out.


def _undo_locale_coercion() -> None:
    """In the C locale Python sets `LC_CTYPE`, which would change what a job's programs do."""
    if os.environ.get("LC_CTYPE") != "C.UTF-8":
        return
    try:
        with open("/proc/self/environ", "rb") as file:
            _, found, rest = (b"\0" + file.read()).partition(b"\0LC_CTYPE=")
    except OSError:
        return
    if found:
        os.environb[b"LC_CTYPE"] = rest.partition(b"\0")[0]
    else:
        del os.environ["LC_CTYPE"]
