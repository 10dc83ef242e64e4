"""Puts the commands together, and turns what they raise into a sentence and an exit status."""

import gc
import os
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from batchyard import __version__
from batchyard.cli.output import say, write_lines
from batchyard.client.session import UnreachableError
from batchyard.model.errors import RefusalError

_MODULE_OF = {
    "run": "running",
    "submit": "submitting",
    "jobs": "job_views",
    "show": "job_views",
    "why": "job_views",
    "logs": "watching",
    "wait": "watching",
    "cancel": "actions",
    "hold": "actions",
    "release": "actions",
    "check": "checking",
    "up": "managing",
    "down": "managing",
    "env": "managing",
    "reload": "managing",
    "status": "instance_views",
    "nodes": "instance_views",
    "queues": "instance_views",
    "config": "instance_views",
}
_HELP = """Run batch jobs, from PBS, LoadLeveler and Slurm scripts or plain commands.

\b
Examples:
  batchyard run job.sh                    run a script and show its output
  batchyard submit --cpus 4 -- make -j4   queue a command and print its id
  batchyard up; eval "$(batchyard env)"   get qsub, sbatch, llsubmit and their kin

The instance is the one in $BATCHYARD_HOME, else this machine's shared one, else your own.
"""


class _SubmissionCommand(TyperCommand):
    """Keeps `--` among the operands, since it tells a command from a script."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS] SCRIPT [ARGUMENT]... | [OPTIONS] -- COMMAND..."]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["typed"] = list(args)
        if "--" in args:
            position = args.index("--")
            args = [*args[:position], "--", *args[position:]]
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if type(error).__name__ == "NoSuchOption" and "--" not in ctx.meta["typed"]:
                error.message += " (the job's own options go after --)"  # type: ignore[attr-defined]
            raise


def execute(arguments: list[str]) -> int:
    names = arguments[:1] if arguments and arguments[0] in _MODULE_OF else list(_MODULE_OF)
    command = typer.main.get_command(_application(names))
    gc.freeze()
    gc.enable()
    try:
        command.main(arguments, prog_name="batchyard")
    except (RefusalError, UnreachableError) as error:
        say(str(error))
    except OSError as error:
        place = "" if error.filename is None else f"{os.fsdecode(error.filename)}: "
        say(f"{place}{error.strerror or error}")
    return 1  # Otherwise Typer has left through `SystemExit`.


def _application(names: list[str]) -> typer.Typer:
    application = typer.Typer(
        help=_HELP,
        no_args_is_help=True,
        add_completion=len(names) > 1,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        callback=_common_options,
    )
    for name in names:
        function = getattr(import_module(f"{__package__}.{_MODULE_OF[name]}"), name)
        kind = _SubmissionCommand if name in ("run", "submit") else TyperCommand
        application.command(name, cls=kind)(function)
    return application


def _show_version(wanted: bool) -> None:
    if wanted:
        write_lines([f"batchyard {__version__}"])
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
