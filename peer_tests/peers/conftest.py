import os
import signal
from contextlib import ExitStack

import pytest
from sites import BaseSite
from support import eventually, kill

from batchyard.testing import Cluster


class Site(BaseSite):
    """An instance, through its commands."""

    def __init__(self, cluster):
        super().__init__(cluster)
        self.up, self.frozen = cluster.up, None

    def out(self, *arguments, **options):
        return self.run(*arguments, **options).stdout.strip()

    def qsub(self, script, *options):
        return int(self.out("qsub", *options, input=script).partition(".")[0].strip("[]"))

    def state(self, job):
        return self.cluster.client.job(job).state

    def await_state(self, job, state):
        eventually(lambda: self.state(job) == state)

    def letter(self, job):
        return self.out("qstat", "-x", job).splitlines()[-1].split()[4]

    def freeze(self):
        self.frozen = self.view("status")["server_pid"]
        os.kill(self.frozen, signal.SIGSTOP)

    def thaw(self):
        pid, self.frozen = self.frozen, None
        if pid:
            os.kill(pid, signal.SIGCONT)

    def crash(self):
        pid, self.frozen = self.frozen or self.view("status")["server_pid"], None
        kill(pid)

    def log(self):
        return (self.cluster.home / "state/daemons.log").read_text()


@pytest.fixture
def sites():
    """Starts an instance at each call."""
    with ExitStack() as stack:
        made = []

        def start(config="", **options):
            made.append(site := Site(stack.enter_context(Cluster(config=config, **options))))
            stack.callback(site.thaw)
            return site

        yield start
        for site in made:
            assert "Traceback" not in (log := site.log()), log[:3000]
