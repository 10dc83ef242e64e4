"""The server's side of its agents: sends the engine's orders, and takes their reports."""

import logging
import time
from collections.abc import Callable

from msgspec import msgpack

from batchyard.model.changes import Changes
from batchyard.model.job import Job, Member, Outcome, Reason, Run, RunKey, State
from batchyard.protocol import frames, nodes
from batchyard.protocol.channel import Channel
from batchyard.server.core import Core
from batchyard.server.launches import Launches

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(nodes.FromAgent).decode

log = logging.getLogger(__name__)


class Agents:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._launches = Launches(core)
        self._channels: dict[str, Channel] = {}
        self.pids: dict[str, int] = {}
        core.after_commit.append(self._carry_out)

    def connect(self, channel: Channel, greeting: bytes) -> Callable[[], None]:
        """Reconciles both ways, and returns what to call when the connection ends."""
        core, hello = self._core, msgpack.decode(greeting, type=nodes.Hello)
        node = hello.node
        if earlier := self._channels.get(node):
            earlier.abort()
        self._channels[node], self.pids[node] = channel, hello.pid
        channel.on_frame = lambda payload: self._on_report(channel, _decode(payload))
        # This agent's figures go first, since they are the newest for the host.
        others = {name: each for name, each in core.layers.detected.items() if name != node}
        core.reconfigure(detected={node: hello.hardware} | others)
        for ended in hello.ended:
            self._on_report(channel, ended)
        self._reconcile(hello)
        core.engine.set_node_up(node, True)
        return lambda: self._disconnect(node, channel)

    def signal(self, member: Member, run: Run, number: int, script_only: bool) -> bool:
        return self._order(run, nodes.Signal(_key(member, run), number, script_only))

    def stop(self, member: Member, run: Run, kill_delay: int | None = None) -> None:
        settings, key = self._core.engine.settings, _key(member, run)
        if run.requeue:
            policy, message = settings.preemption, f"it was {member.message}, and will run again"
            self._order(run, nodes.Stop(key, policy.grace, policy.signal, message, requeue=True))
        else:
            self._order(
                run, nodes.Stop(key, settings.kill_delay if kill_delay is None else kill_delay)
            )

    def _switch(self, member: Member, run: Run) -> None:
        warning = self._core.engine.settings.preemption.signal
        self._order(run, nodes.Suspend(_key(member, run), member.state is State.SUSPENDED, warning))

    def _reconcile(self, hello: nodes.Hello) -> None:
        core, now = self._core, time.time()
        fact, unclaimed = f"memory_of_runs {hello.node}", set(hello.running)
        known = core.facts.get(fact) or core.store.fact(fact, str, "")
        if known != hello.memory_of_runs:
            core.facts[fact] = hello.memory_of_runs
        for member, run in list(core.engine.running.items()):
            if run.shares[0].node != hello.node:
                continue
            key = _key(member, run)
            is_there = key in unclaimed
            unclaimed.discard(key)
            if not is_there and run.stopping:
                core.engine.run_ended(key, Outcome(State.CANCELLED, now), now)
            elif not is_there and known != hello.memory_of_runs:
                message = f"node {hello.node} restarted"
                core.engine.run_ended(key, Outcome(State.LOST, now, message=message), now)
            elif run.stopping:
                self.stop(member, run)
            else:
                self._start(core.engine.jobs[member.job], member, run)
                if run.switched is not None:
                    self._switch(member, run)
        for key in unclaimed:
            core.send(self._channels[hello.node], _encode(nodes.Stop(key, 0)))

    def _disconnect(self, node: str, channel: Channel) -> None:
        if self._channels.get(node) is channel:
            del self._channels[node], self.pids[node]
            self._core.engine.set_node_up(node, False)
            self._core.request_turn()

    def _on_report(self, channel: Channel, report: nodes.FromAgent) -> None:
        engine = self._core.engine
        if isinstance(report, nodes.Ended):
            engine.run_ended(report.key, report.outcome, time.time())
            self._core.send(channel, _encode(nodes.Forget(report.key)))
            return
        for key, cpu_seconds, peak_memory in report.samples:
            engine.note_usage(key, cpu_seconds, peak_memory)

    def _carry_out(self, changes: Changes) -> None:
        engine = self._core.engine
        for job, member in changes.starts:
            if run := engine.running.get(member):
                self._start(job, member, run)
        for member in changes.switches:
            if (run := engine.running.get(member)) and not run.stopping:
                self._switch(member, run)
        for member in changes.stops:
            if run := engine.running.get(member):
                self.stop(member, run)
        if not engine.running:
            self._launches.clear()
        if undeclared := self._channels.keys() - engine.settings.nodes.keys():
            busy = {share.node for run in engine.running.values() for share in run.shares}
            for node in undeclared - busy:
                self._core.send(self._channels[node], _encode(nodes.Retire()))
                del self._channels[node], self.pids[node]
                engine.set_node_up(node, False)

    def _start(self, job: Job, member: Member, run: Run) -> None:
        try:
            payload = _encode(self._launches.order(job, member, run))
            if len(payload) > frames.MAX_REQUEST_BYTES:
                raise ValueError("its script, environment and host file are too large together")
        except (ValueError, KeyError, IndexError, OverflowError, ImportError) as error:
            # One job that cannot be described must not stop the others.
            log.exception("cannot launch job %s", job.id)
            now, reason = time.time(), Reason.LAUNCH_FAILED
            failure = Outcome(State.FAILED, now, None, 1, reason=reason, message=f"{error!a}")
            self._core.engine.run_ended(_key(member, run), failure, now)
        else:
            if channel := self._channels.get(run.shares[0].node):
                self._core.send(channel, payload)

    def _order(self, run: Run, order: nodes.FromServer) -> bool:
        """If the node is down, a stop is sent when its agent comes back."""
        channel = self._channels.get(run.shares[0].node)
        if channel:
            self._core.send(channel, _encode(order))
        return channel is not None


def _key(member: Member, run: Run) -> RunKey:
    return member.job, member.index, run.attempt
