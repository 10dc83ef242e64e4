"""Samples the processes of a run, and holds them to its limits on memory."""

import os
import signal

from batchyard.keeper import cell, processes
from batchyard.model.process_limits import Pair
from batchyard.model.quantities import format_size

_YOUNGEST_SAMPLED_SECONDS = 0.1
_LONGEST_SECONDS, _LONGEST_LIMITED_SECONDS = 5.0, 2.0
_PAGE_BYTES, _TICKS_PER_SECOND = os.sysconf("SC_PAGE_SIZE"), os.sysconf("SC_CLK_TCK")
# Places in /proc/PID/stat, after the name.
_TIMES, _REAPED_TIMES, _THREADS, _RESIDENT = slice(11, 15), slice(13, 15), 17, 21


class Meter:
    def __init__(self, now: float) -> None:
        self.cpu_seconds = 0.0
        self.peak_memory = 0
        self.memory_limit = 0
        self.resident_limit: Pair = 0, 0
        """Of each process."""
        self.cgroup = ""
        """Set if the kernel enforces the memory limit."""
        self.next = now + _YOUNGEST_SAMPLED_SECONDS
        self._began = now
        self._memory = self._largest = 0
        self._warned: set[int] = set()
        self._reaped_before: dict[int, float] = {}
        """By keeper, since a start may be tried on another. Its count includes its earlier runs."""

    def sample(self, keeper: int, now: float) -> str:
        """Returns why the run must end, if it must."""
        reaped, living, sizes = _measure(keeper)
        reaped -= self._reaped_before.setdefault(keeper, reaped)
        limit, (soft, hard) = 0 if self.cgroup else self.memory_limit, self.resident_limit
        memory, largest = sum(sizes.values()), max(sizes.values(), default=0)
        # Resident sizes count a shared page once for each process. The fair figure is slow to read,
        # so it is taken only where the sum would end the job, or is well over its largest part.
        if 0 < limit < memory or memory > max(largest * 1.5, 256 * 2**20):
            memory = sum(_proportional(pid, size) for pid, size in sizes.items())
        # Young jobs are sampled often, and old ones seldom unless they are closing on a limit.
        at_risk = _is_closing(self._memory, memory, limit) or any(
            _is_closing(self._largest, largest, each) for each in (soft, hard)
        )
        is_limited = self.memory_limit or soft or hard
        longest = 0 if at_risk else _LONGEST_LIMITED_SECONDS if is_limited else _LONGEST_SECONDS
        self.next = now + max(min((now - self._began) / 4, longest), _YOUNGEST_SAMPLED_SECONDS)
        self._memory, self._largest = memory, largest
        self.cpu_seconds = max(self.cpu_seconds, reaped + living)
        self.peak_memory = max(self.peak_memory, memory)
        if 0 < limit < memory:
            return (
                f"it used {format_size(memory)} of memory, over its limit of {format_size(limit)}"
            )
        if 0 < hard < largest:
            used, most = format_size(largest), format_size(hard)
            return f"one of its processes had {used} resident, over its rss limit of {most}"
        if soft:
            over = {pid for pid, size in sizes.items() if size > soft}
            processes.send(list(over - self._warned), signal.SIGXCPU)
            self._warned = (self._warned & sizes.keys()) | over
        return cell.memory_trouble(self.cgroup) if self.cgroup else ""


def _is_closing(before: int, size: int, limit: int) -> bool:
    """At this rate, it would not take many more samples to get there."""
    return size <= limit < size + (size - before) * 16


def _measure(keeper: int) -> tuple[float, float, dict[int, int]]:
    """The CPU seconds of what a keeper has reaped and of all below it, and each resident size.

    psutil takes five times as long, which 200 jobs cannot afford.
    """
    reaped = sum(map(int, processes.status_fields(keeper)[_REAPED_TIMES]))
    ticks, sizes = 0, {}
    family = processes.children(keeper, is_threaded=False)
    for pid in family:
        if fields := processes.status_fields(pid):
            ticks += sum(map(int, fields[_TIMES]))
            sizes[pid] = int(fields[_RESIDENT]) * _PAGE_BYTES
            family += processes.children(pid, is_threaded=fields[_THREADS] != b"1")
    return reaped / _TICKS_PER_SECOND, ticks / _TICKS_PER_SECOND, sizes


def _proportional(pid: int, resident: int) -> int:
    kilobytes = processes.read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2].split(None, 1)
    if kilobytes:
        return int(kilobytes[0]) * 1024
    return resident if processes.is_alive(pid) else 0
