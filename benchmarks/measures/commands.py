"""What one command costs, beside starting Python and doing nothing.

Each call follows a run of the floor. The jobs run, and each has ended before the next floor is
timed, since it would slow that down. Output goes to a pipe.
"""

import time
from collections.abc import Iterator

from batchyard import Client, State
from benchmarks import processes, workload
from benchmarks.instance import Instance
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Peer, Row, Target, median

_CLASSIC_CALLS = 101
_NATIVE_CALLS = 21
_STARTS = 5
_LISTED_JOBS = 16
_PAUSE_SECONDS = 0.005
_DIRECTIVES = {
    "qsub": "#PBS -N small\n#PBS -l select=1:ncpus=1\n#PBS -l walltime=00:05:00\n#PBS -j oe\n",
    "sbatch": "#SBATCH --job-name=small\n#SBATCH --cpus-per-task=1\n#SBATCH --time=00:05:00\n",
    "llsubmit": "# @ job_name = small\n# @ output = small.$(jobid).out\n"
    "# @ wall_clock_limit = 00:05:00\n# @ queue\n",
}


def measure() -> Iterator[Row]:
    scripts = {
        command: workload.script(f"#!/bin/sh\n{directives}echo ran\n")
        for command, directives in _DIRECTIVES.items()
    }
    with Instance() as instance:
        floor = [instance.relay_interpreter(), "-IS", "-c", "pass"]
        for command, script in scripts.items():
            pairs = [_submit(floor, instance, command, script) for _ in range(_CLASSIC_CALLS)]
            yield _row(f"One `{command}`", pairs, 1.3)
        submit = ("batchyard", "submit", scripts["sbatch"])
        pairs = [_submit(floor, instance, *submit) for _ in range(_NATIVE_CALLS)]
        yield _row("`batchyard submit`", pairs, 12)
        _require_completed(instance, len(scripts) * _CLASSIC_CALLS + _NATIVE_CALLS)
        instance.occupy(_LISTED_JOBS)
        pairs = [_call(floor, instance, "batchyard", "jobs") for _ in range(_NATIVE_CALLS)]
        yield _row(f"`batchyard jobs`, with {_LISTED_JOBS} jobs", pairs, 12)
    yield _row("`batchyard up` on a new instance", [_up(floor) for _ in range(_STARTS)], 100)


def _row(title: str, pairs: list[tuple[float, float]], times: float) -> Row:
    floors, ours = zip(*pairs, strict=True)
    floor = Peer("`python -IS -c pass`", median(floors, 1000))
    return Row(title, "ms", median(ours, 1000), Target("at most", times, "ratio"), floor)


def _time_floor(floor: list[str]) -> float:
    """With the same pause before it as before the command that follows."""
    time.sleep(_PAUSE_SECONDS)
    seconds = processes.run(floor).seconds
    time.sleep(_PAUSE_SECONDS)
    return seconds


def _call(floor: list[str], instance: Instance, *command: str) -> tuple[float, float]:
    return _time_floor(floor), instance.run(*command).seconds


def _submit(floor: list[str], instance: Instance, *command: str) -> tuple[float, float]:
    pair = _call(floor, instance, *command)
    with Client(instance.home.path) as client:
        for job in client.jobs():
            job.wait(60)
    return pair


def _up(floor: list[str]) -> tuple[float, float]:
    seconds = _time_floor(floor)
    with Instance() as instance:
        return seconds, instance.start_seconds


def _require_completed(instance: Instance, expected: int) -> None:
    with Client(instance.home.path) as client:
        completed = sum(job.state is State.COMPLETED for job in client.jobs(all=True))
    if completed != expected:
        raise BenchmarkError(f"{completed} of {expected} jobs completed")
