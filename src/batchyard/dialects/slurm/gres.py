"""Requests for GPUs and other counted resources of a node."""

import re

from msgspec import Struct

from batchyard.dialects.slurm.choices import Choices
from batchyard.dialects.slurm.errors import BAD_GRES
from batchyard.model import caps
from batchyard.model.errors import RefusalError
from batchyard.model.request import GPU

_COUNT = r"([0-9]{1,18})([kmgtpKMGTP]?)"
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,255}"


class Gres(Struct):
    per_node: dict[str, int]
    gpus: int
    """For the whole job."""
    gpus_per_task: int
    types: list[str]
    """Such as `a100`. Each is asked of the nodes as a feature."""


def read_gres(choices: Choices) -> Gres:
    types: list[str] = []

    def parse_list(text: str) -> dict[str, int]:
        counts: dict[str, int] = {}
        entries = [] if text.lower() in ("", "none") else text.split(",")
        caps.enforce(len(entries), caps.CHUNK_KINDS, "the number of resources")
        for name, kind, count in map(_parse_entry, entries):
            if count:
                counts[name] = counts.get(name, 0) + count
                types.extend(kind)
        return counts

    def parse_gpus(text: str) -> int:
        entries = (f"{GPU}:{entry.removeprefix(f'{GPU}:')}" for entry in text.split(","))
        return parse_list(",".join(entries)).get(GPU, 0)

    per_node = choices.read("--gres", parse_list, dict[str, int](), BAD_GRES)
    if GPU in per_node and "--gpus-per-node" in choices:
        choices.keep_one_of("--gres", "--gpus-per-node")
        if "--gres" not in choices:  # Only its GPUs give way.
            del per_node[GPU]
            types.clear()
    if gpus_per_node := choices.read("--gpus-per-node", parse_gpus, 0, BAD_GRES):
        per_node[GPU] = gpus_per_node
    gpus = choices.read("--gpus", parse_gpus, 0, BAD_GRES)
    gpus_per_task = choices.read("--gpus-per-task", parse_gpus, 0, BAD_GRES)
    return Gres(per_node, gpus, gpus_per_task, list(dict.fromkeys(types)))


def _parse_entry(entry: str) -> tuple[str, list[str], int]:
    """The name, the type if there is one, and the count."""
    words = entry.strip().removeprefix("gres/").removeprefix("gres:").split(":")
    count = 1
    if len(words) > 1 and (match := re.fullmatch(_COUNT, words[-1])):
        words.pop()
        count = int(match[1]) * 1024 ** " kmgtp".index(match[2].lower() or " ")
        caps.enforce(count, caps.AMOUNT, "the count")
    if len(words) > 2 or not all(re.fullmatch(_WORD, word) for word in words):
        raise RefusalError(f"{entry[:80]!r} is not of the form NAME[:TYPE][:COUNT]")
    return GPU if words[0].lower() == GPU else words[0], words[1:], count
