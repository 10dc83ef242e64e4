"""How often a requirements expression is evaluated, with 10,000 nodes of 4 descriptions.

The engine starts 5,000 LoadLeveler jobs with one expression. No two ask for the same memory, so
each has a shape of its own. An evaluation of the whole expression counts as one.
"""

from collections.abc import Iterator
from unittest import mock

from batchyard.dialects.loadleveler.expressions import node_expression
from batchyard.engine.engine import Engine
from batchyard.model.expressions import holds_for, leaves
from batchyard.model.job import Owner
from batchyard.model.node_settings import NodeSettings
from batchyard.model.request import Chunk, Demand, JobRequest, Output, Program, Shape, Step
from batchyard.model.settings import QueueSettings, Settings
from batchyard.scheduler import facts
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Figure, Row, Target

_NODES, _DESCRIPTIONS, _JOBS = 10_000, 4, 5000
_REQUIREMENT = "Memory >= 131072 && (Cpus < 64 || Disk > 100)"


def measure() -> Iterator[Row]:
    requirement = node_expression(_REQUIREMENT)
    assert requirement is not None
    nodes = {f"n{n}": _node(f"n{n}", n % _DESCRIPTIONS + 1) for n in range(_NODES)}
    program, owner = Program((b"true",), b"/", Output(b"/dev/null")), Owner("ann", 1, "lab", 1)
    with mock.patch.object(facts, "holds_for", wraps=holds_for) as counted:
        engine = Engine(Settings(default_queue="q", queues={"q": QueueSettings()}, nodes=nodes))
        engine.nodes_up.update(nodes)
        engine.set_node_up("n0", True)
        for job in range(1, _JOBS + 1):
            shape = Shape((Chunk(memory=job * 2**20),), requirement=requirement)
            engine.submit([JobRequest("job", (Step(program, Demand(shape)),))], owner, {}, 1e9)
        while len(engine.running) < _JOBS:
            engine.advance(1e9)
            if not engine.take_changes().starts and not engine.is_behind:
                raise BenchmarkError(f"only {len(engine.running)} jobs started")
    for run in engine.running.values():
        if not holds_for(requirement, nodes[run.shares[0].node].facts()):
            raise BenchmarkError(f"a job started on {run.shares[0].node}, which does not suit it")
    evaluations = counted.call_count / len(list(leaves(requirement)))
    title = f"One requirement, {_JOBS:,} jobs, {_NODES:,} nodes of {_DESCRIPTIONS} descriptions"
    yield Row(title, "evaluations", Figure(evaluations), Target("at most", _DESCRIPTIONS))


def _node(name: str, size: int) -> NodeSettings:
    return NodeSettings(name, 16 * size, size * 2**36, disk=size * 2**24)
