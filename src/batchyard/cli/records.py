"""Jobs as `--json` shows them. docs/commands.md lists these keys: add to them, never rename."""

from typing import Any

from batchyard.cli.descriptions import command_words
from batchyard.client import outcomes
from batchyard.client.outputs import Outputs
from batchyard.model import expressions, indices, templates
from batchyard.model.job import Job, Member, Reason, State
from batchyard.model.request import GPU, Demand
from batchyard.model.views import Explanation

Record = dict[str, Any]


def job_summary(job: Job, now: float) -> Record:
    runs = [member.run for member in job.members if member.run]
    started = job.started if job.array else min((run.started for run in runs), default=None)
    elapsed = None if started is None else max((job.ended or now) - started, 0.0)
    if runs and job.array is None and len(job.members) == 1:
        elapsed = job.members[0].elapsed(now)
    state = job.state
    waiting = (member.reason for member in job.members if member.state is state)
    return {
        "id": job.id,
        "name": job.name,
        "user": job.owner.user,
        "state": state,
        "reason": _reason(next(waiting, Reason.NONE)),
        "exit_code": job.status,
        **demand_record(job.demand),
        "nodes": list(dict.fromkeys(share.node for run in runs for share in run.shares)),
        "submitted": job.submitted,
        "started": started,
        "ended": job.ended,
        "elapsed": elapsed,
        "dialect": job.dialect or None,
        "array": indices.describe(job.array.indices) if job.array else None,
        "counts": dict(+job.counts),
    }


def job_record(job: Job, outputs: Outputs, now: float) -> Record:
    """The job must list its ended members."""
    return {
        **job_summary(job, now),
        "message": outcomes.message(job),
        "cpu_seconds": outcomes.cpu_seconds(job),
        "peak_memory": outcomes.peak_memory(job),
        "command": command_words(outputs.programs[0]),
        "directory": templates.readable(outputs.programs[0].directory),
        "notes": list(dict.fromkeys(note for each in outputs.programs for note in each.notes)),
        "members": [_member_record(job, member, outputs, now) for member in job.members],
    }


def demand_record(demand: Demand) -> Record:
    shape = demand.shape
    names = {name for chunk in shape.chunks for name, _ in chunk.resources}
    names.update(name for name, _ in shape.resources_per_node)
    return {
        "queue": demand.queue or None,
        "account": demand.account or None,
        "cpus": shape.cpus,
        "memory": shape.memory,
        "gpus": shape.total(GPU) if GPU in names else 0,
        "resources": {name: shape.total(name) for name in sorted(names - {GPU})},
        "tokens": dict(demand.tokens),
        "time_limit": demand.time_limit,
        "priority": demand.priority,
    }


def explanation_record(explanation: Explanation, is_submitted: bool = True) -> Record:
    return {
        "job": explanation.job if is_submitted else None,
        "state": explanation.state,
        "reason": _reason(explanation.reason),
        "message": explanation.message,
        "blocking_jobs": explanation.blocking_jobs,
        "estimated_start": explanation.estimated_start,
    }


def _member_record(job: Job, member: Member, outputs: Outputs, now: float) -> Record:
    run, dependency = member.run, member.conditions.dependency
    stdout, stderr = outputs.files_of(job, member)
    return {
        "id": job.label(member),
        "index": None if member.group else member.index,
        "count": member.size,
        "name": member.name or None,
        "state": member.state,
        "reason": _reason(member.reason),
        "exit_code": member.status,
        "signal": run.signal if run else None,
        "message": member.message,
        "after": expressions.describe(dependency) if dependency else None,
        "begin": member.conditions.start_after,
        "rerun": member.conditions.rerun,
        "reruns": member.reruns,
        "nodes": [share.node for share in run.shares] if run else [],
        "started": run.started if run else None,
        "ended": member.ended,
        "elapsed": member.elapsed(now) if run else None,
        "suspended_seconds": _suspended_seconds(member, now),
        "cpu_seconds": run.cpu_seconds if run else 0.0,
        "peak_memory": run.peak_memory if run else 0,
        "output": templates.readable(stdout.path),
        "error": templates.readable(stderr.path) if stderr else None,
    }


def _suspended_seconds(member: Member, now: float) -> float:
    if (run := member.run) is None:
        return 0.0
    since = run.switched if member.state is State.SUSPENDED else None
    return run.suspended_seconds + max(now - (since or now), 0.0)


def _reason(reason: Reason) -> Reason | None:
    return None if reason is Reason.NONE else reason
