"""Fits a shape's chunks onto nodes."""

from collections.abc import Callable
from typing import NamedTuple

from batchyard.model.request import Shape, Spread
from batchyard.scheduler.cluster import Cluster
from batchyard.scheduler.vacancy import Amounts, Vacancy, fits, minus, plus

Placement = list[tuple[int, Amounts, tuple[tuple[int, int], ...]]]
"""Each node's number, what is taken there, and which chunks (as in `Share.chunks`)."""
Usable = Callable[[int], Amounts]


class Piece(NamedTuple):
    position: int
    copies: int
    amounts: Amounts
    nodes: int


class Need:
    """A shape, worked out once against the nodes that its queue may use."""

    def __init__(self, shape: Shape, cluster: Cluster, among: int) -> None:
        self.shape = shape
        self.cpus = shape.cpus
        self._cluster = cluster
        self._per_node = cluster.amounts(0, shape.memory_per_node, shape.resources_per_node)
        self.allowed = among & cluster.matching(shape.requirement)
        if self.missing_resource():
            self.allowed = 0
        self._together, self._together_nodes = self._per_node, self.allowed
        pieces = []
        for position, chunk in enumerate(shape.chunks):
            amounts = cluster.amounts(chunk.cpus, chunk.memory, chunk.resources)
            nodes = self.allowed & cluster.matching(chunk.requirement)
            nodes &= cluster.large_enough(plus(amounts, self._per_node))
            pieces.append(Piece(position, chunk.count, amounts, nodes))
            self._together = plus(self._together, tuple(chunk.count * each for each in amounts))
            self._together_nodes &= nodes
        self._all_chunks = tuple((piece.position, piece.copies) for piece in pieces)
        # The pieces with the fewest nodes to choose from go first, and then the largest.
        pieces.sort(key=lambda piece: piece.amounts, reverse=True)
        self.pieces = sorted(pieces, key=lambda piece: piece.nodes.bit_count())
        self._one_node = shape.spread is Spread.PACK or shape.chunk_count == 1
        self._scatter = shape.spread is Spread.SCATTER and not self._one_node
        self._together_nodes &= 0 if self._scatter else cluster.large_enough(self._together)
        hardest = self.pieces[0]
        if self._one_node:
            hardest = Piece(0, 1, minus(self._together, self._per_node), self._together_nodes)
        self.hardest = hardest

    def missing_resource(self) -> str | None:
        wanted = [*self.shape.resources_per_node]
        wanted += [pair for chunk in self.shape.chunks for pair in chunk.resources]
        known = self._cluster.resources
        return next((name for name, count in wanted if count and name not in known), None)

    def place(self, vacancy: Vacancy, among: int, usable: Usable | None = None) -> Placement | None:
        """`usable` gives what may be taken from a node, where that is less than is free."""
        if vacancy.cpus < self.cpus:
            return None
        usable = usable or vacancy.free.__getitem__
        for node in vacancy.nodes(self._together_nodes & among, self.cpus):
            free = usable(node)
            if self.shape.exclusive:
                if free == self._cluster.capacity[node]:
                    return [(node, free, self._all_chunks)]
            elif fits(self._together, free):
                return [(node, self._together, self._all_chunks)]
        return None if self._one_node else self._spread(vacancy, among, usable)

    def room(self, piece: Piece, node: int, free: Amounts) -> int:
        """How many copies of the piece fit on a node that has none of this shape yet."""
        if self.shape.exclusive and free != self._cluster.capacity[node]:
            return 0
        copies = _copies(piece, minus(free, self._per_node))
        return min(copies, 1) if self._scatter else copies

    def _spread(self, vacancy: Vacancy, among: int, usable: Usable) -> Placement | None:
        taken: dict[int, Amounts] = {}
        chunks: dict[int, list[tuple[int, int]]] = {}
        for piece in self.pieces:
            left = piece.copies
            for node in vacancy.nodes(piece.nodes & among, piece.amounts[0], not self._scatter):
                if node in taken:
                    copies = min(left, _copies(piece, minus(usable(node), taken[node])))
                else:
                    copies = min(left, self.room(piece, node, usable(node)))
                if copies:
                    more = tuple(copies * each for each in piece.amounts)
                    taken[node] = plus(taken.get(node, self._per_node), more)
                    chunks.setdefault(node, []).append((piece.position, copies))
                    if self._scatter:
                        among ^= 1 << node
                    if not (left := left - copies):
                        break
            else:
                return None
        if self.shape.exclusive:
            taken = {node: self._cluster.capacity[node] for node in taken}
        placement = [(node, taken[node], tuple(sorted(chunks[node]))) for node in taken]
        # The script runs where the first chunk is.
        return sorted(placement, key=lambda share: (share[2][0][0], share[0]))


def _copies(piece: Piece, free: Amounts) -> int:
    if min(free) < 0:
        return 0
    each = (have // want for have, want in zip(free, piece.amounts, strict=True) if want)
    return min(piece.copies, min(each, default=piece.copies))
