"""The forms that `-f` prints, for jobs, queues and servers alike."""

import json
import re
from collections.abc import Iterator, Mapping

from batchyard.dialects.pbs import PBS_VERSION
from batchyard.model.text import printable, to_bytes

Attributes = Mapping[str, str | int | Mapping[str, str | int]]
FORMATS = ("json", "dsv")
_COLUMNS = 79
_TAB_COLUMNS = 8
_VARIABLE_ESCAPES = (*((mark, f"\\{mark}") for mark in "\\,'\""), ("\n", "\\n"), ("\0", ","))
_COLLECTIONS = {"Job Id": "Jobs", "Queue": "Queue", "Server": "Server"}


class LongForm:
    """Formats objects one by one, so that a long answer can leave in pieces."""

    def __init__(self, kind: str, form: str, wide: bool, server: str, now: float) -> None:
        self._kind = kind
        self._form = form
        self._wide = wide
        self._head = {"timestamp": int(now), "pbs_version": PBS_VERSION, "pbs_server": server}
        self._begun = False

    def item(self, name: str, attributes: Attributes) -> str:
        if self._form == "json":
            return self._json_item(name, attributes)
        title = f"{self._kind}: {name}"
        if self._form == "dsv":
            fields = (f"{key}={value}".replace("|", "\\|") for key, value in _flat(attributes))
            return "|".join([title, *fields]) + "\n"
        lines = (f"    {key} = {value}" for key, value in _flat(attributes))
        return "\n".join([title, *(lines if self._wide else map(wrap, lines)), "\n"])

    def end(self) -> str:
        if self._form != "json":
            return ""
        return "\n\t}\n}\n" if self._begun else f"{_json(self._head)}\n"

    def _json_item(self, name: str, attributes: Attributes) -> str:
        before = ","
        if not self._begun:
            before = (
                _json(self._head).removesuffix("\n}") + f',\n\t"{_COLLECTIONS[self._kind]}":\t{{'
            )
            self._begun = True
        return before + f"\n{_json(name)}:\t{_json(attributes)}".replace("\n", "\n\t\t")


def wrap(line: str) -> str:
    """Break after a comma where the next item would not fit, and anywhere in a longer item."""
    if len(line) <= _COLUMNS:
        return line
    pieces: list[str] = []
    column = 0
    for item in re.findall("[^,]*,|[^,]+", line):
        if pieces and column + len(item) > _COLUMNS:
            pieces.append("\n\t")
            column = _TAB_COLUMNS
        start = 0
        while len(item) - start > _COLUMNS - column:
            stop = start + _COLUMNS - column
            pieces += item[start:stop], "\n\t"
            start, column = stop, _TAB_COLUMNS
        pieces.append(item[start:])
        column += len(item) - start
    return "".join(pieces)


def _flat(attributes: Attributes) -> Iterator[tuple[str, str]]:
    """No value keeps a line break, with which it could pose as another attribute."""
    for name, value in attributes.items():
        if isinstance(value, str | int):
            yield name, printable(str(value))
        elif name == "Variable_List":
            text = "\0".join([f"{key}={value[key]}" for key in value])
            for plain, escaped in _VARIABLE_ESCAPES:
                text = text.replace(plain, escaped)
            yield name, printable(text)
        else:
            yield from ((f"{name}.{key}", printable(str(value[key]))) for key in value)


def _json(value: object) -> str:
    text = json.dumps(value, indent="\t", separators=(",", ":\t"), ensure_ascii=False)
    return to_bytes(text).decode("utf-8", "replace")  # JSON cannot carry other bytes.
