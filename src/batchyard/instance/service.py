"""Installs an instance as a systemd service, and its commands on the PATH."""

import os
import shutil
import subprocess
import sys

from batchyard.home import SHARED_HOME, Home
from batchyard.instance import control, layout
from batchyard.model.errors import RefusalError
from batchyard.protocol.requests import Declare

UNIT = "batchyard.service"
_SYSTEM_UNITS = "/etc/systemd/system"
_SYSTEM_COMMANDS = "/usr/local/bin"


def unit_text(home: Home, system: bool) -> str:
    command = " ".join(
        map(_quoted, [sys.executable, "-P", "-m", "batchyard", "up", "--foreground"])
    )
    return f"""\
[Unit]
Description=Batchyard batch workload manager
After=remote-fs.target nss-user-lookup.target network-online.target
RequiresMountsFor={_quoted(home.path)}

[Service]
Environment={_quoted(f"BATCHYARD_HOME={home.path}")}
ExecStart={command}
ExecReload=kill -HUP $MAINPID
Restart=on-failure
RestartSec=2
# Jobs are in this unit's cgroup too: they must outlive a restart, and one another.
KillMode=process
OOMPolicy=continue
Delegate=yes
TasksMax=infinity

[Install]
WantedBy={"multi-user.target" if system else "default.target"}
"""


def install(home: Home, declaration: Declare, shared: bool = False) -> str:
    """A shared instance becomes a system service; a personal one, a service of its user."""
    shared = shared or home.is_shared
    if not shutil.which("systemctl"):
        raise RefusalError("this machine has no systemd; have its init run `up --foreground`")
    if shared and Home(SHARED_HOME).is_shared and not _same(SHARED_HOME, home.path):
        raise RefusalError(f"another shared instance is installed, in {SHARED_HOME}")
    control.up(home, declaration, shared)
    configuration = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    units = _SYSTEM_UNITS if shared else f"{configuration}/systemd/user"
    commands = _SYSTEM_COMMANDS if shared else os.path.expanduser("~/.local/bin")
    try:
        os.makedirs(units, exist_ok=True)
        layout.write_atomically(f"{units}/{UNIT}", unit_text(home, shared), 0o644)
        if shared and not _same(SHARED_HOME, home.path):
            os.symlink(home.path, SHARED_HOME)
        notes = _link_commands(home, commands)
    except OSError as error:
        raise RefusalError(f"cannot write {error.filename}: {error.strerror}") from None
    scope = [] if shared else ["--user"]
    _systemctl(*scope, "enable", UNIT)
    if os.path.isdir("/run/systemd/system"):
        control.down(home)  # The daemons move into the unit, and jobs run on meanwhile.
        _systemctl(*scope, "daemon-reload")
        _systemctl(*scope, "restart", UNIT)
        control.await_service(home)
    else:
        notes.append("systemd is not running here, so the unit takes over at the next boot.")
    if not shared:
        notes.append("To keep it running while you are logged out: loginctl enable-linger")
    return "\n".join([f"Enabled {units}/{UNIT}; the commands are in {commands}.", *notes])


def _link_commands(home: Home, directory: str) -> list[str]:
    """A command that is already there is never replaced."""
    os.makedirs(directory, exist_ok=True)
    notes = []
    for name in layout.command_names():
        link, target = f"{directory}/{name}", f"{home.bin}/{name}"
        if not os.path.lexists(link):
            if hidden := shutil.which(name, path=os.defpath):
                notes.append(f"{link} now comes before {hidden}.")
            os.symlink(target, link)
        elif not _same(link, target):
            notes.append(f"{link} exists, and was left as it is.")
    return notes


def _systemctl(*arguments: str) -> None:
    result = subprocess.run(["systemctl", *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        raise RefusalError(f"systemctl {' '.join(arguments)} failed: {result.stderr.strip()}")


def _same(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _quoted(word: str) -> str:
    """As systemd.syntax(7) and systemd.unit(5) read it."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + escaped.replace("\n", "\\n") + '"'
