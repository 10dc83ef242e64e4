"""Instances that the tests of a module share. Each test finds them as new, with a queue `q`."""

import grp
import json
from contextlib import contextmanager

import pytest
from accounts import SharedInstance, public_directory
from support import eventually

from batchyard.testing import Cluster

SLEEP = "exec sleep 100\n"
OPEN = "queue_type=execution, enabled=true, started=true"


class Pbs:
    """The PBS commands, as one account."""

    def __init__(self, run, name="", group=""):
        self.run, self.name, self.group = run, name, group

    def qmgr(self, *directives):
        return self.run("qmgr", "-a", input="\n".join(directives)).stdout.partition("\n")[2]

    def set(self, *assignments):
        self.qmgr(*(f"set queue q {each}" for each in assignments))

    def create(self, name, attributes=""):
        self.qmgr(f"create queue {name} {OPEN}" + (attributes and f", {attributes}"))

    def refusal(self, *command, input=SLEEP):
        """The exit status, and what it says."""
        result = self.run(*command, input=input, check=False)
        assert result.returncode, f"{command} succeeded"
        return result.returncode, result.stderr

    def qsub(self, *options, queue="q", script=SLEEP):
        quiet = ("-o", "/dev/null", "-j", "oe", "-S", "/bin/sh")
        return self.run("qsub", "-q", queue, *quiet, *options, input=script).stdout.strip()

    def turned_away(self, *options, queue="q"):
        return self.refusal("qsub", "-q", queue, *options)[0]

    def job(self, job):
        (found,) = self._json("qstat", "-x", "-f", "-F", "json", job)["Jobs"].values()
        return found

    def states(self, *jobs):
        found = self._json("qstat", "-x", "-f", "-F", "json", *jobs)["Jobs"]
        return "".join(found[job]["job_state"] for job in jobs)

    def await_states(self, expected, *jobs):
        eventually(lambda: self.states(*jobs) == expected, timeout=10)

    def hosts(self, job):
        self.await_states("R", job)
        return {piece.partition("/")[0] for piece in self.job(job)["exec_host"].split("+")}

    def queue(self, name="q"):
        return self._json("qstat", "-Qf", "-F", "json", name)["Queue"][name]

    def clear(self):
        """Ends every job."""
        if jobs := self.run("qselect").stdout.split():
            self.run("qdel", *jobs, check=False)
            eventually(lambda: not self.run("qselect").stdout)

    def _json(self, *command):
        return json.loads(self.run(*command).stdout)


@contextmanager
def _as_new(manager):
    manager.create("q")
    try:
        yield manager
    finally:
        manager.clear()
        printed = [line.split() for line in manager.qmgr("print server").splitlines()]
        made = [words[1:] for words in printed if words[0] == "create" and words[2] != "workq"]
        of_server = {words[2] for words in printed if words[:2] == ["set", "server"]}
        manager.qmgr(
            "unset node @default queue, partition, state, comment, properties",
            *(f"unset server {name}" for name in of_server),
            "set server default_queue = workq",
            *(f"delete queue {name}" for kind, name in made if kind == "queue"),
        )
        for name in (name for kind, name in made if kind == "resource"):
            manager.run(
                "qmgr", "-c", f"unset node @default resources_available.{name}", check=False
            )
            manager.qmgr(f"delete resource {name}")


@pytest.fixture(scope="module")
def cluster():
    with Cluster(nodes=4, cpus=2, memory="4G", config='[server]\nname = "svr"') as running:
        yield running


@pytest.fixture
def pbs(cluster):
    """Four nodes with two CPUs each."""
    with _as_new(Pbs(cluster.run)) as manager:
        yield manager


@pytest.fixture
def own_pbs(batchyard_cluster):
    """On an instance of the test's own."""
    return Pbs(batchyard_cluster.run)


@pytest.fixture(scope="module")
def _shared(public_installation, _session_accounts):
    with public_directory() as directory:
        instance = SharedInstance(directory / "instance", public_installation, {})
        root = instance.shell(_session_accounts.root._replace(home=directory))
        try:
            root.run("batchyard", "up", "--shared", "--cpus", 4, "--memory", "8G")
            yield instance
        finally:
            root.run("batchyard", "down", "--kill")


@pytest.fixture
def root(_shared, accounts):
    """The manager of a shared instance with four CPUs."""
    with _as_new(Pbs(_shared.shell(accounts.root).run, "root")) as manager:
        yield manager


@pytest.fixture
def people(root, _shared, accounts):
    """Alice, Bob and Carol. The first and the last submit under their common group."""
    team = grp.getgrnam(accounts.team).gr_gid
    chosen = (accounts.alice._replace(gid=team), accounts.bob, accounts.carol._replace(gid=team))
    return [Pbs(_shared.shell(it).run, it.name, grp.getgrgid(it.gid).gr_name) for it in chosen]
