"""`submit`, and the options that it shares with `run`."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

from batchyard.cli.connection import connect
from batchyard.cli.output import STDERR, say, write_lines
from batchyard.client import building
from batchyard.client.options import read_options
from batchyard.client.preflight import check_launch
from batchyard.client.starting import start_if_private
from batchyard.home import Home
from batchyard.model.errors import RefusalError
from batchyard.model.request import JobRequest
from batchyard.model.text import to_bytes

_Text = str | None
_Count = int | None
_Texts = list[str] | None
_OPTIONS: dict[str, tuple[object, str, str, str]] = {
    "cpus": (_Count, "-c --cpus", "N", "CPUs on each node."),
    "memory": (_Text, "-m --memory", "SIZE", "Memory on each node, as in 512M or 4G."),
    "gpus": (_Count, "-g --gpus", "N", "GPUs on each node."),
    "nodes": (_Count, "-N --nodes", "N", "How many nodes. The job starts on the first."),
    "resources": (_Texts, "-r --resource", "NAME[=N]", "A counted resource of each node."),
    "time": (_Text, "-t --time", "TIME", "The wall-time limit, as in 90s, 1h30m or 2d."),
    "queue": (_Text, "-q --queue", "NAME", "The queue."),
    "account": (_Text, "--account", "NAME", "The project to charge."),
    "name": (_Text, "-n --name", "NAME", "The job's name."),
    "array": (_Text, "-a --array", "RANGE", "Run once per index: 1-100, 0-20:5, 1,3 or 1-99%4."),
    "after": (
        _Texts,
        "--after",
        "ID",
        "Start after that job succeeds; or any:ID, failed:ID, started:ID.",
    ),
    "hold": (bool, "--hold", "", "Do not start until `batchyard release`."),
    "begin": (_Text, "--begin", "WHEN", "Not before +2h, 18:30 or 2031-05-01T08:00."),
    "output": (_Text, "-o --output", "PATH", "The output file. {job} and {index} are filled in."),
    "error": (_Text, "-e --error", "PATH", "A file of its own for standard error."),
    "cwd": (_Text, "-C --cwd", "DIRECTORY", "Where the job starts."),
    "env": (_Texts, "--env", "NAME=VALUE", "One more environment variable."),
}
_Operands = Annotated[
    _Texts,
    typer.Argument(metavar="SCRIPT | -- COMMAND", hidden=True),
]


def taking_a_job(function: Callable[[JobRequest], None]) -> Callable[..., None]:
    """Gives a command the options of a submission, and hands it the request that they make."""

    def command(context: typer.Context, operands: list[str] | None, **options: Any) -> None:
        function(_request(operands or [], context.meta["typed"], options))

    annotations: dict[str, Any] = {"context": typer.Context, "operands": _Operands}
    for name, (kind, spellings, metavar, help_text) in _OPTIONS.items():
        option = typer.Option(*spellings.split(), metavar=metavar or None, help=help_text)
        annotations[name] = Annotated[kind, option]
    command.__doc__, command.__annotations__ = function.__doc__, annotations
    command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if name == "hold" else None,
                annotation=annotation,
            )
            for name, annotation in annotations.items()
        ]
    )
    return command


@taking_a_job
def submit(request: JobRequest) -> None:
    """Queue a script or a command, and print the job's id.

    A script may hold #PBS, #SBATCH or # @ directives, which options override. Otherwise the job
    takes your directory, environment and umask, and writes to batchyard-ID.out. The script - is
    standard input.

    \b
    Examples:
      batchyard submit job.pbs
      batchyard submit --gpus 1 --time 2h -- python train.py --epochs 5
      first=$(batchyard submit --array 1-100 fit.sh)
      batchyard submit --after $first -- python merge.py
    """
    check_launch(request)
    start_if_private(Home.find())
    write_lines([str(connect().submit(request))])


def _request(operands: list[str], typed: list[str], options: dict[str, Any]) -> JobRequest:
    options["env"] = dict(map(_assignment, options["env"] or ()))
    choices = read_options(options, prefix="--")
    words = list(operands)
    if "--" in words:
        words.remove("--")
    if not words:
        raise typer.BadParameter("give a script, or a command after --")
    if operands[0] == "--" or _is_command(operands, typed):
        return building.command_request(building.encode_command(words), choices)
    request = building.script_request(words[0], tuple(map(to_bytes, words[1:])), choices)
    if os.isatty(STDERR):
        for note in dict.fromkeys(note for step in request.steps for note in step.program.notes):
            say(f"warning: {note}")
    return request


def _is_command(operands: list[str], typed: list[str]) -> bool:
    """Without `--`, a program still counts as a command if no option could be meant for it."""
    first = operands[0]
    if os.path.isfile(first) and os.access(first, os.R_OK):
        with open(first, "rb") as file:
            is_program = file.read(4) == b"\x7fELF"
    elif first == "-" or "/" in first:
        is_program = False
    else:
        is_program = any(os.path.isfile(f"{entry}/{first}") for entry in os.get_exec_path())
    if is_program and (typed[-len(operands) :] != operands or "--" in operands):
        raise RefusalError(f"{first} is a program, not a script; put it and its arguments after --")
    return is_program


def _assignment(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise RefusalError(f"--env: {word[:80]!r} is not NAME=VALUE")
    return name, value
