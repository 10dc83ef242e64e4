"""Each daemon holds a lock for as long as it lives, so the kernel says which are running."""

import fcntl
import os
import struct

_FLOCK = struct.Struct("hhqqi")


def acquire(path: str) -> bool:
    """Held until this process ends. Its children do not inherit it."""
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return False
    return True


def holder(path: str) -> int | None:
    """The pid, or zero if it is in another pid namespace. Never ask about your own lock."""
    try:
        with open(path, "rb") as file:
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0).ljust(64, b"\0")
            kind, _, _, _, pid = _FLOCK.unpack_from(fcntl.fcntl(file, fcntl.F_GETLK, question))
    except FileNotFoundError:
        return None
    return None if kind == fcntl.F_UNLCK else max(int(pid), 0)
