"""Evaluates a dependency from the records, with `None` for what is still open."""

import operator

from batchyard.model.expressions import THIS_JOB, AllOf, AnyOf, Event, Singleton
from batchyard.model.job import State

_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def verdict(site, job, term):
    if isinstance(term, AllOf | AnyOf):
        answers = [verdict(site, job, inner) for inner in term.terms]
        decisive = isinstance(term, AnyOf)
        return decisive if decisive in answers else None if None in answers else not decisive
    if isinstance(term, Singleton):
        earlier = (other for other in site.jobs.values() if other.id < job.id)
        alike = (o for o in earlier if (o.name, o.owner.uid) == (job.name, job.owner.uid))
        return all(other.ended is not None for other in alike) or None
    id = job.id if term.job == THIS_JOB else term.job
    subject = site.jobs[id] if term.index is None else site.member(id, term.index)
    if subject.ended is None:
        started = any(key[0] == id and term.index in (None, key[1]) for key in site.started)
        return (term.event is Event.STARTED and started) or None
    if term.event is Event.EXITED:
        if subject.state in (State.CANCELLED, State.NOT_RUN):
            return False
        return getattr(operator, _COMPARISONS[term.operator])(subject.status, term.status)
    return {
        Event.STARTED: True,
        Event.ENDED: True,
        Event.SUCCEEDED: subject.state is State.COMPLETED,
        Event.FAILED: subject.state is not State.COMPLETED,
        Event.CANCELLED: subject.state is State.CANCELLED,
        Event.NOT_RUN: subject.state is State.NOT_RUN,
    }[term.event]
