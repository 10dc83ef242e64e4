"""Checks that an instance can serve every user of this machine safely."""

import os
import shlex
import stat
import subprocess
import sys
from glob import glob
from pathlib import Path

from batchyard import interpreter
from batchyard.home import Home
from batchyard.model.errors import Code, RefusalError

_NOBODY = 65534
_PLACE = "/opt/batchyard"


def require_shareable(home: Home) -> None:
    if os.geteuid() != 0:
        raise RefusalError("only root can run a shared instance", Code.FORBIDDEN)
    _require_safe_place(home)
    if not _others_can_run(sys.executable, "import batchyard.relay, batchyard.cli.application"):
        cause = f"other accounts cannot run {sys.executable}, or read {interpreter.PACKAGE_PARENT}."
        raise RefusalError("\n".join([cause, *_way_out()]))


def _require_safe_place(home: Home) -> None:
    """Root and every user run what is in there, so nobody else may be able to replace it."""
    given, real = Path(home.path), Path(os.path.realpath(home.path))
    above = [*given.parents, *real.parents]
    for path in (given, *above, Path(home.bin)):
        if not path.exists():
            continue
        status = path.stat()
        guarded = path in above and status.st_mode & stat.S_ISVTX
        if status.st_uid or path.lstat().st_uid or (status.st_mode & 0o022 and not guarded):
            fault = f"others than root may change {path}"
        elif path in above and not status.st_mode & stat.S_IXOTH:
            fault = f"other accounts cannot enter {path}"
        else:
            continue
        raise RefusalError(f"a shared instance cannot be in {home.path}: {fault}")


def _others_can_run(python: str, source: str) -> bool:
    try:
        result = subprocess.run(
            [python, "-I", "-c", source],
            user=_NOBODY,
            group=_NOBODY,
            extra_groups=[],
            cwd="/",
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except (PermissionError, FileNotFoundError):
        return False
    return result.returncode == 0


def _way_out() -> list[str]:
    """Lines to print. Those that are indented can be typed as they are."""
    python, source = _public_python(), _installation_source()
    install = [
        f"{shlex.quote(python or 'PYTHON')} -m venv {_PLACE}",
        f"{_PLACE}/bin/pip install {shlex.quote(source or 'SOURCE')}",
    ]
    lines = [
        "Install Batchyard where every account can read it. As root:",
        f"  (umask 022 && {' && '.join(install)})",
        f"  {_PLACE}/bin/batchyard up --shared",
    ]
    if python is None:
        lines.append("PYTHON is a Python 3.11 or later that all can run: install your system's.")
    if source is None:
        lines.append("SOURCE is the path of Batchyard's checkout or wheel.")
    return [*lines, "On Debian and Ubuntu, the first line needs the package python3-venv."]


def _public_python() -> str | None:
    check = "import sys, venv; sys.exit(sys.version_info < (3, 11))"
    system = ["/usr/bin/python3", *sorted(glob("/usr/bin/python3.[1-9][0-9]"), reverse=True)]
    candidates = [*system, interpreter.BARE_PYTHON]
    return next((python for python in candidates if _others_can_run(python, check)), None)


def _installation_source() -> str | None:
    """What pip was given for this installation, if it recorded that and it is still there."""
    import json
    from importlib import metadata
    from urllib.parse import unquote, urlsplit

    try:
        record = json.loads(metadata.distribution("batchyard").read_text("direct_url.json") or "")
        address: str = record["url"]
        parts = urlsplit(address)
        if parts.scheme == "file" and not os.path.exists(unquote(parts.path)):
            return None
        if version := record.get("vcs_info"):
            return f"{version['vcs']}+{address}@{version['commit_id']}"
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return None
    return unquote(parts.path) if parts.scheme == "file" else address
