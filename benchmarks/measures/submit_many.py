"""Durable submissions a second through Client.submit_many.

A run has a new instance. The commands differ, and start running while the rest are submitted.
"""

import time
from collections.abc import Iterator

from batchyard import Client
from benchmarks.instance import Instance
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Row, Target, median

_JOBS = 20_000
_ROUNDS = 3


def measure() -> Iterator[Row]:
    rates = [_rate() for _ in range(_ROUNDS)]
    yield Row(f"`submit_many` of {_JOBS:,} jobs", "jobs/s", median(rates), Target("at least", 8000))


def _rate() -> float:
    commands = [["echo", f"sample-{number}"] for number in range(_JOBS)]
    with Instance() as instance, Client(instance.home.path) as client:
        began = time.perf_counter()
        jobs = client.submit_many(commands)
        seconds = time.perf_counter() - began
    if len(set(jobs)) != _JOBS:
        raise BenchmarkError(f"{_JOBS} commands made {len(set(jobs))} jobs")
    return _JOBS / seconds
