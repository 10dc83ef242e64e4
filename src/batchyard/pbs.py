"""The types of queue attributes, under the names that PBS's manual gives them.

`Client().queue(name)` has values of these types. Each prints as qmgr would show it.
"""

# ruff: noqa: N801

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from datetime import timedelta
from enum import IntEnum
from typing import Any, Self

from batchyard.dialects.pbs import values

__all__ = [
    "QUEUETYPE_EXECUTION",
    "QUEUETYPE_ROUTE",
    "acl",
    "duration",
    "node_group_key",
    "pbs_resource",
    "queue_type",
    "route_destinations",
    "size",
    "state_count",
]


class queue_type(IntEnum):
    EXECUTION = 1
    ROUTE = 2

    def __str__(self) -> str:
        return self.name.title()


QUEUETYPE_EXECUTION, QUEUETYPE_ROUTE = queue_type.EXECUTION, queue_type.ROUTE


class duration(int):
    """Seconds, from a number, a `timedelta` or `[[HH:]MM:]SS`."""

    def __new__(cls, value: int | str | timedelta) -> Self:
        if isinstance(value, timedelta):
            value = round(value.total_seconds())
        return super().__new__(cls, values.parse_time(str(value)))

    def __str__(self) -> str:
        return values.format_time(self)

    def __repr__(self) -> str:
        return f"duration('{self}')"


class size(int):
    """Bytes, from a number or text such as `4gb`."""

    def __new__(cls, value: int | str) -> Self:
        return super().__new__(cls, values.parse_size(str(value)))

    def __str__(self) -> str:
        return values.format_size(int(self))

    def __repr__(self) -> str:
        return f"size('{self}')"


class _Names(tuple[str, ...]):
    def __new__(cls, entries: str | Iterable[str] = ()) -> Self:
        words = entries.split(",") if isinstance(entries, str) else entries
        return super().__new__(cls, filter(None, map(str.strip, words)))

    def __str__(self) -> str:
        return ",".join(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class acl(_Names):
    """An access list: `[+|-]name`, of which the first that matches decides."""


class route_destinations(_Names):
    """Each is `queue[@host[:port]]`."""


class node_group_key(_Names):
    """The names of resources."""


class state_count(dict[str, int]):
    """Jobs by state, as in `count["Running"]`."""

    def __init__(self, text: str = "") -> None:
        pairs = (field.split(":") for field in text.split())
        super().__init__((state, int(count)) for state, count in pairs)

    def __str__(self) -> str:
        return "".join(f"{state}:{count} " for state, count in self.items())


class pbs_resource(MutableMapping[str, Any]):
    """Values by resource, or a limit's maxima by whom they bind, as in `u:ann`.

    In one that came from a queue, setting or deleting an item changes the queue at once.
    """

    def __init__(
        self,
        items: Mapping[str, Any] | None = None,
        change: Callable[[str, Any], Mapping[str, Any]] | None = None,
    ) -> None:
        self._items = dict(items or {})
        self._change = change

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if self._change:
            self._items = dict(self._change(name, value))
        elif value is None:
            self._items.pop(name, None)
        else:
            self._items[name] = value

    def __delitem__(self, name: str) -> None:
        if name not in self._items:
            raise KeyError(name)
        self[name] = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __str__(self) -> str:
        return ",".join(
            f"[{name}={value}]" if ":" in name else f"{name}={value}"
            for name, value in self._items.items()
        )

    def __repr__(self) -> str:
        return f"pbs_resource({self._items!r})"
