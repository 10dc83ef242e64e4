"""What users are told about a wait."""

import re
import time
from datetime import datetime

import pytest

EASY = '[scheduling]\npolicy = "easy"\n'
LIMITS = """
[limits.each]
max = 1
per = "user"
queues = ["few"]
[limits.matlab]
max = 3
resource = "tokens"
"""


@pytest.mark.batchyard(cpus=8, gpus=2, queues=["workq", "few"], config=LIMITS)
def test_every_cause_has_one_word_and_a_sentence_with_figures(site):
    for options in ("-pfew", "-Lmatlab:2", "--gres=gpu:1", "--gres=gpu:1"):
        site.sbatch("-t10", options)
    causes = [
        ("--begin=now+2hours", "BeginTime", "start_time", [], "which is 2h away"),
        ("-dafterok:2", "Dependency", "dependency", [2], "until job 2 has succeeded"),
        (
            "-pfew",
            "QOSResourceLimit",
            "limit",
            [1],
            "allows 1 job at a time and is used up by job 1",
        ),
        (
            "-Lmatlab:2",
            "Licenses",
            "limit",
            [2],
            "allows 3 tokens and has 2 tokens in use by job 2",
        ),
        (
            "--gres=gpu:1",
            "Resources",
            "resources",
            [3, 4],
            "1 GPU, but all are in use by jobs 3 and 4",
        ),
        ("-H", "JobHeldUser", "held", [], "is held until `batchyard release 10`"),
    ]
    for option, word, reason, blocking, phrase in causes:
        job = site.sbatch("-t10", option)
        assert site.squeue("%r")[str(job.id)] == word
        why = site.why(job)
        assert (why["reason"], why["blocking_jobs"]) == (reason, blocking)
        assert phrase in why["message"]
        assert re.fullmatch(rf"Job {job.id} [^.]+\.", why["message"])
        if reason in ("limit", "resources"):
            assert why["estimated_start"] == pytest.approx(time.time() + 600, abs=30)
    assert site.qstat("8")["comment"] == "Not Running: would exceed limit matlab"
    assert "with 1 token of matlab it would start now" in site.run("llq", "-s", "8").stdout


@pytest.mark.batchyard(nodes=2, config=EASY)
def test_a_shortage_names_only_what_is_short(site):
    def foreseen(*options):
        return site.run("batchyard", "submit", "--test", *options, "--", "true").stdout

    assert foreseen() == "The job would start at once.\n"
    site.sleeper(cpus=3, memory="1G", time="10m")
    site.sleeper(cpus=2, memory="7G", time="20m")
    assert foreseen("-c4", "-m1G") == (
        "The job would wait for 4 CPUs on one node, but no node has more than 2 free, and the rest"
        " are in use by jobs 1 and 2; it should start within 10m; with 2 CPUs it would start now.\n"
    )
    assert "for 7.5G of memory on one node, but no node has more than 7G free" in foreseen("-m7.5G")
    assert "what is free is too scattered" in foreseen("-c2", "-m2G")
    assert "for 4 CPUs, but only 3 are free" in foreseen("-N2", "-c2")
    whole = site.sbatch("--exclusive", "-N2", "-t10")
    assert (
        "whole nodes, but too few are idle, because of jobs 1 and 2" in site.why(whole)["message"]
    )
    assert re.search(
        "the room that is free is kept for job 3, ahead of it; it may start in about 30m, unless"
        r" smaller jobs overtake it; with a time limit of (19|20)m or less it would start now",
        foreseen(),
    )
    assert site.sleeper(time="19m").state == "running"
    assert len(site.client.jobs(all=True)) == 4


def test_only_a_job_that_cannot_be_overtaken_is_told_a_firm_time(site):
    first = site.sleeper(cpus=4, time="10m")
    large = site.sleeper(cpus=4, time="1h")
    assert "may start in about 10m, unless smaller jobs overtake it" in site.why(large)["message"]
    small = site.sleeper(cpus=4, time="1m")
    assert f"it is in line behind job {small.id}" in site.why(large)["message"]
    site.configure(EASY)
    site.run("batchyard", "reload")
    assert "it should start within 10m" in site.why(large)["message"]
    endless = site.sleeper(cpus=4)
    for job in (large, small, first):
        job.cancel()
    site.await_state(endless, "running")
    why = site.why(site.sleeper())
    assert (why["estimated_start"], "has no time limit" in why["message"]) == (None, True)
    assert re.fullmatch(r"Job 1 was cancelled by \S+\.", site.why(first)["message"])


def test_a_trial_submits_nothing_and_is_refused_like_the_real_thing(site):
    done = site.client.submit(["true"]).wait()

    def foreseen(*options):
        return site.view("submit", "--test", *options, "--", "true")

    now = foreseen("--after", done.id)
    assert (now["job"], now["reason"]) == (None, None)
    assert now["estimated_start"] == pytest.approx(time.time(), abs=30)
    assert foreseen("--after", f"failed:{done.id}")["reason"] == "dependency_failed"
    assert foreseen("--hold")["reason"] == "held"
    assert "99 CPUs" in site.refusal("batchyard", "submit", "--test", "-c99", "--", "true")[1]
    assert site.view("submit", "-c4", "-t1h", "--", "sleep", "600") == {"id": 2}

    trial = site.run("sbatch", "--test-only", "-n2", "--wrap", "true")
    line = r"sbatch: Job 3 to start at (\S+) using 2 processors on nodes \S+ in partition workq\n"
    start = datetime.fromisoformat(re.fullmatch(line, trial.stderr)[1]).timestamp()
    assert (trial.stdout, start) == ("", pytest.approx(time.time() + 3600, abs=30))
    status, complaint = site.refusal("sbatch", "--test-only", "-c99", "--wrap", "true")
    assert (status, "allocation failure: Requested node conf" in complaint) == (1, True)
    assert [job.id for job in site.client.jobs()] == [2]


@pytest.mark.batchyard(config="[queues.urgent]\npriority = 10")
def test_estimates_cover_the_queue_and_move_when_a_job_cuts_in(site):
    def minutes():
        starts = site.squeue("%S", "--start").items()
        return {
            id: round((datetime.fromisoformat(at).timestamp() - began) / 60) for id, at in starts
        }

    jobs = [site.sbatch("--exclusive", "-t10") for _ in range(4)]
    began = site.view("show", jobs[0].id)["started"]
    assert minutes() == {"2": 10, "3": 20, "4": 30}
    site.sbatch("--exclusive", "-t5", "-purgent")
    assert minutes() == {"5": 10, "2": 15, "3": 25, "4": 35}

    start = datetime.fromtimestamp(site.why(jobs[2])["estimated_start"])
    assert site.qstat("3")["estimated"] == {"start_time": start.ctime()}
    assert "estimated" not in site.qstat("1")
    *header, running, _, third, _, _ = site.run("qstat", "-Tw").stdout.splitlines()
    assert (header[3].split()[-1], running.split()[-1]) == ("Start", "--")
    assert third.endswith(f"{start:%H:%M}")
    assert site.run("qstat", "-T", "3").stdout.endswith(
        (f" Q {start:%H:%M}\n", f" Q {start.ctime()[:2]} {start:%H}\n")
    )
    site.sbatch("--exclusive", "-t10", "--array=1-2")
    assert site.squeue("%S", "-r", "-j6")["6_1"] != site.squeue("%S", "-r", "-j6")["6_2"] == "N/A"


@pytest.mark.batchyard(cpus=2, config='[limits.line]\nmax = 1\ncounts = "queued"\nexcess = "wait"')
def test_limits_on_waiting_jobs_and_on_arrays_name_who_is_in_the_way(site):
    array = site.sleeper(array="1-3%1")
    in_line, held_back = site.sleeper(cpus=2), site.sleeper(cpus=2)
    assert site.why(array)["blocking_jobs"] == [array.id]
    answer = site.why(held_back)
    assert answer["blocking_jobs"] == [in_line.id]
    assert answer["message"].endswith(f"has let in job {in_line.id}.")
