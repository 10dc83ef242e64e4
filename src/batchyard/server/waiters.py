"""Wakes the callers that wait for jobs to end."""

import asyncio

from batchyard.model.changes import Changes


class Waiters:
    def __init__(self) -> None:
        self._waiting: dict[int, dict[asyncio.Future[None], bool]] = {}

    async def until_progress(self, job: int, each_member: bool, timeout: float | None) -> None:
        """Returns when the job ends or, with `each_member`, any member; or when time is up."""
        future: asyncio.Future[None] = asyncio.Future()
        waiting = self._waiting.setdefault(job, {})
        waiting[future] = each_member
        try:
            await asyncio.wait([future], timeout=timeout)
        finally:
            del waiting[future]
            if not waiting:
                del self._waiting[job]

    def wake(self, changes: Changes) -> None:
        if not self._waiting:
            return
        progressed = {member.job for member in changes.members if member.ended is not None}
        for id in progressed & self._waiting.keys():
            ended = id in changes.jobs and changes.jobs[id].ended is not None
            for future, each_member in self._waiting[id].items():
                if (ended or each_member) and not future.done():
                    future.set_result(None)
