"""Checks that an instance can serve every user of this machine safely."""

import os
import stat
import subprocess
import sys
from pathlib import Path

from batchyard import interpreter
from batchyard.home import Home
from batchyard.model.errors import Code, RefusalError

_NOBODY = 65534
_WAY_OUT = """\
Install Batchyard where every account can read it, for example:
  (umask 022; /usr/bin/python3 -m venv /opt/batchyard; /opt/batchyard/bin/pip install SOURCE)
  /opt/batchyard/bin/batchyard up --shared
where SOURCE is Batchyard's checkout or wheel. On Debian, the first line needs python3-venv."""


def require_shareable(home: Home) -> None:
    if os.geteuid() != 0:
        raise RefusalError("only root can run a shared instance", Code.FORBIDDEN)
    _require_safe_place(Path(home.path).resolve())
    if not _others_can_run():
        cause = f"other accounts cannot run {sys.executable}, or read {interpreter.PACKAGE_PARENT}"
        raise RefusalError(f"{cause}.\n{_WAY_OUT}")


def _require_safe_place(home: Path) -> None:
    for directory in (home, *home.parents):
        if not directory.exists():
            continue
        status = directory.stat()
        sticky = directory != home and status.st_mode & stat.S_ISVTX
        if status.st_uid != 0 or (status.st_mode & 0o022 and not sticky):
            raise RefusalError(f"a shared instance cannot be in {directory}: others may change it")
        if directory != home and not status.st_mode & stat.S_IXOTH:
            raise RefusalError(
                f"a shared instance cannot be in {directory}: others cannot enter it"
            )


def _others_can_run() -> bool:
    check = "import msgspec, batchyard.relay"
    try:
        result = subprocess.run(
            [sys.executable, "-I", "-c", check],
            user=_NOBODY,
            group=_NOBODY,
            extra_groups=[],
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except PermissionError:
        return False
    return result.returncode == 0
