"""The options of a submission, as Python values or as the words of a command line."""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, SupportsInt, TypedDict, get_args

from msgspec import Struct

from batchyard.model import caps, indices, templates
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.expressions import After, Event
from batchyard.model.quantities import parse_count, parse_duration, parse_size
from batchyard.model.references import parse_reference
from batchyard.model.request import ArrayRequest
from batchyard.model.text import printable, to_bytes

PathName = str | os.PathLike[str]
_HIGHEST_PRIORITY = 2**31
_EVENTS = {
    "ok": Event.SUCCEEDED,
    "any": Event.ENDED,
    "failed": Event.FAILED,
    "started": Event.STARTED,
}


class Options(TypedDict, total=False):
    """What `Client.submit` takes. `None` is the same as leaving an option out."""

    cpus: int | None
    memory: int | str | None
    gpus: int | None
    nodes: int | None
    resources: Mapping[str, int] | Iterable[str] | None
    time: float | str | timedelta | None
    queue: str | None
    account: str | None
    priority: int | None
    rerun: bool | None
    name: str | None
    array: str | Iterable[int] | None
    after: SupportsInt | str | Iterable[SupportsInt | str] | None
    hold: bool | None
    begin: float | str | datetime | timedelta | None
    output: PathName | None
    error: PathName | None
    cwd: PathName | None
    env: Mapping[str, str | None] | None


class Choices(Struct, frozen=True):
    """`Options`, checked and in the model's units."""

    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    nodes: int | None = None
    resources: dict[str, int] = {}
    time: int | None = None
    queue: str = ""
    account: str = ""
    priority: int | None = None
    rerun: bool | None = None
    name: str = ""
    array: ArrayRequest | None = None
    after: tuple[After, ...] = ()
    hold: bool = False
    begin: float | None = None
    output: bytes = b""
    error: bytes = b""
    cwd: str = ""
    env: dict[str, str | None] = {}


def read_options(options: Mapping[str, object], prefix: str = "") -> Choices:
    """Messages name an option after `prefix`, which is `--` on a command line."""
    values = {}
    for name, value in options.items():
        if name not in _READERS:
            raise TypeError(f"there is no option {name!r}{suggestion(name, _READERS)}")
        try:
            if value is not None:
                values[name] = _READERS[name](value)
        except RefusalError as error:
            raise RefusalError(f"{prefix}{name}: {error.message}", error.code) from None
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
    return Choices(**values)


def checked_text(value: object) -> str:
    """Text or a path that the kernel can take."""
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"expected text, not {type(value).__name__}")
    text = os.fsdecode(value)
    if "\0" in text:
        raise RefusalError(f"{text[:80]!r} holds a NUL byte")
    try:
        to_bytes(text)
    except UnicodeError:
        raise RefusalError(f"{text[:80]!r} is not valid Unicode") from None
    return text


def _integer(value: object) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"expected a whole number, not {type(value).__name__}")
    return int(value.__index__())


def _count(value: object, minimum: int = 0) -> int:
    if (number := _integer(value)) < minimum:
        raise RefusalError(f"{number} is less than {minimum}")
    return parse_count(str(number))


def _priority(value: object) -> int:
    if abs(number := _integer(value)) > _HIGHEST_PRIORITY:
        raise RefusalError(f"it must be between -{_HIGHEST_PRIORITY:,} and {_HIGHEST_PRIORITY:,}")
    return number


def _size(value: object) -> int:
    return parse_size(value) if isinstance(value, str) else _count(value)


def _seconds(value: object) -> float:
    if isinstance(value, str):
        return parse_duration(value)
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"expected seconds, text or a timedelta, not {type(value).__name__}")
    if not 0 <= seconds <= caps.SECONDS:
        raise RefusalError(f"{seconds} is not between 0 and {caps.SECONDS:,} seconds")
    return seconds


def _time_limit(value: object) -> int:
    if not (seconds := _seconds(value)):
        raise RefusalError("a time limit must be at least one second")
    return int(-(-seconds // 1))


def _moment(value: object) -> float:
    if isinstance(value, datetime):
        return value.timestamp()
    if isinstance(value, timedelta):
        return time.time() + value.total_seconds()
    if not isinstance(value, str):
        return _seconds(value)
    try:
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", value):
            now = datetime.now()
            today = datetime.fromisoformat(f"{now.date()} {'0' * (value[1] == ':')}{value}")
            return (today + timedelta(days=today < now)).timestamp()
        if re.match(r"\d{4}-\d\d-", value):
            return datetime.fromisoformat(value).timestamp()
        return time.time() + parse_duration(value.removeprefix("+"))
    except (ValueError, OverflowError, RefusalError):
        raise RefusalError(
            f"{value[:80]!r} is not a time such as +2h, 18:30 or 2031-05-01T08:00"
        ) from None


def _label(value: object) -> str:
    return printable(checked_text(value))


def _path_template(value: object) -> bytes:
    gaps = {f"{{{field}}}": templates.gap(field) for field in get_args(templates.Field)}
    path = re.sub(r"\{[a-z]+\}", lambda match: gaps.get(match[0], match[0]), checked_text(value))
    return to_bytes(path)


def _several(value: Any) -> Iterable[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else value


def _resource_name(name: str) -> str:
    """What `batchyard.toml` allows as the name of a resource or a limit."""
    if not re.fullmatch(r"\w[\w.+-]{0,63}", name, re.ASCII):
        raise RefusalError(f"{name[:80]!r} is not a name of up to 64 letters, digits and _ . + -")
    return name


def _resources(value: object) -> dict[str, int]:
    if isinstance(value, Mapping):
        return {_resource_name(_label(name)): _count(count) for name, count in value.items()}
    counts = {}
    for word in map(_label, _several(value)):
        if not (match := re.fullmatch(r"([^\s#=]+)(?:[#=](.*))?", word.strip())):
            raise RefusalError(f"{word[:80]!r} is not NAME, NAME=COUNT or NAME#COUNT")
        counts[_resource_name(match[1])] = 1 if match[2] is None else parse_count(match[2])
    return counts


def _array(value: object) -> ArrayRequest:
    if isinstance(value, str):
        spans, percent, limit = value.partition("%")
        return ArrayRequest(indices.parse(spans), parse_count(limit, 1) if percent else None)
    if not isinstance(value, Iterable):
        raise TypeError(f"expected indices such as range(10) or '1-10', not {value!r}")
    if isinstance(value, range) and value and value.step > 0:
        chosen: indices.Indices = ((_count(value[0]), value[-1], value.step),)
    elif not (chosen := indices.gather(map(_count, value))):
        raise RefusalError("there are no indices")
    indices.validate(chosen)
    return ArrayRequest(chosen)


def _dependencies(value: object) -> tuple[After, ...]:
    terms: list[After] = []
    for item in _several(value):
        text = item if isinstance(item, str) else str(_count(item))
        if not (words := re.findall(r"(?:[^,\[]|\[[^\]]*\]?)+", text)):
            raise RefusalError("the job id is empty")
        for word in words:
            match = re.match(r"\s*([A-Za-z]+):", word)
            kind = match[1].lower() if match else "ok"
            if kind not in _EVENTS:
                raise RefusalError(f"{kind[:80]!r} is not one of {', '.join(_EVENTS)}")
            reference = parse_reference(word[match.end() if match else 0 :])
            members = indices.each(reference.members) if reference.members else [None]
            if not reference.job:
                raise RefusalError("0 is not a job id")
            terms += (After(reference.job, _EVENTS[kind], index) for index in members)
    return tuple(terms)


def _variables(value: object) -> dict[str, str | None]:
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a mapping, not {type(value).__name__}")
    for name in map(checked_text, value):
        if not name or "=" in name:
            raise RefusalError(f"{name[:80]!r} is not the name of a variable")
    return {
        checked_text(name): None if text is None else checked_text(text)
        for name, text in value.items()
    }


_READERS: dict[str, Callable[[object], Any]] = {
    "cpus": lambda value: _count(value, 1),
    "memory": _size,
    "gpus": _count,
    "nodes": lambda value: _count(value, 1),
    "resources": _resources,
    "time": _time_limit,
    "queue": _label,
    "account": _label,
    "priority": _priority,
    "rerun": bool,
    "name": _label,
    "array": _array,
    "after": _dependencies,
    "hold": bool,
    "begin": _moment,
    "output": _path_template,
    "error": _path_template,
    "cwd": checked_text,
    "env": _variables,
}
