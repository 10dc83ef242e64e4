import os
import pty
import subprocess
from contextlib import suppress

import pytest


@pytest.fixture
def batchyard(batchyard_cluster):
    """Runs the command, and checks its exit status and that it left no traceback."""

    def run(*arguments, status=0, **options):
        result = batchyard_cluster.run("batchyard", *arguments, check=False, **options)
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def start(batchyard_cluster):
    """Starts the command in the background."""
    started = []

    def start(*arguments, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        started.append(subprocess.Popen(["batchyard", *arguments], text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def on_terminal(start, monkeypatch):
    """Runs the command on a terminal, and returns all that it drew."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")

    def run(*arguments):
        ours, theirs = pty.openpty()
        process = start(*arguments, stdout=theirs, stderr=theirs)
        os.close(theirs)
        drawn = b""
        with suppress(OSError):
            while data := os.read(ours, 65536):
                drawn += data
        os.close(ours)
        assert process.wait(20) == 0, drawn
        return drawn.decode()

    return run
