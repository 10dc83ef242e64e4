"""Limits: which counters a job charges, and by how much."""

from collections.abc import Iterator
from functools import lru_cache
from math import ceil
from weakref import WeakValueDictionary

from batchyard.model import resources
from batchyard.model.job import Member, Owner
from batchyard.model.quantities import format_size
from batchyard.model.request import DEFAULT_PROJECT, Demand
from batchyard.model.settings import TOKENS, Counts, Excess, LimitSettings
from batchyard.model.text import counted
from batchyard.scheduler.amounts import first_count
from batchyard.scheduler.cluster import Pool


class Counter(Pool):
    """One limit, or one instance of a template. It exists while something refers to it."""

    __slots__ = ("holders", "instance", "is_soft", "max", "name", "rule", "template", "yields")

    def __init__(self, rule_name: str, instance: str, rule: LimitSettings, guards: int) -> None:
        self.name = f"{rule_name}:{instance}" if rule.per else rule_name
        self.template = rule_name if rule.per else None
        self.rule = rule
        self.max = rule.overrides.get(instance, rule.max or 0)
        self.instance = instance
        self.is_soft = rule.excess in (Excess.LAST, Excess.PREEMPTIBLE)
        self.yields = rule.resource in ("jobs", "cpus", "nodes", "chunks", "tasks")
        """Whether a suspended member stops charging it."""
        self.holders: dict[Member, int] = {}
        super().__init__(guards + self.max)

    @property
    def left(self) -> int:
        return first_count(self.free)

    @property
    def used(self) -> int:
        return self.max - self.left

    def spell(self, amount: int) -> str:
        resource = self.rule.resource
        if resource == "memory":
            return f"{format_size(amount)} of memory"
        nouns = {"jobs": "job", "cpus": "CPU", "nodes": "node", "gpu": "GPU", TOKENS: "token"}
        if resource in nouns:
            return counted(amount, nouns[resource])
        is_plain = resources.BUILT_IN.get(resource, "count") == "count"
        return (
            f"{amount:,} {resource}"
            if is_plain
            else f"{resources.spell(resource, amount)} of {resource}"
        )


Charges = tuple[tuple[Counter, int], ...]


class Limits:
    def __init__(self, rules: dict[str, LimitSettings], guards: int) -> None:
        self.rules = rules
        self.tokens = {name for name, rule in rules.items() if rule.resource == TOKENS}
        self._guards = guards
        self._counters: WeakValueDictionary[tuple[str, str], Counter] = WeakValueDictionary()
        # By whether they count running members, and by the queue that they are for, if any.
        self._index: dict[tuple[bool, str | None], list[str]] = {}
        for name in sorted(rules, key=lambda name: _precedence(rules[name])):
            for queue in dict.fromkeys(rules[name].queues) or (None,):
                key = rules[name].counts is Counts.RUNNING, queue
                self._index.setdefault(key, []).append(name)
        self.charges = lru_cache(maxsize=4096)(self._charges)

    def counter(self, name: str, instance: str = "") -> Counter:
        counter = self._counters.get((name, instance))
        if counter is None:
            counter = Counter(name, instance, self.rules[name], self._guards)
            self._counters[name, instance] = counter
        return counter

    def counters(self) -> list[Counter]:
        """Those in use, and those that the settings name."""
        named = [
            self.counter(name, instance)
            for name, rule in self.rules.items()
            for instance in (rule.overrides if rule.per else ("",))
        ]
        return list(dict.fromkeys([*named, *self._counters.values()]))

    def _charges(self, demand: Demand, owner: Owner, running: bool) -> Charges:
        """To the limits on running members, or to the others. The queue's come first."""
        return tuple(self._each_charge(demand, owner, running))

    def _each_charge(
        self, demand: Demand, owner: Owner, running: bool
    ) -> Iterator[tuple[Counter, int]]:
        credentials = {
            "user": owner.user,
            "group": owner.group,
            "queue": demand.queue,
            "account": demand.account,
            "project": demand.project or DEFAULT_PROJECT,
        }
        index = self._index
        for name in (*index.get((running, demand.queue), ()), *index.get((running, None), ())):
            rule = self.rules[name]
            scopes = (rule.users, rule.groups, (), rule.accounts, rule.projects)
            pairs = zip(credentials.values(), scopes, strict=True)
            if any(scopes) and not all(value in scope for value, scope in pairs if scope):
                continue
            instance = "/".join([credentials[each] for each in rule.per])
            is_limited = rule.max is not None or instance in rule.overrides
            if is_limited and (amount := _amount(name, rule.resource, demand)):
                yield self.counter(name, instance), amount


def _precedence(rule: LimitSettings) -> tuple[bool, bool, list[int]]:
    """Which limit a refusal names, when several would refuse."""
    kinds = [("user", "group", "project", "account", "queue").index(each) for each in rule.per]
    return not rule.array_counts_once, rule.resource != "jobs", kinds


def _amount(limit: str, resource: str, demand: Demand) -> int:
    if resource == "jobs":
        return 1
    if resource == TOKENS:
        return dict(demand.tokens).get(limit, 0)
    amount = resources.total(demand, resource)
    return ceil(amount) if isinstance(amount, int | float) else 0
