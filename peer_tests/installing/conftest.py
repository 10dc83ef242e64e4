import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from accounts import Shell

# An empty /run also keeps `systemctl` from reaching a systemd that really runs here.
_MOUNTS = """
set -e
mount -t tmpfs layers "$0"
mkdir -m 755 "$0/upper" "$0/work"
mount -t overlay -o "lowerdir=/etc,upperdir=$0/upper,workdir=$0/work" overlay /etc
for directory in /opt /run /usr/local/bin /var/lib; do
    mount -t tmpfs -o mode=755 empty "$directory"
done
echo mounted
exec cat
"""


@dataclass(frozen=True)
class Machine:
    """This machine in a mount namespace, where what an installation changes is thrown away."""

    pid: int

    @property
    def prefix(self):
        return "nsenter", f"--target={self.pid}", "--mount"

    def shell(self, account):
        """As after logging in."""
        return Shell(account, {"PATH": "/usr/local/bin:/usr/bin:/bin"}, self.prefix)

    def path(self, path):
        """For a path with no absolute link in it, which would lead back out."""
        return Path(f"/proc/{self.pid}/root{path}")


@pytest.fixture
def machine(public_installation, accounts, public_path, tmp_path):
    if subprocess.call(["unshare", "--mount", "true"]):
        pytest.skip("this root may not make a mount namespace")
    command = ["unshare", "--mount", "--propagation=private", "sh", "-c", _MOUNTS, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("tmpfs and overlay file systems cannot be mounted here")
        machine = Machine(holder.pid)
        yield machine
        for account in (accounts.root, accounts.alice):
            shell = public_installation.shell(account, machine.prefix)
            shell.run("batchyard", "down", "--kill", check=account is accounts.root)


@pytest.fixture
def _systemd():
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
