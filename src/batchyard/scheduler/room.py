"""How many copies of a lane's hardest piece each node could take, as a sweep through time goes on.

Counting these spares a full placement at nearly every step.
"""

from heapq import heappop, heappush
from math import inf

from batchyard.scheduler.amounts import Layout
from batchyard.scheduler.calendar import NOBODY, Calendar, Use
from batchyard.scheduler.cluster import Node, Pool
from batchyard.scheduler.lanes import Lane


class Room:
    def __init__(
        self,
        calendar: Calendar,
        layout: Layout,
        planned: dict[Pool, list[Use]],
        lane: Lane,
        levels: dict[Pool, int],
    ) -> None:
        self.on: dict[Node, int] = {}
        self.total = 0
        self._planned, self._levels = planned, levels
        self._need, self._duration = lane.kind.need, lane.kind.duration
        self._calendar, self._layout = calendar, layout
        self.own = calendar.admittance.of(lane.kind.demand, lane.owner) if lane.unbound else NOBODY
        self._expiries: list[tuple[float, int, Node]] = []
        self._known: dict[Node, tuple[float, int]] = {}
        """What a start could have of a reserved node, and the last start of which that is true."""

    def count(self, node: Node, free: int, moment: float) -> None:
        calendar, need = self._calendar, self._need
        if is_reserved := node in calendar.timelines:
            end = moment + self._duration
            if node not in self._known or self._known[node][0] < moment:
                self._known[node] = self._look(node, moment, end)
            free = self._layout.least(free, self._known[node][1])
        self.total -= self.on.pop(node, 0)
        if copies := need.room(need.hardest, node, free):
            self.on[node] = copies
            self.total += copies
            if is_reserved and (start := calendar.next_start(node, end)) < inf:
                heappush(self._expiries, (start - self._duration, node.number, node))

    def is_enough(self, moment: float) -> bool:
        """A later start can run into a later reservation."""
        expiries, expired = self._expiries, {}
        while expiries and expiries[0][0] < moment:
            expired[heappop(expiries)[2]] = True
        for node in expired:
            self.count(node, self._levels.get(node, node.free), moment)
        return self.total >= self._need.hardest.copies

    def _look(self, node: Node, start: float, end: float) -> tuple[float, int]:
        """A moment with no room rules out every start up to it."""
        layout, planned = self._layout, self._planned.get(node, ())
        until, least = start, layout.boundless
        for moment, spare in self._calendar.steps(node, start, end, self.own, planned):
            least = layout.least(least, spare)
            if not layout.fits(self._need.hardest_amounts, spare):
                until = moment
        return until, least
