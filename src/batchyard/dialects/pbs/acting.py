"""For the commands that do one thing to each of the jobs that they are given."""

from collections.abc import Awaitable, Callable

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.options import UsageError
from batchyard.dialects.pbs import errors
from batchyard.dialects.pbs.errors import PbsError
from batchyard.dialects.pbs.limit_words import worded
from batchyard.dialects.pbs.names import full_id, parse_id
from batchyard.dialects.pbs.reporting import report, report_about
from batchyard.model.errors import Code, RefusalError
from batchyard.model.references import Reference
from batchyard.model.text import printable

Action = Callable[[Reference], Awaitable[None]]
_IDS_PER_PIECE = 200
_WITHOUT_ID_WHEN_FINISHED = ("qhold", "qalter")
_PLAIN = frozenset({Code.UNKNOWN_JOB, Code.JOB_ENDED, Code.FORBIDDEN})
"""Refusals to which the cause would add nothing."""


async def act_on_each(
    caller: Caller, api: Api, command: str, operands: list[str], action: Action
) -> int:
    """One that fails does not stop the rest. The status is that of the last failure."""
    if not operands:
        raise UsageError("no job identifier was given")
    status = 0
    for position, typed in enumerate(operands, 1):
        status = await _act(caller, api, command, typed, action) or status
        if position % _IDS_PER_PIECE == 0:
            await caller.flush()
    return status


async def _act(caller: Caller, api: Api, command: str, typed: str, action: Action) -> int:
    try:
        reference = parse_id(typed)
    except PbsError as error:
        return report(caller, command, error)
    try:
        await action(reference)
    except RefusalError as error:
        refusal = error
        if error.code is Code.JOB_ENDED:
            if await _only_members_have_ended(api, reference):
                refusal = PbsError(errors.SUBJOB_FINISHED)
            elif command in _WITHOUT_ID_WHEN_FINISHED:
                return report(caller, command, PbsError(errors.JOB_FINISHED))
        name = full_id(reference, typed, api.server_name)
        return report_failure(caller, api, command, refusal, name)
    return 0


def report_failure(caller: Caller, api: Api, command: str, error: RefusalError, name: str) -> int:
    """PBS's line about the job, and then the cause."""
    error = worded(error, api.settings)
    status = report_about(caller, command, error, name)
    if error.code not in _PLAIN and error.message and errors.wording_of(error).text:
        caller.write_error(f"{command}: {printable(error.message)}\n")
    return status


async def _only_members_have_ended(api: Api, reference: Reference) -> bool:
    return bool(reference.members) and (await api.job(Reference(reference.job))).ended is None
