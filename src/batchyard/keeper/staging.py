"""Copies a job's files in and out, in a child of the keeper that can be stopped like the job."""

import os

from batchyard.keeper import files
from batchyard.protocol.signals import signal

Copy = tuple[bytes, bytes, bytes, bool]
"""As `protocol.nodes.Copy`."""

LONGEST_STAGE_OUT_SECONDS = 3600
_MOST_REPORT_BYTES = 65536


class Copier:
    def __init__(self, copies: list[Copy], inward: bool, environment: dict[bytes, bytes]) -> None:
        self._report = os.memfd_create("report")
        self.pid = os.fork()
        if self.pid:
            return
        status = 1
        try:
            os.dup2(self._report, 1)
            os.closerange(3, 2**20)  # The agent knows a keeper's death by its socket closing.
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            status = _copy_all(copies, inward, environment)
        finally:
            os._exit(status)

    def results(self) -> tuple[list[bytes], str]:
        """Once it has exited: the paths that staging in has made, and what went wrong."""
        entries = os.pread(self._report, _MOST_REPORT_BYTES, 0).split(b"\0")[:-1]
        os.close(self._report)
        made = [entry[1:] for entry in entries if entry[:1] == b"+"]
        troubles = [entry[1:].decode(errors="replace") for entry in entries if entry[:1] == b"!"]
        return made, "; ".join(troubles)


def may_hold_results(path: bytes, outward: list[Copy]) -> bool:
    """Whether staging out has put anything there. Another host may share the file system."""
    from fnmatch import fnmatch  # Few jobs come here.

    path = os.path.realpath(path)
    for near, _, far, _ in outward:
        target, name = os.path.realpath(far), os.path.basename(near.rstrip(b"/"))
        if os.path.commonpath([path, target]) == path:
            return True
        if os.path.commonpath([path, target]) == target:
            first = os.path.relpath(path, target).partition(b"/")[0]
            if name in (first, b".") or fnmatch(first, name):
                return True
    return False


def _copy_all(copies: list[Copy], inward: bool, environment: dict[bytes, bytes]) -> int:
    status = 0
    for near, host, far, is_shared in copies:
        there = b"%s:%s" % (host, far) if host else far
        source, target = (there, near) if inward else (near, there)
        is_new = inward and not is_shared and not os.path.lexists(near)
        cause = _copy(source, target, bool(host), inward, environment)
        if is_new and os.path.lexists(near):
            os.write(1, b"+%s\0" % os.path.join(os.getcwdb(), near))
        if cause:
            error = files.LaunchError("stage in" if inward else "stage out", source, cause)
            os.write(1, b"!%s\0" % str(error).encode(errors="replace"))
            status = 1
            if inward:
                break
    return status


def _copy(
    source: bytes, target: bytes, is_remote: bool, inward: bool, environment: dict[bytes, bytes]
) -> str:
    """Returns why it failed, if it did."""
    # Only this child loads these: they would double the size of every keeper.
    import glob
    import subprocess

    sources = [source]
    if not (is_remote and inward):
        sources = sources if os.path.lexists(source) else sorted(glob.glob(source))
        if not sources:
            return os.strerror(2)
    if not is_remote:
        sources = [each for each in sources if not _is_in_place(each, target)]
    elif inward:  # A relative path with a colon would be taken for a host's.
        target = os.path.join(b".", target)
    else:
        sources = [os.path.join(b".", each) for each in sources]
    if not sources:
        return ""
    program = [b"scp", b"-B", b"-r", b"-p"] if is_remote else [b"cp", b"-R", b"-H", b"-p"]
    try:
        done = subprocess.run(
            [*program, b"--", *sources, target], env=environment, input=b"", capture_output=True
        )
    except OSError as error:
        return f"cannot run {program[0].decode()}: {error.strerror}"
    said = done.stderr.decode(errors="replace").replace("\0", "").strip().partition("\n")[0]
    return (
        (said[:300] or f"the copy ended with status {done.returncode}") if done.returncode else ""
    )


def _is_in_place(source: bytes, target: bytes) -> bool:
    """As where the node and the other host share a file system."""
    within = os.path.join(target, os.path.basename(source.rstrip(b"/")))
    paths = [path for path in (target, within) if os.path.exists(path)]
    return os.path.exists(source) and any(os.path.samefile(source, path) for path in paths)
