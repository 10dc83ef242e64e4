"""Every setting that exists, and how its value is read."""

import re
import signal
from collections.abc import Callable
from typing import Any

from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.quantities import parse_duration, parse_size
from batchyard.model.settings import POLICIES, UNLIMITED_DEPTH, Counts, Excess

Key = tuple[str, ...]
Layer = dict[Key, Any]
"""Values as TOML spells them. A queue's or a node's own key, with `{}`, says that it exists."""

MOST_LOCAL_NODES = 1024
_MOST_GPUS = 1024
_ANY_TEXT = "**"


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


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = str(value).lower()
        for choice in choices:
            if choice == word:
                return choice
        hint = suggestion(word, choices) or f"; use one of: {', '.join(choices)}"
        raise RefusalError(f"{value!r} is not known here{hint}")

    return read


def _some_of(*choices: str) -> Callable[[object], tuple[str, ...]]:
    def read(value: object) -> tuple[str, ...]:
        words = (value,) if isinstance(value, str) else _words(value)
        return tuple(dict.fromkeys(map(_one_of(*choices), words)))

    return read


def _signal(value: object) -> int:
    names = {each.name.lower().removeprefix("sig"): each for each in signal.Signals}
    return int(names[_one_of(*names)(str(value).lower().removeprefix("sig"))])


def _maximum(value: object) -> int:
    """A count, or a size for a limit on memory."""
    return _size(value) if isinstance(value, str) else _between(0, caps.AMOUNT)(value)


_cpus = _between(1, 2**20)
_depth = _between(0, UNLIMITED_DEPTH)
_weight = _between(0, 10**6)
_SCHEMA: dict[str, Any] = {
    "server": {
        "name": _server_name,
        "default_queue": _name,
        "managers": _words,
        "operators": _words,
        "kill_delay": _duration,
    },
    "history": {"retention": _positive_duration},
    "scheduling": {
        "policy": _one_of(*POLICIES),
        "backfill_depth": _depth,
        "short_first": _duration,
        "wide_first": _duration,
        "fair_share": _duration,
        "half_life": _positive_duration,
        "gpu_weight": _weight,
        "user_weight": _weight,
        "group_weight": _weight,
        "account_weight": _weight,
    },
    "preemption": {
        "methods": _some_of("suspend", "requeue"),
        "signal": _signal,
        "grace": _duration,
    },
    "limits": {
        "*": {
            "max": _maximum,
            "resource": _name,
            "counts": _one_of(*Counts),
            "excess": _one_of(*Excess),
            "per": _some_of("user", "group", "queue", "account"),
            "overrides": {_ANY_TEXT: _maximum},
            "users": _words,
            "groups": _words,
            "queues": _words,
            "accounts": _words,
        }
    },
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
            "backfill_depth": _depth,
            "preempts": _flag,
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
        self.key, self.cause = key, cause


def read_value(key: Key, value: object) -> Any:
    """The value in the engine's units."""
    try:
        schema: Any = _SCHEMA
        for part in key:
            if not isinstance(schema, dict):
                raise RefusalError(f"{key[-2]} takes a value, not a table")
            if _ANY_TEXT in schema:
                schema = schema[_ANY_TEXT]
            elif part in schema or "*" in schema:
                schema = schema.get(_name(part)) or schema["*"]
            else:
                raise RefusalError(f"no such setting{suggestion(part, schema)}")
        if not isinstance(schema, dict):
            return schema(value)
        if value != {}:
            raise RefusalError(f"expected a table, as in [{'.'.join(key)}]")
        return value
    except RefusalError as error:
        raise SettingError(key, error.message) from None
