"""The time profile: what running members hold until when, and what is promised after that."""

from bisect import bisect_left, insort
from dataclasses import dataclass
from functools import partial

from batchyard.model.job import Member
from batchyard.scheduler.cluster import Cluster
from batchyard.scheduler.placement import Need, Placement
from batchyard.scheduler.vacancy import Amounts, Vacancy, members_of, minus, plus

HORIZON_SECONDS = 10 * 365 * 86400
"""How long planning expects a member with no time limit to run."""

_Booking = tuple[float, int, Member, Placement]


@dataclass(slots=True)
class Promise:
    """Nodes set aside for a waiting member, from the earliest time that limits allow."""

    start: float
    spare: dict[int, Amounts]
    """What is left of each promised node at that time, for others that would still be running."""


class Profile:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.now = Vacancy(cluster.capacity)
        self.promise: Promise | None = None
        self._by_end: list[_Booking] = []
        self._bookings: dict[Member, _Booking] = {}
        self._sequence = 0

    def book(self, member: Member, placement: Placement, end: float) -> None:
        self._sequence += 1
        booking = self._bookings[member] = (end, self._sequence, member, placement)
        insort(self._by_end, booking)
        promise = self.promise
        for node, amounts, _ in placement:
            self.now.set(node, minus(self.now.free[node], amounts))
            if promise and end > promise.start and node in promise.spare:
                promise.spare[node] = minus(promise.spare[node], amounts)

    def release(self, member: Member) -> None:
        booking = self._bookings.pop(member)
        del self._by_end[bisect_left(self._by_end, booking)]
        for node, amounts, _ in booking[3]:
            self.now.set(node, plus(self.now.free[node], amounts))

    def place_around_promise(self, need: Need, end: float) -> Placement | None:
        return need.place(self.now, self._cluster.up, partial(self._usable_until, end))

    def earliest(self, need: Need, now: float) -> Promise | None:
        """Releases the running members in the order of their limits until the need fits."""
        future, piece = self.now.copy(), need.hardest
        among = piece.nodes & self._cluster.up
        # Counting the room for one piece spares a full placement at most of the steps.
        room = {node: need.room(piece, node, future.free[node]) for node in members_of(among)}
        total = sum(room.values())
        bookings = self._by_end
        for following, (end, _, _, held) in enumerate(bookings, 1):
            for node, amounts, _ in held:
                future.set(node, plus(future.free[node], amounts))
                if node in room:
                    before, room[node] = room[node], need.room(piece, node, future.free[node])
                    total += room[node] - before
            start = max(end, now)
            if total < piece.copies or (
                following < len(bookings) and bookings[following][0] <= start
            ):
                continue
            if placement := need.place(future, self._cluster.up):
                spare = {node: minus(future.free[node], amounts) for node, amounts, _ in placement}
                return Promise(start, spare)
        return None

    def in_the_way(self, promise: Promise) -> list[Member]:
        """The running members whose end the promise waits for."""
        return [
            member
            for end, _, member, held in self._by_end
            if end <= promise.start and any(node in promise.spare for node, _, _ in held)
        ]

    def _usable_until(self, end: float, node: int) -> Amounts:
        free, promise = self.now.free[node], self.promise
        if promise and end > promise.start and node in promise.spare:
            return tuple(map(min, free, promise.spare[node]))
        return free
