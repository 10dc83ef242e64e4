"""qrls: lift holds."""

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.pbs import holds

USAGE = holds.usage("qrls")


async def run(caller: Caller, api: Api) -> int:
    return await holds.change_holds(caller, api, "qrls", api.release)
