"""What a user asks for. Every dialect translates to a `JobRequest`.

These records are stored by field position: add a field at the end, with a default.
"""

from enum import IntFlag, StrEnum, auto

from msgspec import Struct

from batchyard.model.expressions import Expression
from batchyard.model.indices import Indices

GPU = "gpu"
INFINITY = -1
"""A process limit that limits nothing."""


class Chunk(Struct, frozen=True, array_like=True, gc=False):
    """`count` alike pieces, each of which comes from one node."""

    count: int = 1
    cpus: int = 1
    memory: int = 0
    """Bytes. Zero asks for none, and none is enforced."""
    tasks: int = 1
    """MPI slots: the lines that one piece adds to a host file."""
    resources: tuple[tuple[str, int], ...] = ()
    """Other counted resources of a node, such as `GPU`."""
    requirement: Expression | None = None


class Spread(StrEnum):
    FREE = auto()
    PACK = auto()
    """All chunks on one node."""
    SCATTER = auto()
    """No two chunks on one node."""


class Shape(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """All that placement depends on: a request without its wall time."""

    chunks: tuple[Chunk, ...] = (Chunk(),)
    spread: Spread = Spread.FREE
    exclusive: bool = False
    """Takes whole nodes."""
    memory_per_node: int = 0
    resources_per_node: tuple[tuple[str, int], ...] = ()
    """Like `memory_per_node`, taken once on each node used, on top of what its chunks take."""
    requirement: Expression | None = None
    """What every node must be like."""

    @property
    def chunk_count(self) -> int:
        return sum(chunk.count for chunk in self.chunks)

    @property
    def cpus(self) -> int:
        return sum(chunk.count * chunk.cpus for chunk in self.chunks)

    @property
    def tasks(self) -> int:
        return sum(chunk.count * chunk.tasks for chunk in self.chunks)

    @property
    def fewest_nodes(self) -> int:
        return self.chunk_count if self.spread is Spread.SCATTER else 1

    @property
    def memory(self) -> int:
        chunks = sum(chunk.count * chunk.memory for chunk in self.chunks)
        return chunks + self.memory_per_node * self.fewest_nodes

    def total(self, resource: str) -> int:
        chunks = sum(chunk.count * dict(chunk.resources).get(resource, 0) for chunk in self.chunks)
        return chunks + dict(self.resources_per_node).get(resource, 0) * self.fewest_nodes


class Demand(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """What the scheduler needs to know. Alike members share one of these in memory."""

    shape: Shape = Shape()
    queue: str = ""
    """Empty asks for the default queue."""
    time_limit: int | None = None
    """Seconds. `None` takes the queue's default, which may be no limit."""
    account: str = ""
    priority: int = 0
    """Higher goes first, among its owner's jobs only."""
    tokens: tuple[tuple[str, int], ...] = ()
    """What it asks of limits that count only the jobs that ask, such as licences."""


class Output(Struct, frozen=True, array_like=True):
    path: bytes
    """A template (see `templates`), relative to the program's directory."""
    chosen: bool = True
    """False for a dialect's default, which `batchyard run` replaces."""
    append: bool = False
    hidden_until_end: bool = False
    name_in_directory: bytes = b""
    """A template for the file to write if `path` is a directory or ends in a slash."""


class ProcessLimit(Struct, frozen=True, array_like=True):
    """An rlimit. `None` leaves the node's value; both are lowered to what the node allows."""

    name: str
    """The kernel's name without `RLIMIT_`, such as `STACK`."""
    soft: int | None = None
    hard: int | None = None


class Program(Struct, frozen=True, array_like=True):
    """How to start a step. It stays in the store until the step starts."""

    arguments: tuple[bytes, ...]
    """Templates. `templates.SCRIPT` stands for the node's copy of the job's script."""
    directory: bytes
    """A template for an absolute path."""
    stdout: Output
    stderr: Output | None = None
    """`None` joins it to stdout."""
    stdin: bytes = b"/dev/null"
    umask: int = 0o022
    limits: tuple[ProcessLimit, ...] = ()
    private_tmpdir: bool = False
    """Gives the run a `TMPDIR` of its own, removed at the end."""
    attributes: dict[str, str] = {}
    """The dialect's own record, for its listings and job variables. Anyone may read it."""
    notes: tuple[str, ...] = ()
    """Directives that were accepted and mean nothing here."""
    variables: dict[bytes, bytes] = {}
    """Templates, set over the step's environment. As private as the arguments."""


class Hold(IntFlag):
    NONE = 0
    USER = auto()
    SYSTEM = auto()
    """Only an operator or a manager lifts it."""


class Step(Struct, frozen=True, array_like=True):
    program: Program
    demand: Demand = Demand()
    environment: bytes = b""
    """From `text.pack_environment`. The node adds the account's `HOME`, `USER` and the like."""
    name: str = ""
    holds: Hold = Hold.NONE
    start_after: float | None = None
    dependency: Expression | None = None
    wait_if_dependency_fails: bool = False
    """Stays queued until cancelled, rather than ending as not run."""
    rerun: bool | None = None
    """Whether it may start again from the top. If it does not say, preemption may do that."""


class ArrayRequest(Struct, frozen=True, array_like=True):
    indices: Indices
    max_running: int | None = None


class JobRequest(Struct, frozen=True, array_like=True):
    name: str
    steps: tuple[Step, ...]
    script: bytes | None = None
    array: ArrayRequest | None = None
    """An array repeats the job's only step."""
    dialect: str = ""
    """Whose job variables the job gets. The engine never looks at it."""
    wait_if_too_big: bool = False
    """Stays queued, with the reason, if no node could ever run it; else it is refused."""
    unknown_dependency_is_false: bool = False
    """Otherwise a dependency on a job that nobody remembers is refused."""
