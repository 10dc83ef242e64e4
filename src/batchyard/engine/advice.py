"""Finds what change to a request would let it start now, by asking the scheduler about each."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from batchyard.engine.wording import roughly
from batchyard.model.request import GPU, Chunk, Demand, Spread
from batchyard.model.text import counted
from batchyard.scheduler.lanes import HORIZON_SECONDS

_MEBIBYTE = 2**20
# One thing that could be asked for less of: its amount now, the demand with another, and in words.
_Knob = tuple[int, Callable[[int], Demand], Callable[[int], str]]


def change_that_starts(demand: Demand, starts: Callable[[Demand], bool]) -> str:
    """The smallest cut in one thing; else that and a shorter time; else nothing."""
    for knob in (_time_knob(demand), *_size_knobs(demand)):
        if amount := _most_that_starts(knob, starts):
            return knob[2](amount)
    for knob in _size_knobs(replace(demand, time_limit=1)):
        if amount := _most_that_starts(knob, starts):
            time = _time_knob(replace(knob[1](amount), time_limit=demand.time_limit))
            if seconds := _most_that_starts(time, starts):
                return f"{knob[2](amount)} and {time[2](seconds)}"
    return ""


def _most_that_starts(knob: _Knob, starts: Callable[[Demand], bool]) -> int:
    current, with_amount, _ = knob
    if current <= 1 or not starts(with_amount(1)):
        return 0
    low, high = 1, current - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if starts(with_amount(middle)) else (low, middle - 1)
    return low


def _time_knob(demand: Demand) -> _Knob:
    return (
        demand.time_limit or HORIZON_SECONDS,
        lambda seconds: replace(demand, time_limit=seconds),
        lambda seconds: (
            "a time limit"
            if seconds > HORIZON_SECONDS / 2
            else f"a time limit of {roughly(seconds, up=False)} or less"
        ),
    )


def _size_knobs(demand: Demand) -> Iterator[_Knob]:
    shape = demand.shape
    chunk, *others = shape.chunks

    def with_chunk(changed: Chunk) -> Demand:
        return replace(demand, shape=replace(shape, chunks=(changed, *others)))

    def with_count(
        pairs: tuple[tuple[str, int], ...], name: str, n: int
    ) -> tuple[tuple[str, int], ...]:
        return tuple((dict(pairs) | {name: n}).items())

    def size(mebibytes: int) -> str:
        # Never rounded up, or the request that is advised would not fit.
        tenths = mebibytes * 10 // 1024
        return f"{tenths / 10:.1f}".removesuffix(".0") + "G" if tenths >= 10 else f"{mebibytes}M"

    piece = "node" if shape.spread is Spread.SCATTER else "chunk"
    each = "" if shape.chunk_count == 1 else f" per {piece}"
    yield (
        chunk.count,
        lambda n: with_chunk(replace(chunk, count=n)),
        lambda n: f"{counted(n, piece)} in place of {chunk.count}",
    )
    yield (
        chunk.cpus,
        lambda n: with_chunk(replace(chunk, cpus=n)),
        lambda n: counted(n, "CPU") + each,
    )
    yield (
        chunk.memory // _MEBIBYTE,
        lambda n: with_chunk(replace(chunk, memory=n * _MEBIBYTE)),
        lambda n: f"{size(n)} of memory{each}",
    )
    yield (
        shape.memory_per_node // _MEBIBYTE,
        lambda n: replace(demand, shape=replace(shape, memory_per_node=n * _MEBIBYTE)),
        lambda n: f"{size(n)} of memory",
    )
    yield (
        dict(chunk.resources).get(GPU, 0),
        lambda n: with_chunk(replace(chunk, resources=with_count(chunk.resources, GPU, n))),
        lambda n: counted(n, "GPU") + each,
    )
    per_node = shape.resources_per_node
    yield (
        dict(per_node).get(GPU, 0),
        lambda n: replace(
            demand, shape=replace(shape, resources_per_node=with_count(per_node, GPU, n))
        ),
        lambda n: counted(n, "GPU"),
    )
    if demand.tokens:
        name, amount = max(demand.tokens, key=lambda pair: pair[1])
        yield (
            amount,
            lambda n: replace(demand, tokens=with_count(demand.tokens, name, n)),
            lambda n: f"{counted(n, 'token')} of {name}",
        )
