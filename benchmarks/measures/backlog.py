"""squeue, sbatch and memory with 10,000 separate jobs in the queue.

Each job comes from a call of sbatch, and waits behind one that holds every CPU. The systems run
one after the other, so that neither's scheduler takes time from the other.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks import slurm, workload
from benchmarks.instance import Instance
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Figure, Row, Target, median, slurms, worst
from benchmarks.system import System

_JOBS = 10_000
_UNCOUNTED_JOBS = 1000
"""The first jobs load code and fill caches, which is no cost of each job."""
_LISTINGS = 11
_SUBMITTERS = 4


class _Found(NamedTuple):
    listing: Figure
    submission: Figure
    memory: Figure


def measure() -> Iterator[Row]:
    with Instance() as instance:
        ours = _observe(instance)
    theirs = slurm.if_available(_observe)
    yield Row(
        f"`squeue` with {_JOBS:,} queued jobs",
        "ms",
        ours.listing,
        Target("under", 1, "ratio"),
        slurms(theirs.listing if theirs else None),
    )
    yield Row(
        "The slowest `sbatch` during such listings",
        "ms",
        ours.submission,
        Target("under", 50),
        slurms(theirs.submission if theirs else None),
    )
    yield Row(
        f"Memory per queued job, over {_JOBS - _UNCOUNTED_JOBS:,} from `sbatch`",
        "bytes",
        ours.memory,
        Target("at most", 700),
        slurms(theirs.memory if theirs else None),
    )


def _observe(system: System) -> _Found:
    script = workload.script(workload.TRIVIAL)
    system.occupy(1)
    _submit(system, script, range(_UNCOUNTED_JOBS))
    before = system.memory()
    _submit(system, script, range(_UNCOUNTED_JOBS, _JOBS))
    each = (system.memory() - before) / (_JOBS - _UNCOUNTED_JOBS)
    listings = _list(system)
    submissions = []
    with ThreadPoolExecutor(1) as pool:
        listing = pool.submit(_list, system)
        while not listing.done():
            submissions.append(system.run("sbatch", script).seconds)
        listing.result()
    return _Found(median(listings, 1000), worst(submissions, 1000), Figure(each))


def _submit(system: System, script: str, numbers: range) -> None:
    with ThreadPoolExecutor(_SUBMITTERS) as pool:
        list(pool.map(lambda number: system.run("sbatch", script, f"sample-{number}"), numbers))


def _list(system: System) -> list[float]:
    samples = []
    for _ in range(_LISTINGS):
        seconds, output = system.run("squeue")
        if (listed := output.count(" PD ")) < _JOBS:
            raise BenchmarkError(f"squeue listed {listed} queued jobs of {_JOBS}")
        samples.append(seconds)
    return samples
