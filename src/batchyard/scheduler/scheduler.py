"""Chooses what starts next.

Lanes are tried in order. The first blocked members of each line are promised the earliest start
that time limits allow, and a member behind them starts only if it delays none of those promises.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from batchyard.model.expressions import NodeIs
from batchyard.model.job import Job, Member, Owner, Reason, Run, Share, State
from batchyard.model.request import GPU, Chunk, Demand, Shape, Spread
from batchyard.model.settings import Settings
from batchyard.model.usage import Usage
from batchyard.scheduler import counters
from batchyard.scheduler.board import FEW_NODES
from batchyard.scheduler.cluster import Cluster, Node, Pool
from batchyard.scheduler.fair_share import FairShare, Party
from batchyard.scheduler.lanes import HORIZON_SECONDS, Entry, Lane
from batchyard.scheduler.limits import Charges, Counter
from batchyard.scheduler.placement import Placement, Usable, free_now
from batchyard.scheduler.preemption import Preemptor
from batchyard.scheduler.profile import Booking, Profile
from batchyard.scheduler.promises import Promises
from batchyard.scheduler.refusals import why_never
from batchyard.scheduler.upkeep import Upkeep
from batchyard.scheduler.waiting import Waiting

# A job that ends early may let a promise move forward. A promise that took many steps to plan
# stands, late but safe, until enough jobs have ended to pay for planning it again.
_STEPS_PAID_BY_AN_END = 50


class Decision(Struct):
    """Start or resume `member`, after suspending some others; or only requeue some for it."""

    member: Member
    lane: Lane
    placement: Placement | None
    victims: list[Member]


class Scheduler:
    def __init__(
        self, settings: Settings, jobs: Mapping[int, Job], usage: Iterable[Usage] = ()
    ) -> None:
        self.settings = settings
        self._jobs = jobs
        self.cluster = Cluster(settings.nodes.values())
        self.profile = Profile(self.cluster)
        self.fair_share = FairShare(settings.scheduling, usage)
        self.waiting = Waiting(settings, jobs, self.cluster, self.fair_share, self._line_changed)
        self._board = self.waiting.board
        self.promises = self.new_promises()
        self.preemptor = Preemptor(settings, self.profile)
        self._ends_since_planning = 0
        self._serials = count()
        self._nodes_up: int | None = None
        self._may_preempt = False
        self._clearing: dict[Lane, None] = {}
        self.upkeep = Upkeep(settings.scheduling, self.waiting, self.fair_share, self.profile)

    def new_promises(self) -> Promises:
        return Promises(self.profile, self.waiting.order, self.waiting.lines)

    def set_nodes_up(self, names: Iterable[str]) -> None:
        """Takes effect at the next choice, so that many agents can connect for the price of one."""
        self._nodes_up = self.cluster.named(names) & ~self.cluster.offline

    def add(self, job: Job, member: Member, now: float) -> None:
        key = (member.demand, job.owner)
        lane = self.waiting.lanes.get(key)
        if lane is None:
            lane = self.waiting.new_lane(member.demand, job.owner, now)
            self.waiting.open(key, lane)
        self.waiting.add(lane, member)

    def remove(self, job: Job, member: Member) -> None:
        self.waiting.remove((member.demand, job.owner), member)

    def choose(self, now: float) -> Decision | None:
        """The caller carries the decision out before it asks again."""
        self.catch_up()
        board = self._board
        while entry := board.next_candidate(now, self.promises):
            if decision := self._examine(entry, now):
                return decision
        if self._may_preempt:
            self._may_preempt = False
            for line in self.waiting.lines:
                if line.entries and (decision := self._preempt(line.entries[0], now)):
                    self._may_preempt = True
                    return decision
        return None

    def force(
        self, job: Job, member: Member, nodes: tuple[str, ...], now: float
    ) -> Decision | None:
        """A start out of turn, on some of these nodes if any are named. `None` if no room."""
        self.catch_up()
        cluster, lane = self.cluster, self.waiting.new_lane(member.demand, job.owner, now)
        among = cluster.up & cluster.named(nodes) if nodes else cluster.up
        if placement := lane.kind.need.place(cluster.with_room, among, free_now):
            self._drop_promises()
        return Decision(member, lane, placement, []) if placement else None

    def start(self, decision: Decision, member: Member, now: float) -> tuple[Share, ...]:
        """`member` is the decision's own, or the first index of it."""
        lane, placement = decision.lane, decision.placement or []
        holdings: list[tuple[Pool, int]] = [(node, amounts) for node, amounts, _ in placement]
        end = now + lane.kind.duration
        self._book(member, lane.party, holdings, lane.charges, end, lane.kind.weight, now)
        if member is not decision.member and lane.entry:  # The rest of the array is still the head.
            lane.promised = ()
            self._board.wake(lane.entry)
        if lane.made_room:
            lane.made_room = False
            if lane.members:
                self.waiting.rank(lane)
        user = lane.party.user
        if self.fair_share.update(lane.party, now) | self.waiting.order.note_start(lane.party, now):
            self.waiting.unsettle(user)
        self._board.narrow()
        return tuple([self._share(*each) for each in placement])

    def keep_room_for(self, decision: Decision) -> None:
        """Its victims are on their way back to the queue, where they might rank before it."""
        decision.lane.made_room = True
        self._clearing[decision.lane] = None
        self.waiting.rank(decision.lane)

    def book(self, job: Job, member: Member, run: Run, now: float) -> None:
        """Take on a member that already runs or is suspended, as its record describes it."""
        demand, layout = member.demand, self.cluster.layout
        suspended = member.state is State.SUSPENDED
        holdings: list[tuple[Pool, int]] = []
        for share in run.shares:
            if node := self.cluster.by_name.get(share.node):
                counts = layout.counts(
                    0 if suspended else share.cpus, share.memory, share.resources
                )
                holdings.append((node, layout.pack(counts)))
                node.gpus_taken.update(share.gpus)
        lane = self.waiting.new_lane(demand, job.owner, now)
        since = run.started if run.switched is None else run.switched
        end = run.started + run.suspended_seconds + lane.kind.duration
        charges, weight = lane.charges, lane.kind.weight
        if suspended:
            end, weight = since + HORIZON_SECONDS, weight - lane.kind.need.cpus
            charges = tuple(each for each in charges if not each[0].yields)
            if not (run.stopping or run.paused):
                self._await_resumption(job.owner, member, run, lane, now)
        if run.requeue:
            settings = self.settings
            end = now + (settings.checkpoint.grace if run.checkpoint else settings.preemption.grace)
        self._book(member, lane.party, holdings, charges, end, weight, since)
        self._drop_promises()

    def release(self, member: Member, run: Run, now: float, finished: bool) -> None:
        """`finished` says that its run time is worth learning from."""
        if member in self.waiting.lanes:
            self.waiting.remove(member, member)
        booking, promises = self.profile.remove(member), self.promises
        for share in run.shares:
            if share.gpus and (node := self.cluster.by_name.get(share.node)):
                node.gpus_taken.difference_update(share.gpus)
        if promises.frontier:
            self._ends_since_planning += 1
            claims = promises.claims
            affordable = self._ends_since_planning * _STEPS_PAID_BY_AN_END >= promises.steps
            if affordable or (
                len(claims) <= FEW_NODES and any(pool in claims for pool, _ in booking.holdings)
            ):
                self._drop_promises()
            else:
                promises.account_for(booking, 1)
        for pool, amount in booking.holdings:
            self._board.wake_pool(pool)
            if isinstance(pool, Counter):
                del pool.holders[member]
                self.waiting.soft_limit_moved(pool, amount)
        if self.preemptor.enabled:
            self.preemptor.forget(member)
            if run.requeue:
                self._wake_preemptors()
            self._may_preempt = True
        party, user = booking.party, booking.party.user
        self.fair_share.finish(party, booking.weight, booking.since, now)
        if finished:
            first_prediction = len(user.recent_runs) == 1
            self.fair_share.learn(party, member.elapsed(now))
            if first_prediction and self.settings.scheduling.short_first:
                for lane in list(user.lanes):
                    self.waiting.renew(lane)
        if user.lanes and self.fair_share.update(party, now):
            self.waiting.unsettle(user)

    def why_never(self, demand: Demand) -> str | None:
        """What no node could ever meet, if anything."""
        need = self.waiting.kind(demand).need
        if need.unfitness() is not Reason.NEVER_FITS:
            return None
        pools = self.waiting.limits.tokens
        return why_never(need, self.cluster, self.waiting.nodes_of(demand.queue), pools)

    def obstacle(self, lane: Lane, entry: Entry | None, now: float) -> Reason | Counter:
        """What keeps a lane's head from starting, by the same test that refuses to start it."""
        if entry is None:
            return self.waiting.barrier(lane)
        outcome = self._judge(lane, entry, now)
        if not isinstance(outcome, list):
            return outcome
        if lane.entry is entry:  # Promises that were left standing refused it; fresh ones do not.
            self.waiting.wake(entry)
        return Reason.NONE

    def promises_before(self, entry: Entry, now: float) -> Promises:
        promises = self.promises
        if promises.frontier and entry <= promises.frontier:
            promises = self.new_promises()
        if promises.extend(entry, now, self._deserves_promise) and promises is self.promises:
            self._board.narrow()
        return promises

    def _judge(self, lane: Lane, entry: Entry, now: float) -> Placement | Reason | Counter:
        """Where the lane's head can start now, or what prevents it."""
        kind = lane.kind
        if lane.charges and (
            counter := counters.in_the_way(lane, entry, self._board, self.profile, now)
        ):
            return counter
        line = kind.line
        if line.depth == 0 and line.entries and line.entries[0] < entry and not lane.resumes:
            return Reason.PRIORITY
        placement = self._place(lane, free_now)
        if placement is None:
            return Reason.RESOURCES
        if lane.resumes:  # It holds memory that a promise may be waiting for.
            return placement
        promises = self.promises_before(entry, now)
        if promises.gave_up:
            return Reason.PRIORITY
        if not promises.claims:
            return placement
        usable = partial(promises.usable, now + kind.duration)
        if lane.charges and (counter := counters.promised_away(lane, usable)):
            return counter
        return self._place(lane, usable) or Reason.PRIORITY

    def _examine(self, entry: Entry, now: float) -> Decision | None:
        lane = entry[-1]
        outcome = self._judge(lane, entry, now)
        if isinstance(outcome, list):
            self._line_changed(entry)
            return Decision(lane.members[lane.first], lane, outcome, [])
        if isinstance(outcome, Counter):
            self._park(lane, entry, outcome)
            return None
        is_new = lane.bucket is None
        line = lane.kind.line
        self.waiting.join_line(lane, entry)
        if line.depth or line.entries[0] is entry or lane.resumes:
            self._board.sleep(lane, entry)
        else:
            self._board.take_out(lane, entry)  # It is woken when it comes first.
        return self._preempt(entry, now) if is_new and self.preemptor.enabled else None

    def _place(self, lane: Lane, usable: Usable) -> Placement | None:
        need, cluster, board = lane.kind.need, self.cluster, self._board
        if need.cpus > cluster.free_cpus:
            return None
        if need.on_one_node and 0 < len(board.freed) <= FEW_NODES:
            bucket = lane.bucket
            if bucket and not bucket.counter:
                nodes = sorted(board.freed, key=_fullness) if len(board.freed) > 1 else board.freed
                return need.place_whole(nodes, usable)
        return need.place(cluster.with_room, cluster.up, usable)

    def _park(self, lane: Lane, entry: Entry, counter: Counter) -> None:
        """A lane whose limit is used up is out of the line, unless it was already promised."""
        self._board.sleep(lane, entry, counter)
        if self._deserves_promise(lane):
            self.waiting.join_line(lane, entry)
        else:
            self.waiting.leave_line(lane, entry)

    def _deserves_promise(self, lane: Lane) -> bool:
        return bool(lane.promised) or not counters.exhausted(lane)

    def _preempt(self, entry: Entry, now: float) -> Decision | None:
        lane, line = entry[-1], entry[-1].kind.line
        if line.depth == 0 and line.entries[0] is not entry:
            return None
        if counters.in_the_way(lane, entry, self._board, self.profile, now):
            return None
        if not self.preemptor.has_victims_for(lane):
            return None
        promises = self.promises_before(entry, now)
        if counters.promised_away(lane, partial(promises.usable, now + lane.kind.duration)):
            return None
        promised = sum(pool.bit for pool in promises.claims)
        found = self.preemptor.make_room(lane, self.cluster.up & ~promised, now)
        if found and found[0] is None and lane.made_room and line.entries[0] is not entry:
            return None  # It may have no promise to guard the room, and has lost it once.
        return Decision(lane.head, lane, *found) if found else None

    def _book(
        self,
        member: Member,
        party: Party,
        holdings: list[tuple[Pool, int]],
        charges: Charges,
        end: float,
        weight: int,
        since: float,
    ) -> None:
        holdings += charges
        booking = Booking(end, next(self._serials), holdings, member, party, weight, since)
        self.profile.add(booking)
        if self.promises.claims:
            self.promises.account_for(booking, -1)
        self.fair_share.begin(party, weight, since)
        for counter, amount in charges:
            counter.holders[member] = amount
            self.waiting.soft_limit_moved(counter, -amount)
        if charges:
            self._wake_for_charges(charges)
        if self.preemptor.enabled:
            self.preemptor.note(booking)
            self._may_preempt = True

    def _await_resumption(
        self, owner: Owner, member: Member, run: Run, original: Lane, now: float
    ) -> None:
        # New settings may have made its nodes smaller, or taken them from its queue.
        chunks = tuple(
            Chunk(cpus=min(share.cpus, node.cpus), requirement=NodeIs("name", "==", node.name))
            for share in run.shares
            if (node := self.settings.nodes.get(share.node))
        )
        among = self.cluster.named(share.node for share in run.shares) or self.cluster.everything
        shape = Shape(chunks or (Chunk(cpus=0),), Spread.SCATTER)
        kind = self.waiting.kind(replace(member.demand, shape=shape, tokens=()), among)
        charges = tuple(each for each in original.charges if each[0].yields)
        lane = Lane(kind, original.party, charges, resumes=True)
        self.waiting.open(member, lane)
        self.waiting.add(lane, member)

    def _wake_preemptors(self) -> None:
        """They may have others left to suspend, before the victim that has gone can return."""
        self._clearing = {lane: None for lane in self._clearing if lane.made_room and lane.members}
        for lane in self._clearing:
            if lane.entry:
                self.waiting.wake(lane.entry)

    def _wake_for_charges(self, charges: Charges) -> None:
        """Using more of a limit can put off the lane that others were waiting behind."""
        for counter, _ in charges:
            first = counters.first_in_need(counter, self._board)
            if first and first[1] > counter.left > 0:
                self._board.wake_pool(counter)
        for line in self.waiting.lines:
            if line.depth == 0 and line.entries and not self._deserves_promise(line.entries[0][-1]):
                self.waiting.wake(line.entries[0])

    def _line_changed(self, entry: Entry) -> None:
        self._may_preempt = self.preemptor.enabled  # Another may now be first.
        if (frontier := self.promises.frontier) and entry <= frontier:
            self._drop_promises()

    def _drop_promises(self) -> None:
        if self.promises.frontier:
            # Lanes behind a plan that was given up were refused wherever they fitted.
            for node in self.cluster.nodes if self.promises.gave_up else ():
                self._board.wake_pool(node)
            for pool in self.promises.claims:
                self._board.wake_pool(pool)
            self.promises, self._ends_since_planning = self.new_promises(), 0

    def catch_up(self) -> None:
        """Do what was put off until a choice or an explanation needs it."""
        up, self._nodes_up = self._nodes_up, None
        if up is not None and up != self.cluster.up:
            self.cluster.up = up
            self._drop_promises()
            self._board.forget_freed()
            for lane in self.waiting.lanes.values():
                if lane.entry:
                    self.waiting.wake(lane.entry)
                self.waiting.rank(lane)
        if self.waiting.unsettled:
            self.waiting.settle()

    def _share(self, node: Node, amounts: int, chunks: tuple[tuple[int, int], ...]) -> Share:
        cpus, memory, *others = self.cluster.layout.unpack(amounts)
        if not any(others):
            return Share(node.name, cpus, memory, chunks)
        named = zip(self.cluster.layout.resources, others, strict=True)
        resources = {name: amount for name, amount in named if amount}
        idle = [
            gpu for gpu in range(node.settings.resources.get(GPU, 0)) if gpu not in node.gpus_taken
        ]
        gpus = tuple(idle[: resources.get(GPU, 0)])
        node.gpus_taken.update(gpus)
        return Share(node.name, cpus, memory, chunks, tuple(resources.items()), gpus)


def _fullness(node: Node) -> tuple[int, int]:
    return node.cpus, node.number
