"""Finds and opens the files that a job's members write."""

import os
import stat
from typing import BinaryIO

from msgspec import Struct

from batchyard.client.session import Session
from batchyard.keeper import paths
from batchyard.model import templates
from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import Job, Member
from batchyard.model.request import Output, Program
from batchyard.model.text import printable, to_text


class OutputFile(Struct, frozen=True):
    path: bytes
    growing: bytes
    """Where it is until the member ends."""
    append: bool

    def open(self, ended: bool) -> BinaryIO | None:
        """`None` if there is no such file, or if it is a device or a pipe."""
        # A file that could not be delivered keeps its hidden name.
        for path in dict.fromkeys((self.growing, self.path) if ended else (self.growing,)):
            try:
                if stat.S_ISREG(os.stat(path).st_mode):
                    return open(path, "rb")
            except PermissionError:
                cause = f"the output in {printable(to_text(path))} is not yours to read"
                raise RefusalError(cause, Code.FORBIDDEN) from None
            except OSError:
                continue
        return None


class Outputs:
    def __init__(self, session: Session, job: int) -> None:
        self.programs = session.details(job).programs
        self._server = session.status().name

    def program_of(self, job: Job, member: Member) -> Program:
        return self.programs[0 if job.array else member.index]

    def files_of(self, job: Job, member: Member) -> tuple[OutputFile, OutputFile | None]:
        """Standard output, then standard error if it is kept apart."""
        program = self.program_of(job, member)
        values = job.template_values(member, self._server)
        stdout = stderr = _locate(program.stdout, program, member, values)
        if program.stderr:
            stderr = _locate(program.stderr, program, member, values)
        return stdout, None if stderr.path == stdout.path else stderr


def _locate(output: Output, program: Program, member: Member, values: dict[str, str]) -> OutputFile:
    path = paths.destination(
        templates.fill(os.path.join(program.directory, output.path), values),
        templates.fill(output.name_in_directory, values),
    )
    hidden = paths.hidden(path, values.get("member", "").encode())
    return OutputFile(path, hidden if output.hidden_until_end else path, output.append)
