"""What the scheduler is told, from the options of `qsub` or, over an earlier demand, `qalter`."""

import re

from batchyard.dialects.pbs.catalogue import Catalogue
from batchyard.dialects.pbs.choices import Choices
from batchyard.dialects.pbs.resources import read_resources
from batchyard.model import caps
from batchyard.model.errors import RefusalError
from batchyard.model.request import DEFAULT_PROJECT, Demand
from batchyard.model.text import printable


def read_demand(
    choices: Choices, catalogue: Catalogue, before: Demand, reshape: bool = True
) -> tuple[Demand, dict[str, str]]:
    """The demand, and the attributes that keep the user's own words for it."""
    resources = read_resources(choices, catalogue)
    project = choices.read("-P", parse_word, before.project)
    demand = Demand(
        resources.shape if reshape else before.shape,
        before.queue,
        resources.time_limit if "-l walltime" in choices else before.time_limit,
        choices.read("-A", parse_word, before.account),
        choices.read("-p", parse_priority, before.priority),
        before.tokens,
        "" if project == DEFAULT_PROJECT else project,
        tuple(sorted((dict(before.resources) | resources.of_job).items())),
    )
    return demand, resources.attributes


def parse_word(text: str) -> str:
    caps.enforce(len(text), caps.NAME_LENGTH, "the name's length")
    return printable(text)


def parse_priority(text: str) -> int:
    if not (re.fullmatch("[+-]?[0-9]{1,4}", text) and -1024 <= int(text) <= 1023):
        raise RefusalError("it must be a number from -1024 to 1023")
    return int(text)
