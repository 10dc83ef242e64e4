"""The classic PBS commands."""

from batchyard.dialects.interface import Api, Caller, Command
from batchyard.dialects.options import UsageError
from batchyard.dialects.pbs import qdel, qstat, qsub
from batchyard.dialects.pbs.reporting import report
from batchyard.model.errors import RefusalError


def _in_pbs_words(name: str, command: Command, usage: str) -> Command:
    async def run(caller: Caller, api: Api) -> int:
        try:
            return await command(caller, api)
        except RefusalError as error:
            status = report(caller, name, error)
            if isinstance(error, UsageError):
                caller.write_error(usage)
            return status

    return run


COMMANDS: dict[str, Command] = {
    "qsub": _in_pbs_words("qsub", qsub.run, qsub.USAGE),
    "qstat": _in_pbs_words("qstat", qstat.run, qstat.USAGE),
    "qdel": _in_pbs_words("qdel", qdel.run, qdel.USAGE),
}
