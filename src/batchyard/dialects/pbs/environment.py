"""The environment that a job takes along: `-v`, `-V` and the `PBS_O_` variables."""

import re

from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs.choices import Choices
from batchyard.dialects.pbs.errors import PbsError, Wording
from batchyard.dialects.pbs.values import split_list
from batchyard.model.errors import RefusalError

_COPIED = ("HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ")
_CANNOT_SEND = Wording("cannot send environment with the job", 1)
_COMMA_HINT = """a value with a comma needs inner quotes, as in -v "list='a,b'\""""


def named_variables(choices: Choices, origin: Origin) -> dict[str, str]:
    variables: dict[str, str] = {}
    for choice in choices.variables:
        variables |= choice.read(lambda text: _parse_variables(text, origin))
    return variables


def origin_variables(origin: Origin, directory: str) -> dict[str, str]:
    known = {"HOME": origin.home, "LOGNAME": origin.user, "SHELL": origin.shell}
    values = {name: origin.environment.get(name, known.get(name)) for name in _COPIED}
    values |= {"WORKDIR": directory, "SYSTEM": "Linux", "HOST": origin.host}
    return {f"PBS_O_{name}": value for name, value in values.items() if value is not None}


def _parse_variables(text: str, origin: Origin) -> dict[str, str]:
    variables = {}
    for item in split_list(text):
        name, equals, value = item.lstrip().partition("=")
        if not equals and name not in origin.environment:
            raise PbsError(_CANNOT_SEND, f"{name[:80]!r} is not set; {_COMMA_HINT}")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name):
            raise RefusalError(f"{name[:80]!r} is not the name of a variable")
        variables[name] = value if equals else origin.environment[name]
    return variables
