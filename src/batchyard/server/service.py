"""The typed API, with one caller's rights. Classic commands and clients both end up here."""

import asyncio
import posixpath
import signal
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from msgspec import UNSET, msgpack
from msgspec.structs import replace

from batchyard import __version__
from batchyard.engine import arrays, summaries
from batchyard.engine.explanations import Explainer
from batchyard.model import caps
from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import WAITING, Job
from batchyard.model.references import Reference
from batchyard.model.request import Alteration, Hold, JobRequest, Program
from batchyard.model.settings import Settings
from batchyard.model.text import printable, to_text
from batchyard.model.views import (
    Census,
    Details,
    Explanation,
    Key,
    LimitView,
    NodeView,
    Query,
    QueueView,
    Status,
)
from batchyard.server import credentials
from batchyard.server.agents import Agents
from batchyard.server.core import Core
from batchyard.server.permissions import Action, Principal, action_on
from batchyard.server.waiters import Waiters
from batchyard.settings.draft import Draft

_JOBS_PER_PIECE = 500
_ACTIONS_PER_TURN = 200
_ENFORCED = {
    "wall time": "enforced by the job's keeper: TERM, then KILL",
    "memory": "sampled, and a job over its request is ended (no cgroup)",
    "clean-up": "every process of a job is ended with it (subreaper)",
    "CPUs": "counted, not pinned",
    "GPUs": "counted, and named in CUDA_VISIBLE_DEVICES; not confined",
}


class Service:
    def __init__(
        self, core: Core, agents: Agents, waiters: Waiters, principal: Principal, key: bytes = b""
    ) -> None:
        self.core = core
        self.agents = agents
        self.waiters = waiters
        self.principal = principal
        self._key = key
        self._actions = 0
        self._ticket_ends = 0.0

    @property
    def server_name(self) -> str:
        return self.core.engine.settings.name

    @property
    def settings(self) -> Settings:
        return self.core.engine.settings

    @property
    def is_operator(self) -> bool:
        return self.principal.may(Action.OPERATE, self.settings)

    @property
    def is_manager(self) -> bool:
        return self.principal.may(Action.MANAGE, self.settings)

    def extension(self, name: str) -> Any:
        return self.core.extensions[name](self)

    @contextmanager
    def edit_settings(self) -> Iterator[Draft]:
        core, layers, rights = self.core, self.core.layers, self.settings

        def permit(key: Key) -> None:
            self.principal.require(action_on(key), rights)

        draft = Draft(layers, rights, permit, partial(summaries.is_in_use, core.engine))
        yield draft
        if draft.has_changes:
            core.require_writable()
            if core.layers is not layers:
                raise RefusalError("the settings changed meanwhile; try again", Code.UNAVAILABLE)
            core.reconfigure(stored=draft.stored)

    def credential_service(self) -> str:
        return credentials.service_name(self.settings)

    async def present_credential(self, token: bytes) -> None:
        self._ticket_ends = await credentials.verify(self.core, self.principal.owner, token)

    @property
    def _credential(self) -> str:
        return "krb5" if self._ticket_ends and time.time() < self._ticket_ends else ""

    async def census(self) -> dict[str, Census]:
        return summaries.census(self.core.engine)

    async def submit(self, request: JobRequest) -> int:
        _check_storable(request)
        return self.submit_all([request], self._key)[0]

    def submit_commands(
        self, template: JobRequest, commands: list[tuple[bytes, ...]], key: bytes
    ) -> list[int]:
        caps.enforce(len(commands), caps.COMMANDS, "the number of commands in one request")
        if len(template.steps) != 1 or not (commands and all(commands)):
            raise RefusalError("each command must name a program")
        (step,), names = template.steps, dict[bytes, str]()
        requests = []
        for command in commands:
            if (name := template.name or names.get(command[0])) is None:
                name = names[command[0]] = printable(posixpath.basename(to_text(command[0])))
            steps = (replace(step, program=replace(step.program, arguments=command)),)
            requests.append(replace(template, name=name, steps=steps))
        return self.submit_all(requests, key)

    def submit_all(self, requests: list[JobRequest], key: bytes) -> list[int]:
        """A key that was seen before yields the same jobs again."""
        core, owner = self.core, self.principal.owner
        if ids := core.submissions.get((key, owner.uid)) or core.store.submission(key, owner.uid):
            return ids
        core.require_writable()
        steps = (step for request in requests for step in request.steps)
        past = core.past_for(step.dependency for step in steps if step.dependency)
        ids = core.submissions[key, owner.uid] = core.engine.submit(
            requests, owner, past, time.time(), self._credential
        )
        core.request_turn()
        return ids

    async def foresee(self, request: JobRequest) -> Explanation:
        past = self.core.past_for(step.dependency for step in request.steps if step.dependency)
        engine, now = self.core.engine, time.time()
        (job,) = engine.prepare([request], self.principal.owner, past, now, self._credential)
        return Explainer(engine, now).foresee(job, past)

    async def jobs(self, query: Query) -> AsyncIterator[list[Job]]:
        core, users = self.core, set(query.users)
        if query.ids:
            ids = sorted(set(query.ids))
        else:
            ids = list(core.engine.jobs)
            if query.ended_since is not None:
                ids += core.synced_history().store.ids_ended_since(query.ended_since)
                ids = sorted(set(ids))
        with_history = bool(query.ids) or query.ended_since is not None
        estimates = Explainer(core.engine, time.time()).estimates() if query.estimates else None
        for start in range(0, len(ids), _JOBS_PER_PIECE):
            if start:
                await asyncio.sleep(0)
            jobs = self._look_up(ids[start : start + _JOBS_PER_PIECE], with_history)
            if users:
                jobs = [job for job in jobs if job.owner.user in users]
            if query.name:
                jobs = [job for job in jobs if fnmatchcase(job.name, query.name)]
            history = core.synced_history() if query.ended_members else None
            explainer = Explainer(core.engine, time.time())
            jobs = [explainer.with_reasons(job, estimates) for job in jobs]
            if history:
                jobs = [await history.with_all_members(job) for job in jobs]
            if jobs:
                yield jobs

    async def job(self, reference: Reference, ended_members: bool = False) -> Job:
        history = self.core.synced_history()
        job = self._find(reference)
        if reference.members:
            job = history.with_ended_members(job, reference.members)
            job = replace(job, members=arrays.narrowed(job, reference.members))
            if not job.members:
                raise _unknown(reference)
        job = Explainer(self.core.engine, time.time()).with_reasons(job)
        if ended_members and not reference.members:
            return await history.with_all_members(job)
        return job

    async def details(self, job: int, with_script: bool = False) -> Details:
        store = self.core.synced_history().store
        private = self._may(Action.READ_PRIVATE, self._find(Reference(job)))
        programs, digests = zip(*store.steps(job), strict=True)
        if not private:
            return Details(
                [replace(program, arguments=(), variables={}) for program in programs], None, None
            )
        contents = {digest: store.content(digest) for digest in set(digests)}
        environments = [contents[digest] for digest in digests]
        live = job in self.core.engine.jobs
        script = store.script(job) if with_script else None
        return Details(list(programs), script, environments if live else None)

    async def why(self, reference: Reference) -> Explanation:
        job = await self.job(reference)
        return Explainer(self.core.engine, time.time()).explain(job)

    async def wait(self, reference: Reference, timeout: float | None = None) -> Job:
        deadline = None if timeout is None else time.monotonic() + timeout
        while live := self.core.engine.jobs.get(reference.job):
            if reference.members and not _unfinished(live, reference):
                break
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and not left > 0:
                break
            await self.waiters.until_progress(reference.job, bool(reference.members), left)
        return await self.job(reference)

    async def cancel(self, reference: Reference) -> None:
        job = await self._target(Action.CANCEL, reference)
        user = self.principal.owner.user
        self.core.engine.cancel(job, reference.members, f"cancelled by {user}", time.time(), user)

    async def alter(self, reference: Reference, alteration: Alteration) -> None:
        _check_storable(alteration)
        dependency = alteration.dependency
        past = self.core.past_for([dependency] if dependency is not UNSET and dependency else [])
        if alteration.program is not UNSET:
            self.core.synced_history()  # Before the job is found, since a turn can start or end it.
        job = await self._target(Action.ALTER, reference)
        if alteration.program is not UNSET:
            program = self._altered_program(job, reference, alteration.program)
            alteration = replace(alteration, program=program)
        user, forced = self.principal.owner.user, self.is_operator
        self.core.engine.alter(job, reference.members, alteration, past, time.time(), user, forced)

    async def move(self, reference: Reference, queue: str) -> None:
        job = await self._whole_target(reference)
        credential = self._credential if job.owner.uid == self.principal.owner.uid else ""
        self.core.engine.move(job, queue, time.time(), self.is_manager, credential)

    async def swap(self, one: Reference, other: Reference) -> None:
        await self._whole_target(one)
        second = await self._whole_target(other)
        if (first := self.core.engine.jobs.get(one.job)) is None:  # Others may have had a turn.
            raise RefusalError(f"job {one} has already ended", Code.JOB_ENDED)
        self.core.engine.swap(first, second, time.time())

    async def rerun(self, reference: Reference) -> None:
        job = await self._target(Action.STEER, reference)
        self.core.engine.rerun(job, reference.members, self.principal.owner.user, time.time())

    async def suspend(self, reference: Reference) -> None:
        job = await self._target(Action.STEER, reference)
        self.core.engine.suspend(job, reference.members, self.principal.owner.user, time.time())

    async def resume(self, reference: Reference) -> None:
        job = await self._target(Action.STEER, reference)
        self.core.engine.resume(job, reference.members, time.time())

    async def run_now(self, reference: Reference, nodes: tuple[str, ...] = ()) -> None:
        job = await self._target(Action.STEER, reference)
        self.core.engine.run_now(job, reference.members, nodes, time.time())

    async def signal(self, reference: Reference, number: int, script_only: bool) -> None:
        job = await self._target(Action.SIGNAL, reference)
        if number not in signal.valid_signals():
            raise RefusalError(f"there is no signal {number}")
        members = arrays.narrowed(job, reference.members) if reference.members else job.members
        runs = [(member, member.run) for member in members if member.run and member.ended is None]
        if not runs:
            raise RefusalError(f"job {reference} is not running", Code.WRONG_STATE)
        reached = [self.agents.signal(*each, number, script_only) for each in runs]
        if not all(reached):
            raise RefusalError(f"the node of job {reference} is down", Code.UNAVAILABLE)

    async def hold(self, reference: Reference, holds: Hold = Hold.USER) -> None:
        await self._change_holds(reference, holds, Hold.NONE)

    async def release(self, reference: Reference, holds: Hold = Hold.USER) -> None:
        await self._change_holds(reference, Hold.NONE, holds)

    async def queues(self) -> list[QueueView]:
        return summaries.queue_views(self.core.engine)

    async def nodes(self) -> list[NodeView]:
        return summaries.node_views(self.core.engine)

    async def limits(self) -> list[LimitView]:
        return summaries.limit_views(self.core.engine)

    async def status(self) -> Status:
        core, queues = self.core, await self.queues()
        declared = core.engine.settings.nodes
        return Status(
            name=self.server_name,
            version=__version__,
            home=printable(core.home.path),
            shared=core.shared,
            server_pid=core.pid,
            agent_pids=[pid for _, pid in sorted(self.agents.pids.items())],
            started=core.started,
            nodes=len(declared),
            nodes_down=[name for name in declared if name not in core.engine.nodes_up],
            queued=sum(queue.queued for queue in queues),
            held=sum(queue.held for queue in queues),
            running=sum(queue.running for queue in queues),
            enforced=_ENFORCED,
            warnings=[*core.layers.warnings(core.engine.settings), *core.notices.values()],
        )

    async def _change_holds(self, reference: Reference, add: Hold, lift: Hold) -> None:
        action = Action.SYSTEM_HOLD if (add | lift) & ~Hold.USER else Action.HOLD
        job = await self._target(action, reference)
        self.core.engine.change_holds(job, reference.members, add, lift, time.time())

    async def _target(self, action: Action, reference: Reference) -> Job:
        """The live job that an action is about, once the caller is allowed it."""
        self._actions += 1
        if self._actions % _ACTIONS_PER_TURN == 0:
            await asyncio.sleep(0)
        self.core.require_writable()
        job = self._find(reference)
        self.principal.require(action, self.core.engine.settings, job)
        if job.ended is not None or (reference.members and not _unfinished(job, reference)):
            await self.job(reference)  # Members that never existed are refused as unknown.
            raise RefusalError(f"job {reference} has already ended", Code.JOB_ENDED)
        self.core.request_turn()
        return job

    async def _whole_target(self, reference: Reference) -> Job:
        job = await self._target(Action.ALTER, reference)
        if reference.members:
            raise RefusalError("only a whole job can be moved", Code.WRONG_STATE)
        return job

    def _altered_program(self, job: Job, reference: Reference, wanted: Program) -> Program:
        """Where a job reads and writes is as good as its code, so an operator cannot change it."""
        members = arrays.narrowed(job, reference.members) if reference.members else job.members
        if len(members) > 1 and not job.array:
            raise RefusalError("name the one step whose program is to change")
        ((old, _),) = self.core.store.steps(job.id, 0 if job.array else members[0].index)
        program = replace(wanted, arguments=old.arguments, variables=old.variables)
        if replace(program, attributes=old.attributes, notes=old.notes) != old:
            self.principal.require(Action.REWRITE, self.settings, job)
            if not any(member.state in WAITING for member in members):
                cause = f"job {reference} has started, so its files cannot change"
                raise RefusalError(cause, Code.JOB_RUNNING)
        return program

    def _may(self, action: Action, job: Job) -> bool:
        return self.principal.may(action, self.core.engine.settings, job)

    def _find(self, reference: Reference) -> Job:
        if found := self._look_up([reference.job], with_history=True):
            return found[0]
        raise _unknown(reference)

    def _look_up(self, ids: list[int], with_history: bool) -> list[Job]:
        live = self.core.engine.jobs
        if with_history and not all(id in live for id in ids):
            store = self.core.synced_history().store
            ended = {job.id: job for job in store.jobs(id for id in ids if id not in live)}
            return [job for id in ids if (job := live.get(id) or ended.get(id))]
        return [live[id] for id in ids if id in live]


def _check_storable(request: JobRequest | Alteration) -> None:
    """What cannot be stored must not reach the engine."""
    try:
        msgpack.encode(request)
    except (UnicodeError, OverflowError) as error:
        raise RefusalError(f"the request cannot be stored: {error}") from None


def _unfinished(job: Job, reference: Reference) -> bool:
    return any(member.ended is None for member, _, _ in arrays.overlapping(job, reference.members))


def _unknown(reference: Reference) -> RefusalError:
    return RefusalError(f"there is no job {reference}", Code.UNKNOWN_JOB)
