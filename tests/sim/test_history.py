import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from batchyard.model.expressions import After, Event
from batchyard.model.job import Conditions, Job, Member, Owner, Run, State
from batchyard.model.request import Demand
from batchyard.sim import scenarios
from batchyard.sim.history import History
from batchyard.sim.replay import replay

STEPS = """\
# @ step_name = first
# @ executable = /bin/false
# @ queue
# @ step_name = unwanted
# @ dependency = first == 0
# @ queue
# @ step_name = second
# @ dependency = first != 0
# @ queue
"""


def submit(cluster, *arguments):
    return cluster.run("batchyard", "submit", *arguments).stdout.strip()


@pytest.mark.batchyard(cpus=2, config="[queues.workq]\nmax_time = '1h'")
def test_history_is_replayed_on_the_instances_settings_and_on_others(batchyard_cluster, simulate):
    cluster = batchyard_cluster
    assert "the history has no job" in simulate("--history", status=1)
    submit(cluster, "--array", "1-4", "--", "sleep", "0.2")
    submit(cluster, "--after", "1", "--cpus", "2", "--", "true")
    Path("steps.ll").write_text(STEPS)
    submit(cluster, "steps.ll")
    submit(cluster, "--array", "1-3%1", "--", "sleep", "0.05")
    submit(cluster, "--hold", "--array", "1-50", "--", "true")
    cluster.run("batchyard", "cancel", "5")
    cluster.run("batchyard", "wait", "1", "2", "3", "4", check=False)
    submit(cluster, "--hold", "--", "true")

    figures = simulate.json("--history", "--plot", "p.svg")
    assert (figures["jobs"], figures["processors"]) == (10, 2)
    assert figures["skipped_by_cause"] == {"ended without running": 51}
    real = simulate.schedule("--history")
    assert list(real) == ["1_1", "1_2", "1_3", "1_4", "2", "3_0", "3_2", "4_1", "4_2", "4_3"]
    assert 0.2 <= real["1_1"][2] - real["1_1"][1] < 5
    assert real["1_3"][1] == min(real["1_1"][2], real["1_2"][2])

    for larger in (simulate.config("[local]\nnodes = 2\ncpus = 8"), "--processors=16"):
        roomy = simulate.schedule("--history", larger)
        assert roomy["1_4"][1] == roomy["1_1"][1]
        assert roomy["2"][0] == roomy["2"][1] >= max(roomy[f"1_{n}"][2] for n in range(1, 5))
        assert roomy["3_2"][1] == roomy["3_0"][2]
        assert roomy["4_2"][1] == roomy["4_1"][2]
    small = simulate.json("--history", simulate.config("[local]\ncpus = 1"))
    assert small["skipped_by_cause"]["refused: could never run"] == 1
    over = simulate.config("[queues.workq]\ndefault_time = '2h'")
    assert "c.toml:2: queues.workq.default_time" in simulate("--history", over, status=1)


@pytest.mark.batchyard(cpus=2)
def test_held_and_deferred_jobs_do_not_start_early(batchyard_cluster, simulate):
    cluster = batchyard_cluster
    submit(cluster, "--hold", "--array", "1-2", "--", "true")
    before_deferring = time.time()
    submit(cluster, "--begin", "1s", "--", "true")
    cluster.run("batchyard", "release", "1_1")
    before_releasing = time.time()
    cluster.run("batchyard", "release", "1_2")
    cluster.run("batchyard", "wait", "1", "2")
    schedule = simulate.schedule("--history")
    assert before_deferring < schedule["1_1"][1] < before_releasing < schedule["1_2"][1]
    assert schedule["2"][1] >= before_deferring + 1
    assert simulate.json("--history", "--processors=3")["max_wait_seconds"] == 0


def test_dependencies_on_jobs_that_were_cancelled_forgotten_or_are_now_refused():
    def ended(id, start, end, after=None, queue=""):
        member = Member(id, 0, Demand(queue=queue), conditions=Conditions(dependency=after))
        run, state = (Run(1, start, ()), State.COMPLETED) if start else (None, State.CANCELLED)
        members = [replace(member, run=run, state=state, ended=end)]
        return Job(id, "", Owner("ann", 1, "ann", 1), 100, "", members, member.demand, ended=end)

    jobs = [
        ended(2, None, 150),
        ended(3, 160, 170, After(2, Event.ENDED)),
        ended(4, 300, 310, After(1)),
        ended(5, 100, 110, queue="removed"),
        ended(6, 110, 120, After(5)),
    ]
    (settings,) = scenarios.for_trace([], []).values()
    result = replay(History(jobs), settings)
    assert {job.label: job.start for job in result.finished} == {"3": 150, "4": 300}
    assert result.skipped.counts == {
        "ended without running": 1,
        "refused: unknown queue": 1,
        "refused: depends on a refused job": 1,
    }
