"""What is free on each node at one moment. Nodes are numbered, and a set of them is a bitmap."""

from collections.abc import Iterator
from operator import add, le, sub

Amounts = tuple[int, ...]
"""CPUs, memory, then each other resource that some node has."""


def plus(left: Amounts, right: Amounts) -> Amounts:
    return tuple(map(add, left, right))


def minus(left: Amounts, right: Amounts) -> Amounts:
    return tuple(map(sub, left, right))


def fits(wanted: Amounts, free: Amounts) -> bool:
    return all(map(le, wanted, free))


def members_of(bitmap: int) -> Iterator[int]:
    while bitmap:
        lowest = bitmap & -bitmap
        yield lowest.bit_length() - 1
        bitmap ^= lowest


class Vacancy:
    def __init__(self, free: list[Amounts]) -> None:
        self.free = list(free)
        self.cpus = sum(max(amounts[0], 0) for amounts in free)
        self._by_cpus: dict[int, int] = {}
        for node, amounts in enumerate(free):
            self._by_cpus[amounts[0]] = self._by_cpus.get(amounts[0], 0) | 1 << node

    def copy(self) -> "Vacancy":
        twin = Vacancy([])
        twin.free, twin.cpus, twin._by_cpus = self.free.copy(), self.cpus, self._by_cpus.copy()
        return twin

    def set(self, node: int, amounts: Amounts) -> None:
        before, after = self.free[node][0], amounts[0]
        self.free[node] = amounts
        # A node can be below zero after its declared size was lowered under running jobs.
        self.cpus += max(after, 0) - max(before, 0)
        bit, by_cpus = 1 << node, self._by_cpus
        if others := by_cpus.pop(before) ^ bit:
            by_cpus[before] = others
        by_cpus[after] = by_cpus.get(after, 0) | bit

    def nodes(self, among: int, cpus: int, emptiest_first: bool = False) -> Iterator[int]:
        """Nodes with that many CPUs free, fullest first so that whole nodes stay free."""
        for level in sorted(self._by_cpus, reverse=emptiest_first):
            if level >= cpus:
                yield from members_of(self._by_cpus[level] & among)
