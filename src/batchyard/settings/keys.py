"""Every setting that exists, and how its value is read."""

import re
from collections.abc import Callable
from typing import Any

from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.quantities import parse_duration, parse_size

Key = tuple[str, ...]
Layer = dict[Key, Any]
"""Values as TOML spells them. A queue's or a node's own key, with `{}`, says that it exists."""

MOST_LOCAL_NODES = 1024
_MOST_GPUS = 1024


def _name(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"\w[\w.+-]{0,63}", value, re.ASCII)):
        raise RefusalError(f"{value!r} is not a name of up to 64 letters, digits and _ . + -")
    return value


def _server_name(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name := _name(value)):
        raise RefusalError("it is part of job ids, so it must start with a letter and have no dot")
    return name


def _words(value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
        raise RefusalError('expected a list of strings, as in ["a", "b"]')
    return tuple(value)


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise RefusalError("expected true or false")
    return value


def _between(least: int, most: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if type(value) is not int or not least <= value <= most:
            raise RefusalError(f"expected a whole number from {least:,} to {most:,}")
        return value

    return read


def _duration(value: object) -> int:
    return parse_duration(str(value))


def _positive_duration(value: object) -> int:
    if not (seconds := _duration(value)):
        raise RefusalError("it must be at least 1s")
    return seconds


def _size(value: object) -> int:
    return parse_size(str(value))


_cpus = _between(1, 2**20)
_SCHEMA: dict[str, Any] = {
    "server": {
        "name": _server_name,
        "default_queue": _name,
        "managers": _words,
        "operators": _words,
        "kill_delay": _duration,
    },
    "history": {"retention": _positive_duration},
    "local": {
        "nodes": _between(1, MOST_LOCAL_NODES),
        "cpus": _cpus,
        "memory": _size,
        "gpus": _between(0, _MOST_GPUS),
    },
    "queues": {
        "*": {
            "priority": _between(-(2**31), 2**31),
            "enabled": _flag,
            "started": _flag,
            "default_time": _positive_duration,
            "max_time": _positive_duration,
            "nodes": _words,
        }
    },
    "nodes": {
        "*": {
            "cpus": _cpus,
            "memory": _size,
            "features": _words,
            "resources": {"gpu": _between(0, _MOST_GPUS), "*": _between(0, caps.AMOUNT)},
        }
    },
}


class SettingError(RefusalError):
    def __init__(self, key: Key, cause: str) -> None:
        super().__init__(f"{'.'.join(key)}: {cause}")
        self.key = key


def read_value(key: Key, value: object) -> Any:
    """The value in the engine's units."""
    try:
        schema: Any = _SCHEMA
        for part in key:
            if not isinstance(schema, dict):
                raise RefusalError(f"{key[-2]} takes a value, not a table")
            if part not in schema and "*" not in schema:
                raise RefusalError(f"no such setting{suggestion(part, schema)}")
            schema = schema.get(_name(part)) or schema["*"]
        if not isinstance(schema, dict):
            return schema(value)
        if value != {}:
            raise RefusalError(f"expected a table, as in [{'.'.join(key)}]")
        return value
    except RefusalError as error:
        raise SettingError(key, error.message) from None
