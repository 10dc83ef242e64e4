"""From calling sbatch to the job's first instruction.

The two systems take turns, each idle when its turn comes. Slurm schedules once a second, so the
pauses grow evenly to put its samples at every phase of that second.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import slurm, workload
from benchmarks.instance import Instance
from benchmarks.rows import Row, Target, median, slurms
from benchmarks.system import System

_ROUNDS = 21
SCRIPT = '#!/bin/bash\necho "$EPOCHREALTIME"\n'


def measure() -> Iterator[Row]:
    script = workload.script(SCRIPT)
    ours, theirs = [], []
    with ExitStack() as stack:
        instance = stack.enter_context(Instance())
        peer = None if slurm.obstacle() else stack.enter_context(slurm.Slurm())
        for number in range(_ROUNDS):
            pause = 0.05 + 0.5 * number / _ROUNDS  # Taken twice in a round.
            ours.append(_after_a_pause(instance, script, pause))
            if peer:
                theirs.append(_after_a_pause(peer, script, pause))
    yield Row(
        "From calling `sbatch` to the job's first instruction",
        "ms",
        median(ours, 1000),
        Target("at most", 1 / 30, "ratio"),
        slurms(median(theirs, 1000) if theirs else None),
    )


def _after_a_pause(system: System, script: str, pause: float) -> float:
    time.sleep(pause)
    seconds = seconds_to_start(system, script)
    system.await_empty()
    return seconds


def seconds_to_start(system: System, *arguments: str) -> float:
    outputs = workload.Outputs(1)
    called = time.time()
    system.run("sbatch", f"--output={outputs.paths[0]}", *arguments)
    outputs.await_all()
    return float(Path(outputs.paths[0]).read_text()) - called
