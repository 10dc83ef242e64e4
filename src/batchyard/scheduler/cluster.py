"""The nodes as the scheduler numbers them."""

from collections.abc import Iterable
from functools import lru_cache

from batchyard.model.expressions import Expression, holds_for
from batchyard.model.settings import NodeSettings
from batchyard.scheduler.vacancy import Amounts, Vacancy, fits


class Cluster:
    def __init__(self, nodes: Iterable[NodeSettings]) -> None:
        self.nodes = list(nodes)
        self.numbers = {node.name: number for number, node in enumerate(self.nodes)}
        self.resources = sorted({name for node in self.nodes for name in node.resources})
        self.capacity = [
            self.amounts(node.cpus, node.memory, node.resources.items()) for node in self.nodes
        ]
        self.empty = Vacancy(self.capacity)
        self.everything = (1 << len(self.nodes)) - 1
        self.up = 0
        self._by_capacity: dict[Amounts, int] = {}
        for number, capacity in enumerate(self.capacity):
            self._by_capacity[capacity] = self._by_capacity.get(capacity, 0) | 1 << number
        self._facts = [node.facts() for node in self.nodes]
        self.matching = lru_cache(maxsize=4096)(self._matching)

    def amounts(self, cpus: int, memory: int, resources: Iterable[tuple[str, int]]) -> Amounts:
        """A resource that no node has is left out."""
        if not self.resources:
            return cpus, memory
        counts = dict(resources)
        return cpus, memory, *(counts.get(name, 0) for name in self.resources)

    def named(self, names: Iterable[str]) -> int:
        return sum(1 << self.numbers[name] for name in set(names) if name in self.numbers)

    def large_enough(self, wanted: Amounts) -> int:
        return sum(nodes for capacity, nodes in self._by_capacity.items() if fits(wanted, capacity))

    def _matching(self, requirement: Expression | None) -> int:
        if requirement is None:
            return self.everything
        return sum(1 << n for n, facts in enumerate(self._facts) if holds_for(requirement, facts))
