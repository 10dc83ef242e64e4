"""Measures the processes of a run."""

from contextlib import suppress

import psutil

from batchyard.keeper.processes import descendants


def measure(keeper: int, memory_limit: int) -> tuple[float, int]:
    """The CPU seconds and the memory of everything below a keeper."""
    cpu_seconds, memory, found = 0.0, 0, []
    for pid in descendants(keeper):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            cpu_seconds += sum(process.cpu_times()[:4])
            resident = process.memory_info().rss
            memory += resident
            found.append((process, resident))
    # Resident sizes count a shared page once for each process. The fair figure is slow to read,
    # so it is taken only where the sum would end the job, or is much more than its largest part.
    largest = max((resident for _, resident in found), default=0)
    if 0 < memory_limit < memory or memory > max(largest * 1.5, 256 * 2**20):
        memory = sum(_proportional(process, resident) for process, resident in found)
    return cpu_seconds, memory


def _proportional(process: psutil.Process, resident: int) -> int:
    try:
        return int(process.memory_full_info().pss)
    except psutil.AccessDenied:
        return resident
    except psutil.Error:
        return 0
