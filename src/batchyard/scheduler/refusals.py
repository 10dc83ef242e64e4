"""Says what about a request no node could ever meet."""

from batchyard.model.errors import suggestion
from batchyard.model.expressions import describe
from batchyard.model.quantities import format_size
from batchyard.model.request import GPU, Spread
from batchyard.model.text import counted
from batchyard.scheduler.cluster import Cluster
from batchyard.scheduler.placement import Need
from batchyard.scheduler.vacancy import members_of, plus


def why_never(need: Need, cluster: Cluster, among: int) -> str:
    shape = need.shape
    if missing := need.missing_resource():
        if missing == GPU:
            return "it asks for a GPU, and no node has one"
        return f"no node has the resource {missing}{suggestion(missing, cluster.resources)}"
    if not among:
        return "its queue has no nodes"
    for requirement in (shape.requirement, *(chunk.requirement for chunk in shape.chunks)):
        if requirement and not among & cluster.matching(requirement):
            return f"no node meets its requirement ({describe(requirement)[:200]})"
    per_node = cluster.amounts(0, shape.memory_per_node, shape.resources_per_node)
    capacities = [cluster.capacity[node] for node in members_of(need.allowed)]
    for position, name in enumerate(("CPU", "memory", *cluster.resources)):
        offers = [capacity[position] for capacity in capacities]
        pieces = (need.hardest, *need.pieces)
        on_one = max(plus(piece.amounts, per_node)[position] for piece in pieces)
        in_all = sum(piece.copies * piece.amounts[position] for piece in need.pieces)
        if on_one > max(offers):
            wanted, most = _amount(name, on_one), _amount(name, max(offers))
            return f"it needs {wanted} on one node, and the largest it may use has {most}"
        if in_all > sum(offers):
            wanted, most = _amount(name, in_all), _amount(name, sum(offers))
            return f"it needs {wanted}, and the nodes it may use have {most} in all"
    if shape.spread is Spread.SCATTER and shape.chunk_count > len(capacities):
        return f"it needs {counted(shape.chunk_count, 'node')}, and may use {len(capacities)}"
    return f"its {counted(shape.chunk_count, 'chunk')} cannot be fitted onto the nodes it may use"


def _amount(name: str, amount: int) -> str:
    if name == "memory":
        return f"{format_size(amount)} of memory"
    return counted(amount, name.upper()) if name in ("CPU", GPU) else f"{amount:,} {name}"
