"""Limits on how much may wait: they refuse a job, or hold it back from the scheduler."""

from collections import deque
from collections.abc import Iterable

from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import UNFINISHED, WAITING, Member, Owner, State
from batchyard.model.request import Demand
from batchyard.model.settings import Counts, Excess
from batchyard.scheduler.limits import Charges, Counter, Limits

_COUNTED = {Counts.QUEUED: WAITING, Counts.UNFINISHED: UNFINISHED}


class Intake:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.enabled = any(rule.counts is not Counts.RUNNING for rule in limits.rules.values())
        self._in_use: set[Counter] = set()
        self._admitted: dict[Member, Charges] = {}
        self.held_back: dict[Counter, dict[Member, int]] = {}
        self.holder_of: dict[Member, Counter] = {}
        self._eased: deque[Counter] = deque()

    def check(self, wanted: Iterable[tuple[Demand, int]], owner: Owner) -> None:
        """Refuse, unless there is room for that many members of each demand."""
        totals: dict[Counter, int] = {}
        for demand, members in wanted:
            for counter, amount in self._charges(demand, owner, Excess.REFUSE):
                totals[counter] = totals.get(counter, 0) + amount * members
        for counter, total in totals.items():
            if total > counter.left:
                most, used, more = map(counter.spell, (counter.max, counter.used, total))
                cause = (
                    f"limit {counter.name} allows {most} {counter.rule.counts},"
                    f" has {used} now, and this would add {more}"
                )
                raise RefusalError(cause, Code.OVER_LIMIT)

    def count(self, member: Member, owner: Owner, before: State | None, after: State) -> None:
        for counter, amount in self._charges(member.demand, owner, Excess.REFUSE):
            counted = _COUNTED[counter.rule.counts]
            self._charge(counter, ((after in counted) - (before in counted)) * amount * member.size)

    def admit(self, member: Member, owner: Owner) -> bool:
        """Whether it may be offered to the scheduler. The waiting part of an array counts once."""
        if member in self._admitted:
            return True
        charges = self._charges(member.demand, owner, Excess.WAIT)
        for counter, amount in charges:
            if amount > counter.left:
                if self.holder_of.get(member) is not counter:
                    self.dismiss(member)
                    self.held_back.setdefault(counter, {})[member] = amount
                    self.holder_of[member] = counter
                return False
        self.dismiss(member)
        if charges:
            self._admitted[member] = charges
            for counter, amount in charges:
                self._charge(counter, amount)
        return True

    def dismiss(self, member: Member) -> None:
        """It has started, ended, or waits for something else."""
        if holder := self.holder_of.pop(member, None):
            del self.held_back[holder][member]
            self._eased.append(holder)
        for counter, amount in self._admitted.pop(member, ()):
            self._charge(counter, -amount)
            self._eased.append(counter)

    def next_to_review(self) -> Member | None:
        """A member that was held back, and for which there now is room."""
        while self._eased:
            counter = self._eased[0]
            waiting = self.held_back.get(counter, {})
            possible = (pair for pair in waiting.items() if pair[1] <= counter.max)
            if (first := next(possible, None)) and first[1] <= counter.left:
                return first[0]
            if not waiting:
                self.held_back.pop(counter, None)
            self._eased.popleft()
        return None

    def _charges(self, demand: Demand, owner: Owner, excess: Excess) -> Charges:
        charges = self._limits.charges(demand, owner, False)
        return tuple(charge for charge in charges if charge[0].rule.excess is excess)

    def _charge(self, counter: Counter, amount: int) -> None:
        counter.free -= amount
        (self._in_use.add if counter.used else self._in_use.discard)(counter)
