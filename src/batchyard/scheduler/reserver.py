"""Finds room for a reservation, or the earliest time at which there is some. Nothing changes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from math import ceil

from batchyard.model.errors import Code, RefusalError, TakenError
from batchyard.model.job import Member, Owner, Reason, Share
from batchyard.model.limit_rules import TOKENS
from batchyard.model.request import Chunk, Demand, Shape, Spread
from batchyard.model.reservations import FOREVER, Reservation, Terms
from batchyard.model.settings import QueueSettings
from batchyard.scheduler.books import Books
from batchyard.scheduler.cluster import Pool
from batchyard.scheduler.fair_share import Party, User
from batchyard.scheduler.lanes import Kind, Lane, Line
from batchyard.scheduler.limits import Charges, Counter
from batchyard.scheduler.placement import Need, Placement, when_idle
from batchyard.scheduler.plan import Plan
from batchyard.scheduler.refusals import why_never
from batchyard.scheduler.shares import amounts_of, share_of

Shares = tuple[Share, ...]
_MOST_ROUNDS = 30
_BELOW_ALL_IDS = -(2**40)
_NO_OWNER = Owner("", 0, "", 0)
_NOBODY = Party(("", "", ""), User(), [], [])


class Reserver:
    def __init__(self, scheduler: Books) -> None:
        self._scheduler = scheduler
        self._cluster = scheduler.cluster
        self._calendar = scheduler.calendar

    def holdings(self, record: Reservation) -> dict[Pool, int]:
        cluster, shape = self._cluster, record.terms.shape
        holdings: dict[Pool, int] = {}
        for share in record.shares:
            if node := cluster.by_name.get(share.node):
                is_whole = shape is None or shape.exclusive
                whole = node.capacity - cluster.layout.guards
                holdings[node] = whole if is_whole else amounts_of(share, cluster.layout, node)
        holdings.update(self._charges(record, record.shares, with_limits=True))
        return holdings

    def find(self, record: Reservation, need: Need | None, with_limits: bool, among: int) -> Shares:
        """At its own times, among these nodes. Otherwise `TakenError` says when it could be."""
        start, duration, refusal = record.start, record.end - record.start, None
        for _ in range(_MOST_ROUNDS):
            moment, placement = self._on_nodes(need, start, duration, among)
            if moment != start:
                refusal = refusal or self._shortage(need, moment is None, among)
            # A start that is named to a user must be a whole second.
            if moment is not None and moment in (start, ceil(moment)):
                start = moment
                charges = self._charges(record, self._shares(need, placement), with_limits)
                moment, cause = self._on_counters(charges, start, duration)
                if not (refusal := refusal or cause):
                    return tuple(self._shares(need, placement))
                if moment == start < record.start + FOREVER / 2:
                    raise TakenError(*refusal, start)
            if moment is None or moment >= record.start + FOREVER / 2:
                break
            start = ceil(moment)
        assert refusal
        raise TakenError(*refusal, None)

    def regardless(self, need: Need) -> Shares:
        """Whatever else is there."""
        cluster = self._cluster
        placement = need.place(lambda nodes, *_: cluster.each(nodes), cluster.everything, when_idle)
        if placement is None:
            raise TakenError("too few of the devices are in service", Code.NO_ROOM, None)
        return tuple(self._shares(need, placement))

    def fits(self, record: Reservation, with_limits: bool) -> bool:
        """With the shares that it has, counting what runs inside it only once."""
        layout = self._cluster.layout
        pools = [*self.holdings(record)]
        with self.trying(record):
            return all(
                layout.fits(0, self._calendar.narrow(pool, layout.guards, record.start, record.end))
                for pool in pools
                if with_limits or not isinstance(pool, Counter) or pool.rule.resource == TOKENS
            )

    @contextmanager
    def trying(self, record: Reservation) -> Iterator[None]:
        self._calendar.add(record, self.holdings(record))
        try:
            yield
        finally:
            self._calendar.remove(record.id)

    @contextmanager
    def sparing_suspended(self, now: float) -> Iterator[None]:
        """Puts in the calendar the CPUs on which preempted runs will do the rest of their time."""
        plan, lanes = Plan(self._scheduler.profile, self._calendar), self._scheduler.waiting.lanes
        for member in self._scheduler.profile.bookings:
            if lane := lanes.get(member):
                kind = copy(lane.kind)
                kind.duration = max(ceil(kind.duration - member.elapsed(now)), 1)
                plan.earliest(Lane(kind, lane.owner, _NOBODY, ()), member, now, self._cluster.up)
        ids = range(_BELOW_ALL_IDS - len(plan.promises), _BELOW_ALL_IDS)
        for id, promise in zip(ids, plan.promises, strict=True):
            left = (promise.member.time_limit or FOREVER) - promise.member.elapsed(now)
            times = promise.start, promise.start + max(left, 1)
            record = Reservation(id, "", id, _NO_OWNER, Terms(), now, *times, ())
            self._calendar.add(record, dict(promise.holdings))
        try:
            yield
        finally:
            for id in ids:
                self._calendar.remove(id)

    @contextmanager
    def without(self, record: Reservation) -> Iterator[None]:
        held = self._calendar.remove(record.id)
        try:
            yield
        finally:
            self._calendar.add(record, held.holdings)

    @contextmanager
    def without_runs(self, members: list[Member]) -> Iterator[None]:
        profile = self._scheduler.profile
        bookings = [profile.remove(member) for member in members]
        held = [(each.member, *pair) for each in bookings for pair in each.holdings]
        for member, pool, _ in held:
            if isinstance(pool, Counter):
                del pool.holders[member]
        self._calendar.touch(pool for _, pool, _ in held)
        try:
            yield
        finally:
            for booking in bookings:
                profile.add(booking)
            for member, pool, amount in held:
                if isinstance(pool, Counter):
                    pool.holders[member] = amount
            self._calendar.touch(pool for _, pool, _ in held)

    def _on_nodes(
        self, need: Need | None, start: float, duration: float, among: int
    ) -> tuple[float | None, Placement]:
        if need is None:
            return start, []
        kind = Kind(Demand(need.shape), need, Line(0), QueueSettings(), 0)
        kind.duration = ceil(duration)
        lane, member = Lane(kind, _NO_OWNER, _NOBODY, ()), Member(0, 0, kind.demand)
        plan = Plan(self._scheduler.profile, self._calendar)
        promise = plan.earliest(lane, member, start, among)
        return (promise.start, promise.placement) if promise else (None, [])

    def _on_counters(
        self, charges: Charges, start: float, duration: float
    ) -> tuple[float | None, tuple[str, Code] | None]:
        """The first moment at which the first counter that is short would have enough."""
        calendar, bookings = self._calendar, self._scheduler.profile.bookings
        for counter, amount in charges:
            ends = [(bookings[member].time, held) for member, held in counter.holders.items()]
            if timeline := calendar.timelines.get(counter):
                ends += [(span.end, 0) for span in timeline.spans]
            level = counter.free + sum(held for end, held in ends if end <= start)
            later = sorted(each for each in ends if each[0] > start and amount <= counter.max)
            found = None
            for moment, held in ((start, 0), *later):
                level += held
                free = calendar.narrow(counter, level, moment, moment + duration)
                if self._cluster.layout.fits(amount, free):
                    found = moment
                    break
            if found != start:
                cause = f"limit {counter.name} allows {counter.spell(counter.max)}"
                if amount > counter.max:
                    cause += f", and this is {counter.spell(amount)}"
                else:
                    cause += f", and jobs and reservations leave less than {counter.spell(amount)}"
                return found, (
                    cause,
                    Code.NO_ROOM if counter.rule.resource == TOKENS else Code.OVER_LIMIT,
                )
        return start, None

    def _charges(self, record: Reservation, shares: Iterable[Share], with_limits: bool) -> Charges:
        """It counts as one job of its size and length, against limits on who is accountable."""
        payer, policy = record.accountable, self._scheduler.settings.reserving.limits
        named = {kind for kind in ("user", "group", "account") if getattr(payer, kind)}
        with_limits = with_limits and policy != "off" and bool(named)
        if not (with_limits or record.terms.tokens):
            return ()
        chunks = tuple(Chunk(1, each.cpus, each.memory, 1, each.resources) for each in shares)
        seconds, tokens = ceil(record.end - record.start), record.terms.tokens
        demand = Demand(Shape(chunks, Spread.SCATTER), "", seconds, payer.account, tokens=tokens)
        owner = Owner(payer.user or record.owner.user, 0, payer.group, 0)

        def counts(counter: Counter) -> bool:
            rule = counter.rule
            if rule.resource == TOKENS:
                return True
            scopes = {"user": rule.users, "group": rule.groups, "account": rule.accounts}
            kinds = {*rule.per, *(kind for kind, scope in scopes.items() if scope)}
            is_theirs = bool(kinds) and kinds <= named and not (rule.projects or counter.is_spent)
            return with_limits and is_theirs and (policy == "soft" or not counter.is_soft)

        charges = self._scheduler.limits.charges(demand, owner, True)
        return tuple(charge for charge in charges if counts(charge[0]))

    def _shares(self, need: Need | None, placement: Placement) -> Iterator[Share]:
        """Lazily, since a refusal seldom needs them."""
        return (share_of(need, self._cluster.layout, *each) for each in placement if need)

    def _shortage(self, need: Need | None, is_endless: bool, among: int) -> tuple[str, Code]:
        unfitness = need.unfitness() if need and is_endless else Reason.NONE
        if need and unfitness is Reason.NEVER_FITS:
            cause = why_never(need, self._cluster, need.among, ())
            raise RefusalError(f"that could never be reserved: {cause}", Code.NEVER_FITS)
        if unfitness is not Reason.NONE and among == self._cluster.up:
            return "too few of the nodes or devices that it could use are in service", Code.NO_ROOM
        return (
            "running jobs and other reservations will still hold too much of it then",
            Code.NO_ROOM,
        )
