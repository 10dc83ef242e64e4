"""Checks that a caller holds a Kerberos ticket for their own principal."""

import asyncio
import os
import time

from batchyard.model import caps
from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import Owner
from batchyard.model.settings import Settings
from batchyard.model.text import printable
from batchyard.protocol import kerberos
from batchyard.server.core import Core

_MOST_TOKEN_BYTES = 2**17


def service_name(settings: Settings) -> str:
    return settings.kerberos.principal or f"host@{os.uname().nodename}"


async def verify(core: Core, owner: Owner, token: bytes) -> float:
    """Returns the time at which the ticket ends."""
    caps.enforce(len(token), _MOST_TOKEN_BYTES, "the Kerberos token's size in bytes")
    settings = core.engine.settings
    holder, service, seconds_left = await asyncio.to_thread(
        kerberos.read_token,
        token,
        service_name(settings),
        settings.kerberos.keytab,
        core.home.replay_cache,
    )
    # Compared whole: neither `ann/admin` nor the `ann` of a realm that ours trusts is our ann.
    expected = f"{owner.user}@{settings.kerberos.realm or service.rpartition('@')[2]}"
    if holder != expected:
        cause = f"the Kerberos ticket is that of {holder}, not of {expected}"
        raise RefusalError(printable(cause), Code.NEEDS_CREDENTIAL)
    return time.time() + seconds_left
