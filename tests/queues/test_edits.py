import random
from contextlib import suppress
from dataclasses import replace

import pytest
from queues.bench import layers

from batchyard.model.errors import Code, RefusalError
from batchyard.model.views import Edit
from batchyard.settings.draft import Draft

FILE = """
queues.filed = { priority = 5, max_time = "1h" }
limits.filed.max = 3
"""


def draft_of(layers, busy=()):
    return Draft(layers, layers.resolve(), lambda key: None, lambda part: part in busy)


def setting(key, value):
    return Edit(set=((tuple(key.split(".")), value),))


def refusal(draft, edit):
    before = repr(draft.settings), draft.stored
    with pytest.raises(RefusalError) as refused:
        draft.apply(edit)
    assert (repr(draft.settings), draft.stored) == before
    return refused.value.code


def test_unset_uncovers_the_file_and_delete_hides_it():
    draft = draft_of(layers(FILE), busy=[("queues", "workq")])
    draft.apply(setting("queues.filed.priority", 9))
    assert draft.values("queues", "filed") == {("priority",): 9, ("max_time",): "1h"}
    draft.apply(Edit(unset=(("queues", "filed", "priority"),)))
    assert draft.settings.queues["filed"].priority == 5
    draft.apply(Edit(delete=(("queues", "filed"), ("limits", "filed"))))
    assert (list(draft.settings.queues), draft.settings.limits) == (["workq"], {})
    draft.apply(setting("queues.filed", {}))
    assert draft.settings.queues["filed"].max_time is None
    assert refusal(draft, Edit(delete=(("queues", "workq"),))) is Code.BUSY
    assert refusal(draft, Edit(delete=(("queues", "none"),))) is Code.UNKNOWN_QUEUE


def test_deleting_the_default_queue_leaves_none():
    draft = draft_of(layers(FILE))
    draft.apply(Edit(delete=(("queues", "workq"),)))
    assert (draft.settings.default_queue, list(draft.settings.queues)) == ("", ["filed"])


@pytest.mark.parametrize(
    ("key", "value", "code"),
    [
        ("queues.filed.type", "route", Code.QUEUE_INCOMPLETE),
        ("queues.new.max_resources.foo", 1, Code.UNKNOWN_RESOURCE),
        ("queues.filed.max_resources.memory", "lots", Code.INVALID),
        ("queues.filed.default_chunk.cpu_time", 5, Code.INVALID),
        ("queues.filed.placement_keys", ["cpus"], Code.NOT_TEXT_RESOURCE),
        ("queues.filed.route_destinations", ["a b"], Code.INVALID),
        ("nodes.node1.queue", "none", Code.UNKNOWN_QUEUE),
        ("server.default_queue", "none", Code.UNKNOWN_QUEUE),
        ("server.comment", "\ud800", Code.INVALID),
        ("limits.filed.resource", "arch", Code.INVALID),
        ("deleted.queues.workq", True, Code.INVALID),
    ],
)
def test_a_refused_edit_changes_nothing(key, value, code):
    assert refusal(draft_of(layers(FILE)), setting(key, value)) is code


VALUES = {
    "queues.Q": [{}],
    "queues.Q.type": ["route", "execution", "unset"],
    "queues.Q.enabled": [True, False],
    "queues.Q.priority": [0, 200],
    "queues.Q.partition": ["p", "q"],
    "queues.Q.route_destinations": [["a"]],
    "queues.Q.default_chunk.foo": [True, 3, "1G"],
    "queues.Q.max_resources.foo": [3, "1G"],
    "queues.Q.placement_keys": [["foo"]],
    "server.default_queue": ["a", "filed"],
    "server.default_resources.foo": [2, "x"],
    "preemption.express_priority": [0, 300],
    "resources.foo.type": ["count", "size", "text"],
    "resources.foo.on_nodes": [False],
    "nodes.node1.queue": ["a", "workq"],
    "nodes.node1.partition": ["p"],
    "nodes.node1.resources.foo": [1],
    "nodes.node1.attributes.foo": ["x"],
    "limits.foo.max": [1],
    "limits.foo.resource": ["foo", "tokens"],
}


@pytest.mark.parametrize("seed", range(25))
def test_edit_by_edit_gives_what_a_whole_merge_gives(seed):
    chance, base = random.Random(seed), layers(FILE)
    draft = draft_of(base)
    for _ in range(100):
        name, values = chance.choice(list(VALUES.items()))
        key = tuple(name.replace("Q", chance.choice(["a", "filed", "workq"])).split("."))
        edits = [Edit(set=((key, chance.choice(values)),)), Edit(unset=(key,)), Edit((key[:2],))]
        with suppress(RefusalError):
            draft.apply(chance.choices(edits, [5, 2, 1])[0])
        assert draft.settings == replace(base, stored=draft.stored).resolve()
