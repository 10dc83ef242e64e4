"""An estimate for one job is that of the whole forecast, and plans no more than it needs."""

import random
from itertools import count

import pytest
from engine.builders import DAY, HOUR, booking, job, settings
from engine.harness import EPOCH, Site
from msgspec.structs import replace

from batchyard.engine import standings
from batchyard.engine.explanations import Explainer
from batchyard.model.settings import ReservationPolicy
from batchyard.scheduler import forecast, plan
from batchyard.scheduler.calendar import Calendar


@pytest.fixture(params=["one lane", "a lane each"])
def site(request, monkeypatch):
    monkeypatch.setattr(forecast, "_MOST_PROMISES", 10)
    site = Site(settings(cpus=4))
    for number in range(20):
        site.submit(job(cpus=4, time=HOUR + number * (request.param == "a lane each")))
    site.wait(1)
    return site


def starts(site, *ids):
    found = Explainer(site.engine, site.now).estimates(ids)
    return {member.job: start for member, start in found.items()}


def test_one_job_gets_what_the_whole_forecast_gives_it(site):
    whole = starts(site)
    assert sorted(whole) == list(range(2, 12))
    assert {id: start for id in range(1, 22) for start in starts(site, id).values()} == whole


def test_nothing_is_planned_for_a_job_far_down_the_queue(site, monkeypatch):
    monkeypatch.setattr(plan.Plan, "promise", None)
    assert starts(site, 20) == {}


def test_a_costly_estimate_is_repeated_for_some_seconds(site, monkeypatch):
    monkeypatch.setattr(forecast, "_COSTLY_STEPS", 0)
    before = starts(site, 9)
    site.cancel(2)
    assert starts(site, 9) == before
    site.wait(forecast._FRESH_SECONDS)
    assert starts(site, 9)[9] < before[9] - HOUR / 2


def test_some_jobs_stand_as_they_do_among_all(site):
    def found(*ids):
        jobs = [job for id, job in site.engine.jobs.items() if id in ids or not ids]
        places = standings.places(site.engine, jobs, site.now)
        return [(each.job, each.age, each.size) for each in standings.standings(places)]

    assert found(17, 1, 5, 99) == [each for each in found() if each[0] in (5, 17)]
    assert len(found()) == 19


@pytest.mark.parametrize("user", ["alice", "bob"], ids=["admitted", "kept out"])
def test_many_estimates_around_a_reservation_stay_within_the_budget(user, monkeypatch):
    site = Site(replace(settings(cpus=128), reserving=ReservationPolicy(who="any")))
    site.submit(job(cpus=128, time=HOUR))
    site.reserve(booking(EPOCH + 2 * HOUR, 30 * DAY, cpus=32))
    chance = random.Random(1)
    for _ in range(290):
        site.submit(job(cpus=chance.randint(1, 2), time=chance.randint(HOUR, 2 * DAY)), user)
    looks, look = count(), Calendar._spare

    def counted(*arguments):
        assert next(looks) < forecast._MOST_STEPS / 2
        return look(*arguments)

    monkeypatch.setattr(Calendar, "_spare", counted)
    assert len(starts(site)) > 200
