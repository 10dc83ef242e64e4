"""Starts a job's first process, in a process group of its own."""

import errno
import os
import resource
import signal

from batchyard.keeper.files import LaunchError
from batchyard.protocol import limits as process_limits

Limit = tuple[str, int | None, int | None]
_Rlimit = tuple[int, tuple[int, int]]
# Python ignores these, and an ignored signal would stay ignored in the job.
_IGNORED = (int(signal.SIGPIPE), int(signal.SIGXFSZ))
_OWN_LIMITS: dict[str, tuple[int, int]] = {}


def note_own_limits() -> None:
    _OWN_LIMITS.update({name: (soft, hard) for name, soft, hard in process_limits.current()})


def spawn(
    arguments: list[bytes], environment: dict[bytes, bytes], streams: list[int], limits: list[Limit]
) -> int:
    program = _find(arguments[0], environment[b"PATH"])
    changes = _limits_to_change(limits)
    try:
        try:
            return _start(program, arguments, environment, streams, changes)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # As in a shell, a file without `#!` is a shell script.
            arguments = [b"/bin/sh", program, *arguments[1:]]
            return _start(b"/bin/sh", arguments, environment, streams, changes)
    except OSError as error:
        status = 127 if error.errno == errno.ENOENT else 126
        raise LaunchError("run", program, error.strerror, status) from None


def _find(name: bytes, search_path: bytes) -> bytes:
    if b"/" in name:
        return name
    for directory in search_path.split(b":"):
        candidate = b"%s/%s" % (directory or b".", name)
        if os.access(candidate, os.X_OK) and not os.path.isdir(candidate):
            return candidate
    raise LaunchError("run", name, "it is not on the job's PATH", 127)


def _limits_to_change(limits: list[Limit]) -> list[_Rlimit]:
    changes = []
    for name, soft, hard in limits:
        own = _OWN_LIMITS[name]
        if (soft, hard) == (own[0], None):
            continue
        hard = _lower(hard, own[1])
        soft = _lower(own[0] if soft is None else soft, hard)
        if (soft, hard) != own:
            changes.append((process_limits.number_of(name), (soft, hard)))
    return changes


def _lower(wanted: int | None, ceiling: int) -> int:
    if wanted is None or wanted == resource.RLIM_INFINITY:
        return ceiling
    return wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)


def _start(
    program: bytes,
    arguments: list[bytes],
    environment: dict[bytes, bytes],
    streams: list[int],
    limits: list[_Rlimit],
) -> int:
    if not limits:  # `posix_spawn` is twice as fast as `fork`, but cannot set limits.
        actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)]
        return os.posix_spawn(
            program, arguments, environment, file_actions=actions, setpgroup=0, setsigdef=_IGNORED
        )
    failure_reader, failure_writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            for number in _IGNORED:
                signal.signal(number, signal.SIG_DFL)
            for target, source in enumerate(streams):
                os.dup2(source, target)
            for number, pair in limits:
                resource.setrlimit(number, pair)
            os.execve(program, arguments, environment)
        except BaseException as error:
            os.write(failure_writer, bytes([getattr(error, "errno", None) or errno.EINVAL]))
        finally:
            os._exit(127)
    os.close(failure_writer)
    failure = os.read(failure_reader, 1)
    os.close(failure_reader)
    if failure:
        os.waitpid(pid, 0)
        raise OSError(failure[0], os.strerror(failure[0]))
    return pid
