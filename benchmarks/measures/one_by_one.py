"""500 trivial jobs, submitted one command at a time.

A run has a new instance, and lasts from the first call of sbatch until every output file is
written and squeue lists nothing. The two systems take turns.
"""

import time
from collections.abc import Iterator

from benchmarks import slurm, workload
from benchmarks.instance import Instance
from benchmarks.rows import Row, Target, median, slurms
from benchmarks.system import System

_JOBS = 500
_ROUNDS = 3


def measure() -> Iterator[Row]:
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        with Instance() as instance:
            ours.append(_rate(instance))
        if rate := slurm.if_available(_rate):
            theirs.append(rate)
    yield Row(
        f"{_JOBS} jobs, one `sbatch` at a time",
        "jobs/s",
        median(ours),
        Target("at least", 2, "ratio"),
        slurms(median(theirs) if theirs else None),
    )


def _rate(system: System) -> float:
    script, outputs = workload.script(workload.TRIVIAL), workload.Outputs(_JOBS)
    began = time.perf_counter()
    for path in outputs.paths:
        system.run("sbatch", f"--output={path}", script)
    outputs.await_all()
    system.await_empty()
    seconds = time.perf_counter() - began
    outputs.verify()
    return _JOBS / seconds
