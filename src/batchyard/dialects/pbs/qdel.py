"""qdel: delete jobs."""

from contextlib import suppress
from signal import SIGKILL

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.options import Option, Options, Takes, UsageError
from batchyard.dialects.pbs import errors
from batchyard.dialects.pbs.errors import PbsError
from batchyard.dialects.pbs.names import full_id, parse_id
from batchyard.dialects.pbs.reporting import describe_command, report, report_about
from batchyard.model.errors import Code, RefusalError
from batchyard.model.references import Reference

USAGE = "usage: qdel [-W force] job_identifier...\n"
_OPTIONS = Options(
    [
        Option("-W", help="force kills at once, with no time to clean up"),
        Option("-x", Takes.NOTHING),
        Option("--version", Takes.NOTHING, "print the PBS version that is followed"),
        Option("--help", Takes.NOTHING, "print this text"),
    ]
)
_IDS_PER_PIECE = 200


async def run(caller: Caller, api: Api) -> int:
    options, operands = _OPTIONS.parse(caller.arguments)
    if describe_command(caller, dict(options), USAGE, _OPTIONS):
        return 0
    for name, value in options:
        if name == "-x":
            raise UsageError("-x is not supported; history goes when its retention ends")
        if value != "force" and not value.startswith("suppress_email="):
            raise UsageError("illegal -W value")
    if not operands:
        raise UsageError("no job identifier was given")
    status = 0
    for position, typed in enumerate(operands, 1):
        status = await _delete(caller, api, typed, ("-W", "force") in options) or status
        if position % _IDS_PER_PIECE == 0:
            await caller.flush()
    return status


async def _delete(caller: Caller, api: Api, typed: str, force: bool) -> int:
    try:
        reference = parse_id(typed)
    except PbsError as error:
        return report(caller, "qdel", error)
    try:
        await api.cancel(reference)
    except RefusalError as error:
        refusal = error
        if error.code is Code.JOB_ENDED and await _only_members_have_ended(api, reference):
            refusal = PbsError(errors.SUBJOB_FINISHED)
        return report_about(caller, "qdel", refusal, full_id(reference, typed, api.server_name))
    if force:
        with suppress(RefusalError):  # None of it was running.
            await api.signal(reference, SIGKILL, script_only=False)
    return 0


async def _only_members_have_ended(api: Api, reference: Reference) -> bool:
    return bool(reference.members) and (await api.job(Reference(reference.job))).ended is None
