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
_SCRIPT = '#!/bin/bash\necho "$EPOCHREALTIME"\n'


def measure() -> Iterator[Row]:
    script = workload.script(_SCRIPT)
    ours, theirs = [], []
    with ExitStack() as stack:
        instance = stack.enter_context(Instance())
        peer = None if slurm.obstacle() else stack.enter_context(slurm.Slurm())
        for number in range(_ROUNDS):
            pause = 0.05 + 0.5 * number / _ROUNDS  # Taken twice in a round.
            ours.append(_seconds_to_start(instance, script, pause))
            if peer:
                theirs.append(_seconds_to_start(peer, script, pause))
    yield Row(
        "From calling `sbatch` to the job's first instruction",
        "ms",
        median(ours, 1000),
        Target("at most", 1 / 30, "ratio"),
        slurms(median(theirs, 1000) if theirs else None),
    )


def _seconds_to_start(system: System, script: str, pause: float) -> float:
    outputs = workload.Outputs(1)
    time.sleep(pause)
    called = time.time()
    system.run("sbatch", f"--output={outputs.paths[0]}", script)
    outputs.await_all()
    system.await_empty()
    return float(Path(outputs.paths[0]).read_text()) - called
