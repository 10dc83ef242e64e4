"""A job's `comment`: why it waits, or how it went."""

from contextlib import suppress

from batchyard.dialects.interface import Api
from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs.entries import Entry
from batchyard.dialects.pbs.placement import exec_vnode
from batchyard.model import indices
from batchyard.model.errors import RefusalError
from batchyard.model.job import Job, Member, Reason, State
from batchyard.model.references import Reference
from batchyard.model.request import Demand

_NEVER = "Can Never Run: "
_WAITING = {
    Reason.DEPENDENCY_FAILED: f"{_NEVER}A dependency has failed",
    Reason.ARRAY_LIMIT: "Not Running: Number of concurrent running subjobs limit reached",
    Reason.QUEUE_STOPPED: "Not Running: Queue not started.",
    Reason.NEVER_FITS: f"{_NEVER}Not enough total nodes available",
    Reason.NODES_DOWN: "Not Running: Node is in an ineligible state: down",
    Reason.RESOURCES: "Not Running: Not enough free nodes available",
    Reason.PRIORITY: "Not Running: Job would conflict with reservation or top job",
}
_ENDINGS = {
    State.COMPLETED: " and finished",
    State.FAILED: " and failed",
    State.LOST: " and failed",
    State.CANCELLED: " and terminated",
    State.TIMEOUT: " and exceeded resource walltime",
    State.OUT_OF_MEMORY: " and exceeded resource mem",
}
_NEVER_STARTED = {
    State.CANCELLED: "Job deleted before it ran",
    State.NOT_RUN: "Job deleted as result of dependency",
}


class Comments:
    """For one listing."""

    def __init__(self, api: Api, origin: Origin) -> None:
        self._api = api
        self._origin = origin
        self._never_fits: dict[Demand, str] = {}

    async def of(self, entry: Entry) -> str:
        job, member, index, _ = entry
        if member is None:
            if job.array and job.array.started is not None:
                ending = _ENDINGS.get(job.state, "")
                return f"Job Array Began at {self._moment(job.array.started)}{ending}"
            member = next((member for member in job.members if member.ended is None), None)
            if member is None:
                return _NEVER_STARTED.get(job.state, "")
        cause = f": {member.message}" if member.message else ""
        if member.run is not None:
            where = exec_vnode(member.demand.shape, member.run)
            ending = _ENDINGS.get(member.state, "")
            if member.state not in (State.FAILED, State.LOST):
                cause = ""
            return f"Job run at {self._moment(member.run.started)} on {where}{ending}{cause}"
        if member.ended is not None:
            return _NEVER_STARTED.get(member.state, "Job failed") + cause
        if member.reason is Reason.NEVER_FITS:
            return await self._explain_never_fits(job, member, index)
        return _WAITING.get(member.reason, "")

    async def _explain_never_fits(self, job: Job, member: Member, index: int | None) -> str:
        if member.demand not in self._never_fits:
            reference = Reference(job.id, () if index is None else indices.single(index))
            with suppress(RefusalError):  # It has gone since the listing began.
                explanation = await self._api.why(reference)
                if explanation.reason is Reason.NEVER_FITS:
                    self._never_fits[member.demand] = _NEVER + explanation.message
        return self._never_fits.get(member.demand, _WAITING[Reason.NEVER_FITS])

    def _moment(self, timestamp: float) -> str:
        return self._origin.local_time(timestamp).strftime("%a %b %d at %H:%M")
