"""An instance on a small file system, which only its own processes can see."""

import errno
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from faults.harness import BATCHYARD, Gate, lines
from support import eventually

from batchyard import Client, RefusalError, State


class SmallInstance:
    """`home` is as this process reaches it, and `inside` as the instance does."""

    def __init__(self, holder, disk):
        self._enter = ["nsenter", "--mount", f"--target={holder}"]
        self.inside = disk / "home"
        self.home = Path(f"/proc/{holder}/root{self.inside}")
        self.client = Client(self.home)

    def run(self, *command):
        environment = os.environ | {"BATCHYARD_HOME": str(self.inside)}
        subprocess.run([*self._enter, *command], env=environment, check=True)


@contextmanager
def filled(directory):
    filler = directory / "filler"
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        filler.write_bytes(bytes(8 * 2**20))
    try:
        yield
    finally:
        filler.unlink()


@pytest.fixture
def small():
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("mounting a file system takes root")
    disk = Path("disk").absolute()
    disk.mkdir()
    script = 'mount -t tmpfs -o size=4m small "$0" && echo mounted && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, disk], **pipes) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        instance = SmallInstance(holder.pid, disk)
        instance.run(*BATCHYARD, "up", "--cpus", "1")
        try:
            yield instance
        finally:
            instance.run(*BATCHYARD, "down", "--kill")


def test_a_full_disk_refuses_clearly_and_loses_nothing(small):
    command = ["sh", "-c", "echo $BATCHYARD_JOB_ID >>ran"]
    gate = Gate("job", status=6).submit(small)
    accepted = [small.client.submit(command)]

    def is_refused():
        try:
            accepted.append(small.client.submit(command, env={"PADDING": os.urandom(30000).hex()}))
        except RefusalError as error:
            return str(error)

    with filled(small.home):
        assert "the store cannot be written: database or disk is full" in eventually(is_refused)
        assert [job.id for job in small.client.jobs()] == [1, *map(int, accepted)]
        gate.open()
    eventually(lambda: not is_refused())
    assert gate.job.wait(30).exit_code == 6
    assert {job.wait(30).state for job in accepted} == {State.COMPLETED}
    assert sorted(map(int, lines("ran"))) == [job.id for job in accepted]
    assert len(small.client.jobs(all=True)) == len(accepted) + 1


def test_a_node_with_a_full_spool_keeps_its_jobs_waiting(small):
    Path("job").write_text("#!/bin/sh\necho $BATCHYARD_JOB_ID >>ran\n")
    (scratch,) = (path.relative_to(small.home) for path in small.home.glob("spool/*/scratch"))
    small.run("mount", "-t", "tmpfs", "-o", "size=64k", "smaller", small.inside / scratch)
    with filled(small.home / scratch):
        cancelled, waiting = small.client.submit("job"), small.client.submit("job")
        eventually(lambda: "waits for room" in (small.home / "state/daemons.log").read_text())
        cancelled.cancel()
        assert cancelled.wait(30).state == State.CANCELLED
    assert (waiting.wait(30).state, lines("ran")) == (State.COMPLETED, ["2"])
