"""All that a classic command can reach: its caller, and the instance with the caller's rights."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Protocol

from batchyard.dialects.origin import Origin
from batchyard.model.job import Job
from batchyard.model.references import Reference
from batchyard.model.request import Hold, JobRequest
from batchyard.model.views import Details, Explanation, NodeView, Query, QueueView, Status


class Caller(Protocol):
    """The process that the user started. Nothing reaches it before the changes are durable."""

    arguments: list[str]
    """Without the command's name."""
    origin: Origin
    terminal: bool
    """Whether stderr is a terminal. Warnings are printed only then."""

    def write(self, text: str) -> None: ...

    def write_error(self, text: str) -> None: ...

    async def flush(self) -> None:
        """Call between the pieces of a long listing, so that scheduling goes on."""

    async def read_file(self, path: str) -> bytes:
        """Read with the caller's rights, up to one byte over the cap on scripts.

        `-` is standard input. Raises `OSError`.
        """

    async def check_program(self, path: str) -> None:
        """Raise `OSError` unless the caller may execute this file."""

    async def before_waiting(self) -> None:
        """Send what was written so far. After a restart of the server, the command runs again
        (a submission then yields the same job) and its output up to here is not repeated."""


class Api(Protocol):
    """Every method may raise `RefusalError`. Jobs are the engine's own: read, never change."""

    @property
    def server_name(self) -> str: ...

    async def submit(self, request: JobRequest) -> int:
        """Returns the job's id. A command submits at most once."""

    async def foresee(self, request: JobRequest) -> Explanation:
        """What would happen to it if it were submitted now. Refused as `submit` would be."""

    def jobs(self, query: Query) -> AsyncIterator[list[Job]]:
        """In pieces of a few hundred jobs."""

    async def job(self, reference: Reference, ended_members: bool = False) -> Job:
        """A job, live or ended. If members are named, it lists just those, ended or not."""

    async def details(self, job: int, with_script: bool = False) -> Details: ...

    async def why(self, reference: Reference) -> Explanation: ...

    async def wait(self, reference: Reference, timeout: float | None = None) -> Job:
        """As `job`, once all that is named has ended or the time is up."""

    async def cancel(self, reference: Reference) -> None:
        """Returns without waiting for the processes to go."""

    async def signal(self, reference: Reference, number: int, script_only: bool) -> None: ...

    async def hold(self, reference: Reference, holds: Hold = Hold.USER) -> None: ...

    async def release(self, reference: Reference, holds: Hold = Hold.USER) -> None: ...

    async def queues(self) -> list[QueueView]: ...

    async def nodes(self) -> list[NodeView]: ...

    async def status(self) -> Status: ...


Command = Callable[[Caller, Api], Awaitable[int]]
"""Returns the exit status. A refusal that it lets through is printed, with status 1."""
