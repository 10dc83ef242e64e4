import csv
import json
from pathlib import Path

import pytest

from batchyard.cli.application import execute


class Simulator:
    """The command, run in this process, since starting Python would be most of each call."""

    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *arguments, status=0):
        returned = execute(["simulate", *map(str, arguments)])
        output = self._capture.readouterr()
        assert returned == status, output.err
        assert (output.err if status == 0 else output.out) == ""
        return output.out if status == 0 else output.err

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def schedule(self, *arguments):
        """Each job's submit, start and end."""
        self(*arguments, "--schedule", "schedule.csv")
        with open("schedule.csv", newline="") as file:
            return {
                row["job"]: tuple(float(row[key]) for key in ("submit", "start", "end"))
                for row in csv.DictReader(file)
            }

    @staticmethod
    def record(number, submit, run, size, limit=None, user=1, queue=-1, allocated=None):
        allocated, limit = size if allocated is None else allocated, run if limit is None else limit
        fields = [number, submit, -1, run, allocated, -1, -1, size, limit, -1, 1, user, -1, -1]
        return " ".join(map(str, [*fields, queue, -1, -1, -1]))

    def trace(self, *jobs, processors=4):
        lines = [job if isinstance(job, str) else self.record(*job) for job in jobs]
        Path("t.swf").write_text("\n".join([f"; MaxProcs: {processors}", *lines, ""]))
        return "t.swf"

    @staticmethod
    def config(text, name="c.toml"):
        Path(name).write_text(text)
        return f"--config={name}"


@pytest.fixture
def simulate(capfd, monkeypatch):
    monkeypatch.setattr("gc.freeze", bool)
    monkeypatch.setattr("gc.set_threshold", bool)
    return Simulator(capfd)
