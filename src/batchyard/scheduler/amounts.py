"""Amounts of several resources packed into one integer, so that one addition adds them all.

Each resource has a field of bits. What is *free* carries a guard bit above each count. Taking
away more than there is clears that resource's guard, so one mask tells whether a request fits.
"""

from collections.abc import Iterable

from batchyard.model import caps

WIDTH = 67
GUARD = 1 << 64
FIELD = (1 << WIDTH) - 1
_TOO_MUCH = 2 * caps.AMOUNT


class Layout:
    """The fields: CPUs, memory, then each other resource that some node has.

    Above those *totals* lie the *details*, to which each node's kit gives a meaning.
    """

    def __init__(self, resources: Iterable[str], details: int = 0) -> None:
        self.resources = sorted(set(resources))
        self.details_shift = WIDTH * (2 + len(self.resources))
        self.totals = (1 << self.details_shift) - 1
        self._shifts = range(0, self.details_shift, WIDTH)
        self.guards = sum(GUARD << WIDTH * n for n in range(len(self._shifts) + details))
        self._tops = self.guards << 2
        self.boundless = self._tops - (self._tops >> WIDTH - 1)
        """More of everything than can be free."""

    def shift_of(self, resource: str) -> int | None:
        return (
            self._shifts[2 + self.resources.index(resource)] if resource in self.resources else None
        )

    def pack(self, counts: Iterable[int]) -> int:
        pairs = zip(counts, self._shifts, strict=False)
        return sum(min(count, _TOO_MUCH) << shift for count, shift in pairs)

    def counts(self, cpus: int, memory: int, resources: Iterable[tuple[str, int]]) -> list[int]:
        """In the order of the fields. A resource that no node has is left out."""
        named = dict(resources)
        return [cpus, memory, *(named.get(name, 0) for name in self.resources)]

    def unpack(self, amounts: int) -> list[int]:
        return [amounts >> shift & FIELD for shift in self._shifts]

    def unpack_free(self, free: int) -> list[int]:
        """A count is below zero where a node or a limit was lowered under running jobs."""
        return [(free >> shift & FIELD) - GUARD for shift in self._shifts]

    def fits(self, amounts: int, free: int) -> bool:
        return (free - amounts) & self.guards == self.guards

    def least(self, one: int, other: int) -> int:
        """Field by field."""
        not_less = ((one | self._tops) - other) & self._tops
        return one ^ ((one ^ other) & (not_less - (not_less >> WIDTH - 1)))

    def greatest(self, one: int, other: int) -> int:
        return one ^ other ^ self.least(one, other)


def first_count(free: int) -> int:
    """A node's free CPUs, or what is left of a limit."""
    return (free & FIELD) - GUARD


def tier(count: int) -> int:
    """Counts are classed by their two highest bits: 0, 1, 2, 3, 4-5, 6-7, 8-11, ..."""
    if count < 2:
        return max(count, 0)
    length = count.bit_length()
    return 2 * length - 4 + (count >> length - 2)


def round_down(count: int) -> int:
    """To a power of two."""
    return 1 << count.bit_length() >> 1
