"""Every setting that exists, and how its value is read."""

import re
import signal
from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_args

from batchyard.model import caps
from batchyard.model.addresses import check_address
from batchyard.model.errors import Code, RefusalError, suggestion
from batchyard.model.quantities import parse_duration, parse_size
from batchyard.model.request import Amount
from batchyard.model.resources import ResourceType
from batchyard.model.settings import POLICIES, UNLIMITED_DEPTH, Counts, Excess
from batchyard.model.views import Key

Layer = dict[Key, Any]
"""Values as TOML spells them. A queue's or a node's own key, with `{}`, says that it exists."""

MOST_LOCAL_NODES = 1024
_MOST_GPUS = 1024
_ANY_TEXT = "**"
_LONGEST_TEXT = 65536


def _name(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"\w[\w.+-]{0,63}", value, re.ASCII)):
        raise RefusalError(f"{value!r} is not a name of up to 64 letters, digits and _ . + -")
    return value


def _name_or_none(value: object) -> str:
    return "" if value == "" else _name(value)


@lru_cache(maxsize=4096)
def _check_part(part: str, of_a_limit: bool) -> None:
    # A dialect names a limit after its queue, its attribute and its resource.
    if not (of_a_limit and re.fullmatch(r"\w[\w.+-]{0,254}", part, re.ASCII)):
        _name(part)


def _text(value: object) -> str:
    if not (isinstance(value, str) and value.isprintable()):
        raise RefusalError("expected a string on one line")
    caps.enforce(len(value), _LONGEST_TEXT, "its length")
    return value


def _texts(value: object) -> tuple[str, ...]:
    return tuple(map(_text, (value,) if isinstance(value, str) else _words(value)))


def _destinations(value: object) -> tuple[str, ...]:
    for word in (words := _words(value)):
        if not re.fullmatch(r"[\w.+-]{0,64}(@[\w.-]{1,255}(:\d{1,5})?)?", word or "?", re.ASCII):
            raise RefusalError(f"{word[:80]!r} is not of the form queue[@host[:port]]")
    return words


def _address(value: object) -> str:
    match = re.fullmatch(r"(?:[\w.-]{1,255}|\[[\w:.]{2,64}\]):(\d{1,5})", _text(value), re.ASCII)
    if not (match and 0 < int(match[1]) < 2**16):
        raise RefusalError('expected "host:port"')
    return match[0]


def _sender(value: object) -> str:
    check_address(address := _text(value))
    return address


def _amount(value: object) -> Amount:
    """As it is written. `amounts` reads it once the resource's type is known."""
    if isinstance(value, int | float) and 0 <= value <= caps.AMOUNT:
        return value
    if isinstance(value, str):
        return _text(value)
    raise RefusalError("expected a number from 0 up, a string, true or false")


def _server_name(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name := _name(value)):
        raise RefusalError("it is part of job ids, so it must start with a letter and have no dot")
    return name


def _words(value: object) -> tuple[str, ...]:
    if not (isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)):
        raise RefusalError('expected a list of strings, as in ["a", "b"]')
    return tuple(map(_text, value))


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
    return _size(value) if isinstance(value, str) else _count(value)


_count = _between(0, caps.AMOUNT)
_priority = _between(-(2**31), 2**31)
_cpus = _between(1, 2**20)
_depth = _between(0, UNLIMITED_DEPTH)
_weight = _between(0, 10**6)
_NOTES = {_ANY_TEXT: _text}
_RULES = {
    "acl_users": _words,
    "acl_user_enable": _flag,
    "acl_groups": _words,
    "acl_group_enable": _flag,
    "acl_hosts": _words,
    "acl_host_enable": _flag,
    "max_array_size": _count,
    "default_time": _positive_duration,
    "max_time": _positive_duration,
    "default_resources": {"*": _amount},
    "max_resources": {"*": _amount},
    "default_chunk": {"*": _amount},
    "placement_keys": _texts,
    "comment": _text,
    "notes": _NOTES,
}
SCHEMA: dict[str, Any] = {
    "server": {
        "name": _server_name,
        "default_queue": _name_or_none,
        "managers": _words,
        "operators": _words,
        "kill_delay": _duration,
        "flavor": _one_of("openpbs", "torque"),
        "next_job_number": _between(0, 10**15),
        "accounting": _flag,
        **_RULES,
    },
    "mail": {"smtp": _address, "from": _sender},
    "checkpoint": {
        "signal": _signal,
        "grace": _duration,
        "command": _texts,
        "restart_command": _texts,
    },
    "kerberos": {"keytab": _text, "principal": _text, "realm": _text},
    "resources": {
        "*": {"type": _one_of(*get_args(ResourceType)), "on_nodes": _flag, "notes": _NOTES}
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
        "enabled": _flag,
        "placement_sets": _flag,
        "span_sets": _flag,
    },
    "preemption": {
        "methods": _some_of("suspend", "checkpoint", "requeue"),
        "express_priority": _priority,
        "signal": _signal,
        "grace": _duration,
    },
    "limits": {
        "*": {
            "max": _maximum,
            "resource": _name,
            "counts": _one_of(*Counts),
            "excess": _one_of(*Excess),
            "per": _some_of("user", "group", "queue", "account", "project"),
            "overrides": {_ANY_TEXT: _maximum},
            "users": _words,
            "groups": _words,
            "queues": _words,
            "accounts": _words,
            "projects": _words,
            "array_counts_once": _flag,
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
            "type": _one_of("execution", "route", "unset"),
            "priority": _priority,
            "enabled": _flag,
            "started": _flag,
            "min_time": _duration,
            "min_resources": {"*": _amount},
            "nodes": _words,
            "backfill_depth": _depth,
            "preempts": _flag,
            "from_route_only": _flag,
            "route_destinations": _destinations,
            "route_held_jobs": _flag,
            "route_waiting_jobs": _flag,
            "route_retry_time": _duration,
            "route_lifetime": _duration,
            "kill_delay": _duration,
            "checkpoint_min": _duration,
            "require_credential": _one_of("krb5", "dce"),
            "require_credential_enable": _flag,
            "partition": _name,
            **_RULES,
        }
    },
    "nodes": {
        "*": {
            "cpus": _cpus,
            "memory": _size,
            "features": _words,
            "resources": {"gpu": _between(0, _MOST_GPUS), "*": _maximum},
            "queue": _name,
            "partition": _name,
            "offline": _flag,
            "comment": _text,
            "attributes": {"*": _texts},
            "notes": _NOTES,
        }
    },
}


class SettingError(RefusalError):
    def __init__(self, key: Key, cause: str, code: Code = Code.INVALID) -> None:
        super().__init__(f"{'.'.join(key)}: {cause}", code)
        self.key = key


def read_value(key: Key, value: object) -> Any:
    """The value in the engine's units."""
    try:
        schema: Any = SCHEMA
        for part in key:
            if not isinstance(schema, dict):
                raise RefusalError(f"{key[-2]} takes a value, not a table")
            if _ANY_TEXT in schema:
                _text(part)
                schema = schema[_ANY_TEXT]
            elif part in schema or "*" in schema:
                _check_part(part, key[0] == "limits")
                schema = schema.get(part) or schema["*"]
            else:
                raise RefusalError(f"no such setting{suggestion(part, schema)}")
        if not isinstance(schema, dict):
            return schema(value)
        if value != {}:
            raise RefusalError(f"expected a table, as in [{'.'.join(key)}]")
        return value
    except RefusalError as error:
        raise SettingError(key, error.message) from None
