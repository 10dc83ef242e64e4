"""`llcancel`: jobs and steps by id, or all the jobs of some users."""

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.loadleveler.command_line import CommandLine, parse_ids
from batchyard.dialects.options import Option, Takes
from batchyard.model.errors import Code, RefusalError
from batchyard.model.references import Reference
from batchyard.model.views import Query

_COMMAND_LINE = CommandLine(
    "llcancel",
    "[JOB | STEP]...",
    [
        Option("-u", help="cancel the jobs of these users"),
        Option("-q", Takes.NOTHING, "print nothing but errors"),
    ],
    lists=("-u",),
    unsupported=("-h", "-f", "-X"),
)
_JOBS_PER_TURN = 200


async def llcancel(caller: Caller, api: Api) -> int:
    try:
        flags, operands = _COMMAND_LINE.parse(caller.arguments)
        if "--help" in flags:
            caller.write(_COMMAND_LINE.help())
            return 0
        users, references = tuple(flags.get("-u", ())), parse_ids(operands)
        if not (users or references):
            raise RefusalError("name a job or a step, or a user with -u")
    except RefusalError as error:
        _COMMAND_LINE.complain(caller, error.message)
        return 1
    if not operands:
        pieces = api.jobs(Query(users=users))
        references = [Reference(job.id) async for jobs in pieces for job in jobs]
    refused = 0
    for position, reference in enumerate(references, 1):
        try:
            if users and operands:
                await _check_owner(api, reference, users)
            await api.cancel(reference)
        except RefusalError as error:
            # A job that nobody named may well have ended since it was listed.
            if operands or error.code is not Code.JOB_ENDED:
                _COMMAND_LINE.complain(caller, error.message)
                refused += 1
        if position % _JOBS_PER_TURN == 0:
            await caller.flush()
    if "-q" not in flags and not (refused and refused == len(references)):
        caller.write("llcancel: Cancel command has been sent to the central manager.\n")
    return int(refused > 0)


async def _check_owner(api: Api, reference: Reference, users: tuple[str, ...]) -> None:
    owner = (await api.job(reference)).owner.user
    if owner not in users:
        raise RefusalError(f"job {reference.job} belongs to {owner}, whom -u does not name")
