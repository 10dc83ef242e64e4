"""Sets up one run, and clears up after it."""

import os

from batchyard.keeper import files
from batchyard.keeper.files import Destination, LaunchError, Scratch, Stream
from batchyard.keeper.rlimits import Limit
from batchyard.keeper.spawn import spawn

Order = tuple[
    bytes,
    list[bytes],
    bytes,
    bytes,
    dict[bytes, bytes],
    dict[str, bytes],
    bytes,
    Destination,
    Destination | None,
    int,
    list[Limit],
    bool,
    int | None,
    int,
]
"""The fields of `protocol.nodes.Launch`."""


class Launch:
    def __init__(self, order: Order) -> None:
        (
            self.label,
            self._arguments,
            self._directory,
            self._environment,
            self._variables,
            self._files,
            self._stdin,
            self._stdout,
            self._stderr,
            self._umask,
            self._limits,
            self._private_tmpdir,
            self.time_limit,
            self.kill_delay,
        ) = order
        self._streams: list[Stream] = []
        self._tmpdir = b""
        self._noted_in: Scratch | None = None

    def stage(self, scratch: Scratch) -> None:
        """An error here is the node's fault, and leaves no trace for the job's owner."""
        for name, content in self._files.items():
            scratch.provide(name, content)

    def start(self, scratch: Scratch, account: dict[bytes, bytes]) -> int:
        """Returns the pid of the first process. `account` has `HOME`, `PATH` and the like."""
        environment = self._build_environment(scratch.path, account)
        try:
            os.chdir(self._directory)
        except OSError as error:
            raise LaunchError("enter the directory", self._directory, error.strerror) from None
        os.umask(self._umask)
        self._streams.append(Stream(self._stdout, self.label))
        if self._stderr and self._stderr[:2] != self._stdout[:2]:
            self._streams.append(Stream(self._stderr, self.label))
            if os.path.sameopenfile(*(stream.descriptor for stream in self._streams)):
                os.close(self._streams.pop().descriptor)  # One file is delivered once.
        hidden = [
            name for one in self._streams if one.path != one.final for name in (one.path, one.final)
        ]
        if hidden or self._tmpdir:
            scratch.note_leftovers([self._tmpdir, *hidden])
            self._noted_in = scratch
        try:
            stdin = os.open(self._stdin, os.O_RDONLY | os.O_NOCTTY)
        except OSError as error:
            raise LaunchError("read the input file", self._stdin, error.strerror) from None
        try:
            arguments = [word.replace(files.SCRATCH_GAP, scratch.path) for word in self._arguments]
            streams = [stdin, self._streams[0].descriptor, self._streams[-1].descriptor]
            return spawn(arguments, environment, streams, self._limits)
        finally:
            os.close(stdin)

    def finish(self, message: str, is_last_attempt: bool) -> str:
        """Tell the job's stderr why it ended. Returns the message, with any further trouble."""
        if message and self._streams:
            try:
                line = b"batchyard: job %s: %s\n" % (self.label, message.encode(errors="replace"))
                os.write(self._streams[-1].descriptor, line)
            except OSError:
                pass
        troubles = [stream.finish(is_last_attempt) for stream in self._streams]
        os.chdir("/")
        if self._tmpdir:
            files.remove_temporary_directory(self._tmpdir)
        if self._noted_in:
            self._noted_in.note_leftovers([])
        return "; ".join(filter(None, (message, *troubles)))

    def _build_environment(self, scratch: bytes, account: dict[bytes, bytes]) -> dict[bytes, bytes]:
        environment = account | _unpack(self._environment)
        for name, value in self._variables.items():
            environment[name] = value.replace(files.SCRATCH_GAP, scratch)
        # By this the agent knows the job's processes, should the keeper be killed.
        environment[b"BATCHYARD_SCRATCH"] = scratch
        if self._private_tmpdir:
            os.umask(0o077)
            self._tmpdir = files.make_temporary_directory(self.label)
            environment[b"TMPDIR"] = environment[b"BATCHYARD_TMPDIR"] = self._tmpdir
        return environment


_latest: tuple[bytes, dict[bytes, bytes]] = (b"", {})


def _unpack(packed: bytes) -> dict[bytes, bytes]:
    """The next job usually has the same environment."""
    global _latest
    if packed != _latest[0]:
        entries = (entry.partition(b"=") for entry in packed.split(b"\0"))
        _latest = packed, {name: value for name, _, value in entries if name}
    return _latest[1]
