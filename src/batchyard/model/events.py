"""What happened to jobs, for mail and accounting."""

from enum import StrEnum, auto

from msgspec import Struct

from batchyard.model.job import Job, Member, Run
from batchyard.model.request import Demand


class Happened(StrEnum):
    QUEUED = auto()
    """It entered a queue: at submission, and at each hop or move."""
    STARTED = auto()
    ENDED = auto()
    """Every member ends once, however it does. If it never ran, the event has no run."""
    REQUEUED = auto()
    """Its run ended, and it waits again."""
    CANCELLED = auto()
    """Someone asked for that. `ENDED` follows."""
    ABORTED = auto()
    """The server gave it up before it ran: a false dependency, or no route. `ENDED` follows."""
    ALTERED = auto()
    SUSPENDED = auto()
    RESUMED = auto()
    CHECKPOINTED = auto()


class JobEvent(Struct, gc=False):
    """The job and the member are the engine's own, and may have moved on since."""

    kind: Happened
    time: float
    job: Job
    member: Member
    demand: Demand
    run: Run | None
    whole: bool = False
    """For `STARTED`, it is the job's first start; for `ENDED`, the whole job has now ended."""
    by: str = ""
    """The user who asked for it."""
    message: str = ""
