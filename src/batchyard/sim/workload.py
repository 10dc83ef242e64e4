"""What a replay is given, whether it comes from a trace or from history."""

from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from batchyard.model.indices import Indices
from batchyard.model.job import Job, Owner, State
from batchyard.model.request import JobRequest, Output, Program
from batchyard.model.settings import Settings

NO_PROGRAM = Program((b"true",), b"/", Output(b"/dev/null"))


class Task(Struct, gc=False):
    """What a member does once it is started."""

    label: str
    seconds: float
    earliest: float
    """Its submission, or the later time that it was held or deferred until."""
    state: State = State.COMPLETED
    status: int | None = 0
    """Like `state`, it matters only to the members that depend on this one."""


class Intervention(Struct, gc=False):
    """Held members are released, or cancelled."""

    time: float
    members: Indices
    cancels: bool


class Arrival(Struct, gc=False):
    id: int
    """Ids rise with the time of submission."""
    submitted: float
    request: JobRequest
    owner: Owner
    tasks: dict[int, Task]
    """By member index. A member that has none is held until it ends."""
    interventions: tuple[Intervention, ...] = ()
    record: Job | None = None
    """How it really ended, for dependencies that name it once it has left the engine."""


class Skipped:
    """What was left out, by cause, with the first example of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def add(self, cause: str, example: str, count: int = 1) -> None:
        self.counts[cause] += count
        self.examples.setdefault(cause, example)

    def copy(self) -> "Skipped":
        twin = Skipped()
        twin.counts, twin.examples = self.counts.copy(), self.examples.copy()
        return twin


class Workload(Protocol):
    size: int
    """The number of tasks."""
    skipped: Skipped

    def arrivals(self, settings: Settings) -> Iterator[Arrival]:
        """In the order of submission."""
