"""Typed refusals. Each dialect turns a code into its own wording and exit status."""

from collections.abc import Iterable
from enum import StrEnum, auto


class Code(StrEnum):
    INVALID = auto()
    OVER_CAP = auto()
    ARRAY_TOO_LARGE = auto()
    FORBIDDEN = auto()
    UNKNOWN_JOB = auto()
    JOB_ENDED = auto()
    WRONG_STATE = auto()
    UNKNOWN_QUEUE = auto()
    QUEUE_DISABLED = auto()
    OVER_QUEUE_LIMIT = auto()
    OVER_LIMIT = auto()
    NEVER_FITS = auto()
    BAD_DEPENDENCY = auto()
    UNAVAILABLE = auto()


class RefusalError(Exception):
    """A request or an input was refused, and nothing changed. The text names the cause."""

    def __init__(self, message: str, code: Code = Code.INVALID) -> None:
        super().__init__(message)
        self.message = message
        self.code = code

    def at(self, file: str, line: int | None = None) -> "RefusalError":
        """The same refusal, placed in a file."""
        place = file if line is None else f"{file}:{line}"
        return RefusalError(f"{place}: {self.message}", self.code)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The ending for a message about a wrong word: the nearest valid one, if any is near."""
    from difflib import get_close_matches  # Only refusals pay for this import.

    by_folded = {name.lower(): name for name in known}
    nearest = get_close_matches(word[:100].lower(), by_folded, n=1)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""
