"""Starts the tasks of a plan, passes signals on to them, and waits for them.

The server is no longer involved, so its restart changes nothing here.
"""

import marshal
import os
import select
import sys

from batchyard.attach.connection import Connection
from batchyard.attach.terminal import Terminal
from batchyard.protocol import tasks
from batchyard.protocol.signals import signal

Task = tuple[str, str, list[bytes], dict[bytes, bytes], bool]
"""Its node, the address of that node's keeper, arguments, variables, and whether it reads input."""
Plan = tuple[str, tuple[int, ...], list[Task], bool, bool, bool, tuple[str, str, str, int]]
"""The command's name, the run's key, and then the fields of `dialects.tasks.Plan`."""

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_PASSED_ON = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2)
_LOST_STATUS = 255


class _Command:
    def __init__(self, plan: Plan) -> None:
        self._name, self._key, self._tasks, self._one_by_one, self._detached = plan[:5]
        self._started_note, self._success_note, self._failure_note, self._notes_go_to = plan[6]
        self._wants_terminal = plan[5] and os.isatty(0)
        self._terminal: Terminal | None = None
        self._connections: dict[str, Connection] = {}
        self._unfinished: dict[int, Connection] = {}
        self._starting: int | None = None
        self._interrupted_by = 0
        self._status = 0
        self._no_input = os.open(os.devnull, os.O_RDONLY)
        self._signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (*_PASSED_ON, signal.SIGWINCH):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
                signal.signal(number, lambda *_: None)

    def run(self) -> int:
        try:
            for number in range(len(self._tasks)):
                if self._interrupted_by:
                    self._status = max(self._status, 128 + self._interrupted_by)
                    break
                self._start(number)
                while self._starting is not None or (self._one_by_one and self._unfinished):
                    self._wait()
            while self._unfinished and not self._detached:
                self._wait()
        except OSError as error:
            self._give_terminal_back()
            self._say(f"{self._name}: {error.strerror}\n")
            return _LOST_STATUS
        return self._status

    def _start(self, number: int) -> None:
        _, address, arguments, variables, reads_input = self._tasks[number]
        streams = [0 if reads_input else self._no_input, 1, 2]
        terminal = Terminal() if self._wants_terminal else None
        request = (self._key, number, arguments, variables, bool(terminal), self._detached)
        try:
            if address not in self._connections:
                self._connections[address] = Connection(address)
            self._connections[address].start(request, [terminal.inner] * 3 if terminal else streams)
        except OSError as error:
            self._ended(number, _LOST_STATUS, f"cannot reach the job there: {error.strerror}")
        else:
            self._starting, self._unfinished[number] = number, self._connections[address]
            self._terminal = terminal

    def _wait(self) -> None:
        poll, terminal = select.poll(), self._terminal if self._starting is None else None
        connections = {each.fileno(): each for each in set(self._unfinished.values())}
        interests = dict.fromkeys([self._signals, *connections], select.POLLIN)
        for descriptor, events in (interests | (terminal.interests() if terminal else {})).items():
            poll.register(descriptor, events)
        for descriptor, _ in poll.poll():
            if descriptor == self._signals:
                for number in os.read(descriptor, 256):
                    self._on_signal(number, list(connections.values()))
            elif descriptor in connections:
                self._receive(connections[descriptor])
            elif self._terminal:
                self._terminal.copy(descriptor)

    def _on_signal(self, number: int, connections: list[Connection]) -> None:
        if number == signal.SIGWINCH:
            if self._terminal:
                self._terminal.resize()
            return
        if number in _ENDING:
            self._interrupted_by = number
            if self._terminal:  # A shell would ignore most of these; it is hung up on instead.
                raise InterruptedError(4, f"ended by signal {number}")
        for connection in connections:
            connection.signal(number)

    def _receive(self, connection: Connection) -> None:
        reports = connection.receive()
        if reports is None:
            for number in [each for each, at in self._unfinished.items() if at is connection]:
                self._ended(number, _LOST_STATUS, "the job has ended there")
        for kind, number, status, message in reports or ():
            if kind == tasks.STARTED:
                self._starting = None
                self._note(self._started_note, number, 0)
                if self._terminal:
                    self._terminal.take_over()
            elif kind == tasks.ENDED:
                self._ended(number, status if status >= 0 else 128 - status, message)

    def _ended(self, number: int, status: int, message: str) -> None:
        self._unfinished.pop(number, None)
        if number == self._starting:
            self._starting = None
        self._status = max(self._status, status)
        self._give_terminal_back()
        if message:
            self._say(f"{self._name}: {self._tasks[number][0]}: {message}\n")
        self._note(self._failure_note if status else self._success_note, number, status)

    def _give_terminal_back(self) -> None:
        if self._terminal:
            self._terminal.restore()
            self._terminal = None

    def _note(self, text: str, number: int, status: int) -> None:
        for name, value in (("task", number), ("status", status), ("node", self._tasks[number][0])):
            text = text.replace(f"{{{name}}}", str(value))
        self._say(text, self._notes_go_to)

    def _say(self, text: str, descriptor: int = 2) -> None:
        try:
            if text:
                os.write(descriptor, text.encode(errors="replace"))
        except OSError:
            return  # The tasks matter more than a note about them.


def main() -> None:
    """The one argument is the number of a descriptor that holds the plan."""
    with open(int(sys.argv[1]), "rb") as file:
        plan = marshal.loads(file.read())
    os._exit(_Command(plan).run())
