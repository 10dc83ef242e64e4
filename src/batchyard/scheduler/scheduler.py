"""Chooses starts by EASY backfill.

The first lane in the ranking starts whenever it fits. While it does not, it is promised the
earliest start that the running members' limits allow, and others start only around that promise.
A lane that was refused sleeps until resources come back or the promise changes.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from weakref import WeakKeyDictionary, WeakValueDictionary

from batchyard.model.job import Member, Reason, Share
from batchyard.model.request import GPU, Demand, Shape
from batchyard.model.settings import Settings
from batchyard.scheduler.cluster import Cluster
from batchyard.scheduler.lanes import Entry, Lane
from batchyard.scheduler.placement import Need, Placement
from batchyard.scheduler.profile import HORIZON_SECONDS, Profile, Promise
from batchyard.scheduler.refusals import why_never


class Scheduler:
    def __init__(self, settings: Settings, nodes_up: Iterable[str]) -> None:
        self._settings = settings
        self.cluster = Cluster(settings.nodes.values())
        self.cluster.up = self.cluster.named(nodes_up)
        self.profile = Profile(self.cluster)
        self._gpus_taken: dict[str, set[int]] = {}
        self._needs: WeakValueDictionary[tuple[Shape, str], Need] = WeakValueDictionary()
        self._unfit: WeakKeyDictionary[Need, Reason] = WeakKeyDictionary()
        self._last_need: Need | None = None
        self._lanes: dict[Demand, Lane] = {}
        self._ranking: list[Entry] = []
        self._awake: list[Entry] = []
        self._leader: Entry | None = None
        self._wake_all = True
        self._serials = count()

    def set_nodes_up(self, names: Iterable[str]) -> None:
        self.cluster.up = self.cluster.named(names)
        self._unfit.clear()
        for lane in self._lanes.values():
            self._rank(lane)
        self._reconsider()

    def add(self, member: Member) -> None:
        lane = self._lanes.get(member.demand)
        if lane is None:
            lane = self._lanes[member.demand] = Lane(member.demand, self._need(member.demand))
        lane.add(member)
        if lane.head is member:
            self._rank(lane)

    def remove(self, member: Member) -> None:
        lane = self._lanes[member.demand]
        was_head = lane.head is member
        lane.remove(member)
        if was_head:
            self._rank(lane)
        if not lane:
            del self._lanes[member.demand]

    def choose(self, now: float) -> tuple[Member, tuple[Share, ...]] | None:
        """The next member to start. The caller books it before asking again."""
        if not self._ranking:
            self._awake.clear()
            return None
        if self._ranking[0] is not self._leader:
            self._leader = self._ranking[0]
            self._reconsider()
        if self._wake_all:
            lane = self._ranking[0][-1]
            if isinstance(placement := self._attempt(lane, now), list):
                return lane.head, self._shares(placement)
            self._wake_all = False
            self._awake = self._ranking[1:] if self.profile.now.cpus else []
        while self._awake:
            entry = self._awake[0]
            lane = entry[-1]
            if lane.entry is entry and isinstance(placement := self._attempt(lane, now), list):
                return lane.head, self._shares(placement)
            heappop(self._awake)
        return None

    def book(self, member: Member, shares: tuple[Share, ...], started: float) -> None:
        cluster, placement = self.cluster, []
        for share in shares:
            if share.gpus:
                self._gpus_taken.setdefault(share.node, set()).update(share.gpus)
            if (node := cluster.numbers.get(share.node)) is not None:
                amounts = cluster.amounts(share.cpus, share.memory, share.resources)
                placement.append((node, amounts, share.chunks))
        self.profile.book(member, placement, _end(member.demand, started))

    def release(self, member: Member, shares: tuple[Share, ...]) -> None:
        for share in shares:
            if share.gpus:
                self._gpus_taken[share.node].difference_update(share.gpus)
        self.profile.release(member)
        self._reconsider()

    def obstacle(self, demand: Demand, now: float) -> Reason:
        """Why members with this demand wait, from the same code that refuses to start them."""
        lane = self._lanes[demand]
        outcome = self._barred(lane) if lane.entry is None else self._attempt(lane, now)
        return outcome if isinstance(outcome, Reason) else Reason.NONE

    def why_never(self, demand: Demand) -> str | None:
        """What no node could ever meet, if anything."""
        need = self._need(demand)
        if self._unfitness(need) is not Reason.NEVER_FITS:
            return None
        return why_never(need, self.cluster, self._nodes_of(demand.queue))

    def earliest(self, demand: Demand, now: float) -> Promise | None:
        """When the running members' limits make room, if nothing else started first."""
        return self.profile.earliest(self._need(demand), now)

    @property
    def leader(self) -> Member | None:
        return self._ranking[0][-1].head if self._ranking else None

    def _attempt(self, lane: Lane, now: float) -> Placement | Reason:
        profile, leader = self.profile, self._ranking[0][-1]
        placement = lane.need.place(profile.now, self.cluster.up)
        if placement is None:
            return Reason.RESOURCES
        if lane is leader:
            return placement
        # Made only now that someone could take what the leader waits for.
        profile.promise = profile.promise or profile.earliest(leader.need, now)
        return profile.place_around_promise(lane.need, _end(lane.demand, now)) or Reason.PRIORITY

    def _reconsider(self) -> None:
        self.profile.promise = None
        self._wake_all = True
        self._awake.clear()

    def _rank(self, lane: Lane) -> None:
        if lane.entry:
            del self._ranking[bisect_left(self._ranking, lane.entry)]
            lane.entry = None
        if lane and self._barred(lane) is Reason.NONE:
            priority = self._settings.queue(lane.demand.queue).priority
            lane.entry = (-priority, lane.head.job, lane.head.index, next(self._serials), lane)
            insort(self._ranking, lane.entry)
            if not self._wake_all:
                heappush(self._awake, lane.entry)

    def _barred(self, lane: Lane) -> Reason:
        """What keeps a lane out of the ranking, whatever ends."""
        if not self._settings.queue(lane.demand.queue).started:
            return Reason.QUEUE_STOPPED
        return self._unfitness(lane.need)

    def _unfitness(self, need: Need) -> Reason:
        if need not in self._unfit:
            if need.place(self.cluster.empty, self.cluster.up):
                self._unfit[need] = Reason.NONE
            elif need.place(self.cluster.empty, self.cluster.everything):
                self._unfit[need] = Reason.NODES_DOWN
            else:
                self._unfit[need] = Reason.NEVER_FITS
        return self._unfit[need]

    def _need(self, demand: Demand) -> Need:
        key = (demand.shape, demand.queue)
        need = self._needs.get(key)
        if need is None:
            need = self._needs[key] = Need(demand.shape, self.cluster, self._nodes_of(demand.queue))
        self._last_need = need  # The next job is usually alike, even if no lane holds it by then.
        return need

    def _nodes_of(self, queue: str) -> int:
        names = self._settings.queue(queue).nodes
        return self.cluster.named(names) if names else self.cluster.everything

    def _shares(self, placement: Placement) -> tuple[Share, ...]:
        shares = []
        for number, (cpus, memory, *others), chunks in placement:
            node = self.cluster.nodes[number]
            named = zip(self.cluster.resources, others, strict=True)
            resources = {name: amount for name, amount in named if amount}
            gpus: list[int] = []
            if GPU in resources:
                taken = self._gpus_taken.get(node.name, ())
                gpus = [gpu for gpu in range(node.resources[GPU]) if gpu not in taken]
                del gpus[resources[GPU] :]
            shares.append(
                Share(node.name, cpus, memory, chunks, tuple(resources.items()), tuple(gpus))
            )
        return tuple(shares)


def _end(demand: Demand, start: float) -> float:
    return start + (demand.time_limit or HORIZON_SECONDS)
