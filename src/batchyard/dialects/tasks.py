"""Tasks: further processes of a running job, which a command starts on any of the job's nodes."""

from msgspec import Struct

from batchyard.dialects.interface import Api
from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import Job, Member, Run
from batchyard.model.references import Reference


class Task(Struct, frozen=True):
    node: str
    """Empty for the job's first."""
    arguments: tuple[str, ...]
    """Empty for the program of an interactive job, which ends when this task or its caller does."""
    variables: dict[str, str] = {}
    """Set over the job's environment."""
    reads_input: bool = False
    """Whether it gets the caller's standard input. Every task gets the caller's outputs."""


class Notes(Struct, frozen=True):
    """What the caller prints. `{task}` (a position), `{node}` and `{status}` are filled in."""

    started: str = ""
    succeeded: str = ""
    failed: str = ""
    descriptor: int = 2


class Plan(Struct, frozen=True):
    """The caller exits with the highest status of its tasks: 128 + n for signal n.

    If the member has not started, the caller waits for that.
    """

    job: int
    index: int
    tasks: list[Task]
    one_by_one: bool = False
    detached: bool = False
    """The caller returns once they have started. Otherwise they are ended if it goes."""
    terminal: bool = False
    """The only task gets a pseudo-terminal, if the caller's input is a terminal."""
    notes: Notes = Notes()


async def running_member(api: Api, reference: Reference) -> tuple[Job, Member, Run]:
    job = await api.job(reference)
    runs = [(member, member.run) for member in job.members if member.run and member.ended is None]
    if not runs:
        raise RefusalError(f"job {reference} is not running", Code.WRONG_STATE)
    if len(runs) > 1 or (job.array and not reference.members):
        raise RefusalError(f"job {reference} has several members; name one", Code.WRONG_STATE)
    return job, *runs[0]
