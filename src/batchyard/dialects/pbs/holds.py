"""Holds by their letters, and what `qhold` and `qrls` share."""

import re
from collections.abc import Awaitable, Callable

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.options import Option, UsageError
from batchyard.dialects.pbs.acting import act_on_each
from batchyard.dialects.pbs.entries import HOLD_LETTERS
from batchyard.dialects.pbs.reporting import describe_command, with_help
from batchyard.model.references import Reference
from batchyard.model.request import Hold

_OPTIONS = with_help(Option("-h", help="letters from u (user, the default), o and s; or n"))


def usage(command: str) -> str:
    return f"usage: {command} [-h hold_list] job_identifier...\n"


def parse_holds(text: str) -> Hold:
    if not re.fullmatch("n|[uos]{1,3}", text):
        raise UsageError("illegal -h value")
    return Hold(sum(HOLD_LETTERS.get(letter, 0) for letter in set(text)))


async def change_holds(
    caller: Caller, api: Api, command: str, change: Callable[[Reference, Hold], Awaitable[None]]
) -> int:
    options, operands = _OPTIONS.parse(caller.arguments)
    if describe_command(caller, dict(options), usage(command), _OPTIONS):
        return 0
    holds = parse_holds(dict(options).get("-h", "u"))
    return await act_on_each(caller, api, command, operands, lambda job: change(job, holds))
