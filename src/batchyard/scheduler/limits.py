"""Limits: which counters a job charges, and by how much."""

from collections.abc import Iterator
from functools import lru_cache
from weakref import WeakValueDictionary

from batchyard.model.job import Member, Owner
from batchyard.model.quantities import format_size
from batchyard.model.request import Demand
from batchyard.model.settings import TOKENS, Counts, Excess, LimitSettings
from batchyard.model.text import counted
from batchyard.scheduler.amounts import first_count
from batchyard.scheduler.cluster import Pool


class Counter(Pool):
    """One limit, or one instance of a template. It exists while something refers to it."""

    __slots__ = ("holders", "is_soft", "max", "name", "rule", "template", "yields")

    def __init__(self, rule_name: str, instance: str, rule: LimitSettings, guards: int) -> None:
        self.name = f"{rule_name}:{instance}" if rule.per else rule_name
        self.template = rule_name if rule.per else None
        self.rule = rule
        self.max = rule.overrides.get(instance, rule.max)
        self.is_soft = rule.excess in (Excess.LAST, Excess.PREEMPTIBLE)
        self.yields = rule.resource in ("jobs", "cpus", "nodes")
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
        return counted(amount, nouns[resource]) if resource in nouns else f"{amount:,} {resource}"


Charges = tuple[tuple[Counter, int], ...]


class Limits:
    def __init__(self, rules: dict[str, LimitSettings], guards: int) -> None:
        self.rules = rules
        self._guards = guards
        self._counters: WeakValueDictionary[tuple[str, str], Counter] = WeakValueDictionary()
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
        """To the limits on running members, or to the others."""
        return tuple(self._each_charge(demand, owner, running))

    def _each_charge(
        self, demand: Demand, owner: Owner, running: bool
    ) -> Iterator[tuple[Counter, int]]:
        credentials = {
            "user": owner.user,
            "group": owner.group,
            "queue": demand.queue,
            "account": demand.account,
        }
        for name, rule in self.rules.items():
            scopes = (rule.users, rule.groups, rule.queues, rule.accounts)
            pairs = zip(credentials.values(), scopes, strict=True)
            in_scope = all(value in scope for value, scope in pairs if scope)
            if (rule.counts is Counts.RUNNING) != running or not in_scope:
                continue
            if amount := _amount(name, rule.resource, demand):
                yield self.counter(name, "/".join(credentials[each] for each in rule.per)), amount


def _amount(limit: str, resource: str, demand: Demand) -> int:
    shape = demand.shape
    match resource:
        case "jobs":
            return 1
        case "cpus":
            return shape.cpus
        case "memory":
            return shape.memory
        case "nodes":
            return shape.fewest_nodes
        case "tokens":
            return dict(demand.tokens).get(limit, 0)
    return shape.total(resource)
