"""`cancel`, `hold` and `release`."""

import click

from batchyard.cli.connection import connect
from batchyard.cli.selection import choosing_jobs, for_each, select
from batchyard.model.errors import Code, RefusalError
from batchyard.model.references import Reference
from batchyard.model.request import Hold


@click.command()
@choosing_jobs
def cancel(ids: tuple[str, ...], name: str | None) -> None:
    """End jobs, waiting or running.

    Returns at once; `batchyard wait` returns when their processes are gone.

    \b
    Examples:
      batchyard cancel 42 43
      batchyard cancel '42_[10-99]'
      batchyard cancel --name '*'
    """
    session = connect()

    def cancel_one(reference: Reference) -> None:
        try:
            session.cancel(reference)
        except RefusalError as error:
            # A job found by name may end first, as when it depended on one just cancelled.
            if ids or error.code is not Code.JOB_ENDED:
                raise

    # The newest go first, so that none starts in the room that an older one leaves.
    references = select(session, ids, name)
    for_each(sorted(references, key=lambda reference: -reference.job), cancel_one)


@click.command()
@choosing_jobs
@click.option("--system", is_flag=True, help="As an operator: a hold that the owner cannot lift.")
def hold(ids: tuple[str, ...], name: str | None, system: bool) -> None:
    """Keep waiting jobs from starting.

    \b
    Examples:
      batchyard hold 42
      batchyard hold --name 'sweep-*'
    """
    session, kind = connect(), Hold.SYSTEM if system else Hold.USER
    for_each(select(session, ids, name), lambda reference: session.hold(reference, kind))


@click.command()
@choosing_jobs
def release(ids: tuple[str, ...], name: str | None) -> None:
    """Let held jobs start.

    Only an operator can lift a system hold.

    \b
    Examples:
      batchyard release 42
      batchyard release --name 'sweep-*'
    """
    session = connect()
    for_each(select(session, ids, name), session.release_all)
