"""Promises, laid over the time profile.

Nodes and the counters of limits are both pools, so one sweep plans for all that a member needs.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import chain
from operator import attrgetter

from msgspec import Struct

from batchyard.model.job import Member
from batchyard.scheduler.amounts import FIELD
from batchyard.scheduler.calendar import NOBODY, Calendar, Use, admits_freely
from batchyard.scheduler.cluster import Node, Pool
from batchyard.scheduler.lanes import Lane
from batchyard.scheduler.placement import Chunks, Need, Placement, Usable
from batchyard.scheduler.profile import Booking, Event, Holdings, Profile
from batchyard.scheduler.room import Room
from batchyard.scheduler.shortlist import shortlist


class Claim(Struct, gc=False):
    """A promise's part in one pool."""

    start: float
    spare: int
    """What will be left there once the promised member has started."""


class Promise(Struct):
    member: Member
    start: float
    holdings: Holdings
    placement: Placement


_STEPS_FOR_A_SHORTLIST = 2000
_start = attrgetter("start")
_time = attrgetter("time")


class Plan:
    """Promises, each made around the running members, the reservations and earlier promises."""

    def __init__(self, profile: Profile, calendar: Calendar) -> None:
        self._profile = profile
        self.calendar = calendar
        self.uses: dict[Pool, list[Use]] = {}
        """The promises' part in the pools that have reservations."""
        self._cluster = profile.cluster
        self.promises: list[Promise] = []
        self.claims: dict[Pool, list[Claim]] = {}
        self.steps = 0
        """The work that went into it."""
        self._events: list[Event] = []

    def usable(self, end: float, pool: Pool) -> int:
        """What a member that starts now, and runs until `end`, may take."""
        free = pool.free
        for claim in self.claims.get(pool, ()):
            if claim.start >= end:
                break
            free = self._cluster.layout.least(free, claim.spare)
        return free

    def account_for(self, booking: Booking, sign: int) -> None:
        """A member has started (-1) or ended (+1) since the promises were made."""
        for pool, amounts in booking.holdings:
            for claim in self.claims.get(pool, ()):
                if claim.start >= booking.time:
                    break
                claim.spare += sign * amounts

    def promise(self, lane: Lane, member: Member, not_before: float) -> Promise | None:
        """Set aside the earliest room that the limits of the others allow."""
        few = shortlist(self._profile, lane, self.claims)
        if few and (promise := self._sweep(lane, member, not_before, *few)):
            self.steps += _STEPS_FOR_A_SHORTLIST
            return promise
        return self.earliest(lane, member, not_before, self._cluster.up)

    def earliest(self, lane: Lane, member: Member, not_before: float, nodes: int) -> Promise | None:
        """As `promise`, with no short cut."""
        return self._sweep(lane, member, not_before, nodes, self._profile.by_end())

    def _sweep(
        self, lane: Lane, member: Member, not_before: float, nodes: int, by_end: Iterable[Event]
    ) -> Promise | None:
        need, cluster = lane.kind.need, self._cluster
        piece, wanted, guards = need.hardest, need.hardest_amounts, cluster.layout.guards
        among = piece.nodes & nodes
        levels: dict[Pool, int] = {}
        room = Room(self.calendar, cluster.layout, self.uses, lane, levels)
        work_before = self.calendar.work
        if cluster.free_cpus >= wanted & FIELD:
            for node in cluster.with_room(among, wanted):
                room.count(node, node.free, not_before)
                self.steps += 1
        moment, steps, ends = not_before, 0, self.calendar.ends
        if others := [
            each for each in (self._events, ends[bisect_right(ends, moment, key=_time) :]) if each
        ]:
            by_end = merge(by_end, *others, key=_time)
        for event in self._from(not_before, by_end):
            if event.time > moment:
                if (
                    room.total >= piece.copies
                    and room.is_enough(moment)
                    and (promise := self._try(lane, member, moment, nodes, levels, room))
                ):
                    break
                moment = event.time
            steps += 1
            for pool, amounts in event.holdings:
                free = levels[pool] = levels.get(pool, pool.free) + amounts
                if (free - wanted) & guards == guards and pool.bit & among:
                    assert isinstance(pool, Node)
                    room.count(pool, free, moment)
                elif pool in room.on:
                    assert isinstance(pool, Node)
                    room.total -= room.on.pop(pool)
        else:
            promise = self._try(lane, member, moment, nodes, levels, room)
        self.steps += steps + self.calendar.work - work_before
        return promise

    def _from(self, moment: float, events: Iterable[Event]) -> Iterator[Event]:
        """With those up to the moment added up, so that each node is looked at once for them."""
        events, sums = iter(events), dict[Pool, int]()
        for event in events:
            if event.time > moment:
                events = chain([event], events)
                break
            self.steps += 1
            for pool, amounts in event.holdings:
                sums[pool] = sums.get(pool, 0) + amounts
        return chain([Event(moment, 0, list(sums.items()))], events) if sums else events

    def _try(
        self,
        lane: Lane,
        member: Member,
        start: float,
        nodes: int,
        levels: dict[Pool, int],
        room: Room,
    ) -> Promise | None:
        cluster, need, end = self._cluster, lane.kind.need, start + lane.kind.duration
        layout, all_claims, calendar = cluster.layout, self.claims, self.calendar

        def usable(pool: Pool) -> int:
            free = levels.get(pool, pool.free)
            if claims := all_claims.get(pool):
                first = bisect_right(claims, start, key=_start)
                for claim in claims[first : bisect_left(claims, end, key=_start)]:
                    free = layout.least(free, claim.spare)
            if pool in calendar.timelines:
                own = room.own if admits_freely(pool) else NOBODY
                return calendar.narrow(pool, free, start, end, own, self.uses.get(pool, ()))
            return free

        def offers(among: int, amounts: int, emptiest_first: bool) -> list[Node]:
            known = (
                room.on if len(need.pieces) == 1 else {*levels, *cluster.with_room(among, amounts)}
            )
            nodes = [pool for pool in known if isinstance(pool, Node) and pool.bit & among]
            if len(nodes) > 1:
                nodes = cluster.in_order(
                    nodes, amounts, emptiest_first, lambda n: levels.get(n, n.free)
                )
            self.steps += len(nodes)
            return nodes

        charges = [each for each in lane.charges if not each[0].is_soft] if lane.charges else []
        if not all(layout.fits(amount, usable(counter)) for counter, amount in charges):
            return None
        placement: Placement | None = need.place(offers, nodes, usable)
        if placement is None:
            return None
        taken = [(each[0], self._to_claim(need, usable, *each)) for each in placement]
        holdings: Holdings = [*taken, *charges]
        for pool, amounts in holdings:
            claims = all_claims.setdefault(pool, [])
            first = bisect_left(claims, start, key=_start)
            for claim in claims[first : bisect_left(claims, end, key=_start)]:
                claim.spare -= amounts
            claims.insert(first, Claim(start, levels.get(pool, pool.free) - amounts))
            if pool in calendar.timelines:
                self.uses.setdefault(pool, []).append(Use(start, end, amounts, room.own))
        insort(self._events, Event(start, 0, [(pool, -n) for pool, n in holdings]), key=_time)
        insort(self._events, Event(end, 0, holdings), key=_time)
        self.promises.append(Promise(member, start, holdings, placement))
        return self.promises[-1]

    def _to_claim(
        self, need: Need, usable: Usable, node: Node, amounts: int, chunks: Chunks
    ) -> int:
        """So that it leaves as many as it can of the devices that are free now."""
        kit, layout = node.kit, self._cluster.layout
        if kit is None or need.shape.exclusive or need.details:
            return amounts
        if kit.is_uniform and not node.unavailable and node not in self.calendar.timelines:
            return amounts & layout.totals
        shift = layout.details_shift
        free = usable(node) >> shift & node.in_service
        details = kit.choose_sparing(free, need.order(chunks), node.free >> shift) or 0
        return (amounts & layout.totals) + (details << shift)
