"""A job's `comment`: why it waits, or how it went."""

from contextlib import suppress

from batchyard.dialects.interface import Api
from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs.entries import Entry
from batchyard.dialects.pbs.placement import exec_vnode
from batchyard.model import indices
from batchyard.model.errors import RefusalError
from batchyard.model.job import Reason, State
from batchyard.model.references import Reference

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


async def comment_of(entry: Entry, api: Api, origin: Origin) -> str:
    job, member, index, _ = entry
    if member is None:
        if job.array and job.started is not None:
            began = _moment(job.started, origin)
            return f"Job Array Began at {began}{_ENDINGS.get(job.state, '')}"
        member = next((member for member in job.members if member.ended is None), None)
        if member is None:
            return _NEVER_STARTED.get(job.state, "")
    cause = f": {member.message}" if member.message else ""
    if member.state is State.SUSPENDED:
        return f"Job suspended{cause}"
    if member.run is not None:
        when, where = (
            _moment(member.run.started, origin),
            exec_vnode(member.demand.shape, member.run),
        )
        cause = cause if member.state in (State.FAILED, State.LOST) else ""
        return f"Job run at {when} on {where}{_ENDINGS.get(member.state, '')}{cause}"
    if member.ended is not None:
        return _NEVER_STARTED.get(member.state, "Job failed") + cause
    if member.reason is Reason.NEVER_FITS:
        with suppress(RefusalError):  # It has gone since the listing began.
            why = await api.why(Reference(job.id, () if index is None else indices.single(index)))
            return _NEVER + why.message.rpartition("can never run: ")[2]
    if member.reason is Reason.LIMIT:
        limit = member.message if member.message.startswith("limit ") else "limit on queued jobs"
        return f"Not Running: would exceed {limit}"
    return _WAITING.get(member.reason, "")


def _moment(timestamp: float, origin: Origin) -> str:
    return origin.local_time(timestamp).strftime("%a %b %d at %H:%M")
