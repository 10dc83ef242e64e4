import json
import os
import signal
from pathlib import Path

import psutil
import pytest
from support import eventually


class Site:
    def __init__(self, cluster):
        self.cluster = cluster
        self.run = cluster.run
        self.client = cluster.client

    def qsub(self, script, *options):
        """The script starts in the test's directory, and both its outputs go to one file."""
        text = f'#!/bin/sh\ncd "$PBS_O_WORKDIR"\n{script}\n'
        return self.client.job(self.run("qsub", "-joe", *options, input=text).stdout.strip())

    def spanning(self, script, *options, chunk="ncpus=1"):
        return self.qsub(script, f"-lselect=2:{chunk}", "-lplace=scatter", *options)

    def inside(self, job, *command, **options):
        return self.run(*command, env={"PBS_JOBID": str(job.id)}, check=False, **options)

    def text(self, name):
        return eventually(lambda: Path(name).exists() and Path(name).read_text())

    def process(self, name):
        return psutil.Process(int(self.text(name)))

    def is_gone(self, process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def kill_daemons(self, agents=True):
        status = json.loads(self.run("batchyard", "status", "--json").stdout)
        for pid in (status["server_pid"], *(status["agent_pids"] if agents else ())):
            os.kill(pid, signal.SIGKILL)
            eventually(lambda pid=pid: not Path(f"/proc/{pid}/exe").exists())


@pytest.fixture
def site(batchyard_cluster):
    return Site(batchyard_cluster)
