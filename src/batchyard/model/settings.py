"""An instance's effective settings, after every layer has been merged."""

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


class Settings(Struct, frozen=True, kw_only=True):
    name: str = "batchyard"
    default_queue: str = ""
    managers: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    kill_delay: int = 10
    retention: int = 30 * 86400
    queues: dict[str, QueueSettings] = {}
    nodes: dict[str, NodeSettings] = {}

    def queue(self, name: str) -> QueueSettings:
        """A queue that was removed still runs the jobs that it holds."""
        return self.queues.get(name) or QueueSettings()
