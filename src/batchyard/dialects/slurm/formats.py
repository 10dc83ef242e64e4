"""squeue's `-o`, `-O` and `-S`, compiled once so that a row costs one string operation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

from msgspec import Struct

from batchyard.dialects.slurm.cells import Scene
from batchyard.dialects.slurm.fields import FIELDS, Field
from batchyard.dialects.slurm.selection import Row
from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion

_BY_LETTER = {field.letter: field for field in FIELDS if field.letter}
_NAMES = {name: field for field in FIELDS for name in field.names.split()}
_BY_NAME = {name.lower(): field for name, field in _NAMES.items()}
_NAMED_WIDTH = 20
_MOST_COLUMNS = 256
_WIDEST_ROW = 16384


class Column(Struct, frozen=True):
    field: Field
    width: int
    """Zero takes what the value needs."""
    to_the_right: bool
    suffix: str

    def pattern(self, clipped: bool) -> str:
        size = f"{'' if self.to_the_right else '-'}{self.width}" if self.width else ""
        precision = f".{self.width}" if self.width and clipped else ""
        return f"%{size}{precision}s{self.suffix.replace('%', '%%')}"


class Format:
    def __init__(self, prefix: str, columns: Sequence[Column]) -> None:
        caps.enforce(len(columns), _MOST_COLUMNS, "the number of columns")
        width = len(prefix) + sum(column.width + len(column.suffix) for column in columns)
        caps.enforce(width, _WIDEST_ROW, "the width of a row")
        self.fields = [column.field for column in columns]
        titles = (column.pattern(True) % column.field.header for column in columns)
        self.header = f"{prefix}{''.join(titles)}\n"
        patterns = (column.pattern(column.field.clipped) for column in columns)
        self._row = f"{prefix.replace('%', '%%')}{''.join(patterns)}\n"

    def render(self, rows: Sequence[Row], scene: Scene) -> str:
        if not (rows and self.fields):
            return self.header * len(rows)
        jobs, members = zip(*rows, strict=True)
        columns = [map(field.value, jobs, members, repeat(scene)) for field in self.fields]
        return "".join(map(self._row.__mod__, zip(*columns, strict=True)))


@lru_cache(maxsize=64)
def parse_letters(text: str) -> Format:
    """Such as `%.18i %j`."""
    caps.enforce(len(text), _WIDEST_ROW, "the format's length")
    if text == "%all":
        text = "|".join(f"%{letter}" for letter in _BY_LETTER)
    literal = r"((?:[^%]|%%|%\Z)*)"
    prefix = re.split(f"(?s){literal}", text, maxsplit=1)[1]
    specifications = re.findall(rf"(?s)%(\.?)([0-9]{{0,9}}+)(.?){literal}", text[len(prefix) :])
    columns = [
        Column(_lettered(letter), int(width or 0), bool(dot), suffix.replace("%%", "%"))
        for dot, width, letter, suffix in specifications
    ]
    return Format(prefix.replace("%%", "%"), columns)


@lru_cache(maxsize=64)
def parse_names(text: str) -> Format:
    """Such as `JobID:.8|,Name`."""
    caps.enforce(len(text), _WIDEST_ROW, "the format's length")
    columns = []
    for entry in filter(None, text.split(",")):
        name, colon, layout = entry.partition(":")
        _, dot, width, suffix = re.split(r"\A(\.?)([0-9]{0,9})", layout, maxsplit=1)
        size = int(width or 0) if colon else _NAMED_WIDTH
        columns.append(Column(_named(name), size, bool(dot), suffix))
    return Format("", columns)


def parse_order(text: str) -> list[tuple[Field, bool]]:
    """Each field to sort by, and whether it falls. Slurm also takes letters run together."""
    keys: dict[str, tuple[Field, bool]] = {}
    for entry in text.split(","):
        by_name = entry.lstrip("+-").lower() in _BY_NAME
        for sign, word in re.findall(r"([+-]?)(.+)" if by_name else r"([+-]?)(.)", entry):
            field = _named(word) if by_name else _lettered(word)
            keys.setdefault(field.names, (field, sign == "-"))
    return list(keys.values())


def sort(rows: list[Row], field: Field, falling: bool, scene: Scene) -> None:
    key = field.order or field.value
    rows.sort(key=lambda row: key(row[0], row[1], scene), reverse=falling)


def _lettered(letter: str) -> Field:
    if letter not in _BY_LETTER:
        raise RefusalError(f"there is no field {letter!r}; there are: {''.join(_BY_LETTER)}")
    return _BY_LETTER[letter]


def _named(name: str) -> Field:
    if (field := _BY_NAME.get(name.strip().lower())) is None:
        raise RefusalError(f"there is no field {name[:80]!r}{suggestion(name, _NAMES)}")
    return field
