"""The nodes, with indexes of what is free on them now. A set of nodes is a bitmap."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from batchyard.model.expressions import Expression, holds_for
from batchyard.model.settings import NodeSettings
from batchyard.scheduler.amounts import FIELD, GUARD, WIDTH, Layout, tier

_TIERS = 130


class Pool:
    """What running members take from: a node, or a limit's counter."""

    __slots__ = ("__weakref__", "bit", "free")

    def __init__(self, free: int, bit: int = 0) -> None:
        self.free = free
        self.bit = bit


class Node(Pool):
    __slots__ = ("capacity", "cpus", "gpus_taken", "name", "number", "settings", "tiers")

    def __init__(self, number: int, settings: NodeSettings, layout: Layout) -> None:
        super().__init__(layout.guards, 1 << number)
        self.number = number
        self.settings = settings
        self.name = settings.name
        counts = layout.counts(settings.cpus, settings.memory, settings.resources.items())
        self.capacity = layout.guards + layout.pack(counts)
        """What is free when it is idle."""
        self.cpus = 0
        self.tiers = [0] * len(counts)
        self.gpus_taken: set[int] = set()


class Cluster:
    def __init__(self, nodes: Iterable[NodeSettings]) -> None:
        nodes = list(nodes)
        self.layout = Layout(name for node in nodes for name in node.resources)
        self.nodes = [Node(number, node, self.layout) for number, node in enumerate(nodes)]
        self.by_name = {node.name: node for node in self.nodes}
        self.everything = (1 << len(nodes)) - 1
        self.up = 0
        """Those that take jobs: not down, and not offline."""
        self.offline = sum(node.bit for node in self.nodes if node.settings.offline)
        self.free_cpus = 0
        self.by_capacity: dict[int, int] = {}
        self._by_cpus = {0: self.everything}
        # For each resource and each tier, the nodes with at least that much free.
        fields = range(2 + len(self.layout.resources))
        self._at_least = [[self.everything] + [0] * _TIERS for _ in fields]
        for node in self.nodes:
            self.by_capacity[node.capacity] = self.by_capacity.get(node.capacity, 0) | node.bit
            self.set_free(node, node.capacity)
        self.matching = lru_cache(maxsize=4096)(self._matching)
        self.sets = lru_cache(maxsize=256)(self._sets)

    def set_free(self, node: Node, free: int) -> None:
        changed, bit = node.free ^ free, node.bit
        node.free = free
        cpus = max((free & FIELD) - GUARD, 0)
        if cpus != node.cpus:
            by_cpus = self._by_cpus
            if others := by_cpus.pop(node.cpus) ^ bit:
                by_cpus[node.cpus] = others
            by_cpus[cpus] = by_cpus.get(cpus, 0) | bit
            self.free_cpus += cpus - node.cpus
            node.cpus = cpus
        field, tiers = 0, node.tiers
        while changed:
            old, new = tiers[field], tier((free & FIELD) - GUARD)
            if old != new:
                at_least, tiers[field] = self._at_least[field], new
                for level in range(old + 1, new + 1) if old < new else range(new + 1, old + 1):
                    at_least[level] ^= bit
            field, changed, free = field + 1, changed >> WIDTH, free >> WIDTH

    def with_room(self, among: int, amounts: int, emptiest_first: bool = False) -> Iterator[Node]:
        """Every node where the amounts fit now, and a few where they do not.

        The fullest come first, so that whole nodes stay free.
        """
        if among := self._roughly_enough(among, amounts):
            cpus = amounts & FIELD
            for level in sorted(self._by_cpus, reverse=emptiest_first):
                if level >= cpus and (nodes := self._by_cpus[level] & among):
                    yield from self.each(nodes)
                    if not (among := among ^ nodes):
                        return

    def count_with_room(self, among: int, amounts: int) -> int:
        """At least as many as there are."""
        return self._roughly_enough(among, amounts).bit_count()

    def each(self, bitmap: int) -> Iterator[Node]:
        """In order."""
        while bitmap:
            others = bitmap & (bitmap - 1)
            yield self.nodes[(bitmap ^ others).bit_length() - 1]
            bitmap = others

    def named(self, names: Iterable[str]) -> int:
        return sum(self.by_name[name].bit for name in set(names) if name in self.by_name)

    def large_enough(self, amounts: int) -> int:
        fits = self.layout.fits
        return sum(nodes for capacity, nodes in self.by_capacity.items() if fits(amounts, capacity))

    def _roughly_enough(self, among: int, amounts: int) -> int:
        for at_least in self._at_least:
            if amounts & FIELD:
                among &= at_least[tier(amounts & FIELD)]
            amounts >>= WIDTH
        return among

    def _sets(self, keys: tuple[str, ...], among: int) -> list[int]:
        """A placement set for each value of each key, and one of those without. Smallest first."""
        sets: dict[tuple[str, str | None], int] = {}
        for node in self.each(among):
            for key in keys:
                for value in node.settings.attributes.get(key) or (None,):
                    sets[key, value] = sets.get((key, value), 0) | node.bit

        def size(nodes: int) -> tuple[int, int]:
            members = [node.settings for node in self.each(nodes)]
            return sum(each.cpus for each in members), sum(each.memory for each in members)

        return sorted(dict.fromkeys(sets.values()), key=size)

    def _matching(self, requirement: Expression | None) -> int:
        if requirement is None:
            return self.everything
        return sum(node.bit for node in self.nodes if holds_for(requirement, node.settings.facts()))
