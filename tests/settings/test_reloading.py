import os
import signal

import pytest
from faults.harness import Gate, agent_pids, crash, instance_in, processes_of, server_pid, session
from support import eventually

from batchyard import RefusalError, State


def write(cluster, text):
    draft = cluster.home / "etc/draft"
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(text)
    return draft.replace(cluster.home / "etc/batchyard.toml")


def queues(cluster):
    return {queue.name for queue in session(cluster).queues()}


def nodes(cluster):
    return {node.name: node.state for node in session(cluster).nodes()}


def test_a_good_file_takes_effect_and_a_bad_one_changes_nothing(batchyard_cluster):
    cluster, agents = batchyard_cluster, agent_pids(batchyard_cluster)
    write(cluster, "[queues.short]\nstarted = false\n")
    for daemon in (*agents, server_pid(cluster)):
        os.kill(daemon, signal.SIGHUP)
    eventually(lambda: queues(cluster) == {"workq", "short"})
    job = cluster.client.submit(["true"], queue="short")
    before = session(cluster).settings()

    file = write(cluster, "[queues.short]\n[queues.long]\nprority = 1\n")
    complaint = f"{file}:3: queues.long.prority: no such setting; did you mean priority?"
    result = cluster.run("batchyard", "reload", check=False)
    assert result.returncode == 1
    assert complaint in result.stderr
    os.kill(server_pid(cluster), signal.SIGHUP)
    eventually(lambda: complaint in (cluster.home / "state/daemons.log").read_text())
    assert (session(cluster).settings(), job.state) == (before, State.QUEUED)

    write(cluster, "[queues.short]\n")
    cluster.run("batchyard", "reload")
    assert job.wait(30).state == State.COMPLETED
    assert agent_pids(cluster) == agents


def test_up_with_a_bad_file_says_where_and_starts_nothing():
    with instance_in("home") as instance:
        file = write(instance, "\n[history]\nretension = 3\n")
        assert f"{file}:3: " in instance.run("up", status=1)
        eventually(lambda: processes_of(instance.home) == [])


@pytest.mark.batchyard(cpus=1, config="[queues.old]\n")
def test_a_busy_queue_that_is_removed_drains(batchyard_cluster):
    cluster = batchyard_cluster
    gate = Gate("job").submit(cluster, queue="old")
    waiting = cluster.client.submit(["true"], queue="old")
    write(cluster, "")
    session(cluster).reload()
    with pytest.raises(RefusalError, match="there is no queue old"):
        cluster.client.submit(["true"], queue="old")
    crash(cluster, "server")
    cluster.up()
    assert queues(cluster) == {"workq", "old"}
    assert gate.open().job.wait(30).state == waiting.wait(30).state == State.COMPLETED
    assert queues(cluster) == {"workq"}


@pytest.mark.batchyard(nodes=None, cpus=1)
def test_nodes_come_and_go_around_a_running_job(batchyard_cluster):
    cluster = batchyard_cluster
    (host,) = nodes(cluster)
    gate = Gate("job").submit(cluster)
    cluster.run("batchyard", "up", "--nodes", 3)
    assert nodes(cluster) == {host: "draining", "node1": "idle", "node2": "idle", "node3": "idle"}
    assert cluster.client.submit(["true"], nodes=3).wait(30).state == State.COMPLETED
    cluster.run("batchyard", "up", "--nodes", 1)
    eventually(lambda: len(agent_pids(cluster)) == 2)
    crash(cluster, "server", "agent")
    cluster.up()
    assert nodes(cluster) == {host: "draining", "node1": "idle"}
    assert gate.open().job.wait(30).state == State.COMPLETED
    eventually(lambda: len(agent_pids(cluster)) == 1)
    assert nodes(cluster) == {"node1": "idle"}
