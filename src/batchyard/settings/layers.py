"""Merges the layers, each over the last: defaults, detected hardware, the file, stored changes."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from batchyard.home import Home, host_name
from batchyard.model.errors import suggestion
from batchyard.model.quantities import format_duration, format_size, parse_size
from batchyard.model.request import GPU
from batchyard.model.settings import (
    POLICIES,
    TOKENS,
    Counts,
    Excess,
    Hardware,
    LimitSettings,
    NodeSettings,
    Preemption,
    QueueSettings,
    Scheduling,
    Settings,
)
from batchyard.model.views import Setting
from batchyard.settings.files import SettingsFile
from batchyard.settings.keys import Layer, SettingError, read_value

DEFAULT_QUEUE = "workq"
# What going over a limit may mean, by what the limit counts. The first is the default.
_EXCESSES = {
    Counts.RUNNING: (Excess.WAIT, Excess.LAST, Excess.PREEMPTIBLE),
    Counts.QUEUED: (Excess.REFUSE, Excess.WAIT),
    Counts.UNFINISHED: (Excess.REFUSE,),
}


@dataclass(frozen=True)
class Layers:
    file: SettingsFile
    stored: Layer = field(default_factory=dict)
    detected: dict[str, Hardware] = field(default_factory=dict)

    def resolve(self) -> Settings:
        """Checked as a whole."""
        tree: dict[str, Any] = defaultdict(dict)
        try:
            for _, layer in self._layers():
                for key, value in layer.items():
                    table = tree
                    for part in key[:-1]:
                        table = table.setdefault(part, {})
                    if (read := read_value(key, value)) == {}:
                        table.setdefault(key[-1], {})
                    else:
                        table[key[-1]] = read
            settings = Settings(
                **tree["server"],
                **tree["history"],
                queues={name: QueueSettings(**table) for name, table in tree["queues"].items()},
                nodes=self._nodes(tree["local"], tree["nodes"]),
                scheduling=_scheduling(**tree["scheduling"]),
                preemption=Preemption(**tree["preemption"]),
                limits={name: read_limit(name, table) for name, table in tree["limits"].items()},
            )
            check_references(settings)
        except SettingError as error:
            raise (error if error.key in self.stored else self.file.locate(error)) from None
        return settings

    def describe(self) -> list[Setting]:
        values: dict[str, list[tuple[str, str]]] = {}
        for source, layer in self._layers():
            for key, value in layer.items():
                values.setdefault(".".join(key), []).insert(0, (json.dumps(value), source))
        return [Setting(key, *found[0], found[1:]) for key, found in sorted(values.items())]

    def warnings(self, settings: Settings) -> list[str]:
        """Nodes and queues that are named and do not exist. No error: `up` may yet make them."""
        named = {key[1] for key in self.file.layer if key[0] == "nodes" and len(key) > 1}
        named.update(name for queue in settings.queues.values() for name in queue.nodes)
        unknown = [f"node {name}" for name in sorted(named - settings.nodes.keys())]
        queues = {name for limit in settings.limits.values() for name in limit.queues}
        unknown += [f"queue {name}" for name in sorted(queues - settings.queues.keys())]
        return [f"the settings name a {each}, which does not exist" for each in unknown]

    def _layers(self) -> list[tuple[str, Layer]]:
        host, defaults = host_name(), Settings()
        first_queue = next((key[1] for key in self.stored if key[0] == "queues"), DEFAULT_QUEUE)
        default: Layer = {
            ("server", "name"): host if host[0].isalpha() else defaults.name,
            ("server", "default_queue"): first_queue,
            ("server", "kill_delay"): format_duration(defaults.kill_delay),
            ("scheduling", "policy"): "default",
            ("history", "retention"): format_duration(defaults.retention),
        }
        if ("queues", first_queue) not in self.stored:
            default["queues", first_queue] = {}
        detected: Layer = {}
        if hardware := next(iter(self.detected.values()), None):
            detected = {
                ("local", "cpus"): hardware.cpus,
                ("local", "memory"): spell(hardware.memory),
            }
        return [
            ("default", default),
            ("detected", detected),
            (self.file.path, self.file.layer),
            ("stored", self.stored),
        ]

    def _nodes(self, local: dict[str, Any], tables: dict[str, Any]) -> dict[str, NodeSettings]:
        count = local.get("nodes")
        names = [f"node{number + 1}" for number in range(count)] if count else [host_name()]
        nodes = {}
        for name in names:
            table = tables.get(name, {})
            gpus = {GPU: local["gpus"]} if local.get("gpus") else {}
            nodes[name] = NodeSettings(
                name,
                cpus=table.get("cpus", local.get("cpus", 0)),
                memory=table.get("memory", local.get("memory", 0)),
                resources=gpus | table.get("resources", {}),
                features=table.get("features", ()),
                hardware=self.detected.get(name),
            )
        return nodes


def spell(size: int) -> str:
    """A size as a setting: short where that loses nothing."""
    short = format_size(size)
    return short if parse_size(short) == size else f"{size}B"


def describe_offline(home: Home) -> list[Setting]:
    """What is known with no server: the defaults and the file."""
    return Layers(SettingsFile(home.settings_file)).describe()


def _scheduling(policy: str, **overrides: int) -> Scheduling:
    return replace(POLICIES[policy], **overrides)


def read_limit(name: str, table: dict[str, Any]) -> LimitSettings:
    if "max" not in table:
        raise SettingError(("limits", name), "it needs a max")
    counts = table.get("counts", Counts.RUNNING)
    allowed = _EXCESSES[counts]
    table.setdefault("excess", allowed[0])
    limit = LimitSettings(**table)
    if limit.excess not in allowed:
        cause = f"a limit that counts {counts} jobs can say only: {', '.join(allowed)}"
        raise SettingError(("limits", name, "excess"), cause)
    if limit.overrides and not limit.per:
        raise SettingError(("limits", name, "overrides"), "overrides need `per`")
    return limit


def check_references(settings: Settings) -> None:
    if (name := settings.default_queue) not in settings.queues:
        cause = f"there is no queue {name}{suggestion(name, settings.queues)}"
        raise SettingError(("server", "default_queue"), cause)
    for name, queue in settings.queues.items():
        if queue.default_time and queue.max_time and queue.default_time > queue.max_time:
            raise SettingError(("queues", name, "default_time"), "it is more than max_time")
    of_nodes = (name for node in settings.nodes.values() for name in node.resources)
    resources = {"jobs", "cpus", "memory", "nodes", TOKENS, GPU, *of_nodes}
    for name, limit in settings.limits.items():
        if limit.resource not in resources:
            cause = f"there is no resource {limit.resource}{suggestion(limit.resource, resources)}"
            raise SettingError(("limits", name, "resource"), cause)
        if limit.resource == TOKENS and name in resources:
            cause = f"{name} is a resource, so a limit on tokens needs another name"
            raise SettingError(("limits", name, "resource"), cause)
