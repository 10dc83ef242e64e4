"""Chunks, as `select=` and Torque's `nodes=` describe them."""

import re
from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from batchyard.dialects.pbs import errors
from batchyard.dialects.pbs.errors import PbsError
from batchyard.dialects.pbs.values import BOOLEANS, is_size, parse_size
from batchyard.model import caps
from batchyard.model.errors import RefusalError
from batchyard.model.expressions import AllOf, AnyOf, Expression, NodeIs
from batchyard.model.quantities import parse_count
from batchyard.model.request import GPU, Chunk

CHUNK_LEVEL = ("ncpus", "mem", "ngpus", "mpiprocs", "ompthreads", "host", "vnode", "arch", "vmem")
JOB_WIDE = ("walltime", "cput", "pcput", "pmem", "pvmem", "file", "nice", "place", "nodes")
_GPU_MODES = frozenset({"default", "shared", "exclusive", "exclusive_process", "exclusive_thread"})
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,255}"


class Section(Struct):
    """What stands between two plus signs."""

    count: int
    resources: dict[str, str]
    host_or_feature: str = ""
    """The word that may open a section of `nodes=`."""

    def __str__(self) -> str:
        host = {"host": self.host_or_feature} if self.host_or_feature else {}
        return ":".join([str(self.count), *map("=".join, (self.resources | host).items())])


def parse_select(text: str) -> list[Section]:
    sections = []
    for fields in _split(text):
        count = parse_count(fields.pop(0), 1) if "=" not in fields[0] else 1
        section = Section(count, {})
        for field in fields:
            _add(section, field)
        sections.append(section)
    return sections


def parse_nodes(text: str) -> list[Section]:
    """`ppn` and `cpp` are turned into `ncpus` and `mpiprocs`; a bare word is a feature."""
    sections = []
    for fields in _split(text):
        section = Section(1, {})
        if fields[0].isdigit():
            section.count = parse_count(fields.pop(0), 1)
        elif "=" not in fields[0]:
            section.host_or_feature = _word(fields.pop(0))
        for field in fields:
            if "=" in field:
                _add(section, f"n{field}" if field.lower().startswith("gpus=") else field)
            elif field.lower() not in _GPU_MODES:
                section.resources[_word(field).lower()] = "True"
        resources = section.resources
        if "ppn" in resources or "cpp" in resources:
            processes = parse_count(resources.pop("ppn", "1"), 1)
            threads = parse_count(resources.pop("cpp", "") or resources.pop("ncpus", "1"), 1)
            resources["ncpus"] = str(processes * threads)
            if processes > 1:
                resources["mpiprocs"] = str(processes)
        sections.append(section)
    return sections


def build_chunk(section: Section) -> Chunk:
    numbers = {"ncpus": 1, "mpiprocs": 1, "mem": 0}
    counted: dict[str, int] = {}
    terms: list[Expression] = []
    if word := section.host_or_feature:
        terms.append(AnyOf((NodeIs("name", "==", word), NodeIs("feature", "==", word))))
    for name, value in section.resources.items():
        if name in ("mem", "vmem"):
            numbers[name] = parse_size(value)
        elif name in ("ncpus", "mpiprocs", "ompthreads"):
            numbers[name] = parse_count(value, 1)
        elif name == "ngpus":
            counted[GPU] = parse_count(value)
        elif name in ("host", "vnode"):
            terms.append(NodeIs("name", "==", _word(value)))
        elif name == "arch":
            terms.append(AnyOf((NodeIs("system", "==", _word(value)), NodeIs("arch", "==", value))))
        elif value.lower() in BOOLEANS:
            terms.append(NodeIs("feature", "==" if BOOLEANS[value.lower()] else "!=", name))
        elif name in _slips():
            cause = f"there is no resource {name}; did you mean {_slips()[name]}?"
            raise PbsError(errors.UNKNOWN_RESOURCE.about(f": {name}"), cause)
        elif is_size(value):
            counted[name] = parse_size(value)
        else:
            terms.append(NodeIs("feature", "==", _word(value)))
    resources = tuple(sorted(item for item in counted.items() if item[1]))
    cpus, memory, tasks = numbers["ncpus"], numbers["mem"], numbers["mpiprocs"]
    return Chunk(section.count, cpus, memory, tasks, resources, all_of(terms))


def parse_features(text: str) -> Expression | None:
    """Moab's `feature=a:b`."""
    return all_of([NodeIs("feature", "==", _word(word)) for word in text.split(":")])


def all_of(terms: Sequence[Expression]) -> Expression | None:
    caps.enforce(len(terms), caps.EXPRESSION_TERMS, "the number of conditions")
    return AllOf(tuple(terms)) if len(terms) > 1 else next(iter(terms), None)


def _split(text: str) -> list[list[str]]:
    caps.enforce(text.count("+") + 1, caps.CHUNK_KINDS, "the number of kinds of chunk")
    return [section.split(":") for section in text.split("+")]


def _add(section: Section, field: str) -> None:
    name, _, value = field.partition("=")
    name = name.lower()
    if not (value and re.fullmatch(_NAME, name)):
        raise RefusalError(f"{field[:80]!r} is not of the form resource=value")
    if name in JOB_WIDE:
        cause = f"{name} is for the whole job; put a comma before it, not a colon"
        raise PbsError(errors.INVALID_IN_SELECT.about(name), cause)
    if name in section.resources:
        raise PbsError(errors.REPEATED_IN_CHUNK.about(name), f"one chunk names {name} twice")
    section.resources[name] = value


def _word(text: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise RefusalError(f"{text[:80]!r} is not the name of a host or a feature")
    return text


@cache
def _slips() -> dict[str, str]:
    """Slips of the finger. Any other name may be a site's own, however near (`pcmem`, `ntpus`)."""
    slips = {"memory": "mem", "ppn": "ncpus", "cpu": "ncpus", "pnn": "ppn", "pp": "ppn"}
    for name in reversed(CHUNK_LEVEL):
        slips[f"{name}s"] = name
        for cut in range(len(name)):
            head, letter, tail = name[:cut], name[cut], name[cut + 1 :]
            dropped, doubled, swapped = tail, letter * 2 + tail, tail[:1] + letter + tail[1:]
            slips |= {head + rest: name for rest in (dropped, doubled, swapped)}
    return slips
