"""`status`, `nodes`, `queues`, `limits` and `config`."""

import time

import click

from batchyard.cli.connection import connect
from batchyard.cli.output import json_option, write_fields, write_json, write_table
from batchyard.client.session import Session, UnreachableError
from batchyard.home import Home
from batchyard.model.quantities import format_duration, format_size
from batchyard.model.views import LimitView, NodeView, QueueView


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the instance's health, and which limits it enforces.

    Fails if no server is running.

    \b
    Example:
      batchyard status --json | jq .server_pid
    """
    found = connect().status()
    if as_json:
        write_json(found)
        return
    down = f" ({', '.join(found.nodes_down)} down)" if found.nodes_down else ""
    uptime = format_duration(max(time.time() - found.started, 0))
    write_fields(
        [
            ("Instance", f"{found.name} ({'shared' if found.shared else 'private'})"),
            ("Home", found.home),
            ("Server", f"version {found.version}, process {found.server_pid}, up for {uptime}"),
            ("Nodes", f"{found.nodes}{down}"),
            ("Jobs", f"{found.running:,} running, {found.queued:,} queued, {found.held:,} held"),
            *(("Enforcement", f"{kind}: {how}") for kind, how in found.enforced.items()),
            *(("Warning", warning) for warning in found.warnings),
        ]
    )


@click.command()
@json_option
def nodes(as_json: bool) -> None:
    """List the nodes, with what is in use out of what they have."""
    found = connect().nodes()
    if as_json:
        write_json(found)
    else:
        headings = ("NAME", "STATE", "CPUS", "MEMORY", "RESOURCES", "FEATURES", "JOBS")
        write_table(headings, map(_node_row, found))


@click.command()
@json_option
def queues(as_json: bool) -> None:
    """List the queues, with their limits and job counts.

    The default queue is marked with a star.
    """
    found = connect().queues()
    if as_json:
        write_json(found)
    else:
        headings = "NAME STATE PRIORITY RUNNING QUEUED HELD DEFAULT_TIME MAX_TIME BACKFILL NODES"
        write_table(headings.split(), map(_queue_row, found))


@click.command()
@json_option
def limits(as_json: bool) -> None:
    """List the limits, with what is in use and how many members each holds back.

    A template, such as running:USER, stands for one limit for each user, group, queue or account.

    \b
    Example:
      batchyard limits --json | jq '.[] | select(.waiting > 0) | .name'
    """
    found = connect().limits()
    if as_json:
        write_json(found)
    else:
        headings = ("NAME", "RESOURCE", "COUNTS", "USED", "MAX", "WAITING", "EXCESS")
        write_table(headings, map(_limit_row, found))


@click.command()
@json_option
def config(as_json: bool) -> None:
    """Show each setting, where it comes from and what it overrides.

    Works without a server.
    """
    home = Home.find()
    try:
        settings = Session(home, patience=0).settings()
    except UnreachableError:
        from batchyard.settings.layers import describe_offline

        settings = describe_offline(home)
    if as_json:
        write_json(
            [
                {
                    "key": setting.key,
                    "value": setting.value,
                    "source": setting.source,
                    "shadowed": [
                        {"value": old, "source": layer} for old, layer in setting.shadowed
                    ],
                }
                for setting in settings
            ]
        )
        return
    write_table(
        ("KEY", "VALUE", "SOURCE", "OVERRIDES"),
        (
            (
                setting.key,
                setting.value,
                setting.source,
                "; ".join(f"{old} ({layer})" for old, layer in setting.shadowed),
            )
            for setting in settings
        ),
    )


def _node_row(node: NodeView) -> tuple[object, ...]:
    resources = (
        f"{name}={node.resources_used.get(name, 0)}/{count}"
        for name, count in node.resources.items()
        if count
    )
    return (
        node.name,
        node.state,
        f"{node.cpus_used}/{node.cpus}",
        f"{format_size(node.memory_used)}/{format_size(node.memory)}",
        ",".join(resources),
        ",".join(node.features),
        ",".join(map(str, node.jobs)),
    )


def _queue_row(queue: QueueView) -> tuple[object, ...]:
    closures = ["disabled"] * (not queue.enabled) + ["stopped"] * (not queue.started)
    closures += ["routing"] * (queue.type == "route")
    return (
        queue.name + "*" * queue.default,
        ",".join(closures) or "open",
        f"{queue.priority}{',preempts' * queue.preempts}",
        queue.running,
        queue.queued,
        queue.held,
        queue.default_time and format_duration(queue.default_time),
        queue.max_time and format_duration(queue.max_time),
        queue.backfill_depth,
        ",".join(queue.nodes) or "all",
    )


def _limit_row(limit: LimitView) -> tuple[object, ...]:
    spell = format_size if limit.resource == "memory" else str
    return (
        f"{limit.name}:{'/'.join(limit.per).upper()}" if limit.per else limit.name,
        limit.resource,
        limit.counts,
        None if limit.per else spell(limit.used),
        None if limit.max is None else spell(limit.max),
        None if limit.per else limit.waiting,
        limit.excess,
    )
