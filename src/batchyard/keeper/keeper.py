"""Runs one job after another for one account, and outlives the agent while it has one.

It is the subreaper of all that the job starts, so it knows when the last process is gone. The
record is written before the job starts and again when it ends, and stays until the next order,
which the agent sends only after the server has stored the outcome.
"""

import _socket
import marshal
import os
import resource
import select
import signal
import time

from batchyard.keeper import processes, record
from batchyard.keeper.checkpoints import Checkpoints
from batchyard.keeper.deadlines import NEVER, RETIME, SIGNAL, STOP, SUSPEND, Deadlines
from batchyard.keeper.door import Door
from batchyard.keeper.files import LaunchError, Scratch
from batchyard.keeper.launch import Launch, Order
from batchyard.keeper.record import Record
from batchyard.keeper.staging import LONGEST_STAGE_OUT_SECONDS, Copier
from batchyard.protocol.frames import frame, take_frames

START, OPEN = "start", "open"
GREETING, CHECKPOINTED = b"pid ", b"checkpointed"
OPENED = b"opened "
"""The answer to `OPEN`. What follows says why it could not be done."""

_SYNC_AFTER_SECONDS = 0.2
_ATTACH_PATIENCE_SECONDS = 60.0
_LONGEST_POLL_SECONDS = 86400.0
# A job's `kill $PPID`, or the TERM that a shutdown sends to everyone, must not lose the outcome.
_SHRUGGED_OFF = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


class Keeper:
    def __init__(
        self, listener: _socket.socket, spool: int, scratch: bytes, account: dict[bytes, bytes]
    ) -> None:
        self._pid = os.getpid()
        self._listener = listener
        self._spool = spool
        self._scratch = Scratch(scratch)
        self._account = account
        self._agent: _socket.socket | None = None
        self._buffer = bytearray()
        self._record: Record | None = None
        self._wakeups, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # Caught and not ignored, since a job would inherit that.
        for number in (signal.SIGCHLD, *_SHRUGGED_OFF):
            signal.signal(number, lambda *_: None)
        self._poll = select.poll()
        self._poll.register(self._wakeups, select.POLLIN)
        self._poll.register(listener, select.POLLIN)
        self._inbox: list[bytes] = []
        self._door: Door | None = None
        self._checkpoints: Checkpoints | None = None

    def serve(self) -> None:
        self._accept()
        sync_at = NEVER
        while self._agent or self._inbox:
            if self._inbox:
                kind, *values = marshal.loads(self._inbox.pop(0))
                if kind == START:
                    self._run(*values)
                    sync_at = time.monotonic() + _SYNC_AFTER_SECONDS
            elif time.monotonic() >= sync_at:
                # Under load the server's commit makes the outcome durable sooner than this.
                os.fdatasync(self._spool)
                sync_at = NEVER
            else:
                self._wait(sync_at)
        os.fdatasync(self._spool)

    def _run(self, key: tuple[int, ...], order: Order) -> None:
        current = self._record = Record(key, time.time(), self._pid)
        launch = Launch(order)
        try:
            launch.provide_files(self._scratch)
            os.pwrite(self._spool, current.encode(), 0)
        except OSError as error:
            current.phase, current.status = record.UNSTARTED, error.errno or 0
            self._tell(current.encode())
            self._record = None
            return
        try:
            phase = self._execute(launch, current)
        except LaunchError as error:
            phase, current.status, current.message = record.LAUNCH_FAILED, error.status, str(error)
        except Exception as error:
            if processes.descendants(self._pid):
                raise  # The agent sweeps up after a keeper that has died.
            phase, current.status = record.LAUNCH_FAILED, 1
            current.message = f"cannot start: {error}"
        succeeded = phase == record.EXITED and not (current.status or current.message)
        current.message = launch.finish(current.message, phase != record.REQUEUED, succeeded)
        current.phase, current.ended = phase, time.time()
        encoded = current.encode()
        try:  # noqa: SIM105
            os.pwrite(self._spool, encoded, 0)
        except OSError:
            pass  # On a full disk, the agent can still be told.
        self._tell(encoded)

    def _execute(self, launch: Launch, current: Record) -> str:
        """Returns how the job ended, once every process of it is gone."""
        launch.prepare(self._account)
        began = time.monotonic()
        if launch.stage_in:
            staging, made, trouble = self._copy(launch, True, current.key)
            launch.disposable += made
            if staging.phase != record.EXITED or trouble:
                current.status, current.message = 1, staging.message or trouble
                return record.LAUNCH_FAILED if staging.phase == record.EXITED else staging.phase
            began, launch.time_limit = staging.began, staging.time_limit
        deadlines = Deadlines(launch.start(), launch.time_limit, launch.kill_delay, began)
        if launch.checkpointing:
            self._checkpoints = Checkpoints(launch.checkpointing, launch, deadlines)
        try:
            self._supervise(deadlines, current, launch)
        finally:
            if self._door:
                self._door.close()
            self._door = self._checkpoints = None
        current.message = deadlines.message
        if deadlines.phase == record.LAUNCH_FAILED:
            current.status = 1
        elif launch.stage_out and deadlines.phase != record.REQUEUED:
            _, _, trouble = self._copy(launch, False, current.key)
            if trouble:
                launch.disposable.clear()  # They may hold the only copy of the results.
                trouble += f"; its files stay in {os.getcwd()}"
                current.message = "; ".join(filter(None, (current.message, trouble)))
        return deadlines.phase

    def _copy(
        self, launch: Launch, inward: bool, key: tuple[int, ...]
    ) -> tuple[Deadlines, list[bytes], str]:
        """Staging in counts against the job's time limit, and staging out has its own."""
        copier = Copier(launch.stage_in if inward else launch.stage_out, inward, launch.environment)
        time_limit = launch.time_limit if inward else LONGEST_STAGE_OUT_SECONDS
        deadlines = Deadlines(copier.pid, time_limit, launch.kill_delay, time.monotonic())
        deadlines.is_stubborn = not inward
        copying = Record(key, 0, 0)
        self._supervise(deadlines, copying, None)
        made, trouble = copier.results()
        if copying.status and not trouble:
            trouble = f"staging {'in' if inward else 'out'} was cut short"
        return deadlines, made, trouble

    def _supervise(self, deadlines: Deadlines, current: Record, launch: Launch | None) -> None:
        """Until every process is gone. Tasks are taken only with a `launch`."""
        checkpoints = self._checkpoints
        awaited = launch is not None and launch.is_attached
        give_up_at = time.monotonic() + _ATTACH_PATIENCE_SECONDS if awaited else NEVER
        while True:
            timers = [each.next for each in (deadlines, self._door, checkpoints) if each]
            self._wait(min(give_up_at, *timers))
            exited, any_left = self._reap(deadlines.first, current)
            if not (any_left or deadlines.vacant):
                return
            now = time.monotonic()
            if exited:
                deadlines.first_exited(now)
            while self._inbox:
                kind, key, *values = marshal.loads(self._inbox.pop(0))
                if key == current.key and kind in (STOP, SUSPEND, SIGNAL, RETIME):
                    was_going = deadlines.is_going
                    getattr(deadlines, kind)(now, *values)
                    if checkpoints and was_going and kind == STOP and values[4:5] == [True]:
                        checkpoints.before_preemption(now)
                elif key == current.key and kind == OPEN and launch:
                    self._open_door(key, launch, deadlines)
            if now >= give_up_at:
                give_up_at = NEVER
                if deadlines.vacant:
                    deadlines.stop(now, record.LAUNCH_FAILED, "its caller did not come", 0, None)
            if checkpoints and checkpoints.act(now, current.cpu_seconds):
                self._tell(frame(CHECKPOINTED))
            if self._door:
                self._door.act(now)
            deadlines.act(now)
            if not (any_left or deadlines.vacant):
                return

    def _open_door(self, key: tuple[int, ...], launch: Launch, deadlines: Deadlines) -> None:
        try:
            self._door = self._door or Door(self._scratch.path, self._poll, key, launch, deadlines)
        except OSError as error:
            self._tell(frame(OPENED + str(error).encode(errors="replace")))
        else:
            self._tell(frame(OPENED))

    def _reap(self, first: int, current: Record) -> tuple[bool, bool]:
        """Whether the first process has just exited, and whether any process is left."""
        exited = False
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
                current.peak_is_ceiling = current.peak_memory <= own * 1.05
                return exited, False
            if pid == 0:
                return exited, True
            current.cpu_seconds += usage.ru_utime + usage.ru_stime
            current.peak_memory = max(current.peak_memory, usage.ru_maxrss * 1024)
            if pid == first:
                exited, current.status = True, os.waitstatus_to_exitcode(status)
            for interested in (self._door, self._checkpoints):
                if interested:
                    interested.exited(pid, os.waitstatus_to_exitcode(status))

    def _wait(self, until: float) -> None:
        """Until a child ends, an order comes, or the time is up."""
        seconds = 0 if self._inbox else min(until - time.monotonic(), _LONGEST_POLL_SECONDS)
        for descriptor, _ in self._poll.poll(max(seconds, 0) * 1000):
            if descriptor == self._wakeups:
                os.read(descriptor, 4096)
            elif self._agent and descriptor == self._agent.fileno():
                self._receive(self._agent)
            elif descriptor == self._listener.fileno():
                self._accept()
            elif self._door:
                self._door.attend(descriptor)

    def _accept(self) -> None:
        descriptor, _ = self._listener._accept()  # type: ignore[attr-defined]
        self._agent = _socket.socket(fileno=descriptor)
        # One agent at a time, so that the last orders of a dead one come before the next one's.
        self._poll.unregister(self._listener)
        self._poll.register(self._agent, select.POLLIN)
        latest = self._record.encode() if self._record else b""
        self._tell(latest + frame(GREETING + b"%d" % self._pid))

    def _receive(self, agent: _socket.socket) -> None:
        try:
            data = agent.recv(65536)
        except ConnectionError:
            data = b""
        if data:
            self._buffer += data
            self._inbox += take_frames(self._buffer)
            return
        self._poll.unregister(agent)
        self._poll.register(self._listener, select.POLLIN)
        agent.close()
        self._agent = None
        self._buffer.clear()

    def _tell(self, data: bytes) -> None:
        if self._agent:
            try:
                self._agent.sendall(data)
            except ConnectionError:
                return  # The next agent reads the spool.
