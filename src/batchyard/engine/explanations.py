"""Why a member waits, or ended as it did, in one sentence."""

from msgspec.structs import replace

from batchyard.engine.competition import Competition
from batchyard.engine.engine import Engine
from batchyard.model.expressions import After, describe, leaves
from batchyard.model.job import WAITING, Job, Member, Owner, Reason, State
from batchyard.model.quantities import format_duration
from batchyard.model.request import Demand, Hold
from batchyard.model.views import Explanation
from batchyard.scheduler.forecast import Forecast
from batchyard.scheduler.limits import Counter

_QUEUED, _NO_REASON = State.QUEUED, Reason.NONE


class Explainer:
    """Good for one moment: it remembers each lane's reason."""

    def __init__(self, engine: Engine, now: float) -> None:
        self._engine = engine
        self._scheduler = engine.scheduler
        self._now = now
        self._reasons: dict[tuple[Demand, Owner], Reason] = {}
        engine.scheduler.take_node_changes()

    def estimates(self) -> dict[Member, float]:
        return Forecast(self._scheduler, self._now).starts()

    def with_reasons(self, job: Job, estimates: dict[Member, float] | None = None) -> Job:
        """A copy in which the members that wait in a lane carry the scheduler's reason."""
        members = [
            replace(
                member,
                reason=self._reason(member.demand, job.owner),
                estimated_start=estimates.get(member) if estimates else None,
            )
            if member.reason is _NO_REASON and member.state is _QUEUED
            else member
            for member in job.members
        ]
        return replace(job, members=members)

    def explain(self, job: Job) -> Explanation:
        """About the first listed member that waits, else about the job."""
        member = next((member for member in job.members if member.state in WAITING), None)
        if member is None and len(job.members) != 1:
            tally = ", ".join(f"{count} {state}" for state, count in job.counts.items())
            message = f"No member of job {job.id} is waiting: {tally}."
            return Explanation(str(job.id), job.state, _NO_REASON, message)
        if member is None:
            member = job.members[0]
            label = job.label(member)
            return Explanation(
                label, member.state, member.reason, f"Job {label} {self._story(member)}."
            )
        label, live = job.label(member), self._engine.jobs[job.id].member(member.index) or member
        return self._explain_waiting(job, live, label, f"Job {label}", is_submitted=True)

    def foresee(self, job: Job) -> Explanation:
        """About the first member of a job that `Engine.prepare` made."""
        member = job.members[0]
        if member.holds:
            member.state, member.reason = State.HELD, Reason.HELD
        elif member.conditions.dependency:
            member.reason = Reason.DEPENDENCY
        elif (member.conditions.start_after or 0) > self._now:
            member.reason = Reason.START_TIME
        return self._explain_waiting(
            job, member, "", "If submitted now, the job", is_submitted=False
        )

    def _explain_waiting(
        self, job: Job, member: Member, label: str, subject: str, is_submitted: bool
    ) -> Explanation:
        reason, start = member.reason, None
        if reason is _NO_REASON:
            competition = Competition(self._scheduler, job, member, is_submitted, self._now)
            reason = competition.reason
            if competition.is_in_the_order:
                text, blocking, start = competition.account()
                return Explanation(
                    label, member.state, reason, f"{subject} {text}.", blocking, start
                )
        if reason is Reason.START_TIME:
            start = member.conditions.start_after
        message = f"{subject} {self._condition(job, member, reason)}."
        return Explanation(label, member.state, reason, message, self._awaited(member), start)

    def _reason(self, demand: Demand, owner: Owner) -> Reason:
        if (reason := self._reasons.get((demand, owner))) is None:
            lane = self._scheduler.waiting.lanes[demand, owner]
            obstacle = self._scheduler.obstacle(lane, lane.entry, self._now)
            reason = Reason.LIMIT if isinstance(obstacle, Counter) else obstacle
            self._reasons[demand, owner] = reason
        return reason

    def _story(self, member: Member) -> str:
        if (run := member.run) and member.ended is None:
            nodes = ", ".join(share.node for share in run.shares)
            if run.requeue:
                return f"was {member.message}, and returns to the queue once it has stopped"
            if run.stopping:
                return f"was cancelled, and its processes on {nodes} are being stopped"
            if member.state is State.SUSPENDED:
                return f"was {member.message}, and goes on when its CPUs on {nodes} are free"
            return f"has been running on {nodes} for {format_duration(member.elapsed(self._now))}"
        status = "" if member.status is None else f" with status {member.status}"
        cause = f": {member.message}" if member.message else ""
        return f"has ended ({member.state.replace('_', ' ')}){status}{cause}"

    def _condition(self, job: Job, member: Member, reason: Reason) -> str:
        dependency = member.conditions.dependency
        awaited = describe(dependency)[:400] if dependency else ""
        match reason:
            case Reason.HELD if member.holds & Hold.SYSTEM:
                return "is under a system hold, which an operator must release"
            case Reason.HELD:
                return f"is held; `batchyard release {job.id}` lets it start"
            case Reason.DEPENDENCY:
                return f"waits until {awaited}"
            case Reason.DEPENDENCY_FAILED:
                return f"waits until {awaited}, which can no longer happen; cancel it"
            case Reason.START_TIME:
                delay = format_duration((member.conditions.start_after or 0) - self._now)
                return f"asked not to start for another {delay}"
            case Reason.ARRAY_LIMIT if job.array:
                return f"waits because its array may run only {job.array.max_running} at a time"
            case Reason.LIMIT:
                limit = self._engine.intake.holder_of[member]
                allowed = limit.spell(limit.max)
                return f"is held back by limit {limit.name}, which lets {allowed} compete at a time"
            case Reason.QUEUE_STOPPED:
                return f"waits because queue {member.demand.queue} is stopped"
            case Reason.NEVER_FITS:
                return f"can never run: {self._scheduler.why_never(member.demand)}"
        down = [name for name in self._engine.settings.nodes if name not in self._engine.nodes_up]
        return f"needs a node that is down ({', '.join(down[:10])}); try `batchyard up`"

    def _awaited(self, member: Member) -> tuple[int, ...]:
        dependency = member.conditions.dependency
        terms = leaves(dependency) if dependency else ()
        named = {leaf.job for leaf in terms if isinstance(leaf, After)}
        return tuple(sorted(job for job in named if job in self._engine.jobs))
