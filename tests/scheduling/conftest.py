import json
import os
import signal
from pathlib import Path

import pytest
from support import eventually


class Site:
    """An instance, as its users see it."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.run = cluster.run
        self.client = cluster.client

    def sleeper(self, **options):
        return self.client.submit(["sleep", "600"], **options)

    def sbatch(self, *options, command="exec sleep 600"):
        return self.client.job(self.run("sbatch", "--parsable", *options, "--wrap", command).stdout)

    def view(self, *arguments):
        return json.loads(self.run("batchyard", arguments[0], "--json", *arguments[1:]).stdout)

    def why(self, job):
        return self.view("why", job.id)

    def squeue(self, columns, *options):
        """The other columns of each job, by its id."""
        lines = self.run("squeue", "-h", "-o", f"%i {columns}", *options).stdout.splitlines()
        return dict(line.split(" ", 1) for line in lines)

    def qstat(self, *arguments):
        (job,) = json.loads(self.run("qstat", "-fxFjson", *arguments).stdout)["Jobs"].values()
        return job

    def refusal(self, *command, input=None):
        result = self.run(*command, input=input, check=False)
        assert (result.stdout, "Traceback" in result.stderr) == ("", False)
        assert result.returncode
        return result.returncode, result.stderr

    def configure(self, text):
        (self.cluster.home / "etc").mkdir(exist_ok=True)
        (self.cluster.home / "etc" / "batchyard.toml").write_text(text)

    def await_state(self, job, state):
        eventually(lambda: job.state == state)

    def crash(self, agents=False):
        status = self.view("status")
        for pid in (status["server_pid"], *(status["agent_pids"] if agents else ())):
            os.kill(pid, signal.SIGKILL)
            eventually(lambda pid=pid: not Path(f"/proc/{pid}/exe").exists())
        self.cluster.up()


@pytest.fixture
def site(batchyard_cluster):
    return Site(batchyard_cluster)
