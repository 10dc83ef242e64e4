"""Who goes first, and where."""

import time
from pathlib import Path

import pytest
from support import eventually

QUEUE_MANY = """
from batchyard import Client
Client().submit_many([["sleep", "600"]] * 500, gpus=1)
"""


@pytest.mark.batchyard(cpus=16, gpus=4)
def test_a_job_with_no_gpu_does_not_wait_behind_those_that_need_one(site):
    jobs = [site.sbatch("--gres=gpu:1", "-t10") for _ in range(6)]
    promised = site.why(jobs[4])["estimated_start"]
    assert site.sbatch("-c4").state == "running"
    assert site.why(jobs[4])["estimated_start"] == promised
    jobs[0].cancel()
    site.await_state(jobs[4], "running")
    assert jobs[5].state == "queued"


@pytest.mark.batchyard(nodes=2, cpus=8, gpus=4)
def test_small_gpu_jobs_are_packed_and_cannot_starve_a_large_one(site):
    def small(seconds):
        return site.client.submit(["sleep", seconds], gpus=1, time="3s")

    packed = [site.sleeper(gpus=1, time="1m") for _ in range(4)]
    assert len(set(site.squeue("%N").values())) == 1
    for job in packed:
        job.cancel()
    for number in range(12):
        small(f"0.{5 + number % 5}")
    large = site.client.submit(["true"], gpus=4, time="3s")
    estimate = site.why(large)["estimated_start"]
    while large.state == "queued":
        assert time.time() < estimate + 1
        small("0.7")
        time.sleep(0.03)
    assert site.view("show", large.id)["started"] <= estimate
    assert any(job.state == "queued" for job in site.client.jobs())


@pytest.mark.shared(options=["--cpus", 8, "--gpus", 2])
def test_a_light_user_gets_the_next_gpu_even_after_a_crash(shared_instance, accounts):
    alice, bob = map(shared_instance.shell, (accounts.alice, accounts.bob))
    root = shared_instance.shell(accounts.root)
    # Bob holds more CPUs than Alice, so only the weight of her GPUs puts him first.
    bob.submit("--cpus", 4, "--", "sleep", 600)
    alice.run("python", "-c", QUEUE_MANY)
    his = bob.submit("--gpus", 1, "--", "sleep", 600)
    alice.run("scancel", 2)
    bob.await_state(his, "running")

    again = bob.submit("--gpus", 1, "--", "sleep", 600)
    root.run("sh", "-c", f"kill -9 {root.view('status')['server_pid']}")
    root.run("batchyard", "up")
    bob.run("scancel", 1, his)
    bob.await_state(again, "running")
    assert alice.run("squeue", "-h", "--me", "-tR", "-o%i").stdout == "3\n"


def test_the_use_of_ended_jobs_survives_a_crash(site):
    site.client.submit(["sleep", "0.5"], cpus=4, account="heavy").wait()
    site.crash()
    site.configure("[queues.workq]\nstarted = false")
    site.run("batchyard", "reload")
    heavy, light = (site.sleeper(cpus=4, account=name) for name in ("heavy", "light"))
    site.configure("")
    site.run("batchyard", "reload")
    eventually(lambda: "running" in (heavy.state, light.state))
    assert (heavy.state, light.state) == ("queued", "running")


@pytest.mark.batchyard(cpus=1)
def test_a_user_orders_their_own_jobs_in_any_dialect(site):
    def note(word):
        return f"echo {word} >> {Path.cwd()}/order"

    blocker = site.sleeper()
    site.sbatch("--nice", command=note("last"))
    site.client.submit(["sh", "-c", note("plain")])
    site.run("llsubmit", "-", input=f"#!/bin/sh\n# @ user_priority = 60\n# @ queue\n{note('ll')}\n")
    site.run("qsub", "-p", "20", "-rn", input=note("pbs"))
    site.run("batchyard", "submit", "--priority", "30", "--no-rerun", "--", "sh", "-c", note("own"))
    assert list(site.squeue("%y").values()) == ["0", "100", "0", "-10", "-20", "-30"]
    rows = site.run("llq").stdout.splitlines()[2:8]
    assert [row.split()[5] for row in rows] == ["50", "0", "50", "60", "70", "80"]
    shown = site.qstat("6")
    assert (shown["Priority"], shown["Rerunable"]) == (30, "False")
    shown = site.view("show", 5)
    assert (shown["priority"], shown["members"][0]["rerun"]) == (20, False)
    blocker.cancel()
    site.run("batchyard", "wait", 2, 3, 4, 5, 6)
    assert Path("order").read_text().split() == ["own", "pbs", "ll", "plain", "last"]
