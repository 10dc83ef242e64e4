"""The engine as the server, the simulator and the tests drive it.

A request or an event goes in with the time, and `take_changes` yields the records to store and
the orders to send. Every request is checked whole before anything changes.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from sys import intern

from batchyard.engine import admission, arrays
from batchyard.engine.execution import Execution
from batchyard.engine.lifecycle import UNCONDITIONAL, UNREVIEWED
from batchyard.model import indices
from batchyard.model.changes import Changes
from batchyard.model.errors import Code, RefusalError
from batchyard.model.expressions import After
from batchyard.model.indices import Indices
from batchyard.model.job import WAITING, Array, Conditions, Job, Member, Outcome, Owner, State
from batchyard.model.request import Demand, Hold, JobRequest, Step
from batchyard.model.settings import Settings
from batchyard.model.usage import Usage

STARTS_PER_TURN = 256


class Engine(Execution):
    def __init__(self, settings: Settings, next_id: int = 1, usage: Iterable[Usage] = ()) -> None:
        super().__init__(settings, usage)
        self.next_id = next_id
        self.paused = False
        self._has_more_starts = False
        self._unsaved_usage: list[Usage] = []
        # Also makes alike members share one demand.
        self._admit = lru_cache(maxsize=65536)(self._admit_demand)

    def configure(self, settings: Settings, now: float) -> None:
        self._unsaved_usage = self.take_usage()
        self._admit.cache_clear()
        self._rebuild(settings, self.scheduler.fair_share.records(), now)

    def set_node_up(self, node: str, up: bool) -> None:
        (self.nodes_up.add if up else self.nodes_up.discard)(node)
        self.scheduler.set_nodes_up(self.nodes_up)

    def restore(self, jobs: list[Job], past: Mapping[int, Job], now: float) -> None:
        """Take back stored jobs, in id order. `past` is as for `submit`."""
        for job in jobs:
            self._register(job, past, now)
        self._take_on(jobs, now)

    def prepare(
        self, requests: list[JobRequest], owner: Owner, past: Mapping[int, Job], now: float
    ) -> list[Job]:
        """The jobs that `submit` would make. Nothing changes."""
        jobs = [
            _new_job(id, request, self._check(request, past), owner, now)
            for id, request in enumerate(requests, self.next_id)
        ]
        if self.intake.enabled:
            self.intake.check(((each.demand, each.size) for j in jobs for each in j.members), owner)
        return jobs

    def submit(
        self, requests: list[JobRequest], owner: Owner, past: Mapping[int, Job], now: float
    ) -> list[int]:
        """All or none. `past` has what the dependencies name that is no longer live."""
        jobs, changes = self.prepare(requests, owner, past, now), self._changes
        self.next_id += len(jobs)
        for job, request in zip(jobs, requests, strict=True):
            changes.submitted.append((job, request))
            for member in job.members:
                changes.members[member] = None
        self.restore(jobs, past, now)
        return [job.id for job in jobs]

    def cancel(self, job: Job, selection: Indices, message: str, now: float) -> None:
        for member in reversed(self._select(job, selection, now)):
            if member.run is None:
                self._end(job, member, Outcome(State.CANCELLED, now, message=message))
            else:
                self._stop(member, message, now)
        self._settle(now)

    def change_holds(self, job: Job, selection: Indices, add: Hold, lift: Hold, now: float) -> None:
        named = arrays.narrowed(job, selection) if selection else job.members
        if add and not any(member.state in WAITING for member in named):
            raise RefusalError(f"job {job.id} has already started", Code.WRONG_STATE)
        for member in self._select(job, selection, now):
            if member.state in WAITING:
                was_held, member.holds = member.holds, (member.holds | add) & ~lift
                if was_held and not member.holds:
                    member.released = now
                self._changes.members[member] = None
                self._review(job, member, now)
        self._settle(now)

    def advance(self, now: float) -> None:
        """Do what is due, and carry out a bounded number of decisions."""
        if self._start_times:
            self._review_due(now)
            self._settle(now)
        scheduler = self.scheduler
        scheduler.upkeep.run(now)
        self._has_more_starts = False
        for _ in range(STARTS_PER_TURN):
            if self.paused or (decision := scheduler.choose(now)) is None:
                return
            self._carry_out(decision, now)
        self._has_more_starts = True

    def wake_at(self) -> float | None:
        """When to call `advance` next, if no event comes first. Call `take_changes` before."""
        if self._has_more_starts or self._changes:
            return 0.0
        refresh = self.scheduler.upkeep.wake_at
        if self._start_times and (refresh is None or self._start_times[0][0] < refresh):
            return self._start_times[0][0]
        return refresh

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def take_usage(self) -> list[Usage]:
        """What fair share must remember, to be stored with the changes."""
        unsaved, self._unsaved_usage = self._unsaved_usage, []
        return unsaved + self.scheduler.fair_share.take_changes()

    def _admit_demand(self, demand: Demand) -> tuple[Demand, str | None]:
        admitted = admission.admit(demand, self.settings)
        return admitted, self.scheduler.why_never(admitted)

    def _check(self, request: JobRequest, past: Mapping[int, Job]) -> list[Demand]:
        def known(leaf: After) -> bool:
            return request.unknown_dependency_is_false or bool(self.dependencies.find(leaf, past))

        admission.check_request(request)
        demands = []
        for number, step in enumerate(request.steps):
            demand, impossibility = self._admit(step.demand)
            if impossibility and not request.wait_if_too_big:
                raise RefusalError(f"the job could never run: {impossibility}", Code.NEVER_FITS)
            if step.dependency:
                admission.check_dependency(step.dependency, number, known)
            demands.append(demand)
        return demands

    def _select(self, job: Job, selection: Indices, now: float) -> list[Member]:
        """The unfinished members that are selected, parting groups where need be."""
        if not selection:
            return [member for member in job.members if member.ended is None]
        selected = []
        for member, inside, outside in arrays.overlapping(job, selection):
            if outside:
                lower, upper = sorted((inside, outside), key=indices.highest)
                twin = arrays.split(job, member, lower, upper)
                self._changes.members.update({member: None, twin: None})
                twin.reason = UNREVIEWED
                self._review(job, twin, now)
                selected.append(twin if lower is inside else member)
            elif member.ended is None:
                selected.append(member)
        return selected


def _new_job(id: int, request: JobRequest, demands: list[Demand], owner: Owner, now: float) -> Job:
    members = [
        Member(id, number, demand, holds=step.holds, name=step.name, conditions=_conditions(step))
        for number, (step, demand) in enumerate(zip(request.steps, demands, strict=True))
    ]
    job = Job(id, intern(request.name), owner, now, intern(request.dialect), members[:], demands[0])
    if array := request.array:
        job.array = Array(array.indices, array.max_running)
        members[0].index = indices.highest(array.indices)
        members[0].group = arrays.as_group(array.indices)
    return job


def _conditions(step: Step) -> Conditions:
    if step.start_after is None and step.dependency is None and step.rerun is None:
        return UNCONDITIONAL
    return Conditions(step.start_after, step.dependency, step.wait_if_dependency_fails, step.rerun)
