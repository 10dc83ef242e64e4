"""qmove: move jobs to another queue."""

from batchyard.dialects import tickets
from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.options import UsageError
from batchyard.dialects.pbs.acting import act_on_each
from batchyard.dialects.pbs.names import check_server
from batchyard.dialects.pbs.reporting import describe_command, with_help
from batchyard.model.errors import Code, RefusalError
from batchyard.model.references import Reference

USAGE = "usage: qmove destination job_identifier...\n"
_OPTIONS = with_help()


async def run(caller: Caller, api: Api) -> int:
    options, operands = _OPTIONS.parse(caller.arguments)
    if describe_command(caller, dict(options), USAGE, _OPTIONS):
        return 0
    if not operands:
        raise UsageError("no destination was given")
    queue, _, server = operands[0].partition("@")
    check_server(server, api.server_name, caller.origin)

    async def move(reference: Reference) -> None:
        try:
            await api.move(reference, queue)
        except RefusalError as error:
            if error.code is not Code.NEEDS_CREDENTIAL:
                raise
            await tickets.present(caller, api)
            await api.move(reference, queue)

    return await act_on_each(caller, api, "qmove", operands[1:], move)
