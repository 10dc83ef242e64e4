"""An instance's effective settings, after every layer has been merged."""

from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

from batchyard.model.expressions import NodeFacts


class Hardware(Struct, frozen=True):
    """What an agent detects."""

    host: str
    arch: str
    system: str
    cpus: int
    memory: int


class NodeSettings(Struct, frozen=True):
    name: str
    cpus: int
    memory: int
    resources: dict[str, int] = {}
    features: tuple[str, ...] = ()
    hardware: Hardware | None = None
    """`None` until its agent has reported."""

    def facts(self) -> NodeFacts:
        hardware = self.hardware or Hardware(self.name, "", "", 0, 0)
        words = {
            "name": (self.name, hardware.host, hardware.host.partition(".")[0]),
            "feature": self.features,
            "arch": (hardware.arch,),
            "system": (hardware.system,),
        }
        folded = {fact: frozenset(map(str.lower, values)) for fact, values in words.items()}
        return {**folded, "cpus": self.cpus, "memory": self.memory}


class QueueSettings(Struct, frozen=True):
    priority: int = 0
    enabled: bool = True
    """Whether it admits jobs."""
    started: bool = True
    """Whether its jobs may start."""
    default_time: int | None = None
    max_time: int | None = None
    nodes: tuple[str, ...] = ()
    backfill_depth: int | None = None
    """Its own number of promises, besides the server's. `None` shares the server's."""
    preempts: bool = False
    """Whether its jobs may preempt those of queues with a lower priority."""


class Scheduling(Struct, frozen=True, kw_only=True):
    """Members go in the order of submission, after each has been moved back or forward in time."""

    backfill_depth: int = 1
    short_first: int = 36 * 3600
    """The most that a job is moved back for its predicted size."""
    wide_first: int = 0
    """How far a job that takes the whole cluster is moved forward."""
    fair_share: int = 16 * 3600
    """How far the jobs of someone who had all of the recent usage are moved back."""
    half_life: int = 7 * 86400
    gpu_weight: int = 8
    """How many CPUs a GPU counts as."""
    user_weight: int = 2
    group_weight: int = 1
    account_weight: int = 1


UNLIMITED_DEPTH = 10_000
POLICIES = {
    "default": Scheduling(),
    "fcfs": Scheduling(backfill_depth=0, short_first=0, fair_share=0),
    "easy": Scheduling(backfill_depth=1, short_first=0, fair_share=0),
    "conservative": Scheduling(backfill_depth=UNLIMITED_DEPTH, short_first=0, fair_share=0),
}


class Preemption(Struct, frozen=True):
    methods: tuple[Literal["suspend", "requeue"], ...] = ("suspend", "requeue")
    """Tried in this order."""
    signal: int | None = None
    """The warning. By default TSTP before a suspension, and TERM before a requeue."""
    grace: int = 10
    """Seconds from the warning to the KILL of a job that is requeued."""


class Counts(StrEnum):
    RUNNING = auto()
    QUEUED = auto()
    """Those that wait, held or not."""
    UNFINISHED = auto()


class Excess(StrEnum):
    WAIT = auto()
    REFUSE = auto()
    LAST = auto()
    """It may start, after everything in its queue that is within its limits."""
    PREEMPTIBLE = auto()
    """As `LAST`, and jobs that are within their limits may preempt those that charge it."""


TOKENS = "tokens"


class LimitSettings(Struct, frozen=True, kw_only=True):
    """A capped counter that jobs charge."""

    max: int
    resource: str = "jobs"
    """`jobs`, `cpus`, `memory`, `nodes`, a resource of nodes, or `tokens` (only if asked for)."""
    counts: Counts = Counts.RUNNING
    excess: Excess = Excess.WAIT
    per: tuple[Literal["user", "group", "queue", "account"], ...] = ()
    """Makes it a template, with a counter for each."""
    overrides: dict[str, int] = {}
    """Other maxima, for named instances of a template."""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    """Its scope: a job must be in each of these four that is not empty."""


_REMOVED_QUEUE = QueueSettings()


class Settings(Struct, frozen=True, kw_only=True):
    name: str = "batchyard"
    default_queue: str = ""
    managers: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    kill_delay: int = 10
    retention: int = 30 * 86400
    queues: dict[str, QueueSettings] = {}
    nodes: dict[str, NodeSettings] = {}
    scheduling: Scheduling = Scheduling()
    preemption: Preemption = Preemption()
    limits: dict[str, LimitSettings] = {}

    def queue(self, name: str) -> QueueSettings:
        """A queue that was removed still runs the jobs that it holds."""
        return self.queues.get(name, _REMOVED_QUEUE)
