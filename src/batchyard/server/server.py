"""Listens on the instance's socket, and tells callers apart by what the kernel says of them."""

import asyncio
import gc
import logging
import os
import signal
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from batchyard import accounts
from batchyard.home import Home
from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import Owner
from batchyard.protocol import frames, nodes
from batchyard.protocol.channel import Allowance, Channel
from batchyard.protocol.reading import read_as
from batchyard.protocol.serving import in_background, serve_at
from batchyard.server import clients, licences, relayed, site_files
from batchyard.server.accounting import Accounting
from batchyard.server.attendance import Attendance
from batchyard.server.cluster import Cluster
from batchyard.server.conversation import Conversation
from batchyard.server.core import Core
from batchyard.server.devices import Devices
from batchyard.server.hooks import Hooks
from batchyard.server.mail import Mailer
from batchyard.server.overview import Overviews
from batchyard.server.peers import Peers
from batchyard.server.peers_lenders import watch_for_recalls
from batchyard.server.permissions import Principal
from batchyard.server.reports import Reports
from batchyard.server.service import Service
from batchyard.server.task_groups import TaskGroups
from batchyard.server.upkeep import Upkeep
from batchyard.server.visitors import GUEST_UID, GuestService
from batchyard.server.waiters import Waiters

if TYPE_CHECKING:
    from batchyard.store.lead import Lead

_ACCOUNT_CACHE_SECONDS = 10.0

log = logging.getLogger(__name__)


class Server:
    def __init__(self, home: Home, paused: bool, lead: "Lead | None" = None) -> None:
        self._core = Core(home, paused, lead)
        site_files.read_at_start(self._core)
        self._agents = Attendance(self._core)
        TaskGroups(self._core)
        Overviews(self._core)
        Hooks(self._core, self._agents)
        watch_for_recalls(self._core, self._agents)
        self._waiters = Waiters()
        self._core.after_commit.append(self._waiters.wake)
        self._accounting = Accounting(self._core)
        self._mailer = Mailer(self._core)
        self._devices = Devices(self._core, self._agents, self._mailer)
        self._licences = licences.Poller(self._core)
        self._loop = asyncio.get_running_loop()
        self.cluster = Cluster(self._core, self._agents, self._serve_visitor)
        self._peers = Peers(self._core, self.cluster)
        self._allowances = defaultdict[int, Allowance](Allowance)
        self._principals: dict[tuple[int, int], Principal] = {}

    async def serve(self, on_ready: Callable[[], None]) -> None:
        core, done = self._core, self._core.fatal
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._finish)
        self._loop.add_signal_handler(
            signal.SIGHUP, lambda: in_background(site_files.reload_quietly(core))
        )
        server = await serve_at(core.home.socket, 0o666 if core.shared else 0o600, self._accept)
        self.cluster.open_at_start()
        upkeep = asyncio.create_task(Upkeep(core).run())
        upkeep.add_done_callback(lambda _: self._finish())
        in_background(site_files.follow_the_clock(core))
        in_background(Reports(core).sweep())
        core.request_turn()
        on_ready()
        gc.freeze()
        await done
        upkeep.cancel()
        server.close()
        self.cluster.close()
        self._peers.close()
        core.close()
        self._accounting.flush()
        with suppress(FileNotFoundError):
            os.unlink(core.home.socket)
        self._mailer.close()
        self._licences.close()

    def _finish(self) -> None:
        if not self._core.fatal.done():
            self._core.fatal.set_result(None)

    def _accept(self) -> Channel:
        channels = self._core.channels
        channel = Channel(
            lambda first: self._greet(channel, first), lambda: channels.discard(channel)
        )
        channels.add(channel)
        if self._core.shared:
            channel.on_open = self._ration
        return channel

    def _ration(self, channel: Channel) -> None:
        assert channel.transport
        _, uid, _ = frames.peer(channel.transport.get_extra_info("socket"))
        if uid != os.geteuid():
            channel.draw_on(self._allowances[uid])

    def _greet(self, channel: Channel, first: bytes) -> None:
        assert channel.transport
        _, uid, gid = frames.peer(channel.transport.get_extra_info("socket"))
        kind, version, rest = first[:1], first[1:2], first[2:]
        own = uid == os.geteuid()
        on_close: Callable[[], object]
        if kind == frames.AGENT and own and version == frames.VERSION:
            try:
                hello = read_as(rest, nodes.Hello)
            except RefusalError as error:
                log.error("the greeting of an agent is refused: %s", error)
                channel.abort()
                return
            if hello.node in self._core.layers.of_other_servers:
                channel.abort()
                return
            on_close = self._agents.connect(channel, hello)
        elif kind in (frames.CLIENT, frames.RELAY) and (own or self._core.shared):
            conversation = Conversation(self._core, channel)

            async def talk() -> None:
                await self._talk(conversation, await self._principal(uid, gid), kind, version, rest)

            on_close = self._loop.create_task(talk()).cancel
        else:
            channel.abort()
            return
        channel.on_close = partial(self._closed, channel, on_close)

    def _serve_visitor(self, channel: Channel, who: Principal | RefusalError, first: bytes) -> None:
        """A caller on another host, whose agent has said who it is."""
        kind, version, rest = first[:1], first[1:2], first[2:]
        if kind not in (frames.CLIENT, frames.RELAY):
            channel.abort()
            return
        conversation = Conversation(self._core, channel)
        if isinstance(who, RefusalError):
            _refuse(conversation, kind, who)
            return
        talk = self._loop.create_task(self._talk(conversation, who, kind, version, rest))
        earlier = channel.on_close
        channel.on_close = partial(self._closed, channel, lambda: (talk.cancel(), earlier()))

    def _closed(self, channel: Channel, on_close: Callable[[], object]) -> None:
        self._core.channels.discard(channel)
        # Breaks the cycles through the callbacks, so that the connection is freed at once.
        channel.on_frame, channel.on_close = lambda _: None, lambda: None
        on_close()

    async def _talk(
        self, conversation: Conversation, who: Principal, kind: bytes, version: bytes, rest: bytes
    ) -> None:
        key, request = rest[: relayed.KEY_BYTES], rest[relayed.KEY_BYTES :]
        serving = GuestService if who.owner.uid == GUEST_UID else Service
        service = serving(self._core, self._agents, self._waiters, who, key)
        try:
            if version != frames.VERSION:
                raise RefusalError(
                    "the server is of another release; run `batchyard down`, then `up`"
                )
            if kind == frames.CLIENT:
                await clients.serve_client(conversation, service)
            else:
                await relayed.serve_relay(conversation, service, request)
        except Exception as error:
            if not isinstance(error, RefusalError):
                if self._core.fatal.done():
                    return  # The loop goes round once more with the store closed; nothing is sent.
                log.exception("a request from %s failed", who.owner.user)
                cause = f"the server failed ({type(error).__name__}); see its log"
                error = RefusalError(cause, Code.UNAVAILABLE)
            _refuse(conversation, kind, error)

    async def _principal(self, uid: int, gid: int) -> Principal:
        """Remembered briefly, since the name service can be slow."""
        if (uid, gid) not in self._principals:
            await accounts.until_known(uid, gid)
        if (principal := self._principals.get((uid, gid))) is None:
            name, directory, shell = accounts.user_entry(uid)
            owner = Owner(name, uid, accounts.group_name(gid), gid)
            principal = self._principals[uid, gid] = Principal(owner, directory, shell)
            self._loop.call_later(_ACCOUNT_CACHE_SECONDS, self._principals.pop, (uid, gid))
        return principal


def _refuse(conversation: Conversation, kind: bytes, error: RefusalError) -> None:
    for reply in [clients.refusal(error)] if kind == frames.CLIENT else relayed.refusal(error):
        conversation.send(reply)
