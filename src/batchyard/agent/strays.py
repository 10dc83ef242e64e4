"""Ends the processes of a run whose keeper was killed."""

import os
import time
from contextlib import suppress

import psutil

_ROUND_SECONDS = 0.02


def sweep(scratch: str, session: int | None) -> None:
    """Blocks until they are gone.

    They are known by the scratch path in their environment or, if the keeper was seen to die
    just now (so that its number cannot have been used again), by being in its session.
    """
    while strays := _find(scratch, session):
        killed = 0
        for process in strays:
            with suppress(psutil.Error):
                process.kill()
                killed += 1
        if not killed:
            return
        time.sleep(_ROUND_SECONDS)


def _find(scratch: str, session: int | None) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, ProcessLookupError):
            process = psutil.Process(pid)
            if process not in found and process.status() != psutil.STATUS_ZOMBIE:
                in_session = os.getsid(pid) == session
                if in_session or process.environ().get("BATCHYARD_SCRATCH") == scratch:
                    found |= {process, *process.children(recursive=True)}
    return found
