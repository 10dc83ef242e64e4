"""An engine with settings from TOML text, on a clock that the test moves."""

import pytest

from batchyard.engine.engine import Engine
from batchyard.engine.explanations import Explainer
from batchyard.model import indices
from batchyard.model.errors import RefusalError
from batchyard.model.job import Outcome, Owner, State
from batchyard.model.request import (
    ArrayRequest,
    Chunk,
    Demand,
    JobRequest,
    Output,
    Program,
    Shape,
    Step,
)
from batchyard.settings.files import SettingsFile
from batchyard.settings.layers import Layers

ANN, BOB = Owner("ann", 1001, "staff", 50), Owner("bob", 1002, "students", 51)
GIB = 2**30
UNSAID = Chunk(unsaid=("chunks", "cpus", "tasks"))
_PROGRAM = Program((b"true",), b"/", Output(b"/dev/null"))
_DEMAND_FIELDS = set(Demand.__struct_fields__)


def request(*chunks, array=None, shape=None, wait=True, **options):
    demand = {key: options.pop(key) for key in options.keys() & _DEMAND_FIELDS}
    step = Step(_PROGRAM, Demand(Shape(chunks or (UNSAID,), **shape or {}), **demand), **options)
    array = array and ArrayRequest(indices.parse(array))
    return JobRequest("job", (step,), array=array, wait_if_too_big=wait)


def layers(text, nodes=1, cpus=4):
    with open("batchyard.toml", "w") as file:
        file.write(text)
    local = {"nodes": nodes, "cpus": cpus, "memory": "16G"}
    stored = {("local", key): value for key, value in local.items()}
    return Layers(SettingsFile("batchyard.toml"), stored | {("queues", "workq"): {}})


class Bench:
    def __init__(self, text="", **hardware):
        self.now, self.hardware, self.events = 1000.0, hardware, []
        self.engine = Engine(layers(text, **hardware).resolve())
        self.engine.wants_events = True
        for node in self.engine.settings.nodes:
            self.engine.set_node_up(node, True)

    def configure(self, text):
        self.engine.configure(layers(text, **self.hardware).resolve(), self.now)
        self.wait(0)

    def submit(self, *chunks, owner=ANN, credential="", **options):
        self.now += 0.001
        (id,) = self.engine.submit([request(*chunks, **options)], owner, {}, self.now, credential)
        job = self.engine.jobs[id]
        self.wait(0)
        return job

    def refusal(self, *chunks, **options):
        before = list(self.engine.jobs), self.engine.next_id
        with pytest.raises(RefusalError) as refused:
            self.submit(*chunks, **options)
        assert (list(self.engine.jobs), self.engine.next_id) == before
        return refused.value

    def wait(self, seconds):
        """As a server does: it sleeps until the engine wants to be woken."""
        until = self.now + seconds
        while True:
            self.engine.advance(self.now)
            self.events += self.engine.take_changes().events
            wake = self.engine.wake_at()
            if wake is None or wake > until:
                self.now = until
                return
            self.now = max(wake, self.now)

    def finish(self, job):
        for member in [each for each in job.members if each in self.engine.running]:
            state = State.CANCELLED if member.run.stopping else State.COMPLETED
            self.engine.member_ended(member, Outcome(state, self.now, exit_code=0), self.now)
        self.wait(0)

    def why(self, job):
        return Explainer(self.engine, self.now).explain(job).message

    def story(self, job):
        return [f"{each.kind} {each.demand.queue}" for each in self.events if each.job is job]


def nodes_of(job):
    return [share.node for share in job.members[0].run.shares]
