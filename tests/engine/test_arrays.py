"""Arrays, which expand lazily, against a state kept for each index."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from engine.builders import job, settings
from engine.checked_site import CheckedSite
from engine.harness import Site

from batchyard.model import indices
from batchyard.model.errors import RefusalError
from batchyard.model.job import State


def some_indices(random):
    spans = (
        f"{(first := random.randrange(40))}-{first + random.randrange(15)}:{random.randint(1, 4)}"
        for _ in range(random.randint(1, 3))
    )
    return ",".join(spans)


def states(site, id):
    members = site.with_ended_members(id).members
    return {index: member.state for member in members for index in indices.each(member.indices)}


@pytest.mark.parametrize("seed", range(25))
def test_an_action_changes_just_the_indices_that_it_names(seed, tmp_path):
    random, site = Random(seed), CheckedSite(settings(cpus=3), str(tmp_path / "store"))
    request = job(array=some_indices(random), max_running=random.choice((None, 2)))
    id = site.submit(request, runs=lambda index: 10 + index)
    moves = {
        site.hold: {State.QUEUED: State.HELD},
        site.release: {State.HELD: State.QUEUED},
        site.cancel: {State.QUEUED: State.CANCELLED, State.HELD: State.CANCELLED},
    }
    for _ in range(12):
        action, selection = random.choice(list(moves)), some_indices(random)
        expected, site.engine.paused = states(site, id), True
        for index in expected.keys() & indices.each(indices.parse(selection)):
            expected[index] = moves[action].get(expected[index], expected[index])
        site.exact = False
        with suppress(RefusalError):
            action(id, selection)
        assert states(site, id) == expected
        assert +site.jobs[id].counts == Counter(expected.values())
        site.engine.paused, site.exact = False, True
        random.choice((site.turn, site.restart))()
        site.wait(random.choice((0, 10)))
    site.release(id)
    site.drain()
    ran = {index for _, index, _ in site.started}
    assert {index for index, state in states(site, id).items() if state is State.COMPLETED} <= ran
    assert site.jobs[id].ended is not None
    site.close()


def test_a_million_indices_take_a_few_records():
    site = Site(settings())
    id = site.submit(job(array="1-1000000"), runs=10)
    site.hold(id, "500000-600000")
    site.cancel(id, "700001-1000000")
    site.wait(25)
    assert len(site.jobs[id].members) == 6
    assert +site.jobs[id].counts == {
        State.COMPLETED: 8,
        State.RUNNING: 4,
        State.HELD: 100_001,
        State.CANCELLED: 300_000,
        State.QUEUED: 599_987,
    }
    assert [index for _, index, _ in site.started] == list(range(1, 13))
