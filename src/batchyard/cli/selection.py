"""Which jobs a command acts on."""

from collections.abc import Callable
from typing import Annotated

import typer

from batchyard.cli.output import say
from batchyard.client.caller import user_name
from batchyard.client.session import Session, UnreachableError
from batchyard.home import Home
from batchyard.model.errors import RefusalError
from batchyard.model.references import Reference, parse_reference
from batchyard.model.text import printable
from batchyard.model.views import Query


def _complete_id(incomplete: str) -> list[tuple[str, str]]:
    try:
        jobs = Session(Home.find(), patience=0).jobs(Query(users=(user_name(),)))
    except (UnreachableError, RefusalError):
        return []
    return [(str(job.id), job.name) for job in jobs if str(job.id).startswith(incomplete)]


_ID_HELP = "A job such as 42, or members of one: 42_3, '42_[1-5]'."
Id = Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=_complete_id)]
Ids = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ID]...", help=_ID_HELP, autocompletion=_complete_id),
]
NamePattern = Annotated[
    str | None,
    typer.Option("--name", metavar="GLOB", help="Your own jobs whose names match, as in 'fit-*'."),
]


def select(
    session: Session, ids: list[str] | None, pattern: str | None, *, ended_too: bool = False
) -> list[Reference]:
    if not ids and not pattern:
        raise typer.BadParameter("name the jobs by id or with --name")
    references = [parse_reference(text) for text in ids or ()]
    if pattern:
        query = Query(
            users=(user_name(),), name=printable(pattern), ended_since=0 if ended_too else None
        )
        if not (jobs := session.jobs(query)):
            kind = "job" if ended_too else "unfinished job"
            raise RefusalError(f"you have no {kind} whose name matches {pattern!r}")
        references += (Reference(job.id) for job in jobs)
    return list(dict.fromkeys(references))


def for_each(references: list[Reference], act: Callable[[Reference], bool | None]) -> None:
    """Goes on past a refusal, or an action that returns False, and then exits with status 1."""
    failed = False
    for reference in references:
        try:
            failed |= act(reference) is False
        except RefusalError as error:
            say(error.message)
            failed = True
    if failed:
        raise typer.Exit(1)
