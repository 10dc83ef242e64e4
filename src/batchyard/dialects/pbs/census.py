"""Jobs counted as PBS counts them: an array is one job, and each running subjob is another."""

from collections import Counter, defaultdict

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.pbs.entries import entries_of, letter
from batchyard.dialects.pbs.values import format_size
from batchyard.model.job import Member
from batchyard.model.views import Query

_STATES = ("Transit", "Queued", "Held", "Waiting", "Running", "Exiting", "Begun")


class Census:
    def __init__(self) -> None:
        self.states = Counter[str]()
        """By the state's letter."""
        self.assigned = Counter[str]()

    def add(self, other: "Census") -> None:
        self.states += other.states
        self.assigned += other.assigned

    def count(self, state: str, member: Member | None) -> None:
        # PBS has no count of suspended jobs, and its server keeps them in the running state.
        self.states["R" if state == "S" else state] += 1
        if member and member.run:
            self.assigned["nodect"] += member.demand.shape.chunk_count
            for share in member.run.shares:
                self.assigned.update(mem=share.memory, ncpus=share.cpus * (state != "S"))

    @property
    def state_count(self) -> str:
        return "".join(f"{name}:{self.states[name[0]]} " for name in _STATES)

    @property
    def resources_assigned(self) -> dict[str, str | int]:
        return {
            name: format_size(amount) if name == "mem" else amount
            for name, amount in sorted(self.assigned.items())
            if amount
        }


async def take_census(caller: Caller, api: Api) -> defaultdict[str, Census]:
    """By queue."""
    queues = defaultdict[str, Census](Census)
    async for jobs in api.jobs(Query()):
        for job, member, _, state in entries_of(jobs, subjobs=False):
            if state not in "XF":
                queues[(member or job).demand.queue].count(state, member)
            for subjob in () if member else job.members:
                if subjob.run and subjob.ended is None:
                    queues[subjob.demand.queue].count(letter(job, subjob), subjob)
        await caller.flush()
    return queues
