"""The server's side of its agents: sends the engine's orders, and takes their reports."""

import logging
import time
from collections.abc import Callable

from batchyard.model.changes import Changes
from batchyard.model.job import Job, Member, Outcome, Reason, Run, RunKey, State
from batchyard.protocol import frames, nodes
from batchyard.server import hearsay
from batchyard.server.branches import Branches, Tree
from batchyard.server.core import Core
from batchyard.server.expectations import Expectations
from batchyard.server.launches import Launches, time_left
from batchyard.server.roster import Roster, encode

_LEFTOVER_GRACE_SECONDS = 2

log = logging.getLogger(__name__)


class Agents(Roster):
    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._branches = Branches(core)
        self._changes = Expectations[None]()
        self._openings = Expectations[nodes.Opened]()
        self._launches = Launches(core, self)
        self.before_end: Callable[[RunKey, Outcome, Callable[[], None]], None]
        """Set by `hooks`. It calls its last argument once the run may end."""
        self.listen(nodes.Ended, self._on_ended)
        self.listen(nodes.Usage, self._on_usage)
        self.listen(nodes.Noted, self._on_noted)
        self.listen(nodes.Checkpointed, self._on_checkpointed)
        self.listen(nodes.Opened, lambda node, news: self._openings.tell((news.key, node), news))
        core.after_commit.append(self._carry_out)

    def say(self, member: Member, run: Run, message: str) -> None:
        """To the job's stderr."""
        self.send(run.shares[0].node, nodes.Say(key_of(member, run), message))

    def signal(self, member: Member, run: Run, number: int, script_only: bool) -> bool:
        order = nodes.Signal(key_of(member, run), number, script_only)
        for node in () if script_only else self._unfinished_branches(order.key):
            self.send(node, order)
        return self.send(run.shares[0].node, order)

    def stop(self, member: Member, run: Run, kill_delay: int | None = None) -> None:
        settings, key = self._core.engine.settings, key_of(member, run)
        if run.requeue:
            policy, message = settings.preemption, f"it was {member.message}, and will run again"
            grace = settings.checkpoint.grace if run.checkpoint else policy.grace
            order = nodes.Stop(key, grace, policy.signal, message, True, run.checkpoint)
            order.has_branches = key in self._branches.trees
        else:
            delay = settings.kill_delay_of(run) if kill_delay is None else kill_delay
            order = nodes.Stop(key, delay)
        self.send(run.shares[0].node, order)
        # A job may need its tasks for its checkpoint. They are stopped when its script has ended.
        for node in () if order.checkpoint else self._unfinished_branches(key):
            self.send(node, order)

    def start_prepared(self, member: Member, run: Run) -> None:
        for node in self._keepers(member, run):
            self._repeat_orders(member, run, node, False)

    def end_unreported(self, member: Member, run: Run, outcome: Outcome) -> None:
        self._finish(key_of(member, run), outcome, [])

    async def until_change(self, job: int, seconds: float) -> None:
        await self._changes.wait(job, seconds)

    async def open(self, member: Member, run: Run, node: str, wait: float) -> nodes.Opened | None:
        """Ask the run's keeper on a node to take tasks. `None` if it has not answered yet."""
        self._clock.check()
        self._branches.refresh()
        key = key_of(member, run)
        tree = self._branches.trees.get(key)
        if tree and (outcome := tree.outcomes.get(node) or tree.outcomes.get(run.shares[0].node)):
            return nodes.Opened(key, b"", outcome.message or "the job has ended there")
        is_new = node != run.shares[0].node and not (tree and node in tree.branches)
        if is_new and node in self._channels:
            self._branches.add(key, node)
            self._start(self._core.engine.jobs[member.job], member, run, node)
        self.send(node, nodes.Open(key))
        return await self._openings.wait((key, node), wait)

    def _unfinished_branches(self, key: RunKey) -> list[str]:
        tree = self._branches.trees.get(key)
        return tree.unfinished if tree else []

    def _keepers(self, member: Member, run: Run) -> list[str]:
        return [run.shares[0].node, *self._unfinished_branches(key_of(member, run))]

    def _switch(self, member: Member, run: Run, node: str) -> None:
        warning = self._core.engine.settings.preemption.signal
        suspended = member.state is State.SUSPENDED
        self.send(node, nodes.Suspend(key_of(member, run), suspended, warning))

    def _retime(self, member: Member, run: Run, node: str) -> None:
        delay = self._core.engine.settings.kill_delay_of(run)
        is_first = node == run.shares[0].node
        limit = member.time_limit if is_first else time_left(member)
        self.send(node, nodes.Retime(key_of(member, run), limit, not is_first, delay))

    def _repeat_orders(self, member: Member, run: Run, node: str, is_there: bool) -> None:
        # Also for a run that is stopping: a new agent learns its limits from the start.
        self._start(self._core.engine.jobs[member.job], member, run, node)
        if run.stopping:
            self.stop(member, run)
        else:
            if is_there:
                self._retime(member, run, node)
            if run.switched is not None:
                self._switch(member, run, node)
        if tree := self._branches.trees.get(key := key_of(member, run)):
            self._wind_up(key, tree, run, node)

    def _run_kept_by(self, node: str, key: RunKey) -> Run | None:
        """An agent is heard only about the runs that it was given."""
        member = self._core.engine.find_run(key)
        if not (member and member.run):
            return None
        tree = self._branches.trees.get(key)
        is_given = node == member.run.shares[0].node or (tree and node in tree.branches)
        return member.run if is_given else None

    def _on_ended(self, node: str, report: nodes.Ended) -> None:
        if not (run := self._run_kept_by(node, report.key)):
            self.send(node, nodes.Forget(report.key))
        elif host := self.hosts.get(node):
            outcome = hearsay.outcome(report.outcome, run, node, host.skew, time.time())
            self._ended(node, report.key, outcome)
        else:
            self._ended(node, report.key, report.outcome)

    def _on_noted(self, node: str, report: nodes.Noted) -> None:
        if self._run_kept_by(node, report.key):
            self._core.engine.add_note(report.key, hearsay.text(report.note))
            self._core.request_turn()

    def _on_checkpointed(self, node: str, report: nodes.Checkpointed) -> None:
        if self._run_kept_by(node, report.key):
            self._core.engine.note_checkpoint(report.key, time.time())
            self._core.request_turn()

    def _on_usage(self, node: str, report: nodes.Usage) -> None:
        for key, cpu_seconds, peak_memory in report.samples:
            if not self._run_kept_by(node, key):
                continue
            used = hearsay.usage(cpu_seconds, peak_memory)
            if tree := self._branches.trees.get(key):
                tree.samples[node] = used
                total, memory = tree.usage()
                used = hearsay.usage(total, memory)
                self._share_cpu_time(key, tree, total)
            self._core.engine.note_usage(key, *used)

    def _share_cpu_time(self, key: RunKey, tree: Tree, total: float) -> None:
        """A limit on a run's CPU time counts all its nodes, and each keeper enforces it.

        The sender is told too, since a branch that has ended sends no more samples.
        """
        engine = self._core.engine
        if member := engine.find_run(key):
            for node in self._keepers(member, engine.running[member]):
                if self._launches.limits(member, node).job_cpu != (0, 0):
                    own = tree.samples.get(node, (0.0, 0))[0]
                    self.send(node, nodes.CpuElsewhere(key, total - own))

    def _ended(self, node: str, key: RunKey, outcome: Outcome) -> None:
        engine, tree = self._core.engine, self._branches.trees.get(key)
        if tree and (member := engine.find_run(key)):
            tree.outcomes[node] = outcome
            self._wind_up(key, tree, engine.running[member], node)
        else:
            self._finish(key, outcome, [node])

    def _finish(self, key: RunKey, outcome: Outcome, holders: list[str]) -> None:
        def finish() -> None:
            if key in self._branches.trees:
                self._branches.remove(key)
            self._core.engine.run_ended(key, outcome, time.time())
            for node in holders:
                self.send(node, nodes.Forget(key))
            self._core.request_turn()

        member = self._core.engine.find_run(key)
        outcome = (member and member.run and member.run.outcome) or outcome
        self.before_end(key, outcome, finish)

    def _wind_up(self, key: RunKey, tree: Tree, run: Run, news_from: str) -> None:
        """Stop what must not outlive the parts that have ended, or end the run with the last."""
        first = run.shares[0].node
        if first not in tree.outcomes:
            if failure := tree.failure:
                self.send(first, nodes.Stop(key, _LEFTOVER_GRACE_SECONDS, message=failure[1]))
        elif unfinished := tree.unfinished:
            for node in unfinished if news_from == first else {news_from} & set(unfinished):
                self.send(node, nodes.Stop(key, _LEFTOVER_GRACE_SECONDS))
        else:
            self._finish(key, tree.outcome(first, run.stopping), list(tree.outcomes))

    def _carry_out(self, changes: Changes) -> None:
        engine = self._core.engine
        if changes.programs:
            self._launches.clear()
        for member in changes.switches:  # First, so that the agent hands their CPUs on.
            if member.state is State.SUSPENDED and (run := engine.running.get(member)):
                self._switch(member, run, run.shares[0].node)
        for job, member in changes.starts:
            if run := engine.running.get(member):
                self._start(job, member, run, run.shares[0].node)
        for members, order in ((changes.switches, self._switch), (changes.retimed, self._retime)):
            for member in members:
                if (run := engine.running.get(member)) and not run.stopping:
                    for node in self._keepers(member, run):
                        order(member, run, node)
        for member in changes.stops:
            if run := engine.running.get(member):
                self.stop(member, run)
        self._launches.checkpoints.tidy(changes)
        for member in changes.members if self._changes.waiting else ():
            self._changes.tell(member.job, None)
        if not engine.running:
            self._launches.clear()

    def _start(self, job: Job, member: Member, run: Run, node: str) -> None:
        if outcome := run.outcome:  # A new server must ask for its epilogs again.
            self._ended(node, key_of(member, run), outcome)
        if run.preparing or outcome:
            return
        # The reservation that keeps such jobs away can be released, and the order holds secrets.
        if (host := self.hosts.get(node)) and not host.runs_for(job.owner.user):
            cause = f"node {node} was not invited to run the jobs of {job.owner.user}"
            self._ended(node, key_of(member, run), _unlaunched(cause))
            return
        try:
            payload = encode(self._launches.order(job, member, run, node))
            if len(payload) > frames.MAX_REQUEST_BYTES:
                raise ValueError("its script, environment and host file are too large together")
        except (ValueError, KeyError, IndexError, OverflowError, ImportError, OSError) as error:
            # One job that cannot be described must not stop the others.
            log.exception("cannot launch job %s", job.id)
            self._ended(node, key_of(member, run), _unlaunched(f"{error!a}"))
        else:
            if channel := self._channels.get(node):
                self._core.send(channel, payload)


def _unlaunched(cause: str) -> Outcome:
    return Outcome(State.FAILED, time.time(), None, 1, reason=Reason.LAUNCH_FAILED, message=cause)


def key_of(member: Member, run: Run) -> RunKey:
    return member.job, member.index, run.attempt
