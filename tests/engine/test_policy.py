"""The default policy, as users meet it."""

from random import Random

import pytest
from engine.builders import DAY, HOUR, MINUTE, job, settings
from engine.harness import EPOCH, Site
from engine.invariants import usage_now

from batchyard.engine.explanations import Explainer
from batchyard.model.job import Reason, State
from batchyard.model.settings import QueueSettings, Scheduling


def first_to_start(site, *contenders):
    """Each contender submits the same job, in turn, while the cluster is full."""
    cpus = site.engine.settings.nodes["node1"].cpus
    site.submit(job(cpus=cpus, time=MINUTE), "filler")
    ids = [site.submit(job(cpus=cpus, account=account), *who) for *who, account in contenders]
    site.wait(MINUTE)
    (winner,) = (site.jobs[id].owner.user for id in ids if site.state(id) is State.RUNNING)
    return winner


def estimates(site):
    found = Explainer(site.engine, site.now).estimates()
    return {member.job: start - EPOCH for member, start in found.items()}


def test_usage_halves_in_a_half_life():
    site = Site(settings(half_life=DAY))
    site.submit(job(cpus=4, time=MINUTE))
    site.drain()
    assert usage_now(site) == {("alice", "alice", ""): pytest.approx(4 * MINUTE, rel=0.001)}
    site.wait(2 * DAY)
    assert usage_now(site) == {("alice", "alice", ""): pytest.approx(MINUTE, rel=0.001)}


@pytest.mark.parametrize(("days_between", "winner"), [(0, "bob"), (70, "alice")])
def test_old_use_counts_for_less_than_recent_use(days_between, winner):
    site = Site(settings())
    site.submit(job(cpus=4, time=20 * HOUR), "alice")
    site.drain()
    site.wait(days_between * DAY)
    site.submit(job(cpus=4, time=2 * HOUR), "bob")
    site.drain()
    loser = "alice" if winner == "bob" else "bob"
    assert first_to_start(site, (loser, ""), (winner, "")) == winner


def test_fair_share_still_works_after_thousands_of_half_lives():
    site = Site(settings(half_life=HOUR))
    for user in ("bob", "alice"):
        site.wait(400 * DAY)
        site.submit(job(cpus=4), user)
        site.drain()
    assert first_to_start(site, ("alice", ""), ("bob", "")) == "bob"


@pytest.mark.parametrize(("gpu_weight", "winner"), [(8, "bob"), (0, "alice")])
def test_gpu_time_is_weighed(gpu_weight, winner):
    site = Site(settings(cpus=8, gpus=2, gpu_weight=gpu_weight))
    site.submit(job(cpus=1, gpus=2), "alice")
    site.submit(job(cpus=6), "bob")
    site.drain()
    loser = "alice" if winner == "bob" else "bob"
    assert first_to_start(site, (loser, ""), (winner, "")) == winner


@pytest.mark.parametrize(
    ("weight", "colleague"),
    [("group_weight", ("bob", "staff", "")), ("account_weight", ("bob", None, "grant"))],
)
@pytest.mark.parametrize(("value", "winner"), [(1, "carol"), (0, "bob")])
def test_a_group_or_an_account_shares_its_use(weight, colleague, value, winner):
    site = Site(settings(**{weight: value}))
    site.submit(job(cpus=4, time=DAY, account="grant"), "alice", "staff")
    site.drain()
    assert first_to_start(site, colleague, ("carol", "")) == winner


def test_fair_share_survives_a_restart_and_new_settings(tmp_path):
    site = Site(settings(), str(tmp_path / "store"))
    site.submit(job(cpus=4, time=DAY), "alice")
    site.drain()
    site.restart()
    site.configure(settings(cpus=8))
    site.restart()
    assert first_to_start(site, ("alice", ""), ("bob", "")) == "bob"
    site.close()


def test_run_times_survive_a_restart_whichever_account_had_them(tmp_path):
    site = Site(settings(), str(tmp_path / "store"))
    site.submit(job(account="second"), runs=30)
    site.wait(20)
    site.submit(job(account="first"), runs=10)
    site.drain()
    site.restart()
    assert {each.recent_runs for each in site.engine.scheduler.fair_share.records()} == {(30, 10)}
    site.close()


@pytest.mark.parametrize(("policy", "short_goes_first"), [("default", True), ("easy", False)])
def test_a_short_job_goes_before_a_long_one(policy, short_goes_first):
    site = Site(settings(policy=policy))
    site.submit(job(cpus=4), "filler")
    long = site.submit(job(cpus=4, time=DAY), "alice")
    short = site.submit(job(cpus=4, time=MINUTE), "bob")
    site.drain()
    assert (site.start_of(short) < site.start_of(long)) == short_goes_first


def test_usual_run_times_order_jobs_but_limits_fit_them():
    site = Site(settings(fair_share=0))
    for user, seconds in [("alice", 5 * HOUR), ("bob", MINUTE)] * 2:
        site.submit(job(time=DAY), user, runs=seconds)
    site.drain()
    site.submit(job(cpus=4), "filler")
    alice, bob = (site.submit(job(cpus=4, time=DAY), user) for user in ("alice", "bob"))
    site.wait(2 * HOUR)
    assert (site.state(alice), site.state(bob)) == (State.QUEUED, State.RUNNING)

    site = Site(settings(fair_share=0))
    site.submit(job(time=DAY, array="1-2"), "bob", runs=MINUTE)
    site.drain()
    site.submit(job(cpus=3), "filler")
    site.submit(job(cpus=4, time=10), "alice")
    usually_short = site.submit(job(time=DAY), "bob", runs=MINUTE)
    assert site.why(usually_short).reason is Reason.PRIORITY


def test_a_large_job_is_overtaken_only_for_a_bounded_time():
    policy, site = Scheduling(), Site(settings(cpus=8))
    site.submit(job(cpus=8, time=DAY, array="1-2"), "alice")
    site.drain()
    site.submit(job(cpus=8, time=15 * MINUTE), "filler")
    large, submitted = site.submit(job(cpus=8, time=7 * DAY), "alice"), site.now
    overtakers = 0
    while site.state(large) is State.QUEUED:
        assert site.now - submitted <= policy.short_first + policy.fair_share + HOUR
        overtakers += 1
        site.submit(job(cpus=2, time=4 * HOUR), f"user{overtakers}", runs=45 * MINUTE)
        site.wait(15 * MINUTE)
    assert overtakers > 20


def test_an_owners_priority_reorders_only_their_own_jobs():
    site = Site(settings(policy="easy"))
    site.submit(job(cpus=4), "filler")
    ids = []
    for user, priority in [("alice", 0), ("bob", 0), ("alice", 100), ("carol", -100)]:
        ids.append(site.submit(job(cpus=4, priority=priority), user))
        site.wait(1)
    site.drain()
    plain, bobs, urgent, carols = ids
    assert sorted(ids, key=site.start_of) == [bobs, urgent, plain, carols]


def test_cpu_jobs_do_not_wait_behind_gpu_jobs():
    site = Site(settings(cpus=16, gpus=4))
    site.submit(job(gpus=1, array="1-4"))
    next_gpu_job, _ = (site.submit(job(gpus=1)) for _ in range(2))
    site.wait(MINUTE)
    cpu_job = site.submit(job(cpus=4, time=None), "bob", runs=DAY)
    site.drain()
    assert (site.start_of(cpu_job), site.start_of(next_gpu_job)) == (MINUTE, HOUR)


def test_estimates_follow_the_order_and_move_when_a_job_cuts_in():
    site = Site(settings(queues={"workq": QueueSettings(), "urgent": QueueSettings(priority=1)}))
    _, *ids = (site.submit(job(cpus=4, time=10 * MINUTE)) for _ in range(4))
    assert [estimates(site)[id] / MINUTE for id in ids] == [10, 20, 30]
    site.wait(MINUTE)
    site.submit(job(cpus=4, time=5 * MINUTE, queue="urgent"), "bob")
    assert [estimates(site)[id] / MINUTE for id in ids] == [15, 25, 35]
    assert site.why(ids[-1]).estimated_start == EPOCH + 35 * MINUTE
    site.drain()
    assert [site.start_of(id) / MINUTE for id in ids] == [15, 25, 35]


def test_small_jobs_fill_one_node_first():
    site = Site(settings(nodes=2, cpus=16, gpus=4))
    small = [site.submit(job(gpus=1), user) for user in ("alice", "bob", "carol", "dave")]
    assert {site.member(id).run.shares[0].node for id in small} == {"node1"}
    assert site.state(site.submit(job(gpus=4))) is State.RUNNING


@pytest.mark.parametrize("policy", ["easy", "default"])
@pytest.mark.parametrize("seed", range(3))
def test_a_stream_of_small_jobs_does_not_put_off_a_wide_one(policy, seed):
    random, site = Random(seed), Site(settings(nodes=2, cpus=16, gpus=4, policy=policy))

    def stream(minutes):
        for _ in range(minutes // 4):
            site.submit(job(gpus=1), "alice", runs=random.randint(20, 60) * MINUTE)
            site.wait(4 * MINUTE)

    stream(120)
    wide = site.submit(job(gpus=4), "bob")
    first_estimate = site.why(wide).estimated_start
    assert first_estimate > site.now
    stream(360)
    assert EPOCH + site.start_of(wide) <= first_estimate


def test_nor_does_its_owners_stream_once_room_gathers_for_it():
    site = Site(settings(cpus=4))
    for number in range(200):
        site.submit(job(time=10 * MINUTE), "alice", runs=10 * MINUTE)
        if number == 6:
            wide = site.submit(job(cpus=4, time=HOUR), "alice")
            first_estimate = site.why(wide).estimated_start
        site.wait(150)
    assert EPOCH + site.start_of(wide) <= first_estimate


def test_a_newcomers_job_with_no_time_limit_does_not_take_a_wide_ones_room():
    site = Site(settings(cpus=4))
    site.submit(job(cpus=3, time=5 * HOUR), "alice")
    site.submit(job(cpus=4, time=10 * MINUTE), "alice")
    assert site.state(site.submit(job(time=None), "alice")) is State.QUEUED


@pytest.mark.parametrize("as_array", [False, True])
def test_a_great_backlog_does_not_age_past_a_newcomer(as_array):
    site = Site(settings(cpus=4))
    if as_array:
        site.submit(job(time=4 * HOUR, array="1-500"), "alice", runs=4 * HOUR)
    for number in range(0 if as_array else 500):
        site.submit(job(time=4 * HOUR + number), "alice", runs=4 * HOUR)
    site.wait(101 * HOUR)
    bobs = site.submit(job(time=4 * HOUR), "bob")
    site.wait(4 * HOUR)
    assert site.start_of(bobs) == 104 * HOUR


@pytest.mark.parametrize("time", [HOUR, None])
def test_a_newcomer_gets_the_next_free_gpu(time):
    site = Site(settings(cpus=16, gpus=4))
    for number in range(500):
        site.submit(job(gpus=1, time=time), "alice", runs=30 * MINUTE + number)
    site.wait(10 * MINUTE)
    bobs = site.submit(job(gpus=1, time=time), "bob", runs=MINUTE)
    site.wait(HOUR)
    assert site.start_of(bobs) == 30 * MINUTE
