"""`-l`: what a job asks for."""

from functools import partial

from msgspec import Struct, structs

from batchyard.dialects.pbs import chunks, errors
from batchyard.dialects.pbs.choices import Choice, Choices
from batchyard.dialects.pbs.chunks import CHUNK_LEVEL, JOB_WIDE, Section, build_chunk
from batchyard.dialects.pbs.values import format_time, parse_size, parse_time
from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.quantities import parse_count
from batchyard.model.request import Chunk, ProcessLimit, Shape, Spread
from batchyard.model.text import printable

_WITHOUT_EFFECT = frozenset(
    {"advres", "filesystems", "gres", "jobfs", "nice", "other", "partition", "qos", "software"}
    | {"storage", "vmem", "soft_walltime", "min_walltime", "max_walltime"}
)
_KNOWN = _WITHOUT_EFFECT.union(
    CHUNK_LEVEL, JOB_WIDE, ("select", "procs", "gpus", "feature", "naccesspolicy", "wd")
)
_PROCESS_LIMITS = {"cput": "CPU", "pcput": "CPU", "pvmem": "AS", "file": "FSIZE"}
_SPREADS = {spread.value: spread for spread in Spread} | {"vscatter": Spread.SCATTER}
_SHARING = {"shared": False, "excl": True, "exclhost": True}
_ACCESS_POLICIES = {"shared": False, "singlejob": True, "singletask": True}
_DIVIDED_AMONG_NODES = ("ncpus", "mem", "ngpus")


class Resources(Struct, frozen=True):
    shape: Shape
    time_limit: int | None
    limits: tuple[ProcessLimit, ...]
    attributes: dict[str, str]


def read_resources(choices: Choices) -> Resources:
    asked = choices.items_of("-l")
    _check_names(asked, choices)
    if "select" in asked:
        sections, place = asked["select"].read(chunks.parse_select), choices.text("-l place")
    else:
        sections, place = _without_select(asked)
    spread, exclusive = choices.read("-l place", _parse_place, None) or _parse_place(place)
    exclusive |= "-n" in choices or choices.read("-l naccesspolicy", _parse_access, False)
    source = asked.get("select") or asked.get("nodes") or asked.get("procs")
    built = source.read(lambda _: _build(sections)) if source else _build(sections)
    if "pmem" in asked:
        built = _with_memory_per_process(built, asked["pmem"].read(parse_size), "select" in asked)
    requirement = choices.read("-l feature", chunks.parse_features, None)
    if "select" in asked and any("vmem" in section.resources for section in sections):
        choices.note(asked["select"], "vmem has no effect here")
    if "group=" in place.lower():
        choices.note(asked["place"], "group has no effect here")

    shown = {name: printable(choice.value or "True") for name, choice in asked.items()}
    for name in asked.keys() & {"cput", "pcput"}:
        shown[name] = format_time(asked[name].read(parse_time))
    shown.setdefault("select", "+".join(map(str, sections)))
    shown.setdefault("place", place or "free")
    attributes = {f"Resource_List.{name}": value for name, value in shown.items()}
    if "ompthreads" in sections[0].resources:
        attributes["ompthreads"] = str(parse_count(sections[0].resources["ompthreads"]))
    return Resources(
        Shape(built, spread, exclusive, requirement=requirement),
        choices.read("-l walltime", parse_time, 0) or None,
        _process_limits(asked),
        attributes,
    )


def _check_names(asked: dict[str, Choice], choices: Choices) -> None:
    for name, choice in asked.items():
        if name not in _KNOWN:
            hint = "; write nodes=N:ppn=K" if name == "ppn" else suggestion(name, _KNOWN)
            wording = errors.UNKNOWN_RESOURCE.about(f" Resource_List.{name}")
            raise choice.refusal(f"there is no such resource{hint}", wording)
        if not choice.value and name != "wd":
            raise choice.refusal("it needs a value")
        if "select" in asked or "place" in asked:
            if name in ("nodes", "procs"):
                wording = errors.CLASHES_WITH_SELECT.about(name)
                raise choice.refusal("it cannot be used with select or place", wording)
            if name in CHUNK_LEVEL or name == "gpus":
                cause = "with select or place, it belongs in the chunk, after a colon"
                raise choice.refusal(cause, errors.OUTSIDE_SELECT.about(name))
        if name in _WITHOUT_EFFECT:
            choices.note(choice)
    if "place" in asked and "select" not in asked:
        raise asked["place"].refusal("place needs select", errors.PLACE_WITHOUT_SELECT)


def _without_select(asked: dict[str, Choice]) -> tuple[list[Section], str]:
    """The `select` and `place` that an older form of request stands for."""
    loose = {name: asked[name] for name in CHUNK_LEVEL if name in asked}
    if "gpus" in asked:
        loose.setdefault("ngpus", asked["gpus"])
    for name, choice in loose.items():
        choice.read(partial(_check_alone, name))
    values = {name: choice.value for name, choice in loose.items()}
    sections: list[Section] = []
    place = "pack"
    if "nodes" in asked:
        sections, place = asked["nodes"].read(_parse_nodes)
    if "procs" in asked:
        count = asked["procs"].read(lambda text: parse_count(text, 1))
        sections, place = [*sections, Section(count, {"ncpus": "1"})], "free"
    if not sections:
        return [Section(1, dict(sorted(({"ncpus": "1"} | values).items())))], place
    count = sum(section.count for section in sections)
    for name in values.keys() & _DIVIDED_AMONG_NODES:
        if name == "mem":
            values[name] = f"{-(-parse_size(values[name]) // (count * 1024))}KB"
        else:
            values[name] = str(-(-parse_count(values[name]) // count))
    for section in sections:
        section.resources = {"ncpus": "1"} | values | section.resources
    return sections, place


def _check_alone(name: str, value: str) -> None:
    """Before it joins a chunk, so that a refusal names its own line."""
    build_chunk(Section(1, {name: value}))


def _parse_nodes(text: str) -> tuple[list[Section], str]:
    nodes, _, sharing = text.partition("#")
    place = f"scatter:{sharing}" if sharing else "scatter"
    if sharing and sharing.lower() not in _SHARING:
        raise RefusalError(f"#{sharing[:80]} is neither #excl nor #shared")
    return chunks.parse_nodes(nodes), place


def _parse_place(text: str) -> tuple[Spread, bool]:
    spread, exclusive = Spread.FREE, False
    for word in text.lower().split(":") if text else ():
        if word in _SPREADS:
            spread = _SPREADS[word]
        elif word in _SHARING:
            exclusive = _SHARING[word]
        elif not word.startswith("group="):
            nearest = suggestion(word, [*_SPREADS, *_SHARING])
            raise RefusalError(f"{word[:80]!r} is not a placement{nearest}")
    return spread, exclusive


def _parse_access(text: str) -> bool:
    if text.lower() not in _ACCESS_POLICIES:
        raise RefusalError(f"only {', '.join(_ACCESS_POLICIES)} are supported")
    return _ACCESS_POLICIES[text.lower()]


def _build(sections: list[Section]) -> tuple[Chunk, ...]:
    caps.enforce(sum(section.count for section in sections), caps.CHUNKS, "the number of chunks")
    return tuple(map(build_chunk, sections))


def _with_memory_per_process(
    built: tuple[Chunk, ...], size: int, from_select: bool
) -> tuple[Chunk, ...]:
    """Torque counts a process for each CPU, and OpenPBS one for each MPI slot."""
    return tuple(
        structs.replace(
            chunk, memory=chunk.memory or size * (chunk.tasks if from_select else chunk.cpus)
        )
        for chunk in built
    )


def _process_limits(asked: dict[str, Choice]) -> tuple[ProcessLimit, ...]:
    limits: dict[str, int] = {}
    for name, limit in _PROCESS_LIMITS.items():
        parse = parse_time if limit == "CPU" else parse_size
        if name in asked and (amount := asked[name].read(parse)):
            limits[limit] = min(amount, limits.get(limit, amount))
    return tuple(ProcessLimit(limit, amount, amount) for limit, amount in limits.items())
