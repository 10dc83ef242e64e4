import json
from datetime import UTC, datetime

import pytest

from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs.script import build_request, gather
from batchyard.dialects.scripts import read_script
from batchyard.model.references import parse_reference


@pytest.fixture(scope="session")
def translate():
    """The request for these directives (or a script's bytes), with options over them."""
    environment = {"TZ": "UTC", "PATH": "/bin", "COLOUR": "blue"}
    now = datetime(2027, 1, 31, 12, 0, 30, tzinfo=UTC).timestamp()
    origin = Origin(
        "ann", 1000, "ann", "/home/ann", "/bin/zsh", "login", "/work", environment, 0o22, (), now
    )

    def translate(*directives, text=None, options=()):
        lines = "".join(f"#PBS {directive}\n" for directive in directives)
        data = text or f"{lines}echo ok\n".encode("utf-8", "surrogateescape")
        script = read_script("job.sh", data)
        return build_request(gather(script, options, origin), script, origin)

    return translate


class Pbs:
    def __init__(self, cluster):
        self.cluster = cluster
        self.run = cluster.run
        self.server = json.loads(self.run("qstat", "-f", "-F", "json").stdout)["pbs_server"]

    def qsub(self, *arguments, script="true\n", **keywords):
        result = self.run("qsub", *arguments, input=script, **keywords)
        assert result.stderr == ""
        return result.stdout.removesuffix("\n")

    def qstat(self, *arguments):
        return self.run("qstat", *arguments).stdout

    def jobs(self, *arguments):
        return json.loads(self.qstat("-x", "-f", "-F", "json", *arguments)).get("Jobs", {})

    def job(self, job):
        return self.jobs(job)[job]

    def states(self, *arguments):
        rows = [row.split() for row in self.qstat("-w", *arguments).splitlines()[2:]]
        return {row[0].partition(".")[0]: row[4] for row in rows}

    def wait(self, job):
        self.run("batchyard", "wait", str(parse_reference(job)), check=False)
        return self.job(job)

    def fails(self, *command, **keywords):
        result = self.run(*command, check=False, **keywords)
        assert result.stdout == ""
        return result.returncode, result.stderr


@pytest.fixture
def pbs(batchyard_cluster):
    return Pbs(batchyard_cluster)
