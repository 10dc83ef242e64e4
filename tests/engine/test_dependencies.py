"""Random expressions are compared with `naive_dependencies` in the random workloads too."""

from random import Random

import pytest
from engine.builders import HOUR, job, owner, settings, step
from engine.harness import Site
from engine.naive_dependencies import verdict

from batchyard.model.errors import Code, RefusalError
from batchyard.model.expressions import THIS_JOB, After, AllOf, AnyOf, Event, Singleton
from batchyard.model.job import Reason, State
from batchyard.model.request import Hold

CHAIN = 10_000


def expression(random, subjects, depth=3):
    if depth and random.random() < 0.5:
        terms = (expression(random, subjects, depth - 1) for _ in range(random.randrange(4)))
        return random.choice((AllOf, AnyOf))(tuple(terms))
    id, index = random.choice(subjects)
    comparison = random.choice(("==", "!=", "<", "<=", ">", ">=")), random.randrange(3)
    return After(id, random.choice(list(Event)), index, *comparison)


@pytest.mark.parametrize("seed", range(15))
def test_each_verdict_is_given_at_the_event_that_decides_it(seed):
    random, site = Random(seed), Site(settings(cpus=2))
    behaviour = {
        "runs": [random.choice((10, 20, 2 * HOUR)) for _ in range(4)].__getitem__,
        "exit_code": [random.choice((0, 0, 1, 2)) for _ in range(4)].__getitem__,
    }
    after_first = step(dependency=After(THIS_JOB, index=0))
    requests = [job(), job(array="0-3"), job(step(), after_first, step())]
    random.shuffle(requests)
    subjects = []
    for request in requests:
        id = site.submit(request, **behaviour)
        members = range(4 if request.array else len(request.steps))
        subjects += [(id, None), (id, None), *((id, index) for index in members)]
    watchers = {}
    while site.processes:
        for _ in range(8):
            dependency = expression(random, subjects)
            watchers[site.submit(job(cpus=99, dependency=dependency))] = dependency
        if random.random() < 0.25:
            id, index = random.choice(subjects)
            site.cancel(id, "" if index is None else str(index))
        else:
            site.step()
        for id, dependency in watchers.items():
            reasons = {True: Reason.NONE, None: Reason.DEPENDENCY, False: Reason.DEPENDENCY_FAILED}
            expected = verdict(site, site.jobs[id], dependency)
            assert site.member(id).reason is reasons[expected], dependency
            assert (site.state(id) is State.NOT_RUN) == (expected is False)


@pytest.mark.parametrize("of_steps", [False, True])
def test_one_end_decides_a_long_chain_without_recursion(of_steps):
    site = Site(settings())
    subjects = [(THIS_JOB, n) if of_steps else (n + 1, None) for n in range(CHAIN)]
    links = [step(dependency=After(id, index=index)) for id, index in subjects]
    if of_steps:
        site.submit(job(step(holds=Hold.USER), *links))
    else:
        site.submit(job(holds=Hold.USER))
        for link in links:
            site.engine.submit([job(link)], owner("alice"), {}, site.now)
    site.cancel(1, "0")
    assert not site.engine.jobs
    assert site.engine.counts["workq", State.NOT_RUN] == CHAIN


def test_a_long_chain_of_steps_runs_in_order():
    site = Site(settings())
    links = (step(dependency=After(THIS_JOB, index=number)) for number in range(1999))
    id = site.submit(job(step(), *links), runs=1)
    site.drain()
    assert [site.start_of(id, number) for number in range(2000)] == list(range(2000))


def test_a_singleton_waits_for_its_owners_earlier_namesakes_only():
    site = Site(settings(cpus=16))
    site.submit(job(name="a"), runs=10)
    site.submit(job(name="a"), runs=30)
    site.submit(job(name="a"), "bob", runs=500)
    site.submit(job(name="b"), runs=500)
    ids = [site.submit(job(name="a", dependency=Singleton()), runs=5) for _ in range(3)]
    site.submit(job(name="a"), runs=500)
    site.cancel(ids[1])
    site.drain()
    assert (site.start_of(ids[0]), site.start_of(ids[2])) == (30, 35)


@pytest.mark.parametrize(
    "dependency", [After(7), After(2), After(1, index=5), After(THIS_JOB, index=0), After(THIS_JOB)]
)
def test_a_dependency_on_nothing_or_on_itself_is_refused(dependency):
    site = Site(settings())
    site.submit(job(array="0-4"))
    with pytest.raises(RefusalError) as refusal:
        site.submit(job(dependency=dependency))
    assert (refusal.value.code, site.engine.next_id) == (Code.BAD_DEPENDENCY, 2)
