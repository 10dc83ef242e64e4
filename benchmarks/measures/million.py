"""A real server that holds 1,000,000 queued jobs, in 2,000 shapes.

One job keeps 63 of the 64 CPUs, and every queued job needs at least two, so that a small new job
can still start. The restart is from `kill -9` of the server until `batchyard up` returns.
"""

import os
import signal
import time
from collections.abc import Iterator

import psutil

from batchyard import Client
from benchmarks import processes, workload
from benchmarks.instance import Instance
from benchmarks.measures.start import SCRIPT, seconds_to_start
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Figure, Peer, Row, Target, median, worst
from benchmarks.system import CPUS

_JOBS, _SHAPES = 1_000_000, 2_000
_STARTS = 31


def measure() -> Iterator[Row]:
    with Instance() as instance, Client(instance.home.path) as client:
        client.submit(["sleep", "3600"], cpus=CPUS - 1, time="1h")
        usual = _start_latency(instance)
        for shape in range(_SHAPES):
            commands = (["echo", str(number)] for number in range(_JOBS // _SHAPES))
            request = {"cpus": 2 + shape % 50, "memory": f"{100 + shape}M", "time": "2h"}
            last = client.submit_many(commands, **request)[-1].id
        memory = Figure(instance.memory() / 1e6)
        server = psutil.Process(instance.status()["server_pid"])
        os.kill(server.pid, signal.SIGKILL)
        processes.wait_until(lambda: _is_gone(server), "the server to die")
        restart = Figure(instance.run("batchyard", "up").seconds)
        if (queued := instance.status()["queued"]) != _JOBS:
            raise BenchmarkError(f"{queued} of {_JOBS} jobs are queued after the restart")
        memory = Figure(max(memory.value, instance.memory() / 1e6))
        crowded = _start_latency(instance)
        asked = (last - _JOBS + 1, last - _JOBS // 2, last - _JOBS // 7, last)
        answers = [instance.run("batchyard", "why", str(job)).seconds for job in asked]
    yield Row("Memory with 1,000,000 queued", "MB", memory, Target("under", 1000))
    yield Row("Back after a restart", "s", restart, Target("at most", 10))
    yield Row(
        "From calling `sbatch` to a fitting job's first instruction",
        "ms",
        crowded,
        Target("at most", 2, "ratio"),
        Peer("with none queued", usual),
    )
    title = "`batchyard why`, the whole command, worst of 4"
    yield Row(title, "ms", worst(answers, 1000), Target("at most", 100))


def _start_latency(instance: Instance) -> Figure:
    script, samples = workload.script(SCRIPT), []
    for _ in range(_STARTS):
        time.sleep(0.1)
        samples.append(seconds_to_start(instance, "--time=1", script))
    return median(samples, 1000)


def _is_gone(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
