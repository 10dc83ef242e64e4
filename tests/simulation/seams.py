"""All that is replaced while seeds run: the clock, the disk, accounts, and other processes."""

import asyncio
import grp
import logging
import pwd
import sqlite3
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

from simulation import machines
from simulation.clock import Killed
from simulation.sites import USERS

from batchyard.etc import reading
from batchyard.settings.files import SettingsFile
from batchyard.store import schema, sqlite, store

_UIDS = {"root": 0, **USERS}
_NAMES = {uid: name for name, uid in _UIDS.items()}
_running = asyncio.get_running_loop


@cache
def disk():
    """It outlasts servers and seeds, so that statements are prepared only once."""
    connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=256)
    schema.build(connection, schema.MIGRATIONS)
    return connection


def reset_disk(facts):
    for (table,) in (
        disk().execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
    ):
        disk().execute(f"DELETE FROM {table}")
    disk().executemany("INSERT INTO facts VALUES (?, ?)", facts)


class Database(sqlite.Sqlite):
    def __init__(self, path=""):
        self._connection = disk()

    @contextmanager
    def transaction(self):
        process = _running()
        if not process.is_alive:
            raise Killed
        self._connection.execute("BEGIN")
        with self._connection:
            yield
            process.world.faults.before_commit()

    def close(self):
        """The next server finds what was committed."""


class Store(store.Store):
    def commit(self, changes, submissions, facts, now):
        super().commit(changes, submissions, facts, now)
        world = _running().world
        world.checker.committed(changes, facts, now)
        world.faults.after_commit()


class Tracebacks(logging.Handler):
    """The daemons survive most of their own errors, which must still fail the seed."""

    def emit(self, entry):
        _running().world.note("log", entry.getMessage())
        if entry.exc_info:
            _running().clock.failure = entry.exc_info[1]


async def _detect(*arguments):
    return _running().machine.hardware


async def _run_hook(*arguments):
    await asyncio.sleep(_running().world.random.choice([0.001, 0.2]))
    return ""


def _account(name):
    return pwd.struct_passwd((name, "", _UIDS[name], _UIDS[name], "", f"/home/{name}", "/bin/sh"))


def _processes_of_the_job():
    return [program.pid] if (program := _running().program) else []


@contextmanager
def in_place(clock_of):
    """`clock_of` gives the clock of the seed that is running."""
    replacements = {
        "time.time": lambda: clock_of().now,
        "time.monotonic": lambda: clock_of().now - 1_799_999_000,
        "os.geteuid": lambda: 0,
        "os.kill": lambda pid, number: _running().world.pids[abs(pid)].receive(number),
        "os.getgrouplist": lambda name, gid: [gid],
        "pwd.getpwnam": _account,
        "pwd.getpwuid": lambda uid: _account(_NAMES[uid]),
        "grp.getgrgid": lambda gid: grp.struct_group((_NAMES[gid], "", gid, [])),
        "batchyard.store.store.Sqlite": Database,
        "batchyard.server.core.Store": Store,
        "batchyard.server.server.Mailer": lambda core: None,
        "batchyard.agent.agent.Spool": lambda path: _running().machine,
        "batchyard.agent.agent.Pool": machines.Pool,
        "batchyard.agent.confinement.Cgroups": machines.no_cgroups,
        "batchyard.agent.hardware.detect": _detect,
        "batchyard.agent.hooks.Hooks._execute": _run_hook,
        "batchyard.agent.strays.sweep": machines.sweep,
        "batchyard.agent.strays.clear_up_files": lambda *_, **__: None,
        "batchyard.agent.usage._measure": lambda keeper: (0.0, 0.0, {}),
        "batchyard.keeper.record.read": machines.read_record,
        "batchyard.keeper.deadlines._everyone": _processes_of_the_job,
        # A set of connections would otherwise be in the order of their addresses.
        "batchyard.protocol.channel.Channel.__hash__": lambda channel: 0,
        # These three only save time.
        "batchyard.agent.agent._WATCH_SECONDS": 2.0,
        "batchyard.server.core.SettingsFile": cache(SettingsFile),
        "batchyard.etc.reading.translate": cache(reading.translate),
    }
    log = logging.getLogger("batchyard")
    with ExitStack() as stack:
        for target, replacement in replacements.items():
            stack.enter_context(patch(target, replacement))
        stack.enter_context(patch.multiple(log, handlers=[Tracebacks()], propagate=False))
        yield
