"""Submitting to a queue that may ask for a Kerberos ticket."""

from batchyard.dialects.interface import Api, Caller
from batchyard.model.errors import Code, RefusalError
from batchyard.model.request import JobRequest


async def submit(caller: Caller, api: Api, request: JobRequest) -> int:
    """Only a job that is refused for want of a ticket pays for fetching one."""
    try:
        return await api.submit(request)
    except RefusalError as error:
        if error.code is not Code.NEEDS_CREDENTIAL:
            raise
    await present(caller, api)
    return await api.submit(request)


async def present(caller: Caller, api: Api) -> None:
    try:
        token = await caller.ask_client(["ticket", "--", api.credential_service()])
    except RefusalError:  # The client has told the caller why.
        raise RefusalError("no Kerberos ticket was presented", Code.NEEDS_CREDENTIAL) from None
    await api.present_credential(token)
