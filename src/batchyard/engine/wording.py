"""Lists of jobs and spans of time, as an explanation says them."""

from collections.abc import Iterable, Sequence
from itertools import islice
from math import ceil

from batchyard.model.job import Member
from batchyard.model.quantities import format_duration

MOST_JOBS_LISTED = 100
MOST_MEMBERS_SEEN = 5000
_MOST_NAMED = 6


def job_ids(members: Iterable[Member]) -> tuple[int, ...]:
    """Takes no more from the iterable than it lists."""
    ids: dict[int, None] = {}
    for member in islice(members, MOST_MEMBERS_SEEN):
        ids[member.job] = None
        if len(ids) == MOST_JOBS_LISTED:
            break
    return tuple(sorted(ids))


def listed(words: Sequence[object]) -> str:
    *first, last = [*words[:_MOST_NAMED], "others"] if len(words) > _MOST_NAMED else words
    return f"{', '.join(map(str, first))} and {last}" if first else str(last)


def named(jobs: Sequence[int], own: int) -> str:
    if not jobs:
        return "other jobs"
    if len(jobs) > 1:
        return f"jobs {listed(jobs)}"
    return "other members of the same job" if jobs[0] == own else f"job {jobs[0]}"


def roughly(seconds: float, up: bool = True) -> str:
    """A figure that is true to the second would be out of date before it is read."""
    unit = 3600 if seconds >= 2 * 86400 else 60 if seconds >= 120 else 1
    return format_duration(unit * max(ceil(seconds / unit) if up else seconds // unit, 1))
