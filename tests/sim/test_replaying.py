import os
import pty
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

# The fourth would delay the third but not the second. The fifth delays nobody.
BACKFILL = [(1, 0, 100, 2), (2, 1, 100, 3), (3, 2, 100, 4), (4, 3, 250, 1), (5, 4, 50, 1)]
URGENT = "[queues.9]\npriority = 1\npreempts = true\n"


@pytest.mark.parametrize(
    ("policy", "starts"),
    [
        ("fcfs", [0, 100, 200, 300, 300]),
        ("easy", [0, 100, 253, 3, 4]),
        ("conservative", [0, 100, 200, 300, 4]),
    ],
)
def test_each_policy_on_a_trace_worked_out_on_paper(simulate, policy, starts):
    schedule = simulate.schedule(simulate.trace(*BACKFILL), "--policy", policy)
    assert [start for _, start, _ in schedule.values()] == starts


def test_the_figures(simulate):
    figures = simulate.json(simulate.trace((1, 1000, 95, 4), (2, 1000, 5, 2)), "--policy", "fcfs")
    assert figures["mean_wait_seconds"] == 47.5
    assert figures["max_wait_seconds"] == 95
    assert figures["mean_bounded_slowdown"] == (1 + 100 / 10) / 2
    assert figures["utilization"] == (95 * 4 + 5 * 2) / 400


def test_settings_side_by_side(simulate):
    trace = simulate.trace(*BACKFILL)
    strict = simulate.config("[scheduling]\npolicy = 'fcfs'", "<a&b>.toml")
    empty = simulate.config("", "empty.toml")
    fcfs, easy = simulate.json(trace, "--policy", "fcfs", "--policy", "easy")
    assert simulate.json(trace, strict) == fcfs | {"label": "<a&b>.toml"}
    assert simulate.json(trace, strict, "--policy=easy") == easy | {"label": "<a&b>.toml, easy"}
    table = simulate(trace, strict, empty, "--schedule", "s.csv", "--plot", "p.svg")
    assert [row.split()[0] for row in table.splitlines()[1:]] == ["<a&b>.toml", "empty.toml"]
    rows = Path("s.csv").read_text().splitlines()
    assert (len(rows), rows[1]) == (11, "1,0,0,100,2,<a&b>.toml")
    picture = ElementTree.parse("p.svg").getroot()
    assert {"<a&b>.toml", "empty.toml", "100%"} <= set(picture.itertext())
    assert len([each for each in picture if each.get("fill") == "none" and each.get("d")]) == 6


def test_a_suspended_job_goes_on_where_it_stopped(simulate):
    arguments = simulate.trace((1, 0, 100, 4), (2, 30, 20, 4, 20, 2, 9)), simulate.config(URGENT)
    assert simulate.schedule(*arguments) == {"1": (0, 0, 120), "2": (30, 30, 50)}
    figures = simulate.json(*arguments)
    assert (figures["suspensions"], figures["max_wait_seconds"]) == (1, 20)
    assert figures["utilization"] == 1


def test_a_requeued_job_starts_again_unless_it_ends_within_the_grace(simulate):
    config = simulate.config(URGENT + "[preemption]\nmethods = 'requeue'\ngrace = '5s'")
    trace = simulate.trace((1, 0, 100, 4), (2, 30, 20, 4, 20, 2, 9))
    assert simulate.schedule(trace, config) == {"1": (0, 55, 155), "2": (30, 35, 55)}
    assert simulate.json(trace, config)["requeues"] == 1
    trace = simulate.trace((1, 0, 100, 4), (2, 97, 20, 4, 20, 2, 9))
    assert simulate.schedule(trace, config) == {"1": (0, 0, 100), "2": (97, 100, 120)}


def test_jobs_that_are_refused_or_never_start_are_reported(simulate):
    config = simulate.config(
        "[queues.workq]\nmax_time = '1h'\nnodes = ['node7']\n"
        "[queues.1]\nstarted = false\n[queues.2]\nenabled = false\n"
        "[limits.small]\nmax = 2\nresource = 'cpus'\nper = 'account'\n"
        "[limits.few]\nmax = 1\ncounts = 'unfinished'\nusers = ['5']\n"
    )
    trace = simulate.trace(
        *[(1, 0, 10, 2, 10, 1), (2, 0, 10, 2, 10, 5), (3, 0, 10, 1, 10, 5), (4, 0, 7200, 1)],
        *[(5, 0, 10, 1, 10, 1, 1), (6, 0, 10, 1, 10, 1, 2), (7, 0, 10, 3, 10, 3)],
    )
    assert simulate.schedule(trace, config) == {"1": (0, 0, 10), "2": (0, 0, 10)}
    assert simulate.json(trace, config)["skipped_by_cause"] == {
        "refused: over a limit": 1,
        "refused: over its queue's max_time": 1,
        "refused: queue disabled": 1,
        "never started: its queue is stopped": 1,
        "never started: held back by a limit": 1,
    }
    assert "job 4: it asks for 2h, and queue workq allows 1h" in simulate(trace, config)
    stopped = simulate.config("[queues.workq]\nstarted = false")
    figures = simulate.json(trace, stopped, "--plot", "p.svg")
    assert (figures["jobs"], figures["skipped"], figures["utilization"]) == (0, 7, None)


def test_centuries_and_huge_machines_take_no_time(simulate):
    trace = simulate.trace(*[(n, 0, 3 * 10**9, 2**40) for n in range(20)], processors=2**40)
    assert simulate.json(trace, "--plot", "p.svg")["max_wait_seconds"] == 57 * 10**9


@pytest.mark.parametrize("seed", range(6))
def test_under_preemption_every_job_finishes_and_the_machine_is_never_overfull(simulate, seed):
    choose = random.Random(seed).randint
    jobs = [
        (n, choose(0, 3000), choose(1, 100), choose(1, 8), 100, choose(1, 4), choose(7, 9))
        for n in range(200)
    ]
    method, grace = ("suspend", "requeue")[seed % 2], seed // 2 * 10
    config = simulate.config(
        f"{URGENT}[preemption]\nmethods = '{method}'\ngrace = '{grace}s'\n"
        "[limits.soft]\nmax = 3\nresource = 'cpus'\nper = 'user'\nexcess = 'preemptible'\n"
    )
    figures = simulate.json(simulate.trace(*jobs, processors=8), config)
    assert figures["jobs"] == 200
    assert figures["suspensions"] + figures["requeues"] > 10
    used = figures["utilization"] * 8 * figures["makespan_seconds"]
    work = sum(job[2] * job[3] for job in jobs)
    assert used == pytest.approx(work) if method == "suspend" else used > work
    assert figures["utilization"] <= 1


def test_progress_is_drawn_on_a_terminal_and_stays_out_of_the_output(simulate):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "batchyard", "simulate", simulate.trace(*BACKFILL), "--json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    output = subprocess.check_output(command, stderr=theirs, env=environment, text=True)
    os.close(theirs)
    drawn = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(65536):
            drawn += data
    assert b"default" in drawn
    assert output == simulate("t.swf", "--json")
