"""Fits a shape's chunks onto nodes."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import attrgetter, or_
from typing import NamedTuple

from batchyard.model.job import Reason
from batchyard.model.request import Shape, Spread
from batchyard.scheduler.amounts import FIELD, round_down
from batchyard.scheduler.cluster import Cluster, Node

Placement = list[tuple[Node, int, tuple[tuple[int, int], ...]]]
"""Each node, the amounts taken there, and which chunks (as in `Share.chunks`)."""
Usable = Callable[[Node], int]
"""What may be taken from a node."""
Offers = Callable[[int, int, bool], Iterable[Node]]
"""The nodes to try, in order: see `Cluster.with_room`."""

free_now: Usable = attrgetter("free")
_when_idle: Usable = attrgetter("capacity")


class Piece(NamedTuple):
    position: int
    copies: int
    counts: list[int]
    amounts: int
    nodes: int


class Need:
    """A shape, worked out once against the nodes that its queue may use."""

    def __init__(self, shape: Shape, cluster: Cluster, among: int) -> None:
        layout = self._layout = cluster.layout
        self._cluster = cluster
        self.shape = shape
        self.cpus = shape.cpus
        self.per_node_counts = layout.counts(0, shape.memory_per_node, shape.resources_per_node)
        self._per_node = layout.pack(self.per_node_counts)
        self.allowed = 0 if self.missing_resource() else among & cluster.matching(shape.requirement)
        self.on_one_node = shape.spread is Spread.PACK or shape.chunk_count == 1
        self._scatter = shape.spread is Spread.SCATTER and not self.on_one_node
        self._all_chunks = tuple(enumerate(chunk.count for chunk in shape.chunks))
        pieces = []
        for position, chunk in enumerate(shape.chunks):
            counts = layout.counts(chunk.cpus, chunk.memory, chunk.resources)
            nodes = self.allowed & cluster.matching(chunk.requirement)
            pieces.append(self._piece(position, chunk.count, counts, nodes))
        columns = zip(*([piece.copies * n for n in piece.counts] for piece in pieces), strict=True)
        everywhere = 0 if self._scatter else reduce(int.__and__, (piece.nodes for piece in pieces))
        self._whole = self._piece(0, 1, [sum(column) for column in columns], everywhere)
        # The pieces with the fewest nodes to choose from go first, and then the largest.
        pieces.sort(key=lambda piece: piece.counts, reverse=True)
        pieces.sort(key=lambda piece: piece.nodes.bit_count())
        self.pieces = [self._whole] if self.on_one_node else pieces
        self.hardest = self.pieces[0]
        self.nodes = reduce(or_, (piece.nodes for piece in self.pieces))
        self.smallest = self._smallest()
        """A node with less than this free is of no use to it."""
        self.hardest_amounts = layout.greatest(self.hardest.amounts + self._per_node, self.smallest)
        self.size_class = (
            layout.pack(map(round_down, layout.unpack(self.smallest))),
            self.nodes,
            0 if self.on_one_node else round_down(self.cpus),
            round_down(shape.fewest_nodes),
        )
        self._unfitness = (-1, Reason.NONE)
        self.sets: list[int] | None = None
        """If any, all of its nodes come from one of these."""

    def keep_within(self, sets: list[int], may_span: bool) -> None:
        """It waits for a set that could hold it. If none could, `may_span` lets it ignore them."""
        fitting = [nodes for nodes in sets if self._fits_when_idle(nodes)]
        if fitting or not may_span:
            self.sets = fitting

    def missing_resource(self) -> str | None:
        wanted = [*self.shape.resources_per_node]
        wanted += [pair for chunk in self.shape.chunks for pair in chunk.resources]
        known = self._layout.resources
        return next((name for name, count in wanted if count and name not in known), None)

    def unfitness(self) -> Reason:
        """What keeps it from starting even on an idle cluster."""
        up = self._cluster.up
        if self._unfitness[0] != up:
            reason = Reason.NONE
            if not self._fits_when_idle(up):
                possible = self._fits_when_idle(self._cluster.everything)
                reason = Reason.NODES_DOWN if possible else Reason.NEVER_FITS
            self._unfitness = (up, reason)
        return self._unfitness[1]

    def place(self, offers: Offers, among: int, usable: Usable) -> Placement | None:
        """On one node if that can be."""
        if self.sets is None:
            return self._place(offers, among, usable)
        placements = (self._place(offers, among & nodes, usable) for nodes in self.sets)
        return next(filter(None, placements), None)

    def _place(self, offers: Offers, among: int, usable: Usable) -> Placement | None:
        if nodes := self._whole.nodes & among:
            candidates = offers(nodes, self._whole.amounts + self._per_node, False)
            if placement := self.place_whole(candidates, usable):
                return placement
        return None if self.on_one_node else self._spread(offers, among, usable)

    def place_whole(self, nodes: Iterable[Node], usable: Usable) -> Placement | None:
        """On the first of these nodes that can take all of it."""
        guards, amounts = self._layout.guards, self._whole.amounts + self._per_node
        for node in nodes:
            free = usable(node)
            if (free - amounts) & guards == guards and node.bit & self._whole.nodes:
                if not self.shape.exclusive:
                    return [(node, amounts, self._all_chunks)]
                if free == node.capacity:
                    return [(node, free - guards, self._all_chunks)]
        return None

    def room(self, piece: Piece, node: Node, free: int) -> int:
        """How many copies of the piece fit on a node that has none of this shape yet."""
        guards, free = self._layout.guards, free - self._per_node
        if (free - piece.amounts) & guards != guards:
            return 0
        if self.shape.exclusive and free + self._per_node != node.capacity:
            return 0
        return 1 if self._scatter or piece.copies == 1 else self._copies(piece, free)

    def _piece(self, position: int, copies: int, counts: list[int], nodes: int) -> Piece:
        per_node = self.per_node_counts
        with_extra = self._layout.pack(map(int.__add__, counts, per_node))
        nodes &= self._cluster.large_enough(with_extra)
        if nodes == self._cluster.everything:
            nodes = self._cluster.everything  # One copy of the bitmap, for all shapes.
        return Piece(position, copies, counts, with_extra - self._per_node, nodes)

    def _smallest(self) -> int:
        layout, sizes = self._layout, self._cluster.by_capacity
        if self.shape.exclusive and self.nodes:
            idle = (capacity for capacity, nodes in sizes.items() if nodes & self.nodes)
            return reduce(layout.least, idle) - layout.guards
        return reduce(layout.least, (piece.amounts + self._per_node for piece in self.pieces))

    def _fits_when_idle(self, among: int) -> bool:
        cluster = self._cluster

        def offers(nodes: int, _: int, largest_first: bool) -> Iterable[Node]:
            for capacity in sorted(cluster.by_capacity, key=FIELD.__and__, reverse=largest_first):
                yield from cluster.each(cluster.by_capacity[capacity] & nodes)

        return self.place(offers, among, _when_idle) is not None

    def _copies(self, piece: Piece, free: int) -> int:
        pairs = zip(self._layout.unpack_free(free), piece.counts, strict=True)
        return max(min([piece.copies, *(have // want for have, want in pairs if want)]), 0)

    def _spread(self, offers: Offers, among: int, usable: Usable) -> Placement | None:
        taken: dict[Node, int] = {}
        chunks: dict[Node, list[tuple[int, int]]] = {}
        for piece in self.pieces:
            left = piece.copies
            for node in offers(
                piece.nodes & among, piece.amounts + self._per_node, not self._scatter
            ):
                if node not in taken:
                    copies = min(left, self.room(piece, node, usable(node)))
                elif self._scatter:
                    continue
                else:
                    copies = min(left, self._copies(piece, usable(node) - taken[node]))
                if copies:
                    taken[node] = taken.get(node, self._per_node) + copies * piece.amounts
                    chunks.setdefault(node, []).append((piece.position, copies))
                    if not (left := left - copies):
                        break
            else:
                return None
        if self.shape.exclusive:
            taken = {node: node.capacity - self._layout.guards for node in taken}
        placement = [(node, taken[node], tuple(sorted(chunks[node]))) for node in taken]
        # The script runs where the first chunk is.
        return sorted(placement, key=lambda share: (share[2][0][0], share[0].number))
