"""kill -9 of each part, with jobs running, waiting and ending meanwhile."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from faults.harness import (
    Gate,
    agent_pids,
    crash,
    in_background,
    is_gone,
    kill,
    lines,
    server_pid,
    session,
)
from support import eventually

from batchyard import State
from batchyard.model.job import Reason
from batchyard.model.references import Reference


@pytest.mark.parametrize("roles", ["server", "agent", "server agent"])
def test_a_crash_loses_nothing_and_repeats_nothing(batchyard_cluster, roles):
    cluster, client = batchyard_cluster, batchyard_cluster.client
    seven = Gate("seven", status=7).submit(cluster)
    others = [Gate(f"other{number}").submit(cluster) for number in range(3)]
    queued = client.submit_many([["sh", "-c", "echo $BATCHYARD_JOB_ID >>ran"]] * 100)
    crash(cluster, *roles.split())
    seven.open()
    if "server" in roles:
        assert lines("ran") == []
    cluster.up()
    assert (seven.job.wait(30).state, seven.job.exit_code) == (State.FAILED, 7)
    assert {job.wait(60).state for job in queued} == {State.COMPLETED}
    assert sorted(map(int, lines("ran"))) == [job.id for job in queued]
    assert [gate.job.state for gate in others] == [State.RUNNING] * 3
    assert [gate.open().job.wait(30).exit_code for gate in others] == [0] * 3
    assert [gate.runs for gate in (seven, *others)] == [1] * 4
    crash(cluster, *roles.split())
    assert client.submit(["true"]).id == queued[-1].id + 1


def test_a_start_that_a_dead_agent_never_read_is_sent_again(batchyard_cluster):
    os.kill(*agent_pids(batchyard_cluster), signal.SIGSTOP)
    job = batchyard_cluster.client.submit(["sh", "-c", "echo once >>ran"])
    assert job.state == State.RUNNING
    crash(batchyard_cluster, "server", "agent")
    batchyard_cluster.up()
    assert (job.wait(30).state, lines("ran")) == (State.COMPLETED, ["once"])


def test_a_start_that_a_slow_keeper_has_not_read_is_not_repeated(batchyard_cluster):
    cluster = batchyard_cluster
    first = Gate("first").submit(cluster).open()
    first.job.wait(30)
    (agent,) = agent_pids(cluster)
    os.kill(first.keeper, signal.SIGSTOP)
    os.kill(agent, signal.SIGSTOP)
    job = cluster.client.submit(["sh", "-c", "echo once >>ran"])
    switches = psutil.Process(agent).num_ctx_switches
    before = switches().voluntary
    os.kill(agent, signal.SIGCONT)
    eventually(lambda: switches().voluntary > before)  # It has passed the order on.
    kill(agent)
    cluster.up()
    assert job.wait(30).state == State.COMPLETED
    cluster.down(kill=True)
    assert is_gone(first.keeper)
    assert lines("ran") == ["once"]


def test_a_node_that_forgot_its_runs_does_not_run_them_again(batchyard_cluster):
    """As after a loss of power, when a record may never have reached the disk."""
    cluster = batchyard_cluster
    gate = Gate("job").submit(cluster)
    crash(cluster, "server", "agent")
    kill(gate.keeper, gate.pid)
    shutil.rmtree(cluster.home / "spool/node1")
    cluster.up()
    assert (gate.job.wait(30).state, gate.runs) == (State.LOST, 1)
    assert gate.job.message == "node node1 restarted"


def test_a_cancel_waits_for_the_agent_to_come_back(batchyard_cluster):
    cluster = batchyard_cluster
    gate = Gate("job").submit(cluster)
    crash(cluster, "agent")
    eventually(lambda: session(cluster).status().nodes_down)
    gate.job.cancel()
    assert gate.job.state == State.RUNNING
    assert [node.cpus_used for node in session(cluster).nodes()] == [1]
    crash(cluster, "server")
    cluster.up()
    assert gate.job.wait(30).state == State.CANCELLED
    assert is_gone(gate.pid)


def test_a_killed_nursery_is_replaced(batchyard_cluster):
    cluster = batchyard_cluster
    gate = Gate("job").submit(cluster)
    nursery = psutil.Process(gate.keeper).ppid()
    os.kill(nursery, signal.SIGSTOP)  # So that it dies with requests unread.
    jobs = cluster.client.submit_many([["sh", "-c", "echo $BATCHYARD_JOB_ID >>ran"]] * 3)
    eventually(lambda: len(list(cluster.home.glob("spool/*/keepers/*.sock"))) == 4)
    kill(nursery)
    assert [job.wait(30).state for job in jobs] == [State.COMPLETED] * 3
    assert sorted(map(int, lines("ran"))) == [job.id for job in jobs]
    assert gate.open().job.wait(30).state == State.COMPLETED


@pytest.mark.parametrize("agent_is_down", [False, True])
def test_a_killed_keeper_takes_only_its_own_job(batchyard_cluster, agent_is_down):
    cluster = batchyard_cluster
    bystander = Gate("bystander").submit(cluster)
    disguise = "" if agent_is_down else "env -i"
    detach = f"({disguise} /usr/bin/setsid sh -c 'echo $$ >stray; exec sleep 300' &)"
    victim = Gate("victim", first=detach).submit(cluster)
    stray = int(eventually(lambda: lines("stray"))[0])
    if agent_is_down:
        crash(cluster, "agent")
    kill(victim.keeper)
    cluster.up()
    assert victim.job.wait(30).state == State.LOST
    assert "keeper was killed" in victim.job.message
    assert (is_gone(victim.pid), is_gone(stray), victim.runs) == (True, True, 1)
    assert bystander.open().job.wait(30).state == State.COMPLETED


@pytest.mark.parametrize("agent_is_down", [False, True])
def test_a_killed_keeper_leaves_no_hidden_output_or_tmpdir(batchyard_cluster, agent_is_down):
    cluster = batchyard_cluster
    gate = Gate("job", first="echo $TMPDIR; echo trouble >&2; touch $TMPDIR/file")
    cluster.run("qsub", "-o", "out", "-e", "err", input=gate.script)
    gate.started()
    if agent_is_down:
        crash(cluster, "agent")
    kill(gate.keeper)
    cluster.up()
    assert cluster.client.job(1).wait(30).state == State.LOST
    assert (lines("err"), list(Path().glob(".*"))) == (["trouble"], [])
    assert lines("out")[0].startswith("/tmp/batchyard.1.")
    assert not os.path.exists(lines("out")[0])


def test_a_job_cannot_hang_itself_by_signalling_its_keeper(batchyard_cluster):
    cluster = batchyard_cluster
    jobs = cluster.client.submit_many(
        ["sh", "-c", f"kill -{name} $PPID; exit 3"] for name in ("STOP", "TERM", "HUP")
    )
    assert [job.wait(30).exit_code for job in jobs] == [3, 3, 3]
    gate = Gate("job", first="trap 'kill -STOP $PPID' USR1").submit(cluster)
    crash(cluster, "agent")
    os.kill(gate.pid, signal.SIGUSR1)
    eventually(lambda: psutil.Process(gate.keeper).status() == psutil.STATUS_STOPPED)
    cluster.up()
    gate.job.cancel()
    assert gate.job.wait(30).state == State.CANCELLED
    assert (is_gone(gate.pid), gate.runs) == (True, 1)


STEPS = """\
#!/bin/sh
# @ step_name = first
# @ initialdir = {directory}
# @ queue
# @ step_name = on_three
# @ dependency = (first == 3)
# @ queue
# @ step_name = on_zero
# @ dependency = (first == 0)
# @ queue
echo $LOADL_STEP_NAME >>steps
[ $LOADL_STEP_NAME = first ] || exit 0
"""


@pytest.mark.batchyard(cpus=8)
def test_all_that_waits_still_waits_for_the_same_after_a_crash(batchyard_cluster):
    cluster, client = batchyard_cluster, batchyard_cluster.client
    gate = Gate("step", status=3)
    Path("steps.cmd").write_text(STEPS.format(directory=Path.cwd()) + gate.script)
    steps = client.submit("steps.cmd")
    gate.started()
    index = "$BATCHYARD_ARRAY_INDEX"
    body = f"echo {index} >>members; until [ {index} -le 2 -o -e step.go ]; do sleep 0.05; done"
    array = client.submit(["sh", "-c", body], array="1-8%2")
    session(cluster).hold(Reference(array.id, ((8, 8, 1),)))
    eventually(lambda: len(lines("members")) == 4)
    done = client.submit(["true"]).wait(30)
    held = client.submit(["true"], hold=True, after=done)
    distant = client.submit(["true"], begin=time.time() + 3600)
    after_array = client.submit(["true"], after=array)
    never = client.submit(["true"], after=steps)
    begin = time.time() + 1.5
    soon = client.submit(["date", "+%s.%N"], begin=begin)

    crash(cluster, "server", "agent")
    cluster.up()
    reasons = [session(cluster).why(Reference(job.id)).reason for job in (held, distant, never)]
    assert reasons == [Reason.HELD, Reason.START_TIME, Reason.DEPENDENCY]
    assert float(soon.wait(30).output()) >= begin
    assert sorted(lines("members")) == list("1234")
    gate.open()
    steps.wait(30)
    assert lines("steps") == ["first", "on_three"]
    assert never.wait(30).state == State.NOT_RUN
    session(cluster).wait(Reference(array.id, ((1, 7, 1),)), 30)
    assert (array.state, after_array.state) == (State.HELD, State.QUEUED)
    array.release()
    held.release()
    assert {job.wait(30).state for job in (array, after_array, held)} == {State.COMPLETED}
    assert sorted(lines("members")) == list("12345678")


def test_commands_that_wait_ride_out_a_crash(batchyard_cluster):
    cluster = batchyard_cluster
    gates = {name: Gate(name, status=5) for name in ("slurm", "pbs", "own")}
    for name, gate in gates.items():
        Path(name).write_text(f"#!/bin/sh\n{gate.script}")
    with (
        in_background(cluster, "sbatch", "--wait", "--parsable", "slurm") as sbatch,
        in_background(cluster, "qsub", "-W", "block=true", "-koed", "-o.", "-e.", "pbs") as qsub,
        in_background(cluster, "batchyard", "run", "own") as run,
    ):
        ids = [command.stdout.readline().strip().partition(".")[0] for command in (sbatch, qsub)]
        for gate in gates.values():
            gate.started()
        crash(cluster, "server")
        gates["pbs"].open()
        cluster.up()
        gates["slurm"].open()
        gates["own"].open()
        assert [command.wait(30) for command in (sbatch, qsub, run)] == [5, 5, 5]
        assert [command.stdout.read() for command in (sbatch, qsub)] == ["", ""]
    assert set(ids) < {str(job.id) for job in cluster.client.jobs(all=True)} == {"1", "2", "3"}


def test_a_job_waits_for_its_instance_instead_of_starting_it(batchyard_cluster):
    """The daemons would be the job's own processes, and be ended with it."""
    cluster = batchyard_cluster
    gate = Gate("job")
    submit = "from batchyard import Client; open('asked', 'w'); Client().submit(['touch', 'inner'])"
    script = f'({gate.script}); "$0" -c "$1"'
    outer = cluster.client.submit(["sh", "-c", script, sys.executable, submit])
    gate.started()
    cluster.down()
    Path("job.go").touch()
    eventually(Path("asked").exists)
    cluster.run("batchyard", "up")
    server = server_pid(cluster)
    assert outer.wait(30).state == State.COMPLETED
    eventually(Path("inner").exists)
    assert server_pid(cluster) == server
