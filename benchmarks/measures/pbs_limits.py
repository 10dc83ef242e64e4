"""What 100 queues and 10,000 limit entries add to a submission.

Two instances take turns, one with the limits and one with none. In both, a job holds every CPU, so
that new jobs stay queued. Each queue has entries on queued jobs, which admission checks, and on
running ones, which the scheduler does.
"""

import getpass
from collections.abc import Iterator

from batchyard import Client
from benchmarks import workload
from benchmarks.instance import Instance
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Peer, Row, Target, median

_QUEUES = 100
_ENTRIES = 10_000
_CALLS = 301
_ATTRIBUTES = ("max_queued", "max_queued_res.ncpus", "max_run", "max_run_res.ncpus")


def measure() -> Iterator[Row]:
    script = workload.script(workload.TRIVIAL)
    with Instance() as bare, Instance() as limited:
        limited.run("batchyard", "import", workload.script(_dump()))
        if (found := limited.run("qmgr", "-c", "print server").output.count("[u:")) != _ENTRIES:
            raise BenchmarkError(f"the instance has {found} limit entries of {_ENTRIES}")
        bare.occupy(1)
        limited.occupy(1)
        without, within = [], []
        for call in range(_CALLS):
            without.append(bare.run("qsub", "-q", "workq", script).seconds)
            within.append(limited.run("qsub", "-q", f"q{call % _QUEUES}", script).seconds)
        with Client(limited.home.path) as client:
            if len(client.jobs()) != _CALLS + 1:
                raise BenchmarkError("not every job is in the queue")
    yield Row(
        f"One `qsub`, with {_QUEUES} queues and {_ENTRIES:,} limit entries",
        "ms",
        median(within, 1000),
        Target("at most", 1.2, "ratio"),
        Peer("With none", median(without, 1000)),
    )


def _dump() -> str:
    others = _ENTRIES // _QUEUES // len(_ATTRIBUTES) - 2
    users = ["PBS_GENERIC", getpass.getuser(), *(f"user{number}" for number in range(others))]
    entries = ",".join(f"[u:{user}=1000]" for user in users)
    lines = []
    for number in range(_QUEUES):
        lines.append(f"create queue q{number} queue_type=e, enabled=True, started=True")
        lines += (f'set queue q{number} {name} = "{entries}"' for name in _ATTRIBUTES)
    return "\n".join(lines)
