"""When a keeper signals its job: at the time limit, on an order, and to clear up after it."""

import os
import signal

from batchyard.keeper import processes, record

STOP, SUSPEND, SIGNAL = "stop", "suspend", "signal"
NEVER = float("inf")

_LINGER_SECONDS = 0.2
_LEFTOVER_GRACE_SECONDS = 2.0
_KILL_ROUND_SECONDS = 0.05
_SUSPENSION_WARNING_SECONDS = 1.0
_TERM, _CONT, _KILL = int(signal.SIGTERM), int(signal.SIGCONT), int(signal.SIGKILL)
_TSTP, _FREEZE = int(signal.SIGTSTP), int(signal.SIGSTOP)


class Deadlines:
    """Each order is the method of its name. An agent of a later release may add values to one."""

    def __init__(self, first: int, time_limit: int | None, kill_delay: float, now: float) -> None:
        self.first = first
        """The job's first process, or zero once that has exited."""
        self.phase, self.message = record.EXITED, ""
        self._time_limit = time_limit
        self._grace = kill_delay
        self._warning = _TERM
        self._warn_at = now + time_limit if time_limit else NEVER
        self._kill_at = self._freeze_at = NEVER
        self._time_left: float | None = None
        """Set while it is suspended."""

    @property
    def next(self) -> float:
        return min(self._warn_at, self._kill_at, self._freeze_at)

    def first_exited(self, now: float) -> None:
        self.first, self._time_left, self._freeze_at = 0, None, NEVER
        if self._kill_at == NEVER:  # A moment for the likes of `tee` to finish by themselves.
            self._warn_at = now + _LINGER_SECONDS
            self._grace = min(self._grace, _LEFTOVER_GRACE_SECONDS)

    def stop(
        self, now: float, phase: str, message: str, grace: float, warning: int | None, *_: object
    ) -> None:
        if self.first and self.phase == record.EXITED:
            self.phase, self.message, self._grace = phase, message, grace
            self._warning, self._warn_at, self._freeze_at = warning or _TERM, now, NEVER
        else:
            self._kill_at = min(self._kill_at, now + grace)

    def suspend(self, now: float, suspended: bool, warning: int | None, *_: object) -> None:
        if not self.first or self.phase != record.EXITED:
            return
        if suspended and self._time_left is None:
            self._time_left, self._warn_at = self._warn_at - now, NEVER
            self._freeze_at = now + _SUSPENSION_WARNING_SECONDS
            processes.send(_everyone(), warning or _TSTP)
        elif not suspended and self._time_left is not None:
            self._warn_at = now + self._time_left
            self._time_left, self._freeze_at = None, NEVER
            # Children first, or a parent might see them stopped and act on that.
            processes.send(_everyone()[::-1], _CONT)

    def signal(self, now: float, number: int, script_only: bool, *_: object) -> None:
        processes.send([self.first] * bool(self.first) if script_only else _everyone(), number)

    def act(self, now: float) -> None:
        if now >= self._freeze_at:
            self._freeze_at, frozen = NEVER, set[int]()
            while others := [pid for pid in _everyone() if pid not in frozen]:
                processes.send(others, _FREEZE)
                frozen.update(others)
        if now >= self._warn_at:
            if self.first and self.phase == record.EXITED:
                self.phase = record.TIMEOUT
                self.message = f"it reached its time limit of {self._time_limit} s"
            processes.send(_everyone(), self._warning, _CONT)
            self._warn_at, self._kill_at = NEVER, min(self._kill_at, now + self._grace)
        if now >= self._kill_at:
            processes.send([-self.first] * bool(self.first) + _everyone(), _KILL)
            self._kill_at = now + _KILL_ROUND_SECONDS


def _everyone() -> list[int]:
    return processes.descendants(os.getpid())
