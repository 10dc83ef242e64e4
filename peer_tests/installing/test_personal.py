"""An instance of an ordinary user, with no configuration, cgroup or $USER."""

import os
import socket

from batchyard.home import host_name


def test_a_first_job_needs_nothing(machine, public_installation, accounts):
    alice = public_installation.shell(accounts.alice, machine.prefix)
    home = accounts.alice.home / ".local/state/batchyard" / host_name()
    alice.run("batchyard", "up")
    line = f'eval "$(batchyard env)" && test "$(command -v sbatch)" = {home}/bin/sbatch'
    alice.run("sh", "-c", f"{line} && sbatch --wait --wrap hostname")

    assert (accounts.alice.home / "slurm-1.out").read_text() == f"{socket.gethostname()}\n"
    status = alice.view("status")
    assert (status["home"], status["shared"]) == (str(home), False)
    assert os.stat(f"/proc/{status['server_pid']}").st_uid == accounts.alice.uid
    shown = alice.run("batchyard", "status").stdout
    assert {"wall time", "memory", "CPUs"} <= status["enforced"].keys()
    assert [text for text in status["enforced"].values() if text not in shown] == []


def test_others_cannot_use_a_personal_instance(public_installation, accounts, public_path):
    home = public_path / "instance"
    home.mkdir(0o755)
    os.chown(home, accounts.alice.uid, accounts.alice.gid)
    alice, bob, root = (
        public_installation.shell(account).setting(BATCHYARD_HOME=home)
        for account in (accounts.alice, accounts.bob, accounts.root)
    )
    try:
        alice.run("batchyard", "up")
        assert "Permission denied" in bob.refusal("batchyard", "jobs")
        assert "Permission denied" in bob.refusal(home / "bin/qsub", input="true")
        # Root's files in it would lock its owner out.
        assert "another user" in root.refusal("batchyard", "up")
        assert "others than root may change" in root.refusal("batchyard", "up", "--shared")
        assert "only root" in alice.refusal("batchyard", "up", "--shared")
        assert alice.view("jobs", "--all") == []
    finally:
        alice.run("batchyard", "down", "--kill")
