"""`--dependency`, read and written."""

import re

from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.expressions import After, AllOf, AnyOf, Event, Expression, Singleton
from batchyard.model.expressions import describe as describe_plainly

_EVENTS = {
    "after": Event.STARTED,
    "afterany": Event.ENDED,
    "afterok": Event.SUCCEEDED,
    "afternotok": Event.FAILED,
}
_KINDS = {event: kind for kind, event in _EVENTS.items()}
_UNSUPPORTED = ("aftercorr", "afterburstbuffer", "expand")


def parse_dependency(text: str) -> Expression | None:
    text = text.strip().lower()
    if text in ("", "0"):
        return None
    if "," in text and "?" in text:
        raise RefusalError("join the conditions with , (all of them) or ? (any), not with both")
    caps.enforce(sum(map(text.count, ",?:")), caps.EXPRESSION_TERMS, "the number of conditions")
    terms = tuple(term for part in re.split("[,?]", text) if part for term in _parse_part(part))
    if not terms:
        raise RefusalError("it names no condition")
    return terms[0] if len(terms) == 1 else AnyOf(terms) if "?" in text else AllOf(terms)


def describe(dependency: Expression) -> str:
    """Another dialect's conditions that Slurm has no word for are given in Batchyard's."""
    match dependency:
        case AllOf(terms):
            return ",".join(map(describe, terms))
        case AnyOf(terms):
            return "?".join(map(describe, terms))
        case Singleton():
            return "singleton"
        case After(job, event, index) if job and event in _KINDS:
            return f"{_KINDS[event]}:{job}" + ("" if index is None else f"_{index}")
    return describe_plainly(dependency).replace(" ", "_")


def _parse_part(part: str) -> list[Expression]:
    kind, *jobs = part.strip().split(":")
    if kind == "singleton" and not jobs:
        return [Singleton()]
    if kind[:1].isdigit() and not jobs:
        return [_after(kind, Event.ENDED)]
    if kind in _UNSUPPORTED:
        raise RefusalError(f"{kind} is not supported")
    if kind not in _EVENTS:
        hint = suggestion(kind, [*_EVENTS, "singleton"])
        raise RefusalError(f"{part[:80]!r} is not a condition such as afterok:42{hint}")
    if not jobs:
        raise RefusalError(f"{kind} needs a job id, as in {kind}:42")
    return [_after(job, _EVENTS[kind]) for job in jobs]


def _after(text: str, event: Event) -> After:
    if "+" in text:
        raise RefusalError("a delay, as in after:42+10, is not supported")
    match = re.fullmatch(r"([1-9][0-9]{0,17})(?:_(?:\*|([0-9]{1,18})))?", text)
    if match is None:
        raise RefusalError(f"{text[:80]!r} is not a job id")
    return After(int(match[1]), event, int(match[2]) if match[2] else None)
