"""Suspension and requeue, with real processes."""

import subprocess
import time
from pathlib import Path

import psutil
import pytest
from support import eventually

URGENT = "[queues.urgent]\npriority = 10\npreempts = true\n"
REQUEUE = f'{URGENT}[preemption]\nmethods = ["requeue"]\nsignal = "USR1"\ngrace = "1s"\n'
NOTICE = "batchyard: job 1: it was preempted by job 2, and will run again\n"
# Its child is in a session of its own, and ignores the warning.
STUBBORN = """
trap 'echo warned' TSTP
setsid sh -c 'trap "" TSTP; echo $$ > child; exec sleep 600' &
echo $$ > parent
until [ -e finish ]; do sleep 0.05 & wait $!; done
echo finished
"""
RESTARTING = """#!/bin/bash
{directive}
echo "start ${{BATCHYARD_RERUNS:-0}} $SLURM_RESTART_COUNT"
[ "$BATCHYARD_RERUNS" ] && exit 3
trap 'echo warned' USR1
touch {ready}
while :; do sleep 600 & wait; done 2>/dev/null
"""


def process(name):
    return psutil.Process(int(eventually(lambda: Path(name).exists() and Path(name).read_text())))


def are_stopped(*processes):
    return {each.status() == psutil.STATUS_STOPPED for each in processes}


def write_restarting(directive):
    Path("job.sh").write_text(RESTARTING.format(directive=directive, ready=Path.cwd() / "ready"))


@pytest.mark.batchyard(cpus=2, config=URGENT)
def test_a_job_is_warned_suspended_and_resumed_across_a_crash(site):
    victim = site.client.submit(["bash", "-c", STUBBORN], cpus=2, memory="1G", time="3s")
    processes = process("parent"), process("child")
    trial = site.view("submit", "--test", "-qurgent", "--", "true")
    assert trial["message"] == "The job would start by preempting job 1."
    urgent = site.sleeper(queue="urgent")
    assert (urgent.state, victim.state) == ("running", "suspended")
    began = time.monotonic()
    eventually(lambda: are_stopped(*processes) == {True})
    assert victim.output() == "warned\n"

    site.crash(agents=True)
    why = site.why(victim)
    assert (why["reason"], why["blocking_jobs"]) == ("preempted", [2])
    assert "was preempted by job 2, and is suspended" in why["message"]
    assert site.squeue("%t %T %r")["1"] == "S SUSPENDED Preempted"
    shown = site.qstat("1")
    assert (shown["job_state"], shown["substate"], shown["run_count"]) == ("S", 45, 1)
    listing = site.run("llq").stdout
    assert (listing.splitlines()[2].split()[4], "1 preempted" in listing) == ("E", True)
    assert "Suspended for" in site.run("batchyard", "show", 1).stdout
    time.sleep(max(began + 3.2 - time.monotonic(), 0))  # Past its time limit, if that ran on.
    assert are_stopped(*processes) == {True}

    urgent.cancel()
    eventually(lambda: are_stopped(*processes) == {False})
    Path("finish").touch()
    assert (victim.wait(20).state, victim.output()) == ("completed", "warned\nfinished\n")
    (member,) = site.view("show", 1)["members"]
    assert member["elapsed"] < 3 < member["suspended_seconds"]


@pytest.mark.batchyard(cpus=1, config=URGENT)
def test_a_suspended_job_can_be_cancelled(site):
    victim = site.client.submit(["sh", "-c", "echo $$ > pid; exec sleep 600"])
    sleeper = process("pid")
    urgent = site.sleeper(queue="urgent")
    eventually(lambda: are_stopped(sleeper) == {True})
    site.run("qdel", 1)
    assert (victim.wait(5).state, urgent.state) == ("cancelled", "running")
    assert not sleeper.is_running()


@pytest.mark.batchyard(cpus=1, config=REQUEUE)
def test_run_carries_on_through_a_requeue_and_a_crash(site):
    write_restarting("#SBATCH --requeue")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["batchyard", "run", "job.sh"], text=True, **pipes) as run:
        try:
            eventually(Path("ready").exists)
            victim, urgent = site.client.job(1), site.sleeper(queue="urgent")
            assert [run.stdout.readline() for _ in range(2)] == ["start 0 \n", "warned\n"]
            site.crash(agents=True)
            site.await_state(urgent, "running")
            assert site.squeue("%t %r")["1"] == "PD Resources"
            assert any("Job 1 was preempted by job 2, and waits" in line for line in run.stderr)
            urgent.cancel()
            assert (run.wait(20), run.stdout.read()) == (3, "start 1 1\n")
        finally:
            run.kill()
    assert victim.output() == "start 0 \nwarned\nstart 1 1\n"
    assert site.view("show", 1)["members"][0]["reruns"] == 1


@pytest.mark.batchyard(cpus=1, config=REQUEUE)
def test_a_requeued_pbs_job_keeps_its_output(site):
    write_restarting("#PBS -r y -j oe")
    site.run("qsub", "job.sh")
    eventually(Path("ready").exists)
    victim, urgent = site.client.job(1), site.sleeper(queue="urgent")
    assert site.qstat("1")["job_state"] in "RQ"
    site.await_state(urgent, "running")
    shown = site.qstat("1")
    assert (shown["job_state"], shown["run_count"]) == ("Q", 1)
    assert not Path("job.sh.o1").exists()
    so_far = f"start 0 \nwarned\n{NOTICE}"
    assert site.run("batchyard", "logs", 1).stdout == victim.output() == so_far
    with subprocess.Popen(["batchyard", "logs", "-f", "1"], stdout=subprocess.PIPE) as logs:
        first = logs.stdout.readline()
        urgent.cancel()
        assert (first + logs.stdout.read()).decode() == f"{so_far}start 1 \n"
    assert Path("job.sh.o1").read_text() == f"{so_far}start 1 \n"
    assert site.qstat("1")["run_count"] == 2


@pytest.mark.batchyard(gpus=4, config=URGENT)
def test_a_gpu_is_freed_by_requeueing_a_job_that_allows_it(site):
    wait = "sleep 600\n"
    willing = site.sleeper(gpus=1)
    site.sbatch("--gres=gpu:1", "--requeue", "--no-requeue")
    site.run("qsub", "-rn", "-lngpus=1", input=wait)
    site.run("llsubmit", "-", input=f"# @ restart = no\n# @ resources = GPUs(1)\n# @ queue\n{wait}")
    too_large = site.sleeper(queue="urgent", gpus=2)
    assert list(site.squeue("%t").values()) == ["R"] * 4 + ["PD"]
    too_large.cancel()
    site.await_state(site.sleeper(queue="urgent", gpus=1), "running")
    assert (willing.state, list(site.squeue("%t").values())) == ("queued", ["PD"] + ["R"] * 4)
