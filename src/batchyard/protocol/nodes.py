"""What the server and an agent tell each other. Every message is safe to repeat."""

from msgspec import Struct

from batchyard.model.job import Outcome, Owner, RunKey
from batchyard.model.settings import Hardware

Destination = tuple[bytes, bytes, bool, bool]
"""`request.Output`, filled in: path, name in a directory, append, hidden until the end."""


class Ended(Struct, tag=True, array_like=True):
    key: RunKey
    outcome: Outcome


class Hello(Struct, tag=True):
    node: str
    pid: int
    memory_of_runs: str
    """Changes with a reboot or a new spool. While it stays the same, a run that the agent does
    not know was never started, and can safely be sent again."""
    hardware: Hardware
    running: list[RunKey]
    ended: list[Ended]


class Usage(Struct, tag=True, array_like=True):
    samples: list[tuple[RunKey, float, int]]
    """CPU seconds and peak memory so far."""


class Launch(Struct, array_like=True):
    """Handed to the keeper as a tuple, in this order: see `keeper.launch.Order`."""

    label: bytes
    arguments: list[bytes]
    directory: bytes
    environment: bytes
    variables: dict[bytes, bytes]
    """Set over the environment."""
    files: dict[str, bytes]
    stdin: bytes
    stdout: Destination
    stderr: Destination | None
    umask: int
    limits: list[tuple[str, int | None, int | None]]
    private_tmpdir: bool
    time_limit: int | None
    kill_delay: int


class Start(Struct, tag=True, array_like=True):
    key: RunKey
    owner: Owner
    memory_limit: int
    launch: Launch


class Stop(Struct, tag=True, array_like=True):
    key: RunKey
    kill_delay: int
    signal: int | None = None
    """Sent in place of TERM."""
    message: str = "it was cancelled"
    """For the job's stderr."""
    requeue: bool = False
    """It will run again, so output that appears at the end stays hidden."""


class Suspend(Struct, tag=True, array_like=True):
    """Says whether the run should be suspended. Its time limit does not run while it is."""

    key: RunKey
    suspended: bool
    signal: int | None = None
    """The warning, sent in place of TSTP a second before STOP."""


class Signal(Struct, tag=True, array_like=True):
    key: RunKey
    number: int
    script_only: bool


class Forget(Struct, tag=True, array_like=True):
    """The outcome is stored."""

    key: RunKey


class Retire(Struct, tag=True, array_like=True):
    """The node is no longer declared, and has nothing running."""


FromAgent = Ended | Usage
FromServer = Start | Stop | Suspend | Signal | Forget | Retire
