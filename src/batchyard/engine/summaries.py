"""The nodes and queues as users see them."""

from collections import Counter

from batchyard.engine.engine import Engine
from batchyard.model.job import Share, State
from batchyard.model.settings import NodeSettings
from batchyard.model.views import NodeView, QueueView


def node_views(engine: Engine) -> list[NodeView]:
    declared = engine.settings.nodes
    held: dict[str, list[tuple[int, Share]]] = {name: [] for name in declared}
    for member, run in engine.running.items():
        for share in run.shares:
            held.setdefault(share.node, []).append((member.job, share))
    views = []
    for name, shares in held.items():
        node = declared.get(name) or NodeSettings(name, 0, 0)
        cpus = sum(share.cpus for _, share in shares)
        resources: Counter[str] = Counter()
        for _, share in shares:
            resources.update(dict(share.resources))
        if name not in engine.nodes_up:
            state = "down"
        elif name not in declared:
            state = "draining"
        else:
            state = "idle" if not shares else "mixed" if cpus < node.cpus else "full"
        views.append(
            NodeView(
                name=name,
                state=state,
                cpus=node.cpus,
                cpus_used=cpus,
                memory=node.memory,
                memory_used=sum(share.memory for _, share in shares),
                resources=node.resources,
                resources_used=dict(resources),
                features=node.features,
                jobs=tuple(sorted({job for job, _ in shares})),
            )
        )
    return views


def queue_views(engine: Engine) -> list[QueueView]:
    settings, counts = engine.settings, engine.counts
    shown = (State.QUEUED, State.HELD, State.RUNNING)
    draining = [name for (name, state), count in counts.items() if count and state in shown]
    views = []
    for name in dict.fromkeys([*settings.queues, *draining]):
        queue = settings.queue(name)
        views.append(
            QueueView(
                name=name,
                default=name == settings.default_queue,
                enabled=queue.enabled and name in settings.queues,
                started=queue.started,
                priority=queue.priority,
                default_time=queue.default_time,
                max_time=queue.max_time,
                nodes=queue.nodes,
                queued=counts[name, State.QUEUED],
                held=counts[name, State.HELD],
                running=counts[name, State.RUNNING],
            )
        )
    return views
