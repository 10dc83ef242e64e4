"""Replays of three real job logs: agreement with EASY's known figures, shorter waits, and speed.

Each run is one `batchyard simulate`, timed whole, with start-up and parsing. The logs come from
the Parallel Workloads Archive, and are read from shared/traces beside the checkout. The reference
figures are those of the simulator pyss.
"""

import json
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import processes
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Figure, Peer, Row, Target

_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "traces"
_TIMED = "SDSC-BLUE"


class _Reference(NamedTuple):
    slowdown: float
    wait_seconds: float
    tolerance_percent: float


class _Trace(NamedTuple):
    name: str
    file: str
    jobs: int
    reference: _Reference | None = None


_TRACES = (
    _Trace("KTH-SP2", "KTH-SP2-1996.swf.gz", 28_481, _Reference(92.5765, 6836.87, 0.5)),
    _Trace("SDSC-BLUE", "SDSC-BLUE-2000-4.1-cln.swf.gz", 232_542, _Reference(36.5234, 7690.84, 5)),
    _Trace("CEA-Curie", "CEA-Curie-2011-2.1-cln.swf.gz", 295_540),
)


def measure() -> Iterator[Row]:
    for trace in _TRACES:
        if not (_DIRECTORY / trace.file).is_file():
            print(f"{trace.name} not measured: no {_DIRECTORY / trace.file}", file=sys.stderr)
            continue
        easy, default = _replay(trace, "easy"), _replay(trace, "default")
        if trace.reference:
            yield from _agreement(trace.name, easy, trace.reference)
        for what, key, unit, bound in (
            ("mean bounded slowdown", "mean_bounded_slowdown", "", 0.55),
            ("longest wait", "max_wait_seconds", "s", 1.5),
        ):
            target, peer = Target("at most", bound, "ratio"), Peer("EASY", Figure(easy[key]))
            title = f"{trace.name}, default policy: {what}"
            yield Row(title, unit, Figure(default[key]), target, peer)
        if trace.name == _TIMED:
            for policy, figures in (("EASY", easy), ("the default policy", default)):
                title = f"Replaying {trace.name} with {policy}"
                yield Row(title, "jobs/s", Figure(figures["rate"]), Target("at least", 10_000))


def _agreement(name: str, easy: Any, reference: _Reference) -> Iterator[Row]:
    for what, ours, theirs in (
        ("mean bounded slowdown", easy["mean_bounded_slowdown"], reference.slowdown),
        ("mean wait in seconds", easy["mean_wait_seconds"], reference.wait_seconds),
    ):
        title = f"{name}, EASY: {what} is {ours:,.2f}; its distance from pyss's {theirs:,.2f}"
        distance = Figure(100 * abs(ours / theirs - 1))
        yield Row(title, "%", distance, Target("at most", reference.tolerance_percent))


def _replay(trace: _Trace, policy: str) -> Any:
    command = [f"{sysconfig.get_path('scripts')}/batchyard", "simulate", "--json"]
    finished = processes.run([*command, "--policy", policy, str(_DIRECTORY / trace.file)])
    figures = json.loads(finished.output)
    if figures["jobs"] != trace.jobs:
        raise BenchmarkError(f"{figures['jobs']} of {trace.name}'s {trace.jobs} jobs were replayed")
    return figures | {"rate": trace.jobs / finished.seconds}
