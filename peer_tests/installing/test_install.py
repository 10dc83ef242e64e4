"""`up --install`, in a mount namespace where no systemd runs."""

import os
import socket

import pytest
from support import eventually

pytestmark = pytest.mark.usefixtures("_systemd")

UNIT = "/etc/systemd/system/batchyard.service"
# Does what systemd would with this unit: runs its commands, and signals only the main process.
SYSTEMCTL = f"""#!/bin/sh -e
echo "$*" >> /run/calls
value() {{ sed -n "s/^$1=//p" {UNIT}; }}
case $1 in
restart)
    if test -e /run/broken; then echo "Job failed." >&2; exit 1; fi
    if test -e /run/main; then
        kill "$(cat /run/main)" 2>/dev/null || true
        while grep -qs foreground "/proc/$(cat /run/main)/cmdline"; do sleep 0.02; done
    fi
    eval "exec setsid env -i -C / $(value Environment) $(value ExecStart)" >/dev/null 2>&1 &
    echo $! > /run/main ;;
reload) eval "env -i -C / $(value Environment) $(value ExecReload)" ;;
esac
"""


def test_the_unit_is_sound_and_every_user_has_the_commands(machine, public_installation, accounts):
    root = public_installation.shell(accounts.root, machine.prefix)
    machine.path("/usr/local/bin/qdel").write_text("the site's own")
    said = root.run("sh", "-c", "umask 077; batchyard up --shared --install --cpus 3").stdout

    verified = root.run("systemd-analyze", "verify", UNIT)
    assert "batchyard" not in verified.stdout + verified.stderr
    assert root.run("systemctl", "is-enabled", "batchyard").stdout == "enabled\n"
    lines = machine.path(UNIT).read_text().splitlines()
    assert {"Delegate=yes", "KillMode=process", "WantedBy=multi-user.target"} <= set(lines)
    assert any(line.startswith("After=") and "remote-fs.target" in line for line in lines)
    assert "/usr/local/bin/qdel exists" in said
    assert machine.path("/usr/local/bin/qdel").read_text() == "the site's own"

    alice = machine.shell(accounts.alice)
    assert alice.run("sh", "-c", "command -v sbatch").stdout == "/usr/local/bin/sbatch\n"
    alice.run("sbatch", "--wait", "--wrap", "id -un")
    assert (accounts.alice.home / "slurm-1.out").read_text() == f"{accounts.alice.name}\n"
    assert alice.view("status")["home"] == "/var/lib/batchyard"
    assert [node["cpus"] for node in alice.view("nodes")] == [3]


def test_the_unit_takes_over_and_restarts_with_jobs_running(machine, public_installation, accounts):
    machine.path("/run/systemd/system").mkdir(parents=True)
    machine.path("/usr/local/bin/systemctl").write_text(SYSTEMCTL)
    machine.path("/usr/local/bin/systemctl").chmod(0o755)
    root, alice = map(machine.shell, (accounts.root, accounts.alice))
    command = public_installation.path / "bin/batchyard"
    root.run(command, "up", "--shared")
    script = "echo start; until test -e go; do sleep 0.05; done"
    alice.run(command, "submit", "--", "sh", "-c", script)
    eventually(lambda: alice.run(command, "logs", 1).stdout)

    machine.path("/run/broken").touch()
    assert "Job failed." in root.refusal(command, "up", "--shared", "--install")
    servers = {alice.view("status")["server_pid"]}
    machine.path("/run/broken").unlink()
    root.run(command, "up", "--shared", "--install")
    servers.add(alice.view("status")["server_pid"])
    root.run("systemctl", "restart", "batchyard")
    servers.add(alice.view("status")["server_pid"])
    machine.path("/var/lib/batchyard/etc/batchyard.toml").write_text("[queues.later]")
    root.run("systemctl", "reload", "batchyard")

    assert len(servers) == 3
    assert "later" in [queue["name"] for queue in alice.view("queues")]
    calls = machine.path("/run/calls").read_text()
    assert "enable batchyard.service\ndaemon-reload\nrestart batchyard.service\n" in calls
    (accounts.alice.home / "go").touch()
    alice.run("batchyard", "wait", 1)
    assert alice.run("batchyard", "logs", 1).stdout == "start\n"


def test_an_instance_elsewhere_is_found_and_a_second_is_refused(
    machine, public_installation, accounts
):
    root = public_installation.shell(accounts.root, machine.prefix)
    install = ("batchyard", "up", "--shared", "--install")
    assert "plainer path" in root.setting(BATCHYARD_HOME='/opt/"a"').refusal(*install)
    root.setting(BATCHYARD_HOME="/opt/100% full").run(*install)
    assert "is taken" in root.setting(BATCHYARD_HOME="/opt/second").refusal(*install)

    assert os.listdir(machine.path("/opt")) == ["100% full"]
    verified = root.run("systemd-analyze", "verify", UNIT)
    assert "batchyard" not in verified.stdout + verified.stderr
    alice = machine.shell(accounts.alice)
    alice.run("qsub", "-W", "block=true", input="true")
    assert alice.view("status")["home"] == "/opt/100% full"


def test_a_personal_instance_becomes_a_service_of_its_user(machine, public_installation, accounts):
    home = accounts.alice.home
    alice = public_installation.shell(accounts.alice, machine.prefix)
    assert "loginctl enable-linger" in alice.run("batchyard", "up", "--install").stdout

    unit = home / ".config/systemd/user/batchyard.service"
    verified = alice.setting(XDG_RUNTIME_DIR=home).run("systemd-analyze", "--user", "verify", unit)
    assert "batchyard" not in verified.stdout + verified.stderr
    assert (unit.parent / "default.target.wants" / unit.name).resolve() == unit
    alice.run(home / ".local/bin/qsub", "-W", "block=true", "-o", "out", input="hostname")
    assert (home / "out").read_text() == f"{socket.gethostname()}\n"
    assert os.listdir(machine.path("/usr/local/bin")) == []


def test_a_host_that_joins_gets_the_unit_and_the_commands(
    machine, public_installation, accounts, shared_instance
):
    server = shared_instance.shell(accounts.root)
    server.run("batchyard", "up", "--listen", "127.0.0.1:0")
    token = server.run("batchyard", "invite").stdout.strip()
    root = public_installation.shell(accounts.root, machine.prefix)
    root.run("batchyard", "join", token, "--name", "far", "--install")
    assert root.run("systemctl", "is-enabled", "batchyard").stdout == "enabled\n"
    said = machine.shell(accounts.alice).run("srun", "-w", "far", "printenv", "BATCHYARD_HOME")
    assert said.stdout == "/var/lib/batchyard\n"
