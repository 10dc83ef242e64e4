"""Jobs and requests in words, for people."""

import shlex

from batchyard.client import outcomes
from batchyard.model import expressions, templates
from batchyard.model.endings import describe_ending
from batchyard.model.job import Job, State
from batchyard.model.quantities import format_size
from batchyard.model.request import Program, Shape, Spread
from batchyard.model.text import counted, printable

YES_OR_NO: dict[bool | None, str] = {True: "yes", False: "no"}


def describe_counts(job: Job) -> str:
    counts = job.counts
    return ", ".join(f"{counts[state]:,} {state}" for state in State if counts[state])


def describe_end(job: Job) -> str:
    """What follows "job 42" in a sentence."""
    tally = describe_counts(job) if job.counts.total() > 1 else ""
    run = job.members[0].run if job.members else None
    return describe_ending(job.state, run, outcomes.message(job), tally)


def describe_shape(shape: Shape) -> str:
    pieces = []
    for chunk in shape.chunks:
        parts = [counted(chunk.cpus, "CPU"), *_amounts(chunk.memory, chunk.resources)]
        if chunk.tasks != 1:
            parts.append(counted(chunk.tasks, "task"))
        if chunk.requirement:
            parts.append(f"where {expressions.describe(chunk.requirement)}")
        text = ", ".join(parts)
        pieces.append(text if shape.chunk_count == 1 else f"{chunk.count:,} x ({text})")
    clauses = [" + ".join(pieces)]
    if shape.chunk_count > 1 and shape.spread is not Spread.FREE:
        clauses[0] += " on one node" if shape.spread is Spread.PACK else " on separate nodes"
    if amounts := _amounts(shape.memory_per_node, shape.resources_per_node):
        clauses.append(f"{', '.join(amounts)} on each node")
    if shape.exclusive:
        clauses.append("whole nodes")
    if shape.requirement:
        clauses.append(f"where {expressions.describe(shape.requirement)}")
    return "; ".join(clauses)


def describe_tokens(tokens: dict[str, int]) -> str:
    return ", ".join(f"{name}={count}" for name, count in tokens.items())


def command_words(program: Program) -> list[str]:
    return [
        templates.readable(argument.replace(templates.SCRIPT, b"SCRIPT"))
        for argument in program.arguments
    ]


def describe_command(words: list[str]) -> str:
    return printable(shlex.join(words))


def _amounts(memory: int, resources: tuple[tuple[str, int], ...]) -> list[str]:
    return [format_size(memory)] * bool(memory) + [f"{name}={count}" for name, count in resources]
