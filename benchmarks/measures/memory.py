"""Memory when idle, for each running job and for each queued job.

It is the summed PSS of the server, the agent, the nursery and the keepers, or of Slurm's daemons
and step daemons. The jobs' own is left out. PSS splits a page among all who map it, so other
Python processes on the machine lower the idle figure.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from batchyard import Client
from benchmarks import slurm
from benchmarks.instance import Instance
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Figure, Row, Target, slurms
from benchmarks.system import CPUS, System

_QUEUED_JOBS = 100_000
_MEGABYTE = 10**6
_SETTLING_SECONDS = 1.0


class _Found(NamedTuple):
    idle: Figure
    running: Figure


def measure() -> Iterator[Row]:
    with Instance() as instance:
        ours = _observe(instance)
        queued = _bytes_per_queued_job(instance)
    theirs = slurm.if_available(_observe)
    yield Row(
        "Memory when idle",
        "MB",
        ours.idle,
        Target("at most", 60),
        slurms(theirs.idle if theirs else None),
    )
    yield Row(
        f"Memory per running job, over {CPUS}",
        "MB",
        ours.running,
        Target("at most", 1.5),
        slurms(theirs.running if theirs else None),
    )
    title = f"Memory per queued job, over {_QUEUED_JOBS:,} from `submit_many`"
    yield Row(title, "bytes", queued, Target("at most", 700))


def _observe(system: System) -> _Found:
    idle = _settled_memory(system)
    system.occupy(CPUS)
    each = (_settled_memory(system) - idle) / CPUS
    return _Found(Figure(idle / _MEGABYTE), Figure(each / _MEGABYTE))


def _bytes_per_queued_job(occupied: Instance) -> Figure:
    before = occupied.memory()
    with Client(occupied.home.path) as client:
        client.submit_many(["echo", f"sample-{number}"] for number in range(_QUEUED_JOBS))
    each = (_settled_memory(occupied) - before) / _QUEUED_JOBS
    if (queued := occupied.status()["queued"]) != _QUEUED_JOBS:
        raise BenchmarkError(f"{queued} of {_QUEUED_JOBS} jobs are queued")
    return Figure(each)


def _settled_memory(system: System) -> int:
    time.sleep(_SETTLING_SECONDS)
    return system.memory()
