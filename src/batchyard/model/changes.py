"""What comes out of the engine: records to store, and what to do once they are durable."""

from dataclasses import dataclass, field

from batchyard.model.job import Job, Member
from batchyard.model.request import JobRequest


@dataclass(slots=True)
class Changes:
    submitted: list[tuple[Job, JobRequest]] = field(default_factory=list)
    jobs: dict[int, Job] = field(default_factory=dict)
    """Jobs that ended, and arrays whose tallies moved."""
    members: dict[Member, None] = field(default_factory=dict)
    """An ordered set."""
    starts: list[tuple[Job, Member]] = field(default_factory=list)
    stops: list[Member] = field(default_factory=list)
    switches: list[Member] = field(default_factory=list)
    """Members that were suspended or resumed."""

    def __bool__(self) -> bool:
        return bool(self.members or self.jobs)
