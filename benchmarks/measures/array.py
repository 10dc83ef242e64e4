"""An array of 2,000 trivial jobs, each with an output file.

A run has a new instance, and lasts from calling sbatch until every file is written and squeue
lists nothing. Slurm has one run, which takes longer than all the others together.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes, slurm, workload
from benchmarks.instance import Instance
from benchmarks.rows import Peer, Row, Target, median, slurms
from benchmarks.system import CPUS, System

_JOBS = 2000
_ROUNDS = 3


def measure() -> Iterator[Row]:
    script = workload.script(workload.TRIVIAL)
    ours = []
    floors: dict[int, list[float]] = {2: [], CPUS: []}
    for _ in range(_ROUNDS):
        with Instance() as instance:
            ours.append(_rate(instance, script))
        for width, rates in floors.items():
            rates.append(_rate_of_xargs(width, script))
    theirs = slurm.if_available(lambda system: median([_rate(system, script)]))
    title = f"An array of {_JOBS:,} trivial jobs"
    yield Row(title, "jobs/s", median(ours), Target("at least", 20, "ratio"), slurms(theirs))
    best = max(floors, key=lambda width: median(floors[width]).value)
    floor = Peer(f"`xargs -P {best}`", median(floors[best]))
    yield Row(title, "jobs/s", median(ours), Target("at least", 0.5, "ratio"), floor)


def _rate(system: System, script: str) -> float:
    outputs = workload.Outputs(_JOBS)
    began = time.perf_counter()
    system.run("sbatch", f"--array=0-{_JOBS - 1}", f"--output={outputs.directory}/%a.out", script)
    outputs.await_all()
    system.await_empty()
    seconds = time.perf_counter() - began
    outputs.verify()
    return _JOBS / seconds


def _rate_of_xargs(width: int, script: str) -> float:
    outputs = workload.Outputs(_JOBS)
    Path("paths").write_text("\0".join(outputs.paths))
    # The shell that opens the file also reads the script: a second one would lower the floor.
    job = ["/bin/sh", "-c", '. "$0" >"$1" 2>&1', script]
    xargs = ["/usr/bin/xargs", "-0", "-a", "paths", "-n", "1", "-P", str(width)]
    seconds = processes.run([*xargs, *job]).seconds
    outputs.verify()
    return _JOBS / seconds
