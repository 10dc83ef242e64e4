"""What a replay yields, its figures, and the schedule as CSV."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import fsum
from operator import attrgetter
from typing import TextIO

from msgspec import Struct

from batchyard.model.quantities import format_duration
from batchyard.sim.workload import Skipped

_SLOWDOWN_BOUND_SECONDS = 10


class Finished(Struct, gc=False):
    """A member that ran to its end."""

    order: tuple[int, int]
    label: str
    ready: float
    """When nothing but the scheduler kept it from starting any more."""
    start: float
    """Of its last attempt."""
    end: float
    processors: int
    seconds: float
    wait: float
    """All the time from `ready` to `end` but its run time."""


@dataclass
class Result:
    processors: int
    skipped: Skipped
    finished: list[Finished] = field(default_factory=list)
    busy: list[tuple[float, float, int]] = field(default_factory=list)
    """Each stretch of running, lost or not: from, until, and on how many processors."""
    suspensions: int = 0
    requeues: int = 0

    def period(self) -> tuple[float, float]:
        """From when the first job could start, until the last has stopped."""
        first = min((job.ready for job in self.finished), default=0.0)
        return first, max((until for _, until, _ in self.busy), default=first)


class Summary(Struct):
    """A figure is `None` if no job finished."""

    label: str
    processors: int
    jobs: int
    skipped: int
    skipped_by_cause: dict[str, int]
    suspensions: int
    requeues: int
    mean_wait_seconds: float | None = None
    max_wait_seconds: float | None = None
    mean_bounded_slowdown: float | None = None
    utilization: float | None = None
    makespan_seconds: float | None = None


def summarize(label: str, result: Result) -> Summary:
    jobs, causes = result.finished, result.skipped.counts
    summary = Summary(
        label,
        result.processors,
        len(jobs),
        causes.total(),
        dict(causes),
        result.suspensions,
        result.requeues,
    )
    if jobs:
        first, last = result.period()
        used = fsum((until - since) * processors for since, until, processors in result.busy)
        summary.mean_wait_seconds = fsum(job.wait for job in jobs) / len(jobs)
        summary.max_wait_seconds = max(job.wait for job in jobs)
        summary.mean_bounded_slowdown = fsum(map(_bounded_slowdown, jobs)) / len(jobs)
        summary.utilization = used and used / ((last - first) * result.processors)
        summary.makespan_seconds = last - first
    return summary


def write_schedule(results: Mapping[str, Result], file: TextIO) -> None:
    """In the order of submission. With several results, a last column tells them apart."""
    writer, several = csv.writer(file, lineterminator="\n"), len(results) > 1
    writer.writerow(["job", "submit", "start", "end", "processors"] + ["label"] * several)
    for label, result in results.items():
        writer.writerows(
            [job.label, *map(_seconds, (job.ready, job.start, job.end)), job.processors]
            + [label] * several
            for job in sorted(result.finished, key=attrgetter("order"))
        )


def spell_seconds(seconds: float) -> str:
    """With fractions where they matter, as they do in a history of short jobs."""
    return f"{round(seconds, 2):g}s" if seconds < 60 else format_duration(seconds)


def _bounded_slowdown(job: Finished) -> float:
    return max(1.0, (job.wait + job.seconds) / max(job.seconds, _SLOWDOWN_BOUND_SECONDS))


def _seconds(time: float) -> str:
    return f"{time:.6f}".rstrip("0").rstrip(".")
