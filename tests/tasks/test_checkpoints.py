"""Cooperative checkpoints, at intervals and before preemption."""

import re
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import eventually

from batchyard.client import building
from batchyard.client.options import read_options
from batchyard.client.session import Session
from batchyard.home import Home
from batchyard.model.request import Checkpoint

EXAMPLES = Path(__file__).parents[2] / "examples" / "checkpoints"
PREEMPTING = """
[queues.urgent]
priority = 10
preempts = true
[preemption]
methods = ["checkpoint"]
"""
SITE_COMMANDS = """
[checkpoint]
command = ["sh", "-c", "echo $BATCHYARD_CHECKPOINT_REASON $BATCHYARD_CHECKPOINT_PID >$BATCHYARD_CHECKPOINT_DIR/image"]
restart_command = ["sh", "-c", "echo restored $(cat $BATCHYARD_CHECKPOINT_DIR/image)"]
"""  # noqa: E501
COUNTING = """trap 'echo >>{0}; rm "$BATCHYARD_CHECKPOINT_REQUEST"' $BATCHYARD_CHECKPOINT_SIGNAL
touch {0}; while :; do {1}; done"""


def submit(site, script, rule, **options):
    """qsub counts in minutes, which is too long for a test."""
    command = building.encode_command(["bash", "-c", script])
    request = building.command_request(command, read_options(options))
    steps = (replace(request.steps[0], checkpoint=rule),)
    return site.client.job(Session(Home(site.cluster.home)).submit(replace(request, steps=steps)))


def taken(name):
    return len(Path(name).read_text()) if Path(name).exists() else None


def kept(site):
    return list(site.cluster.home.glob("spool/.checkpoints/*"))


@pytest.mark.batchyard(cpus=3, config=PREEMPTING)
def test_the_examples_resume_and_a_bystander_starts_again(site):
    options = "-cs", "-joe", "-vLAST=15", "-kd"
    site.run("qsub", *options, "-oshell", EXAMPLES / "count.sh")
    site.run("qsub", *options, "-opython", "--", sys.executable, EXAMPLES / "count.py")
    again = 'echo "start $BATCHYARD_CHECKPOINT_RESUME"; [ $BATCHYARD_RERUNS ] || sleep 600'
    bystander = site.qsub(again, "-cs")
    assert site.text("shell") == site.text("python") == "counting\n"
    time.sleep(0.3)
    urgent = site.client.submit(["sleep", "600"], queue="urgent", cpus=3)
    eventually(lambda: urgent.state == "running")  # Long before the grace of a minute is over.
    site.kill_daemons()
    site.cluster.up()
    urgent.cancel()

    for number, name in ((1, "shell"), (2, "python")):
        assert site.client.job(number).wait(timeout=20).state == "completed"
        assert re.search(r"\nresuming from [1-9]\d?\ncounting\ncounted to 15\n$", site.text(name))
    assert bystander.wait(timeout=20).output().count("start \n") == 2
    eventually(lambda: kept(site) == [])


@pytest.mark.pbs_attribute("checkpoint_min")
@pytest.mark.batchyard(cpus=6, config='[queues.often]\ncheckpoint_min = "1s"\n[queues.seldom]\n')
def test_intervals_of_wall_and_cpu_time_and_the_queues_minimum(site):
    site.run("qmgr", "-c", "set queue seldom checkpoint_min = 1")
    idle = "sleep 0.05"
    held_back = submit(site, COUNTING.format("held", idle), Checkpoint(1), queue="seldom")
    bystander = submit(site, "trap 'echo bye' EXIT; sleep 1.5; echo alive", Checkpoint(1))
    submit(site, COUNTING.format("idle", idle), Checkpoint(1, cpu_time=True))
    submit(site, COUNTING.format("busy", ":"), Checkpoint(1, cpu_time=True))
    submit(site, COUNTING.format("wall", idle), Checkpoint(1))
    submit(site, COUNTING.format("least", idle), Checkpoint(0), queue="often")

    eventually(lambda: taken("busy") and (taken("wall") or 0) > 1 and taken("least"))
    assert (taken("held"), taken("idle"), held_back.state) == (0, 0, "running")
    assert bystander.wait(timeout=20).output() == "alive\nbye\n"


@pytest.mark.batchyard(cpus=2, config=PREEMPTING + SITE_COMMANDS)
def test_a_sites_own_commands_and_a_cancelled_jobs_directory(site):
    job = site.qsub("echo $$ >pid; sleep 600", "-cs")
    dropped = site.qsub("echo $$ >other; sleep 600", "-cs")
    pid, _ = int(site.text("pid")), site.text("other")
    urgent = site.client.submit(["sleep", "600"], queue="urgent", cpus=2)
    eventually(lambda: urgent.state == "running")
    assert len(kept(site)) == 2
    dropped.cancel()
    eventually(lambda: len(kept(site)) == 1)
    urgent.cancel()
    assert job.wait(timeout=20).output().endswith(f"restored preemption {pid}\n")


@pytest.mark.batchyard(cpus=1, config=f'{PREEMPTING}[checkpoint]\ngrace = "1s"\nsignal = "USR1"\n')
def test_a_job_that_never_answers_has_only_the_grace(site):
    script = "trap 'echo asked >asked' USR1; echo >ready; while :; do sleep 0.05; done"
    site.qsub(script, "-cs")
    site.text("ready")
    assert site.client.submit(["true"], queue="urgent").wait(timeout=20).state == "completed"
    assert site.text("asked") == "asked\n"
