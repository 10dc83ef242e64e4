"""qhold: keep jobs from starting."""

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.pbs import holds

USAGE = holds.usage("qhold")


async def run(caller: Caller, api: Api) -> int:
    return await holds.change_holds(caller, api, "qhold", api.hold)
