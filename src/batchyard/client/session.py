"""A typed, blocking connection to a server, which rides out a restart."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from msgspec import msgpack

from batchyard.home import Home
from batchyard.model import caps
from batchyard.model.errors import Code, RefusalError, TakenError
from batchyard.model.job import Job
from batchyard.model.references import Reference
from batchyard.model.request import Alteration, Hold, JobRequest
from batchyard.model.reservations import Reservation, ReservationChange, ReservationRequest
from batchyard.model.views import (
    AllocationView,
    Census,
    Details,
    Edit,
    Explanation,
    Key,
    LimitView,
    NodeView,
    Query,
    QueueView,
    Setting,
    Status,
)
from batchyard.protocol import frames, requests

if TYPE_CHECKING:
    from batchyard.model.settings import Settings

_COMMANDS_PER_REQUEST = 1000
_REQUESTS_IN_FLIGHT = 4
_RETRY_SECONDS = 0.02


class UnreachableError(ConnectionError):
    """No server answered in time."""


class Session:
    """The methods are those of `dialects.interface.Api`, and a few for managing an instance.

    A request waits up to `patience` seconds for a server, and is sent again if the connection
    breaks. Each thread has a connection of its own.
    """

    def __init__(self, home: Home, patience: float = 5.0) -> None:
        self.home = home
        self.patience = patience
        self._links: dict[tuple[int, int], frames.Link] = {}

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].socket.close()

    __del__ = close

    def submit(self, request: JobRequest) -> int:
        return cast(int, self._at_the_gate([requests.Submit(_retry_key(), request)])[0][0])

    def submit_many(self, template: JobRequest, commands: Sequence[tuple[bytes, ...]]) -> list[int]:
        """One job for each command. If the template has no name, each takes its program's."""
        batches = [
            requests.Submit(
                _retry_key(), template, list(commands[start : start + _COMMANDS_PER_REQUEST])
            )
            for start in range(0, len(commands), _COMMANDS_PER_REQUEST)
        ]
        return [job for ids in self._at_the_gate(batches) for job in ids]

    def foresee(self, request: JobRequest) -> Explanation:
        return cast(Explanation, self._at_the_gate([requests.Foresee(request)])[0])

    def jobs(self, query: Query) -> list[Job]:
        return cast(list[Job], self._ask(requests.ListJobs(query)))

    def names(self) -> list[tuple[int, str]]:
        return cast(list[tuple[int, str]], self._ask(requests.ListNames()))

    def job(self, reference: Reference, ended_members: bool = False) -> Job:
        return cast(Job, self._ask(requests.GetJob(reference, ended_members)))

    def details(self, job: int) -> Details:
        return cast(Details, self._ask(requests.GetDetails(job)))

    def why(self, reference: Reference) -> Explanation:
        return cast(Explanation, self._ask(requests.Why(reference)))

    def wait(self, reference: Reference, timeout: float | None = None) -> Job:
        return cast(Job, self._ask(requests.Wait(reference, timeout)))

    def cancel(self, reference: Reference) -> None:
        self._ask(requests.Cancel(reference))

    def hold(self, reference: Reference, holds: Hold = Hold.USER) -> None:
        self._ask(requests.SetHold(reference, holds))

    def release(self, reference: Reference, holds: Hold = Hold.USER) -> None:
        self._ask(requests.Release(reference, holds))

    def release_all(self, reference: Reference) -> None:
        """A user's own hold is lifted even if they are then refused the system hold."""
        self.release(reference)
        members = self.job(reference).members
        if any(member.holds and member.ended is None for member in members):
            self.release(reference, Hold.SYSTEM | Hold.OPERATOR)

    def alter(self, reference: Reference, alteration: Alteration) -> None:
        self._ask(requests.Alter(reference, alteration))

    def move(self, reference: Reference, queue: str) -> None:
        self._at_the_gate([requests.Move(reference, queue)])

    def rerun(self, reference: Reference) -> None:
        self._ask(requests.Rerun(reference, _retry_key()))

    def run_now(self, reference: Reference, nodes: tuple[str, ...] = ()) -> None:
        self._ask(requests.RunNow(reference, nodes))

    def swap(self, one: Reference, other: Reference) -> None:
        self._ask(requests.Swap(one, other, _retry_key()))

    def requeue(self, reference: Reference, holds: Hold = Hold.NONE) -> None:
        self._ask(requests.Requeue(reference, holds, _retry_key()))

    def reserve(self, request: ReservationRequest) -> list[Reservation]:
        return cast(list[Reservation], self._ask(requests.Reserve(_retry_key(), request)))

    def change_reservation(self, name: str, change: ReservationChange) -> Reservation:
        return cast(Reservation, self._ask(requests.ChangeReservation(name, change)))

    def release_reservation(self, name: str) -> list[Reservation]:
        return cast(list[Reservation], self._ask(requests.ReleaseReservation(name)))

    def reservations(self, name: str = "", ended_since: float | None = None) -> list[Reservation]:
        return cast(list[Reservation], self._ask(requests.ListReservations(name, ended_since)))

    def allocations(self) -> list[AllocationView]:
        return cast(list[AllocationView], self._ask(requests.ListAllocations()))

    def present_credential(self, token: bytes) -> None:
        """It counts on this thread's connection, which a refusal closes."""
        self._ask(requests.PresentCredential(token))

    def call(self, name: str, payload: bytes) -> bytes:
        return cast(bytes, self._ask(requests.Call(name, payload)))

    def census(self) -> dict[str, Census]:
        return cast(dict[str, Census], self._ask(requests.GetCensus()))

    def setting_values(self, *prefix: str) -> dict[Key, Any]:
        """As `SettingsDraft.values`."""
        return dict(self._ask(requests.GetSettingValues(prefix)))

    def edit_settings(self, edits: Sequence[Edit]) -> list[RefusalError | None]:
        """Each is taken or refused alone, and all are stored together."""
        answers = self._ask(requests.EditSettings(list(edits)))
        return [each and RefusalError(each.message, each.code) for each in answers]

    def queues(self) -> list[QueueView]:
        return cast(list[QueueView], self._ask(requests.ListQueues()))

    def nodes(self) -> list[NodeView]:
        return cast(list[NodeView], self._ask(requests.ListNodes()))

    def limits(self) -> list[LimitView]:
        return cast(list[LimitView], self._ask(requests.ListLimits()))

    def effective_settings(self) -> "Settings":
        from batchyard.model.settings import Settings

        return msgpack.decode(self._ask(requests.GetEffectiveSettings()), type=Settings)

    def status(self) -> Status:
        return cast(Status, self._ask(requests.GetStatus()))

    def settings(self) -> list[Setting]:
        return cast(list[Setting], self._ask(requests.ListSettings()))

    def log_directory(self) -> bytes:
        """The caller's private directory for output that is kept as long as the history."""
        return cast(bytes, self._ask(requests.GetLogDirectory()))

    def declare(self, declaration: requests.Declare) -> list[str]:
        return cast(list[str], self._ask(declaration))

    def reload(self) -> None:
        self._ask(requests.Reload())

    def kill_all(self) -> None:
        self._ask(requests.KillAll())

    def _ask(self, request: requests.Request) -> Any:
        return self._exchange([request])[0]

    def _at_the_gate(self, pending: Sequence[requests.Request]) -> list[Any]:
        """Presents a ticket if a queue asks for one. Retry keys make the second try harmless."""
        try:
            return self._exchange(pending)
        except RefusalError as error:
            if error.code is not Code.NEEDS_CREDENTIAL:
                raise
        from batchyard.protocol.kerberos import make_token  # Few sites need it.

        token = make_token(self._ask(requests.GetCredentialService()))
        return self._exchange([requests.PresentCredential(token), *pending])[1:]

    def _exchange(self, pending: Sequence[requests.Request]) -> list[Any]:
        answers: list[Any] = []
        user = (os.getpid(), threading.get_ident())
        deadline = None
        while len(answers) < len(pending):
            # Taken out while in use, so that an interrupted exchange leaves no stale answer.
            link = self._links.pop(user, None)
            tried = time.monotonic()
            try:
                link = link or self._connect()
                for answer in _pipeline(link, pending[len(answers) :]):
                    answers.append(answer)  # Kept even if a later request must be sent again.
                self._links[user], link = link, None
            except OSError as error:
                now = time.monotonic()
                if deadline is None or now - tried > 1:
                    deadline = now + self.patience
                if now >= deadline or isinstance(error, PermissionError):
                    raise UnreachableError(self._describe(error)) from None
                time.sleep(_RETRY_SECONDS)
            finally:
                if link is not None:
                    link.socket.close()
        return answers

    def _connect(self) -> frames.Link:
        link = frames.Link(self.home.socket)
        link.send(frames.CLIENT + frames.VERSION)
        return link

    def _describe(self, error: OSError) -> str:
        if isinstance(error, PermissionError):
            return f"cannot use the instance in {self.home.path}: {error.strerror}"
        if self.home.is_joined:
            away = f"no agent is running in {self.home.path}; start it with `batchyard up`"
            return self.home.link_state()[1] or away
        from batchyard.instance import control

        with suppress(PermissionError):
            if reason := control.standing_by(self.home):
                return f"the server in {self.home.path} is standing by: {reason}"
        return f"no server is running in {self.home.path}; start it with `batchyard up`"


def _pipeline(link: frames.Link, pending: Sequence[requests.Request]) -> Iterator[Any]:
    for request in pending[:_REQUESTS_IN_FLIGHT]:
        link.send(_encode(request))
    for following, request in enumerate(pending, _REQUESTS_IN_FLIGHT):
        yield _receive(link, request)
        if following < len(pending):
            link.send(_encode(pending[following]))


def _encode(request: requests.Request) -> bytes:
    try:
        payload = msgpack.encode(request)
    except (OverflowError, UnicodeError) as error:
        raise RefusalError(f"the request cannot be sent: {error}") from None
    caps.enforce(len(payload), frames.MAX_REQUEST_BYTES, "the request's size in bytes")
    return payload


def _receive(link: frames.Link, request: requests.Request) -> Any:
    decoder = _decoder(request.answer)
    pieces: list[Any] = []
    while True:
        reply = link.receive()
        kind, body = reply[:1], reply[1:]
        if kind == requests.REFUSAL:
            refused = msgpack.decode(body, type=requests.Refused)
            is_booking = isinstance(request, requests.Reserve | requests.ChangeReservation)
            if is_booking and refused.code in (Code.NO_ROOM, Code.OVER_LIMIT):
                raise TakenError(refused.message, refused.code, refused.earliest)
            raise RefusalError(refused.message, refused.code)
        if kind == requests.ANSWER:
            return pieces or decoder.decode(body)
        pieces += decoder.decode(body)


@cache
def _decoder(answer: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(answer)


def _retry_key() -> bytes:
    """Starts with the time, so that the store's index of keys grows at one end."""
    return time.time_ns().to_bytes(8) + os.urandom(8)
