"""Reservations, laid over the time profile.

A reservation takes nothing from a pool. It keeps *idle* whatever the jobs that it admits do not
use, and other jobs must leave that alone for as long as they might run. So nothing counts twice.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from math import inf, nextafter
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from batchyard.model.job import Member
from batchyard.model.limit_rules import TOKENS
from batchyard.model.reservations import Phase, Reservation
from batchyard.scheduler.admittance import Admittance
from batchyard.scheduler.amounts import FIELD
from batchyard.scheduler.cluster import Node, Pool
from batchyard.scheduler.limits import Counter
from batchyard.scheduler.profile import Booking, Event, Profile

NOBODY = frozenset[int]()
_GLANCES_IN_A_STEP = 16
_start = attrgetter("start")


class Use(Struct, gc=False):
    """What a run or a promise has of one pool."""

    start: float
    end: float
    amounts: int
    admitted: frozenset[int] = NOBODY
    inside: int = 0


class Held(Struct, eq=False):
    """A reservation, as the scheduler holds it."""

    record: Reservation
    id: int
    start: float
    end: float
    holdings: dict[Pool, int]
    nodes: int
    on_nodes: int
    """The sum of its holdings there."""
    idle: dict[Pool, int] = {}
    """Of each node, while it is active."""
    all_idle: int = 0
    members: dict[Member, None] = {}
    """Those that run inside it."""


class Timeline:
    __slots__ = ("longest", "spans", "spares", "uses")

    def __init__(self) -> None:
        self.spans: list[Held] = []
        self.longest = 0.0
        self.uses: list[Use] | None = None
        self.spares: dict[float, int] = {}
        """At the start of each span, for a job that none admits, with no promises."""


class Calendar:
    def __init__(self, profile: Profile, admittance: Admittance) -> None:
        self._profile = profile
        self._layout = profile.cluster.layout
        self.admittance = admittance
        self.held: dict[int, Held] = {}
        self.active: dict[int, Held] = {}
        self.by_account: dict[str, dict[Held, None]] = {}
        self.timelines: dict[Pool, Timeline] = {}
        self.ends: list[Event] = []
        self.work = 0
        """Spent so far on looking around promises, in a plan's steps."""

    def add(self, record: Reservation, holdings: dict[Pool, int]) -> Held:
        nodes = sum(pool.bit for pool in holdings)
        on_nodes = sum(amounts for pool, amounts in holdings.items() if pool.bit)
        held = self.held[record.id] = Held(
            record, record.id, record.start, record.end, holdings, nodes, on_nodes
        )
        self.by_account.setdefault(record.accountable.account, {})[held] = None
        self.admittance.add(record)
        insort(self.ends, Event(held.end, held.id, [(pool, 0) for pool in holdings]))
        for pool in holdings:
            if (timeline := self.timelines.get(pool)) is None:
                timeline = self.timelines[pool] = Timeline()
            insort(timeline.spans, held, key=_start)
            timeline.longest = max(timeline.longest, held.end - held.start)
            inside = (each.member for each in self._bookings(pool) if each.inside == held.id)
            held.members.update(dict.fromkeys(inside))
        if record.phase is Phase.ACTIVE:
            self.active[held.id] = held
        self.touch(holdings)
        return held

    def remove(self, id: int) -> Held:
        held = self.held.pop(id)
        self.active.pop(id, None)
        del self.by_account[held.record.accountable.account][held]
        self.admittance.remove(held.record)
        del self.ends[bisect_left(self.ends, Event(held.end, id, []))]
        for pool in held.holdings:
            self.timelines[pool].spans.remove(held)
            if not self.timelines[pool].spans:
                del self.timelines[pool]
        self.touch(held.holdings)
        return held

    def nodes_of(self, ids: Iterable[int]) -> int:
        """One that holds only tokens bears on every node."""
        nodes = 0
        for id in ids:
            nodes |= self.held[id].nodes or -1
        return nodes

    def active_on(self, pools: Iterable[Pool]) -> dict[Held, None]:
        timelines = filter(None, map(self.timelines.get, pools)) if self.active else ()
        return {held: None for each in timelines for held in each.spans if held.id in self.active}

    def touch(self, pools: Iterable[Pool]) -> None:
        """What runs there, or what is reserved, has changed."""
        for pool in pools:
            if timeline := self.timelines.get(pool):
                timeline.uses, timeline.spares = None, {}
                if pool.bit and (spans := list(self.active_on([pool]))):
                    idle = self._idle(pool, spans, self._uses(pool, timeline))
                    for held, amounts in zip(spans, idle, strict=True):
                        held.all_idle += amounts - held.idle.get(pool, 0)
                        held.idle[pool] = amounts

    def room(self, held: Held, pool: Pool) -> int:
        """What is free of its part, counting only the members that run inside it."""
        uses = self._uses(pool, self.timelines[pool])
        taken = sum(use.amounts for use in uses if use.inside == held.id)
        return (
            self._layout.guards
            + held.holdings[pool]
            - self._layout.least(held.holdings[pool], taken)
        )

    def narrow(
        self,
        pool: Pool,
        free: int,
        start: float,
        end: float,
        own: frozenset[int] = NOBODY,
        planned: Sequence[Use] = (),
    ) -> int:
        """What of `free` may be taken over a span of time, by one who may use the `own`."""
        if pool in self.timelines:
            for _, spare in self.steps(pool, start, end, own, planned):
                free = self._layout.least(free, spare)
        return free

    def narrow_now(
        self,
        pool: Pool,
        free: int,
        now: float,
        end: float,
        own: frozenset[int] = NOBODY,
        planned: Sequence[Use] = (),
    ) -> int:
        """As `narrow`, for a start at once. A run that is overdue still has what it holds."""
        if timeline := self.timelines.get(pool):
            late = [each for each in self._uses(pool, timeline) if each.end <= now]
            planned = [*planned, *(replace(each, end=nextafter(now, inf)) for each in late)]
        return self.narrow(pool, free, now, end, own, planned)

    def steps(
        self,
        pool: Pool,
        start: float,
        end: float,
        own: frozenset[int] = NOBODY,
        planned: Sequence[Use] = (),
    ) -> Iterator[tuple[float, int]]:
        """Each moment at which less may be left, and what is."""
        timeline = self.timelines[pool]
        if not (spans := self.overlapping(timeline, start, end)):
            return
        moments = [held.start if held.start > start else start for held in spans]
        changes: list[tuple[float, int]] = []
        admitted: list[Use] = []
        if planned:
            self.work += len(planned) // _GLANCES_IN_A_STEP
            planned = [use for use in planned if use.start <= end and use.end > start]
            moments = sorted([*moments, *(use.start for use in planned if start < use.start < end)])
            changes = [(use.start, use.amounts) for use in planned]
            changes += [(use.end, -use.amounts) for use in planned]
            changes.sort(reverse=True)
            admitted = [use for use in planned if use.admitted or use.inside]
            self.work += len(planned)
        is_plain, current, position, taken = not (own or planned), list[Held](), 0, 0
        for moment in dict.fromkeys(moments):
            while changes and changes[-1][0] <= moment:
                taken += changes.pop()[1]
            while position < len(spans) and spans[position].start <= moment:
                current.append(spans[position])
                position += 1
            if not is_plain or (spare := timeline.spares.get(moment)) is None:
                current = [held for held in current if held.end > moment]
                spare = self._spare(pool, timeline, current, moment, own, admitted) - taken
                if planned:
                    self.work += 2 + len(timeline.uses or ()) // _GLANCES_IN_A_STEP
                if is_plain and moment > start:
                    timeline.spares[moment] = spare
            yield moment, spare

    def overlapping(self, timeline: Timeline, start: float, end: float) -> list[Held]:
        spans = timeline.spans
        if len(spans) > 8:
            first = bisect_left(spans, start - timeline.longest, key=_start)
            spans = spans[first : bisect_left(spans, end, key=_start)]
        return [held for held in spans if held.start < end and held.end > start]

    def next_start(self, pool: Pool, moment: float) -> float:
        spans = self.timelines[pool].spans
        position = bisect_left(spans, moment, key=_start)
        return spans[position].start if position < len(spans) else inf

    def admitting(self, booking: Booking) -> frozenset[int]:
        """A run is not taken for a user of what was reserved, around it, after it began."""
        member = booking.member
        ids = self.admittance.of(member.demand, booking.owner)
        started = member.run.started if member.run else inf
        return ids and frozenset(id for id in ids if self.held[id].record.created <= started)

    def may_overrun(self, booking: Booking, seconds: float) -> bool:
        """Whether it could hold its shares for so much longer, and leave reservations whole."""
        layout, inside = self._layout, frozenset([booking.inside])
        start, end, own = booking.time, booking.time + seconds, inside | self.admitting(booking)
        for pool, amounts in booking.holdings if seconds > 0 else ():
            mine = own if admits_freely(pool) else inside
            if not layout.fits(
                amounts, self.narrow(pool, layout.guards + amounts, start, end, mine)
            ):
                return False
        return True

    def _spare(
        self,
        pool: Pool,
        timeline: Timeline,
        spans: list[Held],
        moment: float,
        own: frozenset[int],
        admitted: list[Use],
    ) -> int:
        """Before the promises take theirs. Those that are `admitted` leave less to keep idle."""
        level, users = pool.free, []
        for use in self._uses(pool, timeline):
            if use.end <= moment:
                level += use.amounts
            elif use.admitted or use.inside:
                users.append(use)
        if all(held.id in own for held in spans):
            return level
        if admitted:
            users += [use for use in admitted if use.start <= moment < use.end]
            self.work += 2 * len(users) + len(admitted) // _GLANCES_IN_A_STEP
        for held, idle in zip(spans, self._idle(pool, spans, users), strict=True):
            level -= 0 if held.id in own else idle
        return level

    def _idle(self, pool: Pool, spans: list[Held], uses: list[Use]) -> list[int]:
        idle = [held.holdings[pool] for held in spans]
        for use in sorted(uses, key=lambda use: not use.inside) if uses else ():
            left = use.amounts
            takers = [n for n, held in enumerate(spans) if held.id == use.inside]
            if admits_freely(pool):
                takers += [n for n, held in enumerate(spans) if held.id in use.admitted]
            for position in takers:
                credit = self._layout.least(left, idle[position])
                left -= credit
                idle[position] -= credit
        return idle

    def _uses(self, pool: Pool, timeline: Timeline) -> list[Use]:
        if timeline.uses is None:
            timeline.uses = [
                Use(-inf, each.time, dict(each.holdings)[pool], self.admitting(each), each.inside)
                for each in self._bookings(pool)
            ]
        return timeline.uses

    def _bookings(self, pool: Pool) -> list[Booking]:
        if isinstance(pool, Counter):
            return [self._profile.bookings[member] for member in pool.holders]
        assert isinstance(pool, Node)
        return self._profile.on_node[pool]

    def idle_seconds(self, held: Held, gpu_shift: int | None, now: float) -> tuple[float, float]:
        """Of CPUs and of GPUs, since it was last settled."""
        seconds = max(min(now, held.end) - max(held.record.settled, held.start), 0.0)
        gpus = held.all_idle >> gpu_shift & FIELD if gpu_shift else 0
        return (held.all_idle & FIELD) * seconds, gpus * seconds


def admits_freely(pool: Pool) -> bool:
    """Otherwise it is a limit on the accountable, whose part only members inside may use."""
    return not isinstance(pool, Counter) or pool.rule.resource == TOKENS
