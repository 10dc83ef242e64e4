"""The facts without which the figures cannot be compared with anyone else's."""

import os
import platform
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

_SYNCS = 201


@dataclass(frozen=True)
class Machine:
    cpu_model: str
    cores: int
    load_at_start: float
    python: str
    file_system: str
    fdatasync_ms: float


def describe(directory: Path) -> Machine:
    return Machine(
        cpu_model=_cpu_model(),
        cores=len(os.sched_getaffinity(0)),
        load_at_start=os.getloadavg()[0],
        python=f"{platform.python_implementation()} {platform.python_version()}",
        file_system=_file_system(directory),
        fdatasync_ms=_sync_seconds(directory) * 1000,
    )


def _cpu_model() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _file_system(directory: Path) -> str:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[path] for path in (directory, *directory.parents) if path in kinds), "")


def _sync_seconds(directory: Path) -> float:
    """The median after rewriting one page, which is what a write-ahead log in use does."""
    samples = []
    with tempfile.NamedTemporaryFile(dir=directory) as file:
        for _ in range(_SYNCS):
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            began = time.perf_counter()
            os.fdatasync(file.fileno())
            samples.append(time.perf_counter() - began)
    return statistics.median(samples)
