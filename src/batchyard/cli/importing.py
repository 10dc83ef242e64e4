"""`import`: takes on a site's files."""

import os
from collections import Counter
from pathlib import Path

import click

from batchyard.cli import managing
from batchyard.cli.connection import connect
from batchyard.cli.output import json_option, say, write_json, write_lines
from batchyard.cli.records import Record
from batchyard.client.site_files import SiteFile
from batchyard.client.starting import start_if_private
from batchyard.home import Home
from batchyard.model.errors import RefusalError
from batchyard.model.text import counted, printable
from batchyard.settings.files import read_settings


@click.command("import")
@click.argument(
    "files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False)
)
@json_option
def import_(files: tuple[str, ...], as_json: bool) -> None:
    """Take on a qmgr dump, Torque's nodes file, or settings (*.toml).

    Lists each line that was refused, has no effect here or looks wrong; the other lines are in
    force. Exits with status 1 if any was refused. `check` lists the same and changes nothing.

    \b
    Examples:
      ssh old-head 'qmgr -c "print server"' | batchyard import -
      batchyard import server.dump /var/spool/torque/server_priv/nodes
    """
    sources = [_read(path) for path in files]  # So that a wrong name stops it before any change.
    start_if_private(Home.find())
    reports = []
    for path, source in zip(files, sources, strict=True):
        reports.append(_replay(source, as_json) if source else _install(path, as_json))
    if as_json:
        write_json(reports)
    if any(each["outcome"] == "refused" for report in reports for each in report["findings"]):
        raise SystemExit(1)


def _read(path: str) -> SiteFile | None:
    """`None` for Batchyard's own settings."""
    if path.lower().endswith(".toml"):
        read_settings(path)
        return None
    if source := SiteFile.read(path):
        return source
    raise RefusalError("it is not a qmgr dump, Torque's nodes file or a *.toml file").at(path)


def _replay(source: SiteFile, quiet: bool) -> Record:
    findings, name = source.apply(connect()), printable(source.path)
    if not quiet:
        counts = Counter(outcome for _, outcome in {finding[:2] for finding in findings})
        summary = (
            f"{name}: {counted(len(source.statements), 'directive')}, {counts['refused']} refused, "
            f"{counts['no effect']} with no effect, {counted(counts['warning'], 'warning')}"
        )
        write_lines([*(finding.describe(name) for finding in findings), summary])
    return {"file": name, "kind": source.kind, "findings": [each._asdict() for each in findings]}


def _install(path: str, quiet: bool) -> Record:
    """The file that it replaces is kept beside it, and comes back if the new one is refused."""
    target = Path(Home.find().settings_file)
    before, content = target.read_bytes() if target.exists() else None, Path(path).read_bytes()
    _replace(target, content)
    try:
        managing.reload_instance()
    except (RefusalError, ConnectionError) as error:
        if before is None:
            target.unlink()
        else:
            _replace(target, before)
        raise RefusalError(str(error).replace(str(target), path)) from None
    if before not in (None, content):
        _replace(kept := target.with_suffix(".toml.previous"), before or b"")
        say(f"the settings that it replaces are in {kept}")
    if not quiet:
        write_lines([printable(f"{path}: in force, as {target}")])
    return {"file": printable(path), "kind": "settings", "findings": []}


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
