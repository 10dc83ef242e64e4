"""A lane holds alike members in order, so that only its head is ever considered."""

from bisect import bisect_left, insort
from operator import attrgetter

from batchyard.model.job import Member
from batchyard.model.request import Demand
from batchyard.scheduler.placement import Need

Entry = tuple[int, int, int, int, "Lane"]
"""A lane's place in the ranking: minus its queue's priority, its head's job and index, and a
serial number that keeps an outdated entry from tying with the current one."""

_order = attrgetter("job", "index")


class Lane:
    __slots__ = ("_first", "_members", "demand", "entry", "need")

    def __init__(self, demand: Demand, need: Need) -> None:
        self.demand = demand
        self.need = need
        self.entry: Entry | None = None
        self._members: list[Member] = []
        self._first = 0  # Taking from the front of a long list would move all the rest.

    def __len__(self) -> int:
        return len(self._members) - self._first

    @property
    def head(self) -> Member:
        return self._members[self._first]

    def add(self, member: Member) -> None:
        if self and _order(member) < _order(self._members[-1]):
            insort(self._members, member, self._first, key=_order)
        else:
            self._members.append(member)

    def remove(self, member: Member) -> None:
        if member is not self.head:
            del self._members[bisect_left(self._members, _order(member), self._first, key=_order)]
            return
        self._first += 1
        if self._first * 2 > len(self._members):
            del self._members[: self._first]
            self._first = 0
