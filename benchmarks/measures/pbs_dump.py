"""Replaying a qmgr dump of 1,000 lines, beside one qmgr command.

Each round has a new instance. The single command sets one attribute, and is timed before the dump
is replayed, so that it does not pay for the dump's queues. The dump goes to qmgr's standard input.
"""

from collections.abc import Iterator

from benchmarks import processes, workload
from benchmarks.instance import Instance
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Peer, Row, Target, median

_LINES = 1000
_ROUNDS = 5
_SINGLE_CALLS = 11
_SETTINGS = (
    "queue_type = Execution",
    "Priority = 10",
    "acl_users = ann",
    "acl_users += bob",
    "resources_max.walltime = 24:00:00",
    "resources_default.ncpus = 2",
    "max_run = [u:PBS_GENERIC=8]",
    "enabled = True",
    "started = True",
)


def measure() -> Iterator[Row]:
    lines = []
    for number in range(_LINES // (len(_SETTINGS) + 1)):
        lines += [f"create queue q{number}", *(f"set queue q{number} {each}" for each in _SETTINGS)]
    dump = workload.script("\n".join(lines))
    singles, replays = [], []
    for _ in range(_ROUNDS):
        with Instance() as instance:
            for call in range(_SINGLE_CALLS):
                singles.append(instance.run("qmgr", "-c", f"s q workq Priority={call}").seconds)
            redirect = ["/bin/sh", "-c", 'exec "$0" < "$1"', instance.path_of("qmgr"), dump]
            replays.append(processes.run(redirect, instance.environment).seconds)
            printed = instance.run("qmgr", "-c", "print server").output.splitlines()
            if missing := set(lines).difference(printed):
                raise BenchmarkError(f"the replay lost {len(missing)} lines")
    yield Row(
        f"`qmgr` replays {_LINES:,} lines",
        "ms",
        median(replays, 1000),
        Target("under", 20, "ratio"),
        Peer("One `qmgr -c`", median(singles, 1000)),
    )
