"""The engine's decisions with 10,000 nodes, 200,000 running jobs and 1,000,000 queued.

A decision is the engine's whole answer to one job's end, with every start that follows. The
workload is in `benchmarks/crowd.py`. The same is measured with a tenth of the queue.
"""

import gc
import statistics
from collections.abc import Iterator

from benchmarks.crowd import Crowd
from benchmarks.rows import Figure, Peer, Row, Target

_DECISIONS = 20_000
_RUNNING = 200_000
_SEED = 1


def _decide(queued: int) -> tuple[list[float], float, float]:
    crowd = Crowd(queued, _SEED)
    while len(crowd.engine.running) < _RUNNING:
        crowd.decide()
    before = crowd.starts
    seconds = [crowd.decide() for _ in range(_DECISIONS)]
    gc.unfreeze()
    return seconds, crowd.starts_a_second, (crowd.starts - before) / sum(seconds)


def measure() -> Iterator[Row]:
    tenth, _, _ = _decide(100_000)
    seconds, filling, steady = _decide(1_000_000)
    median = Figure(statistics.median(seconds) * 1e3)
    slowest = Figure(statistics.quantiles(seconds, n=100)[-1] * 1e3)
    smaller = Peer("with a tenth of the queue", Figure(statistics.median(tenth) * 1e3))
    yield Row("A decision, median", "ms", median, Target("at most", 0.25))
    yield Row("A decision, 99th percentile", "ms", slowest, Target("at most", 2))
    yield Row("A decision, median", "ms", median, Target("at most", 2, "ratio"), smaller)
    yield Row(
        "Starts, as the idle cluster fills", "jobs/s", Figure(filling), Target("at least", 5000)
    )
    yield Row("Starts, as jobs end one by one", "jobs/s", Figure(steady), Target("at least", 5000))
