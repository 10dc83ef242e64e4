"""Copies what a job writes to our own standard output and error, as it appears."""

import os
from collections.abc import Callable
from contextlib import suppress

from batchyard.cli.output import STDERR, STDOUT, write
from batchyard.client.outputs import OutputFile, Outputs
from batchyard.client.session import Session
from batchyard.model import indices
from batchyard.model.job import Job, Member
from batchyard.model.references import Reference
from batchyard.model.request import JobRequest

_BLOCK = 2**18
_CLOCK_SLACK = 0.05
"""Files are stamped from a clock that may be a tick behind."""


def earlier_output(request: JobRequest) -> dict[bytes, int]:
    """The size of each file that the job will append to."""
    sizes = {}
    for step in request.steps:
        for output in (step.program.stdout, step.program.stderr):
            if output and output.append and b"\0" not in output.path:
                path = os.path.join(step.program.directory, output.path)
                with suppress(OSError):
                    sizes[path] = os.path.getsize(path)
    return sizes


class Follower:
    """Holds no file open, and looks only at members that run or have just ended."""

    def __init__(
        self,
        session: Session,
        reference: Reference,
        offsets: dict[bytes, int] | None = None,
        before_writing: Callable[[], None] = lambda: None,
    ) -> None:
        self.found_a_file = False
        self.last_error_output = b""
        self._session = session
        self._reference = reference
        self._offsets = offsets or {}
        self._before_writing = before_writing
        self._outputs: Outputs | None = None
        self._unfinished: indices.Indices | None = None

    def copy(self, job: Job) -> bool:
        """Copy what is new since the last call, and say whether there was anything."""
        outputs = self._outputs = self._outputs or Outputs(self._session, job.id)
        # Members that run side by side must not break into each other's lines.
        mixed = job.array is not None or len(job.members) > 1
        copied = False
        for member in self._active_members(job):
            stdout, stderr = outputs.files_of(job, member)
            copied |= self._copy_file(stdout, member, STDOUT, mixed)
            if stderr:
                copied |= self._copy_file(stderr, member, STDERR, mixed)
            if member.ended is not None and job.array is None and not stdout.append:
                self._offsets.pop(stdout.path, None)  # A later step may start this file afresh.
        return copied

    def _active_members(self, job: Job) -> list[Member]:
        if self._unfinished is None:
            everything = job.array.indices if job.array else _spans(job.members)
            self._unfinished = self._reference.members or everything
        live = [member for member in job.members if member.ended is None]
        unfinished, just_ended = indices.partition(self._unfinished, _spans(live))
        if job.array and just_ended:
            ended = self._session.job(Reference(job.id, just_ended), ended_members=True).members
        else:
            ended = [member for member in job.members if indices.contains(just_ended, member.index)]
        self._unfinished = unfinished
        return [member for member in (*ended, *live) if member.run or member.reruns]

    def _copy_file(self, output: OutputFile, member: Member, stream: int, mixed: bool) -> bool:
        ended = member.ended is not None
        if not (file := output.open(ended)):
            return False
        self.found_a_file = True
        with file:
            facts = os.fstat(file.fileno())
            never_opened = ended and member.status is None
            began = member.run.started if member.run and not member.reruns else 0.0
            if facts.st_mtime < began - _CLOCK_SLACK and (never_opened or not ended):
                return False  # Left by an earlier job, and this one has not replaced it.
            start = self._offsets.get(output.path, 0)
            offset = start = start if start <= facts.st_size else 0
            while offset < facts.st_size and (data := os.pread(file.fileno(), _BLOCK, offset)):
                if mixed and not ended and len(data) < _BLOCK:
                    data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
                if not data:
                    break
                offset += len(data)
                last = mixed and ended and offset >= facts.st_size and os.isatty(stream)
                if stream == STDERR:
                    self.last_error_output = data
                self._before_writing()
                write(data + b"\n" if last and not data.endswith(b"\n") else data, stream)
        self._offsets[output.path] = offset
        return offset > start


def _spans(members: list[Member]) -> indices.Indices:
    return tuple(sorted(span for member in members for span in member.indices))
