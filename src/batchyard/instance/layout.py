"""Makes an instance's directories, and the commands in its `bin`."""

import os
import shlex
import sys

from batchyard import interpreter
from batchyard.dialects.registry import COMMAND_NAMES
from batchyard.home import Home
from batchyard.model.errors import RefusalError

_LONGEST_SHEBANG = 127


def prepare(home: Home, shared: bool) -> None:
    if os.path.isdir(home.state) and os.stat(home.state).st_uid != os.geteuid():
        raise RefusalError(f"the instance in {home.path} belongs to another user")
    os.makedirs(home.path, 0o700, exist_ok=True)
    if shared:
        os.chmod(home.path, 0o755)
        open(home.shared_marker, "a").close()
    listed, passable = (0o755, 0o711) if shared else (0o700, 0o700)
    modes = {home.state: 0o700, home.locks: 0o700, home.run: listed, home.bin: listed}
    for directory, mode in (modes | {home.spool: passable, home.logs: passable}).items():
        os.makedirs(directory, mode, exist_ok=True)
        os.chmod(directory, mode)
    os.makedirs(home.etc, listed, exist_ok=True)


def command_names() -> list[str]:
    return ["batchyard", *(name for names in COMMAND_NAMES.values() for name in names)]


def write_commands(home: Home) -> None:
    os.makedirs(home.path, 0o700, exist_ok=True)
    os.makedirs(home.bin, exist_ok=True)
    for name in command_names():
        if name == "batchyard":
            text = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m batchyard "$@"\n'
        else:
            text = _relay_script(interpreter.bare_source("batchyard.relay", name, home.path))
        write_atomically(f"{home.bin}/{name}", text, 0o755)


def write_atomically(path: str, text: str, mode: int) -> None:
    """So that a command that is being called meanwhile is never half written."""
    draft = f"{path}.{os.urandom(4).hex()}.new"
    with open(draft, "xb") as file:
        file.write(os.fsencode(text))
    os.chmod(draft, mode)
    os.replace(draft, path)


def _relay_script(source: str) -> str:
    python = interpreter.BARE_PYTHON
    if len(python) + 6 <= _LONGEST_SHEBANG and python.isascii() and len(python.split()) == 1:
        return f"#!{python} -IS\n{source}\n"
    return f'#!/bin/sh\nexec {shlex.join([python, "-IS", "-c", source])} "$@"\n'
