"""`-W depend=`, read and shown."""

from batchyard.dialects.pbs.chunks import all_of
from batchyard.dialects.pbs.names import job_id
from batchyard.model import caps, expressions, indices
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.expressions import THIS_JOB, After, AllOf, Event, Expression
from batchyard.model.references import parse_reference

_EVENTS = {
    "after": Event.STARTED,
    "afterok": Event.SUCCEEDED,
    "afternotok": Event.FAILED,
    "afterany": Event.ENDED,
}
_TYPES = {event: name for name, event in _EVENTS.items()}
_TORQUE_TYPES = {
    "afterstartarray": "after",
    "afterokarray": "afterok",
    "afternotokarray": "afternotok",
    "afteranyarray": "afterany",
}
_UNSUPPORTED = ("before", "beforeok", "beforenotok", "beforeany", "on", "runone")


def parse_dependency(text: str) -> Expression | None:
    caps.enforce(text.count(":"), caps.EXPRESSION_TERMS, "the number of dependencies")
    terms = []
    for clause in text.split(","):
        kind, *targets = clause.split(":")
        event = _event(kind.lower())
        if not targets:
            raise RefusalError(f"{kind} names no job; write {kind}:ID")
        terms += [_after(target, event) for target in targets]
    return all_of(terms)


def describe_dependency(dependency: Expression, server: str) -> str:
    """In PBS's form where it has one, else in Batchyard's words."""
    targets: dict[str, list[str]] = {}
    for term in dependency.terms if isinstance(dependency, AllOf) else (dependency,):
        if not isinstance(term, After) or term.event not in _TYPES or term.job == THIS_JOB:
            return expressions.describe(dependency)
        target = f"{job_id(term.job, server, term.index)}@{server}"
        targets.setdefault(_TYPES[term.event], []).append(target)
    return ",".join(":".join([kind, *ids]) for kind, ids in targets.items())


def _event(kind: str) -> Event:
    if kind in _UNSUPPORTED:
        raise RefusalError(f"the dependency type {kind} is not supported")
    event = _EVENTS.get(_TORQUE_TYPES.get(kind, kind))
    if event is None:
        raise RefusalError(f"{kind[:80]!r} is not a dependency type{suggestion(kind, _EVENTS)}")
    return event


def _after(target: str, event: Event) -> After:
    reference = parse_reference(target)
    if reference.job == THIS_JOB:
        raise RefusalError(f"{target[:80]!r} is not a job id")
    if indices.count(reference.members) > 1:
        raise RefusalError("a dependency names a whole array or one subjob, not a range")
    return After(reference.job, event, reference.members[0][0] if reference.members else None)
