"""Signals as users name them."""

from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.quantities import parse_count

_LAST_SIGNAL = 64


def parse_signal(text: str) -> int:
    """A number, or a name in any case, with or without `SIG`."""
    from signal import Signals  # Few scripts name one.

    if text.isdigit():
        number = parse_count(text, 1)
        caps.enforce(number, _LAST_SIGNAL, "the signal's number")
        return number
    names = {name.removeprefix("SIG"): int(known) for name, known in Signals.__members__.items()}
    name = text.upper().removeprefix("SIG")
    if name not in names:
        raise RefusalError(f"{text[:80]!r} is not a signal{suggestion(name, names)}")
    return names[name]
