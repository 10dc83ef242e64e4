"""An attribute, and the places in the native settings where one can live."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from batchyard.dialects.interface import SettingsDraft
from batchyard.dialects.pbs.admin import resources
from batchyard.dialects.pbs.admin.formats import Format
from batchyard.dialects.pbs.admin.resources import Resource
from batchyard.dialects.pbs.errors import OUTSIDE_SELECT, PbsError
from batchyard.model.errors import RefusalError
from batchyard.model.resources import TIME
from batchyard.model.views import Edit, Key

Found = dict[Resource | None, Any]
"""An attribute's values by resource, or its one value under `None`. Empty if it is not set."""
_TABLES = {"queue": "queues", "node": "nodes", "resource": "resources"}


class Subject:
    """A queue, a node, a resource, the server or its scheduler, until the next edit.

    For listings, `facts` has the values that the server works out, and `limited` the resources
    that have limits, both by attribute.
    """

    def __init__(
        self, draft: SettingsDraft, kind: str, name: str, facts: Mapping[str, Any] | None = None
    ) -> None:
        self.draft = draft
        self.kind = kind
        self.name = name
        self.facts = facts or {}
        self.limited: Mapping[str, Iterable[str]] = {}
        self.key: Key = (_TABLES[kind], name) if kind in _TABLES else ("server",)

    @cached_property
    def values(self) -> dict[Key, Any]:
        return self.draft.values(*self.key)

    def table(self, name: str) -> dict[str, Any]:
        return {key[1]: value for key, value in self.values.items() if key[:-1] == (name,)}


class Change:
    """An `Edit` in the making."""

    def __init__(self) -> None:
        self.delete: list[Key] = []
        self.unset: list[Key] = []
        self.set: list[tuple[Key, Any]] = []

    def put(self, key: Key, setting: Any) -> None:
        if setting is None:
            self.unset.append(key)
        else:
            self.set.append((key, setting))

    def edit(self) -> Edit:
        return Edit(tuple(self.delete), tuple(self.unset), tuple(self.set))


class Place:
    """A value that the server works out, unless a subclass says otherwise."""

    key = ""
    """The native setting, for the manual."""
    by_resource = False

    def format(self, attribute: "Attribute", resource: Resource | None) -> Format:
        """Refuses a resource that cannot be set here."""
        return resource.format if resource else attribute.format

    def read(self, attribute: "Attribute", subject: Subject) -> Found:
        fact = subject.facts.get(attribute.name)
        if isinstance(fact, dict):
            settings = subject.draft.settings
            return {resources.of_setting(*item, settings): item[1] for item in fact.items()}
        return {} if fact is None else {None: fact}

    def read_one(self, attribute: "Attribute", subject: Subject, resource: Resource | None) -> Any:
        return self.read(attribute, subject).get(resource)

    def write(
        self,
        attribute: "Attribute",
        subject: Subject,
        change: Change,
        resource: Resource | None,
        value: Any,
    ) -> None:
        """A value of `None` unsets it."""
        raise NotImplementedError


class Attribute(NamedTuple):
    name: str
    format: Format
    place: Place
    python: str = "str"
    """The name of its type in `batchyard.pbs`."""
    queues: Literal["E", "R", "ER"] = "ER"
    """Whether it is for execution queues, routing queues or both."""
    setter: Literal["operator", "manager", "server"] = "operator"
    default: Any = None
    """How things behave while it is unset."""


class Setting(Place):
    """One key: of the subject's own table, or of another if it is given with a dot.

    `implied` is the setting's native default, where PBS's listings show it. `cleared` is what
    `unset` stores, where the native default is not PBS's.
    """

    def __init__(self, key: str, implied: Any = None, cleared: Any = None) -> None:
        self.key, self._implied, self._cleared = key, implied, cleared
        self._table, _, self._last = key.rpartition(".")

    def read(self, attribute: Attribute, subject: Subject) -> Found:
        values = subject.draft.values(self._table) if self._table else subject.values
        setting = values.get((self._last,), self._implied)
        value = None if setting in (None, "", [], ()) else attribute.format.from_setting(setting)
        return {} if value is None else {None: value}

    def write(
        self, attribute: Attribute, subject: Subject, change: Change, _: Resource | None, value: Any
    ) -> None:
        key = (self._table, self._last) if self._table else (*subject.key, self._last)
        change.put(key, self._cleared if value is None else attribute.format.to_setting(value))


class Note(Place):
    """Kept and shown, with no effect."""

    key = "notes"

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def read(self, attribute: Attribute, subject: Subject) -> Found:
        text = subject.values.get(("notes", self._prefix + attribute.name))
        if text is None:
            return {}
        try:
            return {None: attribute.format.parse(text)}
        except RefusalError:  # The file's notes may hold any text.
            return {}

    def write(
        self, attribute: Attribute, subject: Subject, change: Change, _: Resource | None, value: Any
    ) -> None:
        text = None if value is None else str(attribute.format.show(value))
        change.put((*subject.key, "notes", self._prefix + attribute.name), text)


class Amounts(Place):
    """A table by resource. Wall time has a key of its own, except in chunks, which have none."""

    by_resource = True

    def __init__(self, key: str, time_key: str = "") -> None:
        self.key, self._time_key = key, time_key

    def format(self, attribute: Attribute, resource: Resource | None) -> Format:
        assert resource
        if not (self._time_key or resource.in_chunks):
            cause = f"{resource.name} is for whole jobs; set it in resources_default"
            raise PbsError(OUTSIDE_SELECT.about(resource.name), cause)
        return resource.format

    def read(self, attribute: Attribute, subject: Subject) -> Found:
        table = subject.table(self.key)
        if (self._time_key,) in subject.values:
            table[TIME] = subject.values[self._time_key,]
        found: Found = {}
        for native, setting in table.items():
            resource = resources.of_setting(native, setting, subject.draft.settings)
            found[resource] = resource.format.from_setting(setting)
        return found

    def write(
        self,
        attribute: Attribute,
        subject: Subject,
        change: Change,
        resource: Resource | None,
        value: Any,
    ) -> None:
        assert resource
        key = (self._time_key,) if resource.native == TIME else (self.key, resource.native)
        setting = None if value is None else resource.format.to_setting(value)
        change.put((*subject.key, *key), setting)
