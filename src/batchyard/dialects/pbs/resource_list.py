"""`Resource_List`: what a job asked for, as its queue completed it."""

from batchyard.dialects.pbs import placement
from batchyard.dialects.pbs.resource_names import format_amount, pbs_name, type_of
from batchyard.dialects.pbs.values import format_size, format_time
from batchyard.model.request import Demand
from batchyard.model.settings import Settings

RESOURCE_LIST = "Resource_List."
"""Opens the key of a job's attribute that holds an item of `-l` as the user wrote it."""


def written_resources(own: dict[str, str]) -> dict[str, str]:
    start = len(RESOURCE_LIST)
    return {key[start:]: text for key, text in own.items() if key.startswith(RESOURCE_LIST)}


def resource_list(demand: Demand, own: dict[str, str], settings: Settings) -> dict[str, str | int]:
    """`own` are the attributes of a job that came from `qsub`."""
    shape = demand.shape
    listed: dict[str, str | int] = {
        "select": completed_select(demand) or own.get("select") or placement.select(shape),
        "place": placement.place(shape),
        **written_resources(own),
        **dict(demand.tokens),
    }
    totals = {name: amount * shape.fewest_nodes for name, amount in shape.resources_per_node}
    for chunk in shape.chunks:
        for name, amount in chunk.resources:
            totals[name] = totals.get(name, 0) + amount * chunk.count
    for name, figure in (*demand.resources, *totals.items()):
        listed[pbs_name(name)] = format_amount(type_of(name, settings), figure)
    listed |= {"ncpus": shape.cpus, "nodect": shape.chunk_count}
    if shape.memory:
        listed["mem"] = format_size(shape.memory)
    if shape.tasks != shape.chunk_count:
        listed["mpiprocs"] = shape.tasks
    if demand.time_limit is not None:
        listed["walltime"] = format_time(demand.time_limit)
    if settings.flavor == "torque" and "nodes" in listed:
        listed.setdefault("neednodes", listed["nodes"])
    return dict(sorted(listed.items()))


def completed_select(demand: Demand) -> str:
    """The chunks, if defaults have changed them."""
    if demand.original is None or demand.original.shape == demand.shape:
        return ""
    select = placement.select(demand.shape)
    return "" if select == placement.select(demand.original.shape) else select
