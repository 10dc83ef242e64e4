"""`simulate`: replays a trace or the instance's history, to compare settings."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from batchyard.cli.connection import connect
from batchyard.cli.output import STDERR, json_option, write_json, write_lines, write_table
from batchyard.model.errors import RefusalError
from batchyard.model.settings import POLICIES, Settings
from batchyard.model.text import printable
from batchyard.model.views import Query
from batchyard.sim import scenarios
from batchyard.sim.history import History
from batchyard.sim.plot import draw
from batchyard.sim.replay import replay
from batchyard.sim.results import Result, Summary, spell_seconds, summarize, write_schedule
from batchyard.sim.swf import MOST_PROCESSORS, Trace
from batchyard.sim.workload import Workload

_ALLOCATIONS_PER_COLLECTION = 200_000  # A replay makes few cycles, and looking for them costs 5%.
_OUTPUT = click.Path(dir_okay=False, readable=False, writable=True)


@click.command()
@click.argument("trace", required=False, type=click.Path(readable=False))
@click.option("--history", is_flag=True, help="Replay this instance's ended jobs, not a trace.")
@click.option(
    "--processors",
    type=click.IntRange(1, MOST_PROCESSORS),
    metavar="N",
    help="The machine's size, in place of the trace's MaxProcs or the instance's CPUs.",
)
@click.option(
    "--policy",
    "policies",
    type=click.Choice(list(POLICIES), case_sensitive=False),
    multiple=True,
    help="Overrides the settings' policy. Repeat it to compare.",
)
@click.option(
    "--config",
    "configs",
    type=click.Path(readable=False),
    metavar="FILE",
    multiple=True,
    help="A batchyard.toml to try. Repeat it to compare.",
)
@click.option("--schedule", type=_OUTPUT, metavar="OUT.csv", help="Write when each job ran.")
@click.option("--plot", type=_OUTPUT, metavar="OUT.svg", help="Draw usage and waits over time.")
@json_option
def simulate(
    trace: str | None,
    history: bool,
    processors: int | None,
    policies: tuple[str, ...],
    configs: tuple[str, ...],
    schedule: str | None,
    plot: str | None,
    as_json: bool,
) -> None:
    """Replay a workload through the scheduler, on a virtual clock.

    TRACE is a file in the Standard Workload Format, which may be compressed with gzip, and needs
    no server. Nothing is run, and no instance is changed.

    \b
    Examples:
      batchyard simulate jobs.swf.gz --policy easy --policy default --plot waits.svg
      batchyard simulate --history --config now.toml --config proposed.toml
    """
    if history == (trace is not None):
        raise click.UsageError("Give either a TRACE or --history.")
    _check_outputs([path for path in (schedule, plot) if path is not None], [trace or "", *configs])
    with _progress() as begin:
        begin("reading", None)
        workload, choices = _load(trace, processors, configs, policies)
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        results = {
            label: replay(workload, settings, begin(label, workload.size))
            for label, settings in choices.items()
        }
    if schedule is not None:
        with _writing(schedule) as file:
            write_schedule(results, file)
    if plot is not None:
        with _writing(plot) as file:
            file.write(draw(results))
    summaries = [summarize(label, result) for label, result in results.items()]
    if as_json:
        write_json(summaries if len(configs) > 1 or len(policies) > 1 else summaries[0])
    else:
        _print(summaries, results)


def _load(
    path: str | None, processors: int | None, configs: tuple[str, ...], policies: tuple[str, ...]
) -> tuple[Workload, dict[str, Settings]]:
    if path is not None:
        choices = scenarios.for_trace(configs, policies)  # First, since a trace is slow to read.
        trace = Trace(path, processors)
        return trace, {
            label: scenarios.on_one_node(each, trace.processors) for label, each in choices.items()
        }
    session = connect()
    choices = scenarios.over(session.effective_settings(), "current settings", configs, policies)
    if processors:
        choices = {
            label: scenarios.with_processors(each, processors) for label, each in choices.items()
        }
    return History(session.jobs(Query(ended_since=0, ended_members=True))), choices


def _check_outputs(outputs: list[str], inputs: list[str]) -> None:
    """Before the replay, which can take minutes."""
    taken = set(map(_identity, inputs))
    for path in outputs:
        if path in ("", "-"):
            raise RefusalError(f"{path!r} is no name for a file; standard output is /dev/stdout")
        real = os.path.realpath(path)
        if not (os.path.exists(path) or os.access(f"{os.path.dirname(real)}/", os.W_OK)):
            raise RefusalError("its directory is missing or cannot be written").at(path)
        if _identity(path) in taken:
            raise RefusalError("it is named twice, and would be overwritten").at(path)
        taken.add(_identity(path))


def _identity(path: str) -> object:
    """The same for every name of one file, hard links included."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextmanager
def _writing(path: str) -> Iterator[TextIO]:
    try:
        with open(path, "w", encoding="utf-8", newline="") as file:
            yield file
    except OSError as error:
        error.filename = path  # A failed write names no file.
        raise


@contextmanager
def _progress() -> Iterator[Callable[[str, int | None], Callable[[int], object]]]:
    """Yields a function that begins a stage, and returns where to report that stage's count."""
    if not os.isatty(STDERR):
        yield lambda label, total: bool
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=True,
    ) as bar:

        def begin(label: str, total: int | None) -> Callable[[int], object]:
            for earlier in bar.task_ids:
                bar.remove_task(earlier)
            task = bar.add_task(label, total=total)
            return lambda count: bar.update(task, completed=count)

        yield begin


def _print(summaries: list[Summary], results: dict[str, Result]) -> None:
    headings = ["SETTINGS", "JOBS", "SKIPPED", "MEAN_WAIT", "MAX_WAIT", "SLOWDOWN", "UTILIZATION"]
    if any(each.suspensions or each.requeues for each in summaries):
        headings += ["SUSPENSIONS", "REQUEUES"]
    write_table(headings, (_row(each)[: len(headings)] for each in summaries))
    affected: dict[str, list[str]] = {}
    for label, result in results.items():
        for cause, count in result.skipped.counts.most_common():
            line = f"{count:,}: {cause} (first: {printable(result.skipped.examples[cause])})"
            affected.setdefault(line, []).append(label)
    write_lines([""] * bool(affected))
    write_lines(
        f"Skipped {line}" + (f" [{'; '.join(labels)}]" if len(labels) < len(results) else "")
        for line, labels in affected.items()
    )


def _row(summary: Summary) -> list[object]:
    slowdown, utilization = summary.mean_bounded_slowdown, summary.utilization
    return [
        summary.label,
        f"{summary.jobs:,}",
        f"{summary.skipped:,}",
        _duration(summary.mean_wait_seconds),
        _duration(summary.max_wait_seconds),
        None if slowdown is None else f"{slowdown:,.2f}",
        None if utilization is None else f"{utilization:.1%}",
        f"{summary.suspensions:,}",
        f"{summary.requeues:,}",
    ]


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else spell_seconds(seconds)
