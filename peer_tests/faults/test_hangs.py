"""Things that stop answering: the name service, a home directory, a caller."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import pytest
from accounts import SharedInstance
from faults.harness import Gate, in_background, is_gone, lines, server_pid
from hosts import Namespaces, hosts  # noqa: F401
from msgspec import msgpack
from support import eventually

from batchyard import State
from batchyard.home import Home
from batchyard.model.views import Query
from batchyard.protocol import frames, requests

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def mounts(_as_root):
    with closing(Namespaces("--mount")) as namespace:
        if not namespace.is_ready:
            pytest.skip("this machine allows no mount namespace")
        yield namespace


@contextmanager
def shared_instance_in(namespace, installation, accounts, directory, config=""):
    """Only its daemons and jobs see the namespace's mounts."""
    instance = SharedInstance(directory / "instance", installation, {"team": accounts.team})
    instance.configure(config)
    root = instance.shell(accounts.root)
    try:
        root.run(*namespace.prefix, "batchyard", "up", "--shared", "--cpus", 4)
        yield instance
    finally:
        root.run("batchyard", "down", "--kill")
    assert "Traceback" not in (instance.home / "state/daemons.log").read_text()


@contextmanager
def leased(*paths):
    """Whoever opens one of the files waits, for up to the kernel's 45 s."""
    with ExitStack() as stack:
        for path in paths:
            file = stack.enter_context(open(path))
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # It is ignored, unlike SIGIO.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield


def run_briefly(shell, *command):
    return shell.run("timeout", 20, *command).stdout


@pytest.mark.parametrize("tables", ["passwd group", "group"])
def test_a_silent_name_service_holds_up_only_users_who_are_new(
    mounts, public_installation, accounts, public_path, tables
):
    copies = [shutil.copy(f"/etc/{table}", public_path) for table in tables.split()]
    for copy in copies:
        mounts.administer("mount", "--bind", copy, f"/etc/{Path(copy).name}")
    config = '[queues.workq]\nacl_group_enable = true\nacl_groups = ["$team"]\n'
    with shared_instance_in(mounts, public_installation, accounts, public_path, config) as instance:
        alice, carol = instance.shell(accounts.alice), instance.shell(accounts.carol)
        alice.run("sbatch", "--wrap=touch running; sleep 300")  # The next needs a new keeper.
        eventually((accounts.alice.home / "running").exists)
        with leased(*copies):
            stranger = carol.start("sbatch", "--wait", "--wrap=id -G", "-oout", **PIPES)
            run_briefly(alice, "sbatch", "--wait", "--wrap=grep ^Groups /proc/self/status", "-oout")
            assert f"{accounts.alice.gid}" in (accounts.alice.home / "out").read_text().split()
            assert run_briefly(alice, "squeue", "-ho%i") == "1\n"
            if "passwd" in tables:
                said = alice.refusal("timeout", 20, "showbf", "-u", accounts.bob.name)
                assert "the name service does not answer" in said
            assert stranger.poll() is None
        assert (stranger.communicate(timeout=60)[1], stranger.returncode) == ("", 0)
        assert len((accounts.carol.home / "out").read_text().split()) == 2


def test_a_joined_node_keeps_its_first_jobs_until_the_name_service_answers(hosts):  # noqa: F811
    head, one = hosts.add("head"), hosts.add("one")
    one.administer("mount", "--bind", copy := shutil.copy("/etc/group", hosts.shared), "/etc/group")
    head.listen("--nodes", 0)
    one.join(head, "--cpus", 2)
    with leased(copy):
        cancelled, kept = head.client.submit_many([["true"]] * 2, cwd="/", output=os.devnull)
        cancelled.cancel()
        assert (cancelled.wait(30).state, kept.state) == (State.CANCELLED, State.RUNNING)
    assert kept.wait(30).state == State.COMPLETED


@contextmanager
def hung(namespace, directory):
    """A FUSE file system whose server never answers, as an NFS server that has gone."""
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this machine has no /dev/fuse")
    with open("/dev/fuse", "r+b", buffering=0) as server:
        options = f"fd={server.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other"
        mount = ["mount", "--internal-only", "-n", "-t", "fuse", "-o", options, "hung", directory]
        subprocess.run([*namespace.prefix, *mount], pass_fds=[server.fileno()], check=True)
        yield


def test_a_hung_home_directory_holds_up_only_the_jobs_in_it(
    mounts, public_installation, accounts, public_path
):
    config = "[server]\nkill_delay = '1s'\n"
    with shared_instance_in(mounts, public_installation, accounts, public_path, config) as instance:
        alice, bob, root = map(instance.shell, (accounts.alice, accounts.bob, accounts.root))
        with hung(mounts, accounts.alice.home):
            limited = alice.submit("--time", "1s", "--", "true")
            cancelled = alice.run("qsub", input="true").stdout.partition(".")[0]
            left = alice.submit("--", "true")
            alice.await_state(left, "running")
            run_briefly(bob, "sbatch", "--wait", "--wrap=true")
            root.run("batchyard", "down")
            run_briefly(root, *mounts.prefix, "batchyard", "up")
            run_briefly(bob, "sbatch", "--wait", "--wrap=true")
            alice.run("qdel", cancelled)
            alice.await_state(cancelled, "cancelled")
            alice.await_state(limited, "timeout")
            assert [
                job["id"] for job in json.loads(run_briefly(bob, "batchyard", "jobs", "--json"))
            ] == [int(left)]
            root.run("batchyard", "down", "--kill")
            assert not [
                each
                for each in psutil.process_iter(["uids", "status"])
                if each.info["uids"].real == accounts.alice.uid and each.info["status"] != "zombie"
            ]


def test_callers_that_stop_reading_cost_little_and_delay_nobody(batchyard_cluster):
    cluster, client = batchyard_cluster, batchyard_cluster.client
    client.submit_many([["true"]] * 20_000, hold=True, name="n" * 200)
    assert len(cluster.run("squeue", "-h").stdout.splitlines()) == 20_000
    server = psutil.Process(server_pid(cluster))
    before = server.memory_info().rss
    with ExitStack() as stack:
        for _ in range(40):  # Each asks for 16 listings of over 5 MB.
            link = frames.Link(Home(cluster.home).socket)
            stack.callback(link.socket.close)
            link.send(frames.CLIENT + frames.VERSION + bytes(16))
            for _ in range(16):
                link.send(msgpack.encode(requests.ListJobs(Query())))
            assert link.receive().startswith(requests.PIECE)
        commands = [("qstat", "-f"), ("batchyard", "jobs", "--json")]
        for command in [stack.enter_context(in_background(cluster, *each)) for each in commands]:
            assert command.stdout.read(1)
        assert client.submit(["true"]).wait(30).state == State.COMPLETED
        assert server.memory_info().rss - before < 64 * 2**20
        cluster.down()
    assert lines(cluster.home / "state/daemons.log") == []


@pytest.mark.parametrize("command", ["srun", "batchyard run --"])
def test_a_job_whose_caller_stops_reading_can_be_cancelled(batchyard_cluster, command):
    cluster, gate = batchyard_cluster, Gate("job", first="head -c 5000000 /dev/zero &")
    with in_background(cluster, *command.split(), "sh", "-c", gate.script) as caller:
        gate.started()
        assert caller.stdout.read(1)
        caller.send_signal(signal.SIGSTOP)
        assert cluster.client.submit(["true"]).wait(30).state == State.COMPLETED
        (job := cluster.client.job(1)).cancel()
        assert (job.wait(60).state, is_gone(gate.pid)) == (State.CANCELLED, True)


def test_stopping_the_server_during_listings_fails_them_and_logs_no_fault(batchyard_cluster):
    cluster = batchyard_cluster
    cluster.client.submit_many([["true"]] * 20_000, hold=True)
    with ThreadPoolExecutor(8) as readers, ExitStack() as stack:
        commands = [stack.enter_context(in_background(cluster, "qstat", "-f")) for _ in range(8)]
        assert all(command.stdout.read(1) for command in commands)
        outputs = readers.map(lambda command: command.stdout.read(), commands)
        cluster.down()
        for command, output in zip(commands, outputs, strict=True):
            assert command.wait() or output.count("Job_Name") == 20_000
    assert lines(cluster.home / "state/daemons.log") == []
