"""Starting and stopping, from odd places and in odd states."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from faults.harness import (
    Gate,
    agent_pids,
    crash,
    instance_in,
    is_gone,
    kill,
    lines,
    processes_of,
    server_pid,
    session,
)
from support import eventually

from batchyard import Client, State
from batchyard.testing import Cluster

STUBBORN = "trap '' TERM; (setsid sleep 300 &)"


def test_two_clusters_share_nothing_and_leave_nothing():
    with Cluster(nodes=2, cpus=1) as one, Cluster(nodes=2, cpus=1) as other:
        for cluster in (one, other):
            job = cluster.client.submit(["sh", "-c", "echo $BATCHYARD_NODES"], nodes=2)
            assert (job.id, job.wait(30).output()) == (1, "node1,node2\n")
        Gate("one", first="(setsid sleep 300 &)").submit(one)
        survivor = Gate("other").submit(other)
        one.down(kill=True)
        assert processes_of(one.home) == []
        assert (survivor.job.state, is_gone(survivor.pid)) == (State.RUNNING, False)
    assert processes_of(other.home) == []
    assert not one.home.exists()


def test_down_leaves_jobs_running_and_up_learns_how_they_ended(batchyard_cluster):
    cluster = batchyard_cluster
    ends, lasts = Gate("ends", status=4).submit(cluster), Gate("lasts").submit(cluster)
    daemons = [server_pid(cluster), *agent_pids(cluster)]
    cluster.run("batchyard", "down")
    assert all(map(is_gone, daemons))
    assert not any(map(is_gone, (ends.pid, lasts.pid)))
    ends.open()
    eventually(lambda: is_gone(ends.keeper))
    cluster.up()
    assert (ends.job.wait(30).exit_code, lasts.job.state) == (4, State.RUNNING)


@pytest.mark.batchyard(cpus=2)
@pytest.mark.parametrize("dead", ["", "server", "server agent"])
def test_down_kill_leaves_no_process_and_keeps_what_waits(batchyard_cluster, dead):
    cluster = batchyard_cluster
    first = STUBBORN if not dead else "(setsid sleep 300 &)"
    gate = Gate("job", first=first).submit(cluster)
    waiting = cluster.client.submit(["sh", "-c", "echo once >>ran"], cpus=2)
    crash(cluster, *dead.split())
    cluster.down(kill=True)
    assert (processes_of(cluster.home), lines("ran")) == ([], [])
    cluster.up()
    assert gate.job.state == State.CANCELLED
    assert (waiting.wait(30).state, lines("ran")) == (State.COMPLETED, ["once"])


def test_down_kill_starts_nothing_when_only_the_agent_is_dead(batchyard_cluster):
    cluster = batchyard_cluster
    waiting = cluster.client.submit(["touch", "ran"], hold=True)
    crash(cluster, "agent")
    eventually(lambda: session(cluster).status().nodes_down)
    waiting.release()
    cluster.down(kill=True)
    assert not Path("ran").exists()
    cluster.up()
    assert waiting.wait(30).state == State.COMPLETED


def test_down_kill_needs_no_server_that_can_start(batchyard_cluster):
    cluster = batchyard_cluster
    kept, orphaned = (Gate(name, first=STUBBORN).submit(cluster) for name in ("kept", "orphaned"))
    cluster.down()
    kill(orphaned.keeper)
    settings = cluster.home / "etc/batchyard.toml"
    settings.write_text("[oops\n")
    cluster.down(kill=True)
    assert processes_of(cluster.home) == []
    settings.unlink()
    cluster.up()
    assert (kept.job.wait(30).exit_code, orphaned.job.wait(30).state) == (137, State.LOST)


def test_many_can_start_one_instance_at_once():
    with instance_in("home") as instance:
        for command in [instance.start("up", "--nodes", "2") for _ in range(5)]:
            assert (command.communicate(timeout=60)[1], command.returncode) == ("", 0)
        commands = [process.cmdline() for process in processes_of(instance.home)]
        roles = [role for words in commands for role in ("server", "agent") if role in words]
        assert sorted(roles) == ["agent", "agent", "server"]


def test_a_home_may_be_long_and_oddly_spelled():
    with instance_in(Path('it\'s a "hôme" [$x]', "long " * 40, "longer " * 20)) as instance:
        instance.run("up")
        gate = Gate("job", first="qstat >listed")
        Path("job").write_text(f"#!/bin/sh\n{gate.script}")
        subprocess.run(["sbatch", "job"], env=instance.environment, check=True)
        gate.started()
        crash(instance, "server", "agent")
        instance.run("up")
        gate.open()
        instance.run("wait", "1")
        assert len(lines("listed")) == 3


def test_a_home_that_cannot_be_made_is_one_sentence():
    Path("file").touch()
    with instance_in("file/home") as instance:
        message = instance.run("up", status=1)
    assert f"{instance.home}: Not a directory" in message
    assert message.count("\n") == 1


def spoil():
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGALRM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGUSR1})
    lowered = {"NOFILE": 77, "CPU": 777, "STACK": 7 * 2**20, "FSIZE": 7**10, "AS": 7**13}
    for name, soft in lowered.items():
        number = getattr(resource, f"RLIMIT_{name}")
        resource.setrlimit(number, (soft, resource.getrlimit(number)[1]))
    os.umask(0o027)


def surroundings(pid):
    """What the kernel says of a process."""
    status = dict(line.split(":\t") for line in lines(f"/proc/{pid}/status"))
    # The C library keeps signals 32 and 33 to itself.
    masks = [int(status[name], 16) & ~(3 << 31) for name in ("SigIgn", "SigBlk")]
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    names = {entry.partition("=")[0] for entry in entries}
    return masks, sorted(os.listdir(f"/proc/{pid}/fd")), names, lines(f"/proc/{pid}/limits")


def test_a_job_inherits_nothing_from_whoever_started_the_daemons(batchyard_cluster):
    def observe(environment, *options):
        script = f"echo $$ >>{Path.cwd()}/pids; exec sleep 300"
        known = len(lines("pids"))
        command = ["qsub", "-koed", "-o.", "-e.", *options, "--", "/bin/sh", "-c", script]
        subprocess.run(command, env=environment, check=True)
        pid = eventually(lambda: lines("pids")[known:])[0]
        eventually(lambda: lines(f"/proc/{pid}/comm") == ["sleep"])
        eventually(lambda: len(os.listdir(f"/proc/{pid}/fd")) == 3)
        return surroundings(pid)

    with instance_in("home") as instance, open("leak", "w") as leak:
        instance.environment |= {"TZ": "UTC", "PYTHONUSERBASE": "/none", "DAEMON_ONLY": "1"}
        instance.run("up", "--cpus", "4", preexec_fn=spoil, pass_fds=[leak.fileno()])
        # A job with limits of its own is started in another way.
        for options in ([], ["-l", "pcput=100"]):
            masks, descriptors, names, limits = observe(instance.environment, *options)
            assert (masks, descriptors) == ([0, 0], ["0", "1", "2"])
            assert not names & {"PYTHONUSERBASE", "PYTHONUTF8", "DAEMON_ONLY"}
            assert limits == observe(batchyard_cluster.environment, *options)[3]
            assert ("100" in limits[1].split()) == bool(options)


@pytest.mark.batchyard(cpus=1)
def test_one_jobs_limits_do_not_reach_the_next(batchyard_cluster):
    def report(limits):
        submit = "sbatch --wait -o out --wrap 'cat /proc/self/limits'"
        batchyard_cluster.run("sh", "-c", f"{limits}; {submit}")
        return lines("out")

    def standard():
        batchyard_cluster.run("qsub", "-Wblock=true", "-joe", "-oout", input="cat /proc/$$/limits")
        return lines("out")

    before = standard()
    for limits in ("ulimit -Sn 300; ulimit -Ss 4000", "ulimit -Sn 20; ulimit -St 50"):
        own = batchyard_cluster.run("sh", "-c", f"{limits}; cat /proc/self/limits").stdout
        assert report(limits) == own.splitlines() != before
        assert standard() == before


def test_the_foreground_restarts_what_dies_and_stops_promptly():
    with instance_in("home") as instance, instance.start("up", "--foreground") as supervisor:
        try:
            eventually(Path("home/state/locks/supervisor").exists)
            instance.client = Client(instance.home)
            gate = Gate("job").submit(instance)
            crash(instance, "server", "agent")
            assert gate.open().job.wait(30).state == State.COMPLETED
        finally:
            supervisor.terminate()
        assert supervisor.wait(15) == 0
        assert (server_pid(instance), agent_pids(instance)) == (None, [])
