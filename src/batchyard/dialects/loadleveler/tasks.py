"""The values that size a parallel step and say what each task needs."""

import re

from msgspec import Struct

from batchyard.dialects.loadleveler.values import parse_size
from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.quantities import parse_count
from batchyard.model.request import GPU

_UNCOUNTED = ("ConsumableVirtualMemory", "ConsumableLargePageMemory")
_BUILT_IN = {name.lower(): name for name in ("ConsumableCpus", "ConsumableMemory", *_UNCOUNTED)}
_RESOURCE = r"([A-Za-z_][A-Za-z0-9_.-]{0,255})\s*+\(([^()]*+)\)\s*+"

Geometry = tuple[tuple[int, ...], ...]
"""The task ids on each machine."""


class Resources(Struct, frozen=True):
    cpus: int | None = None
    memory: int = 0
    others: tuple[tuple[str, int], ...] = ()
    uncounted: tuple[str, ...] = ()
    """Names of resources that no node counts."""


def parse_task_count(text: str) -> int:
    count = parse_count(text, minimum=1)
    caps.enforce(count, caps.TASKS, "the number of tasks")
    return count


def parse_blocking(text: str) -> int:
    """The tasks in a block. `unlimited` lets each task go anywhere, as blocks of one do."""
    if text.lower() == "unlimited":
        return 1
    if not text.isdigit():
        nearest = suggestion(text, ["unlimited"])
        raise RefusalError(f"{text[:80]!r} is not a number of tasks or unlimited{nearest}")
    return parse_task_count(text)


def parse_node_range(text: str) -> tuple[int, int]:
    """`[fewest][,most]`."""
    first, comma, last = text.partition(",")
    fewest = parse_count(first, minimum=1) if first.strip() else 1
    most = parse_count(last, minimum=fewest) if comma else fewest
    caps.enforce(fewest, caps.CHUNKS, "the number of nodes")
    return fewest, most


def parse_geometry(text: str) -> Geometry:
    if not re.fullmatch(r"\{\s*+(?:\([^()]*+\)\s*+)+\}", text):
        raise RefusalError("write one group of task ids for each machine, as in {(0,2) (1)}")
    groups = tuple(
        tuple(map(parse_count, group.split(","))) for group in re.findall(r"\(([^()]*)\)", text)
    )
    ids = sorted(task for group in groups for task in group)
    if ids != list(range(len(ids))):
        raise RefusalError(f"each task id from 0 to {len(ids) - 1} must appear exactly once")
    return groups


def parse_resources(text: str) -> Resources:
    if not re.fullmatch(rf"(?:{_RESOURCE})+", text):
        raise RefusalError("write name(amount), as in ConsumableCpus(4) ConsumableMemory(900mb)")
    amounts: dict[str, int] = {}
    for written, amount in re.findall(_RESOURCE, text):
        name = _resource_name(written)
        if name in amounts:
            raise RefusalError(f"{name} is given twice")
        if name == "ConsumableMemory" or name in _UNCOUNTED:
            amounts[name] = parse_size(amount.strip(), "mb")
        else:
            amounts[name] = parse_count(amount, minimum=int(name == "ConsumableCpus"))
    cpus, memory = amounts.pop("ConsumableCpus", None), amounts.pop("ConsumableMemory", 0)
    uncounted = tuple(name for name in _UNCOUNTED if amounts.pop(name, 0))
    others = tuple(sorted(item for item in amounts.items() if item[1]))
    return Resources(cpus, memory, others, uncounted)


def _resource_name(written: str) -> str:
    folded = written.lower()
    if folded.removeprefix("consumable") in ("gpu", "gpus"):
        return GPU
    if folded.startswith("consumable") and folded not in _BUILT_IN:
        nearest = suggestion(written, _BUILT_IN.values())
        raise RefusalError(f"there is no resource {written}{nearest}")
    return _BUILT_IN.get(folded, written)
