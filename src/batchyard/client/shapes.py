"""Lays the options that size a job over the shape that its script asked for."""

from collections import Counter

from msgspec.structs import replace

from batchyard.client.options import Choices
from batchyard.model.request import GPU, Chunk, Shape, Spread


def resized(shape: Shape, choices: Choices) -> Shape:
    """Every option is an amount on each node."""
    if choices.cpus is not None or choices.nodes is not None:
        shape = _as_alike_nodes(shape, choices.nodes or shape.fewest_nodes, choices.cpus)
    counts = choices.resources | ({} if choices.gpus is None else {GPU: choices.gpus})
    if choices.memory is None and not counts:
        return shape
    # Where chunks may share a node, an amount on each of them would be multiplied.
    on_chunks = shape.chunk_count == shape.fewest_nodes
    nothing = dict.fromkeys(counts, 0)
    chunks = tuple(
        replace(
            chunk,
            memory=chunk.memory if choices.memory is None else choices.memory * on_chunks,
            resources=_updated(chunk.resources, counts if on_chunks else nothing),
        )
        for chunk in shape.chunks
    )
    return replace(
        shape,
        chunks=chunks,
        memory_per_node=(
            shape.memory_per_node if choices.memory is None else choices.memory * (not on_chunks)
        ),
        resources_per_node=_updated(shape.resources_per_node, nothing if on_chunks else counts),
    )


def _as_alike_nodes(shape: Shape, nodes: int, cpus: int | None) -> Shape:
    """One chunk for each node, holding what the script would have put there."""
    parts = shape.chunk_count if shape.spread is Spread.SCATTER else min(nodes, shape.chunk_count)

    def share(total: int) -> int:
        return -(-total // parts)

    resources = Counter[str]()
    for chunk in shape.chunks:
        resources.update({name: count * chunk.count for name, count in chunk.resources})
    each = Chunk(
        count=nodes,
        cpus=cpus or share(shape.cpus),
        memory=share(sum(chunk.count * chunk.memory for chunk in shape.chunks)),
        tasks=share(shape.tasks),
        resources=tuple((name, share(total)) for name, total in resources.items()),
        requirement=shape.chunks[0].requirement,
        unsaid=("cpus",) if cpus is None and "cpus" in shape.chunks[0].unsaid else (),
        attributes=shape.chunks[0].attributes,
    )
    return replace(shape, chunks=(each,), spread=Spread.SCATTER if nodes > 1 else Spread.FREE)


def _updated(
    resources: tuple[tuple[str, int], ...], counts: dict[str, int]
) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(item for item in (dict(resources) | counts).items() if item[1]))
