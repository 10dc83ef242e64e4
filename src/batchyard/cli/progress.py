"""A progress bar on standard error for an array, if that is a terminal."""

import os
from typing import TYPE_CHECKING, Self

from batchyard.cli.descriptions import describe_counts
from batchyard.cli.output import STDERR
from batchyard.model.job import Job

if TYPE_CHECKING:
    from rich.progress import Progress


class ArrayProgress:
    def __init__(self) -> None:
        self.on_terminal = os.isatty(STDERR)
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.hide()

    def show(self, job: Job) -> None:
        if not (self.on_terminal and job.array and job.ended is None):
            return
        bar = self._bar = self._bar or _new_bar()
        bar.update(
            bar.task_ids[0],
            description=f"job {job.id}",
            total=job.counts.total(),
            completed=sum(job.array.ended.values()),
            counts=describe_counts(job),
        )
        bar.start()
        bar.refresh()

    def hide(self) -> None:
        """Clear the line for other output, until the next `show`."""
        if self._bar and self._bar.live.is_started:
            self._bar.stop()


def _new_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[counts]}"),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", counts="")
    return bar
