"""A site that checks every decision and every event."""

from collections import Counter
from math import inf

import pytest
from engine import invariants, preemption_rules, readings
from engine.harness import Site
from engine.obvious import Obvious, Use
from msgspec import to_builtins

from batchyard.model.job import Reason, State
from batchyard.model.request import GPU


class CheckedSite(Site):
    exact = True
    """Whether every start must be the one that the obvious scheduler makes."""
    asks_why = False
    """Asking makes promises early, which could hide a fault in making them late."""

    def __init__(self, settings, store=None):
        self.preemptions = 0
        self.decisions = 0
        self.backfills = 0
        self.stretches = []
        self._weights = {}
        self._used = Counter()
        self._leaving_by = {}
        super().__init__(settings, store)

    def configure(self, settings):
        self.engine.configure(settings, self.now)
        self._rebuilt()
        self.turn()

    def restart(self):
        before = self._remembered()
        self.reload()
        records, runs, usage = self._remembered()
        assert runs == before[1]
        for record, expected in zip(records, before[0], strict=True):
            assert record == expected, f"{expected} came back as {record}"
        assert usage == pytest.approx(before[2], rel=1e-9)
        self._rebuilt()
        self.turn()

    def before_decision(self, decision):
        obvious, member = self.obvious(), decision.member
        (waiter,) = (each for each in obvious.waiters if each.member is member)
        alike = [each.member for each in obvious.waiters if each.lane == waiter.lane]
        assert member is min(alike, key=lambda each: (each.job, each.index)), "it is out of order"
        assert not obvious.is_exhausted(waiter), "a limit would be exceeded"
        taken = readings.amounts(self.engine.scheduler, decision.placement or ())
        if not member.run:
            self._leaving_by.pop(member, None)
        self.decisions += 1
        self.backfills += waiter is not obvious.waiters[0]
        if decision.victims:
            preemption_rules.check_is_allowed(obvious, waiter, decision)
            self.preemptions += len(decision.victims)
            if decision.placement is None:
                grace = self.engine.settings.preemption.grace
                self._leaving_by |= dict.fromkeys(decision.victims, self.now + grace)
        elif self.exact:
            real, expected = _described((member, taken)), _described(obvious.next_start())
            assert real == expected, f"it starts {real}, and the obvious scheduler {expected}"
        if taken and not member.run and not decision.victims:
            self._check_first_promise_is_kept(obvious, waiter, taken)

    def after_event(self):
        used = invariants.in_use(self)
        invariants.check_nothing_is_exceeded(self, used, self._used)
        self._used = used
        invariants.check_runs(self)
        invariants.check_counts(self, used)
        invariants.check_arrays(self)
        invariants.check_reasons(self, used)
        self._note_stretches()
        if not self.processes:
            invariants.check_usage(self)
        obvious = self.obvious()
        if self.exact:
            assert _described(obvious.next_start()) is None, "a member waits for nothing"
        self._check_promises_can_be_kept(obvious)
        preemption_rules.check_none_is_due(self, obvious)
        if self.asks_why:
            self._check_each_lane_has_an_obstacle()

    def obvious(self):
        engine = self.engine
        memory = readings.memory(engine.scheduler, self._leaving_by)
        return Obvious(engine.settings, self.members(), engine.nodes_up, self.now, memory)

    def _check_each_lane_has_an_obstacle(self):
        scheduler, started = self.engine.scheduler, self.decisions
        for lane in scheduler.waiting.lanes.values():
            frontier = scheduler.promises.frontier
            if scheduler.obstacle(lane, lane.entry, self.now) is Reason.NONE:
                # Only promises that were left standing can have refused it. Asking mends that.
                is_behind_old_promises = frontier and lane.entry <= frontier and not self.exact
                assert is_behind_old_promises, f"job {lane.head.job} waits for nothing"
                self.turn()
                assert self.decisions > started
                return

    def _check_first_promise_is_kept(self, obvious, starter, taken):
        ahead = obvious.waiters[: obvious.waiters.index(starter)]
        first = next((waiter for waiter in ahead if not obvious.is_exhausted(waiter)), None)
        if first is None or any(obvious.is_exhausted(w) for w in ahead[: ahead.index(first)]):
            return
        standing = [each.start for each in obvious.memory.standing if each.member is first.member]
        promised = max([obvious.earliest(first, []).start, *standing[:1]])
        run = Use(-inf, self.now + starter.duration, taken | starter.charges, starter.member)
        assert obvious.earliest(first, [run]).start <= promised, "a promise is delayed"

    def _check_promises_can_be_kept(self, obvious):
        uses = obvious.memory.standing
        for use in uses:
            left = obvious.left_during(use.start, use.start, obvious.running + uses)
            assert all(left(key) >= 0 for key, n in use.amounts.items() if n), "a broken promise"

    def _note_stretches(self):
        gpu_weight, weights = self.engine.settings.scheduling.gpu_weight, Counter()
        for job, member in self.members():
            if member.run:
                shape, party = member.demand.shape, (job.owner.user, job.owner.group)
                cpus = 0 if member.state is State.SUSPENDED else shape.cpus
                weights[(*party, member.demand.account)] += cpus + gpu_weight * shape.total(GPU)
        for party, (weight, since) in self._weights.items():
            self.stretches.append((party, weight, since, self.now))
        self._weights = {party: (weight, self.now) for party, weight in weights.items()}

    def _rebuilt(self):
        """A grace begins again, and new settings may find more in use than they allow."""
        grace = self.engine.settings.preemption.grace
        self._leaving_by = {
            member: self.now + grace for member, run in self.engine.running.items() if run.requeue
        }
        self._used = invariants.in_use(self)

    def _remembered(self):
        records = to_builtins(list(self.engine.jobs.values()))
        for job in records:
            for member in job[5]:
                # A limit on queued jobs lets them in again in the order of their ids.
                member[4] = member[4].replace(Reason.LIMIT, Reason.NONE)
        usage = self.engine.scheduler.fair_share.records()
        runs = {each.user: each.recent_runs for each in usage if each.recent_runs}
        return records, runs, invariants.usage_now(self)


def _described(start):
    if start is None:
        return None
    member, taken = start
    return member.job, member.index, {key: amount for key, amount in taken.items() if amount}
