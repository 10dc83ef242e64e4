"""qstat beside our squeue at 10,000 jobs, and the memory of its long forms at 100,000.

The jobs wait behind one that holds every CPU. Memory is how far the server's peak resident size
rises during a listing, which is set beside the size of that listing.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from batchyard import Client
from benchmarks.instance import Instance
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Figure, Peer, Row, Target, median

_LISTED_JOBS = 10_000
_STREAMED_JOBS = 100_000
_LISTINGS = 11
_MEGABYTE = 2**20


def measure() -> Iterator[Row]:
    with Instance() as instance, Client(instance.home.path) as client:
        instance.occupy(1)
        client.submit_many([["true"]] * _LISTED_JOBS)
        pairs = [
            (_list(instance, "qstat", " Q "), _list(instance, "squeue", " PD "))
            for _ in range(_LISTINGS)
        ]
        qstat, squeue = zip(*pairs, strict=True)
        yield Row(
            f"`qstat` with {_LISTED_JOBS:,} queued jobs",
            "ms",
            median(qstat, 1000),
            Target("at most", 1, "ratio"),
            Peer("Our `squeue`", median(squeue, 1000)),
        )
        client.submit_many([["true"]] * (_STREAMED_JOBS - _LISTED_JOBS))
        for options in (("-f",), ("-f", "-F", "json")):
            yield _stream(instance, options)


def _list(instance: Instance, command: str, state: str) -> float:
    seconds, output = instance.run(command)
    if (listed := output.count(state)) != _LISTED_JOBS:
        raise BenchmarkError(f"{command} listed {listed} queued jobs of {_LISTED_JOBS}")
    return seconds


def _stream(instance: Instance, options: tuple[str, ...]) -> Row:
    server = Path(f"/proc/{instance.status()['server_pid']}")
    (server / "clear_refs").write_text("5")  # The peak starts again from the present size.
    before = _peak(server)
    output = instance.run("qstat", *options).output
    if (listed := output.count("Job_Name")) <= _STREAMED_JOBS:
        raise BenchmarkError(f"qstat listed {listed} jobs of {_STREAMED_JOBS}")
    return Row(
        f"The server's growth during `qstat {' '.join(options)}` of {_STREAMED_JOBS:,} jobs",
        "MB",
        Figure((_peak(server) - before) / _MEGABYTE),
        Target("under", 0.25, "ratio"),
        Peer("The listing's size", Figure(len(output) / _MEGABYTE)),
    )


def _peak(process: Path) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) * 1024
