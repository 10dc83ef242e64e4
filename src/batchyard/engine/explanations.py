"""Why a member waits, or ended as it did, in one sentence."""

from msgspec.structs import replace

from batchyard.engine.engine import Engine
from batchyard.model.expressions import After, describe, leaves
from batchyard.model.job import WAITING, Job, Member, Reason, State
from batchyard.model.quantities import format_duration, format_size
from batchyard.model.request import Demand, Hold
from batchyard.model.text import counted
from batchyard.model.views import Explanation
from batchyard.scheduler.profile import HORIZON_SECONDS


class Explainer:
    """Good for one moment: it remembers each lane's reason."""

    def __init__(self, engine: Engine, now: float) -> None:
        self._engine = engine
        self._now = now
        self._obstacles: dict[Demand, Reason] = {}

    def with_reasons(self, job: Job) -> Job:
        """A copy in which the members that wait in a lane carry the scheduler's reason."""
        members = [
            replace(member, reason=self._obstacle(member.demand))
            if member.reason is Reason.NONE and member.state is State.QUEUED
            else member
            for member in job.members
        ]
        return replace(job, members=members)

    def explain(self, job: Job) -> Explanation:
        """About the first listed member that waits, else the job. Takes `with_reasons`' copy."""
        member = next((member for member in job.members if member.state in WAITING), None)
        if member is None:
            if len(job.members) == 1:
                member = job.members[0]
                label, text = job.label(member), self._story(member)
                return Explanation(label, member.state, member.reason, f"Job {label} {text}.")
            tally = ", ".join(f"{count} {state}" for state, count in job.counts.items())
            message = f"No member of job {job.id} is waiting: {tally}."
            return Explanation(str(job.id), job.state, Reason.NONE, message)
        label = job.label(member)
        if member.reason in (Reason.RESOURCES, Reason.PRIORITY):
            text, blocking, start = self._competition(member)
        else:
            text, blocking, start = self._condition(job, member), self._awaited(member), None
            if member.reason is Reason.START_TIME:
                start = member.conditions.start_after
        message = f"Job {label} {text}."
        return Explanation(label, member.state, member.reason, message, blocking, start)

    def _obstacle(self, demand: Demand) -> Reason:
        if (reason := self._obstacles.get(demand)) is None:
            reason = self._obstacles[demand] = self._engine.scheduler.obstacle(demand, self._now)
        return reason

    def _story(self, member: Member) -> str:
        if member.run and member.ended is None:
            nodes = ", ".join(share.node for share in member.run.shares)
            if member.run.stopping:
                return f"was cancelled, and its processes on {nodes} are being stopped"
            return f"has been running on {nodes} for {format_duration(member.elapsed(self._now))}"
        status = "" if member.status is None else f" with status {member.status}"
        cause = f": {member.message}" if member.message else ""
        return f"has ended ({member.state.replace('_', ' ')}){status}{cause}"

    def _condition(self, job: Job, member: Member) -> str:
        dependency = member.conditions.dependency
        awaited = describe(dependency)[:400] if dependency else ""
        match member.reason:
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
            case Reason.QUEUE_STOPPED:
                return f"waits because queue {member.demand.queue} is stopped"
            case Reason.NEVER_FITS:
                return f"can never run: {self._engine.scheduler.why_never(member.demand)}"
            case Reason.NODES_DOWN:
                down = [n for n in self._engine.settings.nodes if n not in self._engine.nodes_up]
                return f"needs a node that is down ({', '.join(down[:10])}); try `batchyard up`"
        return "is about to start"

    def _awaited(self, member: Member) -> tuple[int, ...]:
        dependency = member.conditions.dependency
        terms = leaves(dependency) if dependency else ()
        named = {leaf.job for leaf in terms if isinstance(leaf, After)}
        return tuple(sorted(job for job in named if job in self._engine.jobs))

    def _competition(self, member: Member) -> tuple[str, tuple[int, ...], float | None]:
        scheduler, shape = self._engine.scheduler, member.demand.shape
        leader = scheduler.leader or member
        promise = scheduler.earliest(
            member.demand if member.reason is Reason.RESOURCES else leader.demand, self._now
        )
        delay = promise.start - self._now if promise else HORIZON_SECONDS
        foreseeable = delay < HORIZON_SECONDS / 2
        if member.reason is Reason.PRIORITY:
            text = f"would fit now, but would delay job {leader.job}, which is ahead of it"
            shorter = (
                f"a time limit under {format_duration(delay)}" if foreseeable else "a time limit"
            )
            return f"{text}; with {shorter} it could start first", (leader.job,), None
        wanted = counted(shape.cpus, "CPU")
        wanted += f" and {format_size(shape.memory)} of memory" if shape.memory else ""
        for name in scheduler.cluster.resources:
            wanted += f" and {shape.total(name)} {name}" if shape.total(name) else ""
        holders = scheduler.profile.in_the_way(promise) if promise else []
        blocking = tuple(sorted({holder.job for holder in holders}))
        named = ", ".join(map(str, blocking[:10])) + (", ..." if len(blocking) > 10 else "")
        text = f"waits for {wanted}, in use by job{'s' * (len(blocking) > 1)} {named}"
        if (leader.job, leader.demand) != (member.job, member.demand):
            return f"{text}; job {leader.job} is first in line", blocking, None
        if not foreseeable:
            return f"{text}, with no time limit", blocking, None
        return f"{text}; it starts within {format_duration(delay)}", blocking, self._now + delay
