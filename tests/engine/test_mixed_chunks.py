"""Shapes with several kinds of chunk, which the obvious scheduler does not place."""

from collections import Counter
from random import Random

import pytest
from engine import invariants
from engine.builders import GIB, job, node, settings
from engine.harness import Site

from batchyard.model.expressions import NodeIs
from batchyard.model.job import Reason
from batchyard.model.request import GPU, Chunk, Shape, Spread


class SiteWithInvariants(Site):
    def after_event(self):
        used = invariants.in_use(self)
        invariants.check_nothing_is_exceeded(self, used, Counter())
        invariants.check_runs(self)
        invariants.check_counts(self, used)
        for member, run in self.engine.running.items():
            shape = member.demand.shape
            assert run.shares[0].chunks[0][0] == 0, "the script runs where the first chunk is"
            assert shape.spread is not Spread.PACK or len(run.shares) == 1
            for share in run.shares:
                for position, _ in share.chunks:
                    assert share.node != "node0" or not shape.chunks[position].requirement


def chunk(random):
    return Chunk(
        count=random.randint(1, 2),
        cpus=random.randint(1, 3),
        memory=random.choice((0, 1, 4)) * GIB,
        resources=((GPU, 1),) if random.random() < 0.3 else (),
        requirement=NodeIs("name", "!=", "node0") if random.random() < 0.2 else None,
    )


@pytest.mark.parametrize("seed", range(20))
def test_they_are_placed_whole_and_all_run_in_the_end(seed):
    random = Random(seed)
    nodes = [
        node(f"node{n}", random.choice((4, 6, 8)), random.choice((6, 12)), random.choice((0, 2)))
        for n in range(5)
    ]
    site = SiteWithInvariants(settings(nodes, backfill_depth=random.choice((0, 1, 5))))
    for _ in range(15):
        chunks = tuple(chunk(random) for _ in range(random.randint(1, 3)))
        shape = Shape(chunks, random.choice(list(Spread)), exclusive=random.random() < 0.1)
        site.submit(job(size=shape, time=random.choice((50, 200))), runs=random.randint(10, 200))
        site.wait(random.randrange(20))
    invariants.check_explanations(site, at_rest=False)
    site.drain()
    assert {site.why(id).reason for id in site.engine.jobs} <= {Reason.NEVER_FITS}
