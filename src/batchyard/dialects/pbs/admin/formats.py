"""The formats of attributes: qmgr's text, the value that it stands for, and TOML's spelling."""

import re
from collections.abc import Callable
from typing import Any

from batchyard.dialects.pbs import errors, resource_names, values
from batchyard.dialects.pbs.admin import refusals
from batchyard.dialects.pbs.errors import PbsError
from batchyard.model import caps, quantities
from batchyard.model.errors import RefusalError, suggestion


class Format:
    """Free text, unless a subclass says otherwise."""

    name = "string"

    def parse(self, text: str) -> Any:
        return text

    def show(self, value: Any) -> str | int | list[str]:
        return str(value)

    def items(self, value: Any) -> list[str]:
        """What `print` writes, each on a line of its own."""
        return [str(self.show(value))]

    def add(self, old: Any, text: str) -> Any:
        raise RefusalError("+= and -= are for lists, limits and numbers")

    def remove(self, old: Any, text: str) -> Any:
        return self.add(old, text)

    def to_setting(self, value: Any) -> Any:
        return value

    def from_setting(self, setting: Any) -> Any:
        return setting


class Boolean(Format):
    name = "Boolean"

    def __init__(self, inverse: bool = False) -> None:
        self._inverse = inverse

    def parse(self, text: str) -> bool:
        return values.parse_boolean(text)

    def to_setting(self, value: bool) -> bool:
        return value != self._inverse

    def from_setting(self, setting: Any) -> bool:
        return self.parse(str(setting)) != self._inverse


class Integer(Format):
    name = "integer"

    def __init__(self, least: int = 0, most: int = caps.AMOUNT) -> None:
        self._least, self._most = least, most

    def parse(self, text: str) -> int:
        return self._within(self._number(text))

    def show(self, value: int) -> str | int:
        return value

    def add(self, old: int | None, text: str) -> int:
        return self._within((old or 0) + self._number(text))

    def remove(self, old: int | None, text: str) -> int:
        return self._within((old or 0) - self._number(text))

    def _number(self, text: str) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,20}", text):
            raise RefusalError(f"{text[:80]!r} is not a whole number")
        return int(text)

    def _within(self, number: int) -> int:
        if not self._least <= number <= self._most:
            raise RefusalError(f"{number} is not between {self._least} and {self._most}")
        return number


class Period(Integer):
    """A plain number of some unit of time. The value is in that unit."""

    def __init__(self, name: str, seconds: int) -> None:
        super().__init__(0, caps.SECONDS // seconds)
        self.name, self.seconds = name, seconds

    def to_setting(self, value: int) -> str:
        return quantities.format_duration(value * self.seconds)

    def from_setting(self, setting: Any) -> int:
        seconds = setting if isinstance(setting, int) else quantities.parse_duration(setting)
        return -(-seconds // self.seconds)


class Time(Period):
    def show(self, value: int) -> str:
        return values.format_time(value)

    def _number(self, text: str) -> int:
        return values.parse_time(text)


class Size(Integer):
    name = "size"

    def show(self, value: int) -> str:
        return values.format_size(value)

    def to_setting(self, value: int) -> str:
        return values.format_size(value).upper()

    def from_setting(self, setting: Any) -> int:
        return setting if isinstance(setting, int) else quantities.parse_size(setting)

    def _number(self, text: str) -> int:
        return values.parse_size(text)


class Float(Format):
    name = "float"

    def parse(self, text: str) -> float:
        return float(resource_names.parse_amount("float", text))

    def show(self, value: float) -> str:
        return f"{value:.15f}".rstrip("0").rstrip(".") if "e" in str(value) else str(value)

    def from_setting(self, setting: Any) -> float:
        return float(setting)


class Choice(Format):
    """`words` maps PBS's word to the setting's."""

    def __init__(self, words: dict[str, str], abbreviated: bool = False) -> None:
        self._words, self._abbreviated = words, abbreviated

    def parse(self, text: str) -> str:
        for word in self._words:
            if text.lower() == word.lower()[: len(text) or None if self._abbreviated else None]:
                return word
        hint = suggestion(text, self._words) or f"; use one of: {', '.join(self._words)}"
        raise RefusalError(f"{text[:80]!r} is not known here{hint}")

    def to_setting(self, value: str) -> str:
        return self._words[value]

    def from_setting(self, setting: Any) -> str | None:
        return next((word for word, own in self._words.items() if own == setting.lower()), None)


class Checked(Format):
    """Text that a function may refuse."""

    def __init__(self, check: Callable[[str], object]) -> None:
        self._check = check

    def parse(self, text: str) -> str:
        self._check(text)
        return text


class Words(Format):
    """A list, in the order in which it was typed."""

    name = "list"

    def __init__(self, split: Callable[[str], list[str]] = lambda word: [word]) -> None:
        self._split = split

    def parse(self, text: str) -> tuple[str, ...]:
        return self.add((), text)

    def show(self, value: tuple[str, ...]) -> str:
        return ",".join(value)

    def items(self, value: tuple[str, ...]) -> list[str]:
        return list(value)

    def add(self, old: tuple[str, ...] | None, text: str) -> tuple[str, ...]:
        entries = dict.fromkeys(old or ())
        for word in self._words(text):
            if word in entries:
                raise PbsError(refusals.DUPLICATE, f"{word[:80]} is in the list already")
            entries[word] = None
        return tuple(entries)

    def remove(self, old: tuple[str, ...] | None, text: str) -> tuple[str, ...]:
        unwanted = set(self._words(text))
        return tuple(word for word in old or () if word not in unwanted)

    def to_setting(self, value: tuple[str, ...]) -> list[str]:
        return list(value)

    def from_setting(self, setting: Any) -> tuple[str, ...]:
        return (setting,) if isinstance(setting, str) else tuple(setting)

    def _words(self, text: str) -> list[str]:
        pieces = filter(None, map(str.strip, text.split(",")))
        return [word for piece in pieces for word in self._split(piece)]


class Administrators(Words):
    """A plain name in the settings is that user on any host."""

    def __init__(self) -> None:
        super().__init__(self._with_host)

    def from_setting(self, setting: Any) -> tuple[str, ...]:
        return tuple(word if "@" in word else f"{word}@*" for word in setting)

    @staticmethod
    def _with_host(word: str) -> list[str]:
        if not all(word.partition("@")):
            raise PbsError(refusals.BAD_HOST, f"write {word[:80].strip('@')}@* for any host")
        return [word]


def _hosts(word: str) -> list[str]:
    """Torque sites also join hosts by plus signs."""
    hosts = re.split(r"(?<=[^+])\+(?=.)", word)
    if wrong := [host for host in hosts if not re.fullmatch(r"[+-]?\*?[\w.:-]*", host)]:
        cause = f"{wrong[0][:80]!r} is not a host; a star can only come first"
        raise PbsError(errors.ILLEGAL_VALUE, cause)
    return hosts


TEXT, BOOLEAN, COUNT, SIZE, FLOAT = Format(), Boolean(), Integer(), Size(), Float()
SECONDS, MINUTES, TIME = Period("seconds", 1), Period("minutes", 60), Time("time", 1)
WORDS, HOSTS = Words(), Words(_hosts)
