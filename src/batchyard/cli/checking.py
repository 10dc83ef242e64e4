"""`check`: reads scripts and configuration files with no server."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import click
from msgspec import json

from batchyard.cli import descriptions
from batchyard.cli.output import json_option, moment, say, write_fields, write_json, write_lines
from batchyard.cli.records import Record, demand_record
from batchyard.client.building import script_request
from batchyard.client.options import Choices
from batchyard.client.site_files import Finding, SiteFile
from batchyard.model import expressions, indices, templates
from batchyard.model.errors import RefusalError
from batchyard.model.quantities import format_duration
from batchyard.model.request import JobRequest, Step
from batchyard.model.text import counted, printable
from batchyard.settings.files import read_settings

_KINDS = {
    "pbs": "a PBS job script",
    "slurm": "a Slurm job script",
    "loadleveler": "a LoadLeveler job command file",
    "script": "a script with no directives",
    "settings": "Batchyard settings",
    "qmgr": "qmgr directives",
    "nodes": "Torque's list of nodes",
}


@click.command()
@click.argument(
    "files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False)
)
@json_option
def check(files: tuple[str, ...], as_json: bool) -> None:
    """Print what is understood of job scripts, qmgr dumps or settings (*.toml).

    Needs no server, and runs nothing. Exits with status 1 if any file has an error.

    \b
    Examples:
      batchyard check jobs/*.pbs
      batchyard check --json batchyard.toml
    """
    reports = []
    for path in files:
        reports.append(report := _examine(path))
        if not as_json and report["kind"]:
            _print(report)
        if report["error"]:
            say(report["error"])
    if as_json:
        write_json(reports)
    if any(report["error"] for report in reports):
        raise SystemExit(1)


def _examine(path: str) -> Record:
    report: Record = {"file": printable(path), "kind": None, "error": None}
    try:
        if path.lower().endswith(".toml"):
            return report | {"kind": "settings", "settings": read_settings(path)}
        # A pipe could not be read a second time, as a script.
        if os.path.isfile(path) and (site_file := SiteFile.read(path)):
            return report | _site_record(site_file)
        request = script_request(path, (), Choices())
        return report | {"kind": request.dialect or "script", "job": _request_record(request)}
    except RefusalError as error:
        return report | {"error": printable(error.message)}


def _site_record(file: SiteFile) -> Record:
    findings = file.rehearse()
    refused = sum(finding.outcome == "refused" for finding in findings)
    return {
        "kind": file.kind,
        "error": f"{printable(file.path)}: {counted(refused, 'line')} refused" if refused else None,
        "directives": len(file.statements),
        "findings": [finding._asdict() for finding in findings],
    }


def _request_record(request: JobRequest) -> Record:
    array = request.array
    return {
        "name": request.name,
        "array": indices.describe(array.indices) if array else None,
        "max_running": array.max_running if array else None,
        "steps": [_step_record(step) for step in request.steps],
        "notes": list(dict.fromkeys(note for step in request.steps for note in step.program.notes)),
    }


def _step_record(step: Step) -> Record:
    program = step.program
    return {
        "name": step.name or None,
        **demand_record(step.demand),
        "request": descriptions.describe_shape(step.demand.shape),
        "after": expressions.describe(step.dependency) if step.dependency else None,
        "begin": step.start_after,
        "hold": bool(step.holds),
        "rerun": step.rerun,
        "command": descriptions.command_words(program),
        "directory": templates.readable(program.directory),
        "output": templates.readable(program.stdout.path),
        "error": templates.readable(program.stderr.path) if program.stderr else None,
    }


def _print(report: Record) -> None:
    write_lines([f"{report['file']}: {_KINDS[report['kind']]}"])
    if "settings" in report:
        write_fields(_flattened(report["settings"]), indent="  ")
        return
    if "findings" in report:
        write_lines(f"  {Finding(**each).describe(report['file'])}" for each in report["findings"])
        return
    job = report["job"]
    limit = f", at most {job['max_running']} at a time" if job["max_running"] else ""
    fields = [("Name", job["name"]), ("Array", job["array"] and job["array"] + limit)]
    notes = [("Note", note) for note in job["notes"]]
    if len(job["steps"]) == 1:
        write_fields(fields + _step_fields(job["steps"][0]) + notes, indent="  ")
        return
    write_fields(fields + notes, indent="  ")
    for number, step in enumerate(job["steps"]):
        write_lines([f"  Step {number}" + (f" ({step['name']})" if step["name"] else "")])
        write_fields(_step_fields(step), indent="    ")


def _step_fields(step: Record) -> list[tuple[str, Any]]:
    return [
        ("Queue", step["queue"]),
        ("Account", step["account"]),
        ("Request", step["request"]),
        ("Tokens", descriptions.describe_tokens(step["tokens"])),
        ("Time limit", step["time_limit"] and format_duration(step["time_limit"])),
        ("Priority", step["priority"] or None),
        ("May rerun", descriptions.YES_OR_NO.get(step["rerun"])),
        ("After", step["after"]),
        ("Not before", moment(step["begin"])),
        ("Held", "yes" if step["hold"] else None),
        ("Command", descriptions.describe_command(step["command"])),
        ("Directory", step["directory"]),
        ("Output", step["output"]),
        ("Error", step["error"]),
    ]


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield printable(f"{prefix}{key}"), json.encode(value).decode()
