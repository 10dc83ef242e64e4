"""Faults of the leader and of PostgreSQL, while jobs flow between network namespaces."""

import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from faults.harness import lines, server_pid
from hosts import hosts, start_waiting  # noqa: F401
from standby.database_server import running
from standby.postgresql import skip_without_postgresql
from support import eventually

from batchyard import State
from batchyard.home import Home
from batchyard.instance import control

JOBS, BATCH = 2000, 10
DATABASE_HOST = "10.77.0.250"


@pytest.fixture
def site(hosts):  # noqa: F811
    """Two servers and a node. The first server's machine is also a node, from a second home."""
    skip_without_postgresql()
    hosts.switch.administer("ip", "address", "add", f"{DATABASE_HOST}/24", "dev", "hub")
    alpha, beta, one = map(hosts.add, ("alpha", "beta", "one"))
    second_home = {"BATCHYARD_HOME": str(alpha.disk / "node")}
    with running(hosts=DATABASE_HOST, enter=hosts.switch.prefix) as database:
        url = database.new_database(DATABASE_HOST)
        alpha.listen("--store", url, "--nodes", 0)
        one.join(alpha, "--cpus", 4)  # Before the standby: it must learn of that later.
        beta.listen("--store", url)
        eventually(lambda: knows(one, beta))
        try:
            alpha.run("batchyard", "join", alpha.invite(), "--name", "two", env=second_home)
            yield SimpleNamespace(hosts=hosts, database=database, alpha=alpha, beta=beta, one=one)
        finally:
            alpha.run("batchyard", "down", "--kill", env=second_home)


def knows(host, server):
    return server.address in "".join(lines(Home(host.home).membership))


def standing_by(host):
    return control.standing_by(Home(host.home))


def kill_the_leader(site, await_progress):
    os.kill(server_pid(site.alpha), signal.SIGKILL)
    await_progress()
    assert "standing by" in site.alpha.run("batchyard", "up").stdout
    return site.beta


def freeze_the_leader(site, await_progress):
    os.kill(frozen := server_pid(site.alpha), signal.SIGSTOP)
    try:
        await_progress()
    finally:
        os.kill(frozen, signal.SIGCONT)
    eventually(lambda: "another server leads" in standing_by(site.alpha))
    return site.beta


def cut_off_the_leader(site, await_progress):
    with site.hosts.partition(site.alpha):
        await_progress()
    eventually(lambda: "another server leads" in standing_by(site.alpha), 60)
    return site.beta


def restart_postgresql(site, await_progress):
    site.database.stop(crash=True)
    site.database.start()
    await_progress()
    return site.beta if standing_by(site.alpha) else site.alpha


@pytest.mark.parametrize(
    "fault", [kill_the_leader, freeze_the_leader, cut_off_the_leader, restart_postgresql]
)
def test_no_acknowledged_job_is_lost_and_none_runs_twice(site, fault):
    record, acknowledged, is_over = site.hosts.shared / "ran", [], threading.Event()
    command = ["sh", "-c", f"echo $BATCHYARD_JOB_ID >>{record}"]

    def submit():
        # The fault may be slow to come, and progress after it must be possible.
        while len(acknowledged) < JOBS or not is_over.is_set():
            jobs = site.one.client.submit_many([command] * BATCH, cwd="/", output=os.devnull)
            acknowledged.extend(job.id for job in jobs)
            # Only so far ahead of the nodes, so that the fault meets submissions too.
            eventually(lambda: len(acknowledged) - len(lines(record)) < 100, 60)

    def await_progress():
        began, before = time.monotonic(), len(acknowledged)
        eventually(lambda: len(acknowledged) > before + 2 * BATCH, 60)
        print(f"jobs flowed again after {time.monotonic() - began:.1f} s")

    with ThreadPoolExecutor() as pool:
        submitting = pool.submit(submit)
        try:
            eventually(lambda: len(lines(record)) > JOBS / 4 or submitting.done(), 60)
            leader = fault(site, await_progress)
        finally:
            is_over.set()
        submitting.result()
    eventually(lambda: not leader.client.jobs(), 60)
    assert len(set(acknowledged)) == len(acknowledged) >= JOBS
    assert Counter(map(int, lines(record))) == Counter(acknowledged)
    states = {job.id: job.state for job in leader.client.jobs(all=True)}
    assert states == dict.fromkeys(acknowledged, State.COMPLETED)
    assert leader.node_states().keys() == {"one", "two"}
    eventually(lambda: not leader.view("status")["nodes_down"], 60)  # One may have had no job.
    assert (status := leader.view("status"))["name"] == "alpha"
    assert not status["warnings"]
    assert "Traceback" not in site.alpha.log + site.beta.log + site.one.log


@pytest.fixture
def servers(hosts):  # noqa: F811
    """Makes two, of which the first leads and has nodes of its own."""
    skip_without_postgresql()
    hosts.switch.administer("ip", "address", "add", f"{DATABASE_HOST}/24", "dev", "hub")
    alpha, beta = map(hosts.add, ("alpha", "beta"))

    def start(*options):
        url = database.new_database(DATABASE_HOST)
        alpha.listen("--store", url, "--cpus", 3, *options)
        beta.listen("--store", url)
        for node in alpha.node_states():
            eventually(lambda: beta.address in "".join(lines(alpha.home / "state/nodes" / node)))  # noqa: B023
        return alpha, beta

    with running(hosts=DATABASE_HOST, enter=hosts.switch.prefix) as database:
        yield start
        assert "Traceback" not in alpha.log + beta.log


def finish_once(leader, host, name, job):
    (host.files / f"go{name}").touch()
    assert leader.client.job(job.id).wait(30).state is State.COMPLETED
    assert [path.name for path in host.disk.parent.glob(f"*/work/pid{name}.*")] == [f"pid{name}.0"]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_servers_own_node_follows_a_takeover_and_comes_back(servers, fault):
    alpha, beta = servers()
    first, _ = start_waiting(alpha, alpha, "A", "--requeue")
    second, _ = start_waiting(alpha, alpha, "B", "--requeue")
    os.kill(old := server_pid(alpha), fault)
    try:
        eventually(lambda: not standing_by(beta), 30)
        finish_once(beta, alpha, "A", first)
    finally:
        if fault == signal.SIGSTOP:
            os.kill(old, signal.SIGCONT)
            eventually(lambda: standing_by(alpha))
    assert "standing by" in alpha.run("batchyard", "up").stdout
    beta.await_node("beta", "idle", "free")
    assert {node.name: node.cpus for node in beta.client.nodes()} == {"alpha": 3, "beta": 3}
    assert not beta.view("status")["warnings"]
    names = alpha.run("srun", "-N2", "hostname").stdout.split()
    assert sorted(names) == ["alpha", "beta"]

    third, _ = start_waiting(alpha, beta, "C", "--requeue", "-w", "beta")
    os.kill(server_pid(beta), signal.SIGKILL)
    eventually(lambda: not standing_by(alpha), 30)
    finish_once(alpha, alpha, "B", second)
    finish_once(alpha, beta, "C", third)
    assert sorted(alpha.run("srun", "-N2", "hostname").stdout.split()) == ["alpha", "beta"]


def test_numbered_nodes_stay_with_their_server_until_they_are_removed(servers):
    alpha, beta = servers("--nodes", 2)
    kept, _ = start_waiting(alpha, alpha, "A", "--requeue", "-w", "node1")
    _, doomed = start_waiting(alpha, alpha, "B", "-w", "node2")
    alpha.run("batchyard", "down")
    eventually(lambda: not standing_by(beta), 30)
    beta.run("batchyard", "up", "--nodes", 2)
    assert beta.node_states() == {"node1": "down", "node2": "down"}
    beta.run("batchyard", "nodes", "remove", "node2", "--force")
    beta.run("batchyard", "up")
    assert "standing by" in alpha.run("batchyard", "up").stdout
    finish_once(beta, alpha, "A", kept)
    eventually(lambda: not os.path.exists(f"/proc/{doomed}"), 30)
    eventually(lambda: os.listdir(alpha.home / "state/nodes") == ["node1"])
    assert beta.run("srun", "-N2", "hostname").stdout.split() in (
        ["alpha", "beta"],
        ["beta", "alpha"],
    )
    beta.run("batchyard", "up", "--nodes", 0)
    eventually(lambda: [each["name"] for each in beta.view("nodes", "members")] == ["node1"])
