"""`up`, `down`, `env` and `reload`."""

import os
import shlex
from typing import Annotated

import typer

from batchyard.cli.connection import connect
from batchyard.cli.output import say, write_lines
from batchyard.client.options import read_options
from batchyard.client.session import Session
from batchyard.home import SHARED_HOME, Home
from batchyard.model.errors import RefusalError
from batchyard.model.quantities import format_size
from batchyard.model.request import GPU
from batchyard.model.text import counted, printable
from batchyard.protocol.requests import Declare


def up(
    cpus: Annotated[int | None, typer.Option(metavar="N", help="CPUs of each node.")] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Memory of each node, as in 64G.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(metavar="N", help="GPUs of each node.")] = None,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", help="Make N nodes on this host: node1, node2...")
    ] = None,
    queues: Annotated[
        list[str] | None, typer.Option("--queue", metavar="NAME", help="A queue; may be repeated.")
    ] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Serve every user, under their own accounts (root).")
    ] = False,
    install: Annotated[bool, typer.Option("--install", help="Make it a systemd service.")] = False,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Stay, and restart daemons that die, until TERM.")
    ] = False,
) -> None:
    """Start whatever part of the instance is not running.

    Returns when it takes jobs. Hardware is detected unless you declare it, and you may declare
    more than there is. What you declare is kept for later starts.

    \b
    Examples:
      batchyard up
      batchyard up --nodes 4 --cpus 16 --queue short --queue long
      sudo batchyard up --shared --install
    """
    from batchyard.instance import control

    if install and foreground:
        raise typer.BadParameter("--install and --foreground cannot be used together")
    chosen = read_options({"cpus": cpus, "memory": memory, "gpus": gpus, "nodes": nodes}, "--")
    declaration = Declare(
        cpus=chosen.cpus,
        memory=chosen.memory,
        gpus=chosen.gpus,
        nodes=chosen.nodes,
        queues=tuple(map(printable, queues or ())),
    )
    home = Home(SHARED_HOME) if shared and not os.environ.get("BATCHYARD_HOME") else Home.find()
    if install:
        from batchyard.instance import service

        write_lines([service.install(home, declaration)])
        return
    control.up(home, declaration, shared)
    _announce(home)
    if foreground:
        control.supervise(home)


def down(
    kill: Annotated[
        bool, typer.Option("--kill", help="End running jobs too, and leave no process behind.")
    ] = False,
) -> None:
    """Stop the daemons.

    Running jobs carry on, and the next `up` records how they ended. Waiting jobs are kept.
    """
    from batchyard.instance import control

    control.down(Home.find(), kill)


def env() -> None:
    """Print the shell lines that put the classic commands on PATH.

    \b
    Example:
      eval "$(batchyard env)"; sbatch job.sh
    """
    from batchyard.instance import control

    home = Home.find()
    if ":" in home.bin:
        raise RefusalError(f"{home.bin} cannot be on PATH, because it holds a colon")
    if not os.path.isdir(home.bin) and not home.is_shared:
        # Otherwise a site's own sbatch would answer in place of ours.
        control.write_commands(home)
    lines = [f'export PATH={shlex.quote(home.bin)}"${{PATH:+:$PATH}}"']
    if os.environ.get("BATCHYARD_HOME"):
        lines.insert(0, f"export BATCHYARD_HOME={shlex.quote(home.path)}")
    write_lines(lines)


def reload() -> None:
    """Read the configuration files again.

    A file with an error changes nothing, and is reported with its line.
    """
    connect().reload()


def _announce(home: Home) -> None:
    session = Session(home)
    nodes = session.nodes()
    totals = [
        counted(len(nodes), "node"),
        counted(sum(node.cpus for node in nodes), "CPU"),
        format_size(sum(node.memory for node in nodes)),
    ]
    if gpus := sum(node.resources.get(GPU, 0) for node in nodes):
        totals.append(counted(gpus, "GPU"))
    lines = [f"Batchyard is up in {home.path} with {', '.join(totals)}."]
    if home.bin not in os.get_exec_path():
        lines.append('For qsub, sbatch, llsubmit and their kin: eval "$(batchyard env)"')
    write_lines(lines)
    for warning in session.status().warnings:
        say(f"warning: {warning}")
    session.close()
