"""Makes a job's keepers ready for a plan's tasks, and tells the caller where they are."""

import asyncio
import os

from msgspec.structs import astuple

from batchyard.dialects.tasks import Plan
from batchyard.model import indices
from batchyard.model.errors import Code, RefusalError, suggestion
from batchyard.model.job import Member, Run, RunKey, State
from batchyard.model.references import Reference
from batchyard.model.text import to_bytes
from batchyard.protocol import tasks
from batchyard.server.service import Service

_ASK_AGAIN_SECONDS = 0.25
_LOOK_AGAIN_SECONDS = 5.0
_MOST_UNANSWERED = 40
_MOST_TASKS = 100_000


async def prepare(service: Service, command: str, plan: Plan) -> bytes:
    """Returns an `attach.command.Plan`. Nothing has been started, so this can be repeated."""
    if len(plan.tasks) > _MOST_TASKS:
        raise RefusalError(f"one command starts at most {_MOST_TASKS:,} tasks", Code.OVER_CAP)
    key = await _await_run(service, plan)
    known = [share.node for share in _find(service, key)[1].shares]
    wanted = {task.node or known[0] for task in plan.tasks}
    if strangers := wanted.difference(known):
        node = min(strangers)
        raise RefusalError(f"job {plan.job} has no node {node[:80]}{suggestion(node, known)}")
    # The first node goes first: it stages the job's files in, and makes its directory.
    addresses = {known[0]: await _open(service, key, known[0])}
    others = list(wanted - {known[0]})
    opened = await asyncio.gather(*(_open(service, key, node) for node in others))
    addresses.update(zip(others, opened, strict=True))
    words = {each: list(map(to_bytes, each)) for each in {task.arguments for task in plan.tasks}}
    entries = []
    for number, task in enumerate(plan.tasks):
        node = task.node or known[0]
        named = {"BATCHYARD_NODE": node, "BATCHYARD_TASK": str(number)} | task.variables
        variables = {to_bytes(name): to_bytes(value) for name, value in named.items()}
        entries.append((node, addresses[node], words[task.arguments], variables, task.reads_input))
    ways = plan.one_by_one, plan.detached, plan.terminal
    return tasks.pack(command, key, entries, *ways, astuple(plan.notes))


async def _await_run(service: Service, plan: Plan) -> RunKey:
    while True:
        job = await service.job(Reference(plan.job, indices.single(plan.index)))
        # Not even a manager: a task has the owner's rights, and no record says who started it.
        if job.owner.uid != service.principal.owner.uid:
            cause = f"only {job.owner.user} may start tasks in job {job.id}"
            raise RefusalError(cause, Code.FORBIDDEN)
        (member,) = job.members
        if member.ended is not None:
            cause = f": {member.message}" if member.message else ""
            raise RefusalError(f"job {job.id} has ended{cause}", Code.JOB_ENDED)
        if member.run:
            return job.id, member.index, member.run.attempt
        await service.agents.until_change(job.id, _LOOK_AGAIN_SECONDS)


async def _open(service: Service, key: RunKey, node: str) -> str:
    """A job that is staging in or suspended is waited for, and a node that is down is not."""
    unanswered = 0
    while unanswered < _MOST_UNANSWERED:
        member, run = _find(service, key)
        if member.state is State.SUSPENDED:
            await service.agents.until_change(member.job, _LOOK_AGAIN_SECONDS)
        elif opened := await service.agents.open(member, run, node, _ASK_AGAIN_SECONDS):
            if opened.trouble:
                cause = f"node {node} cannot take tasks: {opened.trouble}"
                raise RefusalError(cause, Code.UNAVAILABLE)
            return os.fsdecode(opened.address)
        else:
            unanswered = 0 if node in service.agents.pids else unanswered + 1
    raise RefusalError(f"node {node} is down", Code.UNAVAILABLE)


def _find(service: Service, key: RunKey) -> tuple[Member, Run]:
    member = service.core.engine.find_run(key)
    if member is None or member.run is None or member.run.stopping:
        raise RefusalError(f"job {key[0]} is no longer running", Code.JOB_ENDED)
    return member, member.run
