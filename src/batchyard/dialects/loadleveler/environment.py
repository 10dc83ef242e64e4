"""`environment`: which variables a step starts with."""

import re
from collections.abc import Mapping

from msgspec import Struct

from batchyard.dialects.loadleveler.context import Context
from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.text import pack_environment

_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_END = r"\s*+(?:;|#.*|\Z)"
_ENTRY = (
    rf"""\s*+(?:(?P<name>{_NAME})\s*+=\s*+(?P<quoted>"[^"]*+"|'[^']*+'){_END}"""
    r"|(?P<plain>(?:[^;#]++|(?<=\S)#)*)(?:;|#.*|\Z))"
)


class Environment(Struct, frozen=True, cache_hash=True):
    copy_all: bool = False
    copied: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    assigned: tuple[tuple[str, str], ...] = ()


def parse_environment(text: str) -> Environment:
    copy_all = False
    names: dict[str, list[str]] = {"$": [], "!": []}
    assigned: dict[str, str] = {}
    for match in re.finditer(_ENTRY, text):
        entry = (match["plain"] or "").strip()
        if match["name"]:
            assigned[match["name"]] = match["quoted"][1:-1]
        elif entry.upper() == "COPY_ALL":
            copy_all = True
        elif re.fullmatch(rf"[$!]{_NAME}", entry):
            names[entry[0]].append(entry[1:])
        elif assignment := re.fullmatch(rf"({_NAME})\s*+=\s*+(.*)", entry):
            assigned[assignment[1]] = assignment[2]
        elif entry:
            raise RefusalError(
                f"{entry[:80]!r} is not COPY_ALL, $name, !name or name=value"
                + suggestion(entry, ["COPY_ALL"])
            )
    return Environment(copy_all, (*names["$"],), (*names["!"],), (*assigned.items(),))


class Environments:
    """Packs each distinct environment of a job once, so that its steps share it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._packed: dict[tuple[Environment, tuple[tuple[str, str], ...]], bytes] = {}
        self._by_content: dict[bytes, bytes] = {}

    def packed(self, environment: Environment, assigned: Mapping[str, str]) -> bytes:
        """`assigned` is the environment's own assignments, with `$(name)` replaced."""
        key = (environment, tuple(assigned.items()))
        if key not in self._packed:
            packed = pack_environment({**self._copied(environment), **assigned})
            caps.enforce(len(packed), caps.ENVIRONMENT_BYTES, "the environment's size in bytes")
            self._context.count_bytes(len(packed))
            self._packed[key] = self._by_content.setdefault(packed, packed)
        return self._packed[key]

    def _copied(self, environment: Environment) -> dict[str, str]:
        origin = self._context.origin
        variables = origin.inheritable_environment() if environment.copy_all else {}
        for name in environment.copied:
            if name in origin.environment:
                variables[name] = origin.environment[name]
        for name in environment.left_out:
            variables.pop(name, None)
        return variables
