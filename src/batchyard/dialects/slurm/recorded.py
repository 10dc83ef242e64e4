"""What is kept for listings and job variables, and the options that are accepted to no effect."""

import re

from batchyard.dialects.signals import parse_signal
from batchyard.dialects.slurm.choices import Choices
from batchyard.dialects.slurm.job_options import NOTED
from batchyard.model.errors import RefusalError
from batchyard.model.text import printable

_SHOWN = frozenset(
    {
        *("--comment", "--constraint", "--dependency", "--exclude", "--nodelist"),
        *("--cpus-per-task", "--mincpus", "--overcommit", "--mem", "--mem-per-cpu"),
        *("--mail-type", "--mail-user"),
    }
)


def record(choices: Choices) -> dict[str, str]:
    """Attributes named after their options, without the dashes."""
    choices.read("--signal", _check_warning_signal, None)
    attributes = {}
    for name, choice in choices.given.items():
        if name in NOTED:
            choices.note(name, "accepted, but it has no effect here")
        if name in NOTED or name in _SHOWN:
            attributes[name[2:]] = printable(choice.value.strip())
    return attributes


def _check_warning_signal(text: str) -> None:
    match = re.fullmatch(r"(?:[BRbr]{1,2}:)?(\w+)(?:@[0-9]{1,5})?", text)
    if match is None:
        raise RefusalError(f"{text[:80]!r} is not of the form [B:]SIGNAL[@SECONDS]")
    parse_signal(match[1])
