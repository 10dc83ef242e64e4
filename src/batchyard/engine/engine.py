"""The life cycle of jobs.

A request or an event goes in with the time, and `take_changes` yields the records to store and
the starts and stops to send. Every request is checked whole before anything changes.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from heapq import heappop, heappush

from msgspec.structs import replace

from batchyard.engine import admission, arrays
from batchyard.engine.dependencies import Dependencies, StepKey
from batchyard.model.changes import Changes
from batchyard.model.errors import Code, RefusalError
from batchyard.model.expressions import After
from batchyard.model.indices import Indices
from batchyard.model.job import (
    WAITING,
    Array,
    Conditions,
    Job,
    Member,
    Outcome,
    Owner,
    Reason,
    Run,
    RunKey,
    Share,
    State,
)
from batchyard.model.request import Demand, Hold, JobRequest, Step
from batchyard.model.settings import Settings
from batchyard.scheduler.scheduler import Scheduler

STARTS_PER_TURN = 256
_UNCONDITIONAL = Conditions()


class Engine:
    def __init__(self, settings: Settings, next_id: int = 1) -> None:
        self.next_id = next_id
        self.jobs: dict[int, Job] = {}
        """The jobs that have not ended, in id order."""
        self.running: dict[Member, Run] = {}
        self.counts: Counter[tuple[str, State]] = Counter()
        """Unfinished members, by queue and state."""
        self.nodes_up: set[str] = set()
        self.paused = False
        self.dependencies = Dependencies(self.jobs)
        self._changes = Changes()
        self._start_times: list[tuple[float, StepKey]] = []
        self._steps_left: dict[int, int] = {}
        self._running_in_array: Counter[int] = Counter()
        self._has_more_starts = False
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.scheduler = Scheduler(settings, self.nodes_up)
        # Also makes alike members share one demand.
        self._admit = lru_cache(maxsize=65536)(self._admit_demand)
        for member, run in self.running.items():
            self.scheduler.book(member, run.shares, run.started)
        for job in self.jobs.values():
            for member in job.members:
                if _is_eligible(member):
                    self.scheduler.add(member)

    def set_node_up(self, node: str, up: bool) -> None:
        (self.nodes_up.add if up else self.nodes_up.discard)(node)
        self.scheduler.set_nodes_up(self.nodes_up)

    def restore(self, jobs: Iterable[Job], past: Mapping[int, Job], now: float) -> None:
        """Take back stored jobs, in id order. `past` is as for `submit`."""
        for job in jobs:
            self._register(job, past, now)
        self._settle(now)

    def submit(
        self, requests: list[JobRequest], owner: Owner, past: Mapping[int, Job], now: float
    ) -> list[int]:
        """All or none. `past` has what the dependencies name that is no longer live."""
        admitted = [(request, self._check(request, past)) for request in requests]
        first = self.next_id
        for request, demands in admitted:
            job = _new_job(self.next_id, request, demands, owner, now)
            self.next_id += 1
            self._changes.submitted.append((job, request))
            self._changes.members.update(dict.fromkeys(job.members))
            self._register(job, past, now)
        self._settle(now)
        return list(range(first, self.next_id))

    def cancel(self, job: Job, selection: Indices, message: str, now: float) -> None:
        for member in reversed(self._select(job, selection)):
            if member.run is None:
                self._end(job, member, Outcome(State.CANCELLED, now, message=message))
            elif not member.run.stopping:
                member.run.stopping, member.message = True, message
                self._changes.members[member] = None
                self._changes.stops.append(member)
        self._settle(now)

    def change_holds(self, job: Job, selection: Indices, add: Hold, lift: Hold, now: float) -> None:
        named = arrays.narrowed(job, selection) if selection else job.members
        if add and not any(member.state in WAITING for member in named):
            raise RefusalError(f"job {job.id} has already started", Code.WRONG_STATE)
        for member in self._select(job, selection):
            if member.state in WAITING:
                member.holds = (member.holds | add) & ~lift
                self._changes.members[member] = None
                self._review(job, member, now)
        self._settle(now)

    def find_run(self, key: RunKey) -> Member | None:
        job = self.jobs.get(key[0])
        member = job.member(key[1]) if job else None
        run = self.running.get(member) if member else None
        return member if run and run.attempt == key[2] else None

    def note_usage(self, key: RunKey, cpu_seconds: float, peak_memory: int) -> None:
        """Shown at once, and stored with the run's next change."""
        if member := self.find_run(key):
            run = self.running[member]
            run.cpu_seconds = max(run.cpu_seconds, cpu_seconds)
            run.peak_memory = max(run.peak_memory, peak_memory)

    def run_ended(self, key: RunKey, outcome: Outcome, now: float) -> None:
        """A report that was already taken, or about an earlier attempt, changes nothing."""
        member = self.find_run(key)
        if member is None:
            return
        self.note_usage(key, outcome.cpu_seconds, outcome.peak_memory)
        job, run = self.jobs[member.job], self.running.pop(member)
        run.started = outcome.started or run.started
        run.exit_code, run.signal, run.stopping = outcome.exit_code, outcome.signal, False
        self.scheduler.release(member, run.shares)
        if outcome.state is State.CANCELLED:
            outcome = replace(outcome, message=member.message)
        self._end(job, member, outcome)
        self._count_running(job, -1, now)
        self._settle(now)

    def advance(self, now: float) -> None:
        """Do what is due, and start a bounded number of members."""
        while self._start_times and self._start_times[0][0] <= now:
            self._review_step(heappop(self._start_times)[1], now)
        self._settle(now)
        self._has_more_starts = False
        for _ in range(STARTS_PER_TURN):
            if self.paused or (choice := self.scheduler.choose(now)) is None:
                return
            self._start(*choice, now)
            self._settle(now)
        self._has_more_starts = True

    def wake_at(self) -> float | None:
        """When to call `advance` next, if no event comes first."""
        if self._has_more_starts or self._changes:
            return 0.0
        return self._start_times[0][0] if self._start_times else None

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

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

    def _register(self, job: Job, past: Mapping[int, Job], now: float) -> None:
        self.jobs[job.id] = job
        self.dependencies.job_added(job)
        unfinished = [member for member in job.members if member.ended is None]
        if len(job.members) > 1 and job.array is None:
            self._steps_left[job.id] = len(unfinished)
        awaited: dict[int, Conditions] = {}
        for member in unfinished:
            self.counts[member.demand.queue, member.state] += member.size
            if member.run:
                self.running[member] = member.run
                self.scheduler.book(member, member.run.shares, member.run.started)
                if job.array:
                    self._running_in_array[job.id] += 1
            else:
                member.reason = Reason.HELD  # In no lane, until the review below says otherwise.
                awaited[_step_of(job, member)] = member.conditions
        for step, conditions in awaited.items():
            if conditions.start_after and conditions.start_after > now:
                heappush(self._start_times, (conditions.start_after, (job.id, step)))
            if conditions.dependency:
                self.dependencies.watch(job, step, conditions.dependency, past)
        for member in unfinished:
            self._review(job, member, now)

    def _review(self, job: Job, member: Member, now: float) -> None:
        """Work out what a waiting member waits for, and put it in its lane if that is nothing."""
        if member.state not in WAITING:
            return
        conditions, reason = member.conditions, Reason.NONE
        verdict: bool | None = True
        if conditions.dependency:
            verdict = self.dependencies.verdict((job.id, _step_of(job, member)))
        if verdict is False:
            if not conditions.wait_if_dependency_fails:
                message = "its dependency can never be met"
                outcome = Outcome(State.NOT_RUN, now, None, message=message)
                self._end(job, member, replace(outcome, reason=Reason.DEPENDENCY_FAILED))
                return
            reason = Reason.DEPENDENCY_FAILED
        elif member.holds:
            reason = Reason.HELD
        elif verdict is None:
            reason = Reason.DEPENDENCY
        elif conditions.start_after and conditions.start_after > now:
            reason = Reason.START_TIME
        elif job.array and self._running_in_array[job.id] >= (job.array.max_running or 2**63):
            reason = Reason.ARRAY_LIMIT
        self._move(member, State.HELD if member.holds else State.QUEUED, reason)

    def _review_step(self, key: StepKey, now: float) -> None:
        if job := self.jobs.get(key[0]):
            for member in list(job.members) if job.array else [job.members[key[1]]]:
                self._review(job, member, now)

    def _settle(self, now: float) -> None:
        """A loop and not recursion, since one end can decide a chain of any length."""
        while self.dependencies.decided:
            self._review_step(self.dependencies.decided.popleft(), now)

    def _move(self, member: Member, state: State, reason: Reason) -> None:
        """Every change of state passes here, which keeps the lanes and the counts true."""
        was_eligible = _is_eligible(member)
        if state is not member.state:
            queue, size = member.demand.queue, member.size
            self.counts[queue, member.state] -= size
            self.counts[queue, state] += size
            self._changes.members[member] = None
        member.state, member.reason = state, reason
        if _is_eligible(member) != was_eligible:
            (self.scheduler.remove if was_eligible else self.scheduler.add)(member)

    def _start(self, member: Member, shares: tuple[Share, ...], now: float) -> None:
        job = self.jobs[member.job]
        if member.group:
            self._changes.members[member] = None
            member = arrays.split_first(job, member)
            member.reason = Reason.HELD  # It was never in the lane.
        self._move(member, State.RUNNING, Reason.NONE)
        member.run = self.running[member] = Run(1, now, shares)
        self.scheduler.book(member, shares, now)
        self._changes.starts.append((job, member))
        self.dependencies.member_changed(member)
        if job.started is None:
            job.started = now
            if job.array:
                job.array.started = now
            self._changes.jobs[job.id] = job
            self.dependencies.job_started(job)
        self._count_running(job, 1, now)

    def _count_running(self, job: Job, change: int, now: float) -> None:
        if job.array is None or job.ended is not None:
            return
        before = self._running_in_array[job.id]
        self._running_in_array[job.id] += change
        if job.array.max_running in (before, before + change):
            self._review_step((job.id, 0), now)

    def _end(self, job: Job, member: Member, outcome: Outcome) -> None:
        self._move(member, outcome.state, outcome.reason)
        member.ended, member.message = outcome.ended, outcome.message
        self.dependencies.member_changed(member)
        if array := job.array:
            del job.members[job.position(member.index)]
            array.ended[member.state] = array.ended.get(member.state, 0) + member.size
            if member.status is not None:
                array.highest_status = max(array.highest_status or 0, member.status)
            self._changes.jobs[job.id] = job
            left = len(job.members)
        else:
            self.dependencies.forget((job.id, member.index))
            left = self._steps_left[job.id] = self._steps_left.get(job.id, 1) - 1
        if left == 0:
            job.ended = outcome.ended
            del self.jobs[job.id]
            self._steps_left.pop(job.id, None)
            self._running_in_array.pop(job.id, None)
            self._changes.jobs[job.id] = job
            self.dependencies.forget((job.id, 0))
            self.dependencies.job_ended(job)

    def _select(self, job: Job, selection: Indices) -> list[Member]:
        """The unfinished members that are selected, parting groups where need be."""
        if not selection:
            return [member for member in job.members if member.ended is None]
        selected = []
        for member, inside, outside in arrays.overlapping(job, selection):
            if outside:
                lower, upper = sorted((inside, outside), key=lambda part: part[-1][1])
                twin = arrays.split(job, member, lower, upper)
                self._changes.members.update({member: None, twin: None})
                if _is_eligible(twin):
                    self.scheduler.add(twin)
                selected.append(twin if lower is inside else member)
            elif member.ended is None:
                selected.append(member)
        return selected


def _is_eligible(member: Member) -> bool:
    """Whether it waits in a lane, for the scheduler alone."""
    return member.reason is Reason.NONE and member.state is State.QUEUED


def _step_of(job: Job, member: Member) -> int:
    return 0 if job.array else member.index


def _new_job(id: int, request: JobRequest, demands: list[Demand], owner: Owner, now: float) -> Job:
    members = [
        Member(id, number, demand, holds=step.holds, name=step.name, conditions=_conditions(step))
        for number, (step, demand) in enumerate(zip(request.steps, demands, strict=True))
    ]
    job = Job(id, request.name, owner, now, request.dialect, members[:], demands[0])
    if array := request.array:
        job.array = Array(array.indices, array.max_running)
        members[0].index, members[0].group = array.indices[-1][1], arrays.as_group(array.indices)
    return job


def _conditions(step: Step) -> Conditions:
    if step.start_after is None and step.dependency is None:
        return _UNCONDITIONAL
    return Conditions(step.start_after, step.dependency, step.wait_if_dependency_fails)
