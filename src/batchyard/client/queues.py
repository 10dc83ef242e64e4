"""A queue for Python programs: qmgr's table of attributes, with typed values."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import partial
from types import MappingProxyType
from typing import Any

from batchyard import pbs
from batchyard.client.drafts import Rehearsal
from batchyard.client.session import Session
from batchyard.dialects.pbs.admin.formats import Format, Period, Size, Time
from batchyard.dialects.pbs.admin.language import Assignment
from batchyard.dialects.pbs.admin.limits import LimitFormat, spell_entity
from batchyard.dialects.pbs.admin.listing import Listing
from batchyard.dialects.pbs.admin.places import Attribute
from batchyard.dialects.pbs.admin.queue_attributes import QUEUE_ATTRIBUTES
from batchyard.dialects.pbs.admin.site import Site
from batchyard.dialects.pbs.census import queue_facts
from batchyard.dialects.pbs.errors import PbsError
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.text import printable


class Queue:
    """Each attribute is read from the server, and an operator or a manager may assign to it.

    One that is not set is its default, an empty `pbs_resource`, or `None`. Assigning `None`
    unsets it.
    """

    name: str
    _session: Session

    def __init__(self, session: Session, name: str) -> None:
        self.__dict__.update(name=name, _session=session)
        Site(Rehearsal(session)).require("queue", name)

    def __repr__(self) -> str:
        return f"Queue({self.name!r})"

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *QUEUE_ATTRIBUTES]

    def __getattr__(self, name: str) -> Any:
        attribute = _attribute(name)
        site, facts = Site(Rehearsal(self._session)), {}
        if attribute.setter == "server" and (census := self._session.census().get(self.name)):
            nodes = site.draft.settings.nodes.values()
            facts = {self.name: queue_facts(census, any(it.queue == self.name for it in nodes))}
        listing = Listing(site, "queue", facts)
        _, found = next(listing.values(self.name, [Assignment(name)]), (attribute, {}))
        if attribute.python != "pbs_resource":
            return _typed(attribute, found.get(None, attribute.default))
        items = {
            resource.name: _amount(attribute.place.format(attribute, resource), value)
            for resource, value in found.items()
            if resource
        }
        if None in found:
            items = dict(_amount(attribute.format, found[None]))
        return pbs.pbs_resource(items, partial(self._set_item, attribute))

    def __setattr__(self, name: str, value: Any) -> None:
        attribute = _attribute(name)
        if value is None or (isinstance(value, Mapping) and not value):
            self._change([Assignment(name)])
        elif attribute.place.by_resource:
            if not isinstance(value, Mapping):
                raise TypeError(f"{name} takes a mapping by resource, not {value!r:.80}")
            items = (_assignment(attribute, *item) for item in value.items())
            self._change([Assignment(name), *items])
        else:
            self._change([_assignment(attribute, "", value)])

    def __delattr__(self, name: str) -> None:
        setattr(self, name, None)

    def _set_item(self, attribute: Attribute, key: str, value: Any) -> Mapping[str, Any]:
        if attribute.place.by_resource:
            self._change([_assignment(attribute, key, value)])
        elif value is None:
            self._change([Assignment(attribute.name, "", "-=", f"[{_entity(key)}]")])
        else:
            self._change([_assignment(attribute, "", {key: value})._replace(operator="+=")])
        return dict(getattr(self, attribute.name))

    def _change(self, assignments: list[Assignment]) -> None:
        rehearsal = Rehearsal(self._session)
        try:
            Site(rehearsal).change("set", "queue", self.name, assignments)
        except PbsError as error:
            raise RefusalError(error.message or error.wording.text, error.code) from None
        for refusal in filter(None, self._session.edit_settings(rehearsal.edits)):
            raise refusal


def _attribute(name: str) -> Attribute:
    if name not in QUEUE_ATTRIBUTES:
        raise AttributeError(f"a queue has no attribute {name}{suggestion(name, QUEUE_ATTRIBUTES)}")
    return QUEUE_ATTRIBUTES[name]


def _typed(attribute: Attribute, value: Any) -> Any:
    if value is None or attribute.python in ("bool", "int", "str"):
        return value
    if isinstance(attribute.format, Period):
        return pbs.duration(value * attribute.format.seconds)
    if attribute.python == "queue_type":
        return pbs.queue_type[value.upper()]
    return getattr(pbs, attribute.python)(value)


def _amount(format: Format, value: Any) -> Any:
    if isinstance(format, LimitFormat):
        maxima = {":".join(whom): _amount(format.amount, most) for whom, most in value.items()}
        return MappingProxyType(maxima)  # A change to it could not reach the queue.
    if isinstance(format, Time | Size):
        return pbs.duration(value) if isinstance(format, Time) else pbs.size(value)
    return value


def _assignment(attribute: Attribute, resource: str, value: Any) -> Assignment:
    if value is None:
        return Assignment(attribute.name, resource)
    if isinstance(attribute.format, Period):
        value, rest = divmod(pbs.duration(value), attribute.format.seconds)
        if rest:
            raise RefusalError(f"{attribute.name} is a whole number of {attribute.format.name}")
    return Assignment(attribute.name, resource, "=", printable(",".join(_words(value))))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from (f"[{_entity(whom)}={next(_words(most))}]" for whom, most in value.items())
    elif isinstance(value, list | tuple):
        yield from map(str, value)
    else:
        yield str(pbs.duration(value) if isinstance(value, timedelta) else value)


def _entity(key: str) -> str:
    letter, _, name = key.partition(":")
    return spell_entity(letter, name)
