"""`-W stagein`, `stageout` and `sandbox`: files that travel with a job, and where it runs."""

import posixpath
import re

from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs.choices import Choices
from batchyard.dialects.pbs.outputs import ARRAY_INDEX
from batchyard.model import caps
from batchyard.model.errors import RefusalError
from batchyard.model.request import Transfer
from batchyard.model.templates import gap
from batchyard.model.text import to_bytes

_MOST_TRANSFERS = 1000


def read_transfers(choices: Choices, key: str, origin: Origin) -> tuple[Transfer, ...]:
    if key not in choices:
        return ()
    is_array = "-J" in choices or "-t" in choices
    text = choices.text(key).replace(ARRAY_INDEX, gap("index")) if is_array else choices.text(key)
    return choices[key].read(lambda _: _parse_transfers(text, origin))


def parse_sandbox(text: str) -> bool:
    if text.lower() not in ("home", "private"):
        raise RefusalError("it must be HOME or PRIVATE")
    return text.lower() == "private"


def _parse_transfers(text: str, origin: Origin) -> tuple[Transfer, ...]:
    caps.enforce(text.count(",") + 1, _MOST_TRANSFERS, "the number of staged files")
    ours = ("localhost", origin.host.lower(), origin.host.lower().partition(".")[0])
    transfers = []
    for item in text.split(","):
        match = re.fullmatch(r"(?s)([^@]++)@([A-Za-z0-9][A-Za-z0-9_.-]{0,254}):(.+)", item)
        if match is None:
            raise RefusalError(f"{item[:80]!r} is not of the form path@host:path")
        near, host, far = match.groups()
        if host.lower() in ours:
            host = ""
        far = posixpath.join(origin.home, far.removeprefix("~/"))
        transfers.append(Transfer(to_bytes(near), to_bytes(far), host))
    return tuple(transfers)
