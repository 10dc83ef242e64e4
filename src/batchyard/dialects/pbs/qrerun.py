"""qrerun: stop running jobs and queue them again."""

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.options import Option, UsageError
from batchyard.dialects.pbs.acting import act_on_each
from batchyard.dialects.pbs.reporting import describe_command, with_help

USAGE = "usage: qrerun job_identifier...\n"
_OPTIONS = with_help(Option("-W"))


async def run(caller: Caller, api: Api) -> int:
    options, operands = _OPTIONS.parse(caller.arguments)
    if describe_command(caller, dict(options), USAGE, _OPTIONS):
        return 0
    if options:
        raise UsageError("-W is not supported; a job is queued again once its processes are gone")
    return await act_on_each(caller, api, "qrerun", operands, api.rerun)
