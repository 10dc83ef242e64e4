"""Promises, laid over the time profile.

Nodes and the counters of limits are both pools, so one sweep plans for all that a member needs.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from heapq import merge
from operator import attrgetter

from msgspec import Struct

from batchyard.model.job import Member
from batchyard.scheduler.amounts import FIELD
from batchyard.scheduler.cluster import Node, Pool
from batchyard.scheduler.lanes import Lane
from batchyard.scheduler.placement import Placement
from batchyard.scheduler.profile import Booking, Event, Holdings, Profile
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


_STEPS_FOR_A_SHORTLIST = 2000
_start = attrgetter("start")
_time = attrgetter("time")


class Plan:
    """Promises, each made around the running members and the promises before it."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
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
        return self._sweep(lane, member, not_before, self._cluster.up, self._profile.by_end())

    def _sweep(
        self, lane: Lane, member: Member, not_before: float, nodes: int, by_end: Iterable[Event]
    ) -> Promise | None:
        need, cluster = lane.kind.need, self._cluster
        piece, wanted, guards = need.hardest, need.hardest_amounts, cluster.layout.guards
        among = piece.nodes & nodes
        levels: dict[Pool, int] = {}
        # Counting the room for one piece spares a full placement at nearly every step.
        room: dict[Pool, int] = {}
        if cluster.free_cpus >= wanted & FIELD:
            for node in cluster.with_room(among, wanted):
                room[node] = need.room(piece, node, node.free)
        total, moment, steps = sum(room.values()), not_before, len(room)
        for event in merge(by_end, self._events, key=_time) if self._events else by_end:
            if event.time > moment:
                if total >= piece.copies and (
                    promise := self._try(lane, member, moment, nodes, levels, room)
                ):
                    break
                moment = event.time
            steps += 1
            for pool, amounts in event.holdings:
                free = levels[pool] = levels.get(pool, pool.free) + amounts
                if (free - wanted) & guards == guards and pool.bit & among:
                    assert isinstance(pool, Node)
                    total -= room.get(pool, 0)
                    room[pool] = copies = need.room(piece, pool, free)
                    total += copies
                elif amounts < 0:
                    total -= room.pop(pool, 0)
        else:
            promise = self._try(lane, member, moment, nodes, levels, room)
        self.steps += steps
        return promise

    def _try(
        self,
        lane: Lane,
        member: Member,
        start: float,
        nodes: int,
        levels: dict[Pool, int],
        room: dict[Pool, int],
    ) -> Promise | None:
        cluster, need, end = self._cluster, lane.kind.need, start + lane.kind.duration
        layout, all_claims = cluster.layout, self.claims

        def usable(pool: Pool) -> int:
            free = levels.get(pool, pool.free)
            if claims := all_claims.get(pool):
                first = bisect_right(claims, start, key=_start)
                for claim in claims[first : bisect_left(claims, end, key=_start)]:
                    free = layout.least(free, claim.spare)
            return free

        def offers(among: int, amounts: int, emptiest_first: bool) -> list[Node]:
            known = room if len(need.pieces) == 1 else {*levels, *cluster.with_room(among, amounts)}
            nodes = [pool for pool in known if isinstance(pool, Node) and pool.bit & among]
            if len(nodes) > 1:
                sign = -1 if emptiest_first else 1
                nodes.sort(key=lambda n: (sign * (levels.get(n, n.free) & FIELD), n.number))
            self.steps += len(nodes)
            return nodes

        charges = [each for each in lane.charges if not each[0].is_soft] if lane.charges else []
        if not all(layout.fits(amount, usable(counter)) for counter, amount in charges):
            return None
        placement: Placement | None = need.place(offers, nodes, usable)
        if placement is None:
            return None
        holdings: Holdings = [*((node, amounts) for node, amounts, _ in placement), *charges]
        for pool, amounts in holdings:
            claims = all_claims.setdefault(pool, [])
            first = bisect_left(claims, start, key=_start)
            for claim in claims[first : bisect_left(claims, end, key=_start)]:
                claim.spare -= amounts
            claims.insert(first, Claim(start, levels.get(pool, pool.free) - amounts))
        insort(self._events, Event(start, 0, [(pool, -n) for pool, n in holdings]), key=_time)
        insort(self._events, Event(end, 0, holdings), key=_time)
        self.promises.append(Promise(member, start, holdings))
        return self.promises[-1]
