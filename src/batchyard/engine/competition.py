"""Explains the wait of a member that only other jobs keep from starting."""

from bisect import bisect_left
from collections.abc import Iterable

from batchyard.engine.advice import change_that_starts
from batchyard.model.job import Job, Member, Reason
from batchyard.model.quantities import format_duration
from batchyard.model.request import Demand
from batchyard.scheduler import counters
from batchyard.scheduler.forecast import Forecast
from batchyard.scheduler.lanes import Entry, Lane
from batchyard.scheduler.limits import Counter
from batchyard.scheduler.plan import Plan
from batchyard.scheduler.refusals import spell_amount
from batchyard.scheduler.scheduler import Scheduler

_MOST_JOBS_LISTED = 100
_MOST_JOBS_NAMED = 6


class Competition:
    def __init__(
        self, scheduler: Scheduler, job: Job, member: Member, is_submitted: bool, now: float
    ) -> None:
        self._scheduler = scheduler
        self._job = job
        self._member = member
        self._is_submitted = is_submitted
        self._now = now
        if is_submitted:
            self._lane = scheduler.waiting.lanes[member.demand, job.owner]
            self._entry = self._lane.entry
        else:
            self._lane, self._entry = self._imagine(member.demand)
        self._obstacle = scheduler.obstacle(self._lane, self._entry, now)
        self.reason = Reason.LIMIT if isinstance(self._obstacle, Counter) else self._obstacle
        self.is_in_the_order = self._entry is not None

    def account(self) -> tuple[str, tuple[int, ...], float | None]:
        """The rest of the sentence, the jobs in the way, and the estimated start."""
        if self.reason is Reason.NONE:
            return "starts at once", (), self._now
        forecast = Forecast(self._scheduler, self._now, None if self._is_submitted else self._entry)
        start = forecast.start_of(self._member)
        if isinstance(self._obstacle, Counter):
            cause, blocking = self._limit(self._obstacle)
        elif self.reason is Reason.PRIORITY:
            blocking = self._promised_ahead()
            cause = f"may not start before {_named(blocking)}, ahead of it, or delay that start"
        else:
            cause, blocking = self._shortage()
        if start is not None:
            outlook = f"it should start within {format_duration(start - self._now)}"
        elif forecast.promise_for(self._member):
            outlook = "there is no estimate, since a job before it has no time limit"
        elif forecast.gave_up:
            outlook = "it is too far down the queue for an estimate"
        else:
            outlook = ""
        advice = change_that_starts(self._member.demand, self._starts)
        clauses = (cause, outlook, advice and f"with {advice} it would start now")
        return "; ".join(filter(None, clauses)), blocking, start

    def _limit(self, counter: Counter) -> tuple[str, tuple[int, ...]]:
        amount = dict(self._lane.charges)[counter]
        wanted = f"needs {counter.spell(amount)} of limit {counter.name}"
        if amount > counter.max:
            return f"{wanted}, which allows only {counter.spell(counter.max)}", ()
        if amount > counter.left:
            holders = _ids(counter.holders)
            used = f"{counter.spell(counter.used)} of {counter.spell(counter.max)}"
            return f"{wanted}, which has {used} in use by {_named(holders)}", holders
        first = counters.first_in_need(counter, self._scheduler.waiting.board)
        ahead = self._promised_ahead()
        if first and self._entry and first[0] < self._entry:
            ahead = (first[0][-1].head.job,)
        return f"{wanted}, and what is left of that is kept for {_named(ahead)}", ahead

    def _shortage(self) -> tuple[str, tuple[int, ...]]:
        scheduler, lane = self._scheduler, self._lane
        shape, cluster = self._member.demand.shape, scheduler.cluster
        wanted = [("CPU", shape.cpus), ("memory", shape.memory)]
        wanted += [(name, shape.total(name)) for name in cluster.layout.resources]
        free = [0] * len(wanted)
        for node in cluster.with_room(lane.kind.need.nodes & cluster.up, 0):
            counts = cluster.layout.unpack_free(node.free)
            free = list(map(max if lane.kind.need.on_one_node else int.__add__, free, counts))
        asked = " and ".join(spell_amount(name, amount) for name, amount in wanted if amount)
        left = " and ".join(
            spell_amount(name, max(count, 0))
            for (name, amount), count in zip(wanted, free, strict=True)
            if amount
        )
        place = " on a node to itself" if shape.exclusive else ""
        where = "on any one node" if lane.kind.need.on_one_node else "in all"
        plan = Plan(scheduler.profile)
        promise = plan.promise(lane, self._member, self._now)
        holders = _ids(plan.waited_for(promise, _MOST_JOBS_LISTED) if promise else ())
        text = f"needs {asked}{place}, but finds only {left} free {where}"
        text += f", the rest being in use by {_named(holders)}" if holders else ""
        ahead = self._ahead()
        text += f", and is behind {_named(ahead)} in the queue" if ahead else ""
        return text, tuple(dict.fromkeys(holders + ahead))

    def _ahead(self) -> tuple[int, ...]:
        """The first of the jobs before it in its line."""
        assert self._entry
        entries, lane = self._lane.kind.line.entries, self._lane
        before = entries[: min(bisect_left(entries, self._entry), _MOST_JOBS_LISTED)]
        members = [entry[-1].head for entry in before]
        members += lane.members[lane.first : lane.position(self._member)][:_MOST_JOBS_LISTED]
        return tuple(job for job in _ids(members) if job != self._job.id)

    def _promised_ahead(self) -> tuple[int, ...]:
        assert self._entry
        promises = self._scheduler.promises_before(self._entry, self._now).promises
        return _ids(promise.member for promise in promises) or self._ahead()

    def _starts(self, demand: Demand) -> bool:
        lane, entry = self._imagine(demand)
        if entry and self._entry and self._is_submitted and self._lane.head is self._member:
            # Its own place in the line must not stand in its way.
            entry = min(entry, (*self._entry[:-2], -1, lane))
        return self._scheduler.obstacle(lane, entry, self._now) is Reason.NONE

    def _imagine(self, demand: Demand) -> tuple[Lane, Entry | None]:
        waiting = self._scheduler.waiting
        lane = waiting.new_lane(demand, self._job.owner, self._now)
        lane.add(self._member)
        lane.size_delay = waiting.order.size_delay(lane)
        if waiting.barrier(lane) is not Reason.NONE:
            return lane, None
        return lane, waiting.order.entry(lane, self._member, self._job.submitted)


def _ids(members: Iterable[Member]) -> tuple[int, ...]:
    ids: dict[int, None] = {}
    for member in members:
        ids[member.job] = None
        if len(ids) == _MOST_JOBS_LISTED:
            break
    return tuple(sorted(ids))


def _named(jobs: tuple[int, ...]) -> str:
    listed = ", ".join(map(str, jobs[:_MOST_JOBS_NAMED]))
    more = " and others" if len(jobs) > _MOST_JOBS_NAMED else ""
    return f"job {listed}" if len(jobs) == 1 else f"jobs {listed}{more}"
