"""Stands in for the agents: takes the engine's orders, and reports when runs end."""

from heapq import heappop, heappush
from itertools import count
from math import inf

from msgspec import Struct

from batchyard.engine.engine import Engine
from batchyard.model.job import Member, Outcome, State
from batchyard.sim.results import Finished, Result
from batchyard.sim.workload import Task


class _Attempt(Struct, gc=False):
    member: Member
    task: Task
    ready: float
    start: float
    seconds: float
    processors: int
    since: float
    """When it last started, stopped or went on."""
    is_running: bool = True
    suspended_seconds: float = 0.0
    is_killed: bool = False
    event: int = -1
    """Which of its entries in the heap still holds."""

    @property
    def natural_end(self) -> float:
        return self.start + self.suspended_seconds + self.seconds if self.is_running else inf


class Machine:
    def __init__(self, engine: Engine, result: Result) -> None:
        self._engine = engine
        self._result = result
        self._attempts: dict[Member, _Attempt] = {}
        self._ends: list[tuple[float, int, _Attempt]] = []
        self._events = count()

    def next_end(self) -> float:
        ends = self._ends
        while ends and ends[0][1] != ends[0][2].event:
            heappop(ends)
        return ends[0][0] if ends else inf

    def start(self, member: Member, task: Task, ready: float, now: float) -> None:
        seconds = min(task.seconds, member.demand.time_limit or inf)
        processors = sum([share.cpus for share in self._engine.running[member].shares])
        attempt = _Attempt(member, task, ready, now, seconds, processors, now)
        self._attempts[member] = attempt
        self._end_at(attempt, now + seconds)

    def switch(self, member: Member, now: float) -> None:
        """Suspend or resume it, as its state says."""
        attempt = self._attempts[member]
        if attempt.is_running == (member.state is State.RUNNING):
            return
        self._account(attempt, now)
        self._result.suspensions += attempt.is_running
        attempt.is_running = not attempt.is_running
        if not attempt.is_killed:
            self._end_at(attempt, attempt.natural_end)

    def stop(self, member: Member, now: float) -> None:
        """It takes all of the grace period, unless its work is done sooner."""
        attempt, deadline = self._attempts[member], now + self._engine.settings.preemption.grace
        if deadline < attempt.natural_end and not attempt.is_killed:
            attempt.is_killed = True
            self._end_at(attempt, deadline)

    def end_next(self, now: float) -> Member | None:
        """Report the end that `next_end` gave the time of. Returns the member, unless requeued."""
        attempt = heappop(self._ends)[2]
        member, task = attempt.member, attempt.task
        del self._attempts[member]
        self._account(attempt, now)
        state = State.CANCELLED if attempt.is_killed else task.state
        self._engine.member_ended(member, Outcome(state, now, None, task.status), now)
        if member.ended is None:
            self._result.requeues += 1
            return None
        wait = attempt.start - attempt.ready + attempt.suspended_seconds
        times = attempt.ready, attempt.start, now
        order = member.job, member.index
        self._result.finished.append(
            Finished(order, task.label, *times, attempt.processors, attempt.seconds, wait)
        )
        return member

    def _end_at(self, attempt: _Attempt, time: float) -> None:
        attempt.event = next(self._events)
        if time < inf:
            heappush(self._ends, (time, attempt.event, attempt))

    def _account(self, attempt: _Attempt, now: float) -> None:
        if attempt.is_running:
            self._result.busy.append((attempt.since, now, attempt.processors))
        else:
            attempt.suspended_seconds += now - attempt.since
        attempt.since = now
