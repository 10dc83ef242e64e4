"""Limits reach the job's processes: a soft one signals, and a hard one kills."""

import os
import sys
from pathlib import Path

import pytest

from batchyard.model.request import Checkpoint

PYTHON = f"{sys.executable} -IS"
BURN = f"{PYTHON} -c 'import time\nwhile time.process_time() < 0.4: pass'"
WARNED = "trap 'echo warned' XCPU;"
TABLE = """
[nodes.node1.process_limits]
nofile = [300, 200]
[queues.wide]
nice = 7
process_limits = { nofile = 500 }
[queues.greedy]
process_limits = { nofile = "unlimited" }
"""


def holding(megabytes):
    handler = 'signal.signal(signal.SIGXCPU, lambda *_: print("warned", flush=True) or exit())'
    program = (
        f'import signal, time; from sys import exit; {handler}; x = b"x" * ({megabytes} << 20)'
    )
    # One long sleep would not run the handler of a signal that came while the memory was filled.
    return f"{PYTHON} -c '{program}; [time.sleep(0.1) for _ in range(6000)]'"


@pytest.mark.batchyard(nodes=2, config=TABLE)
def test_the_table_reaches_the_process_and_the_record_says_what_was_lowered(node):
    def submit(**options):
        return node.submit("echo $(ulimit -Hn) $(ulimit -Sn) $(nice)", **options)

    node.run("pbsnodes", "-o", "node2")
    raised, lowered = submit(queue="wide"), submit(process_limits={"nofile": 400})
    refused = submit(queue="greedy")  # Not even root may have unlimited files.
    for job in (raised, lowered, refused):
        job.wait(timeout=20)
    own = os.nice(0)
    assert raised.output().split()[::2] == ["500", str(max(own, 7) if os.geteuid() else 7)]
    assert lowered.output().split()[::2] == ["300", str(own)]
    assert "hard nofile limit was lowered from 400 to 300" in node.shown(lowered)
    assert "the kernel refused to raise it" in node.shown(refused)
    assert "lowered" not in node.shown(raised)
    assert submit().wait(timeout=20).output().split()[::2] == ["300", str(own)]


@pytest.mark.batchyard(cpus=8)
def test_soft_limits_signal_and_hard_ones_kill(node):
    summed = node.submit(f"{WARNED} while :; do {BURN}; done", process_limits={"job_cpu": (2, 1)})
    idle = "sleep 600 & wait; echo on; sleep 600"
    wall = node.submit(f"{WARNED} {idle}", time=3, process_limits={"wall": (None, 1)})
    large = node.submit(holding(60), process_limits={"rss": "40M"})
    warned = node.submit(holding(60), process_limits={"rss": ("200M", "40M")})

    assert large.wait(timeout=30).state == "out_of_memory"
    assert large.message.endswith("resident, over its rss limit of 40M")
    assert (warned.wait(timeout=30).state, warned.output()) == ("completed", "warned\n")
    assert wall.wait(timeout=30).state == "timeout"
    assert "warned\n" in wall.output()
    assert summed.wait(timeout=60).state == "timeout"
    assert summed.message == "it reached its limit of 2 s of CPU time"
    assert summed.output().count("warned\n") == 1
    assert summed.cpu_seconds >= 2


@pytest.mark.batchyard(nodes=2, cpus=1)
@pytest.mark.parametrize(
    ("script", "task"),
    [
        ("pbsdsh TASK", f"{BURN}; {BURN}; {BURN}; sleep 600"),
        ("for _ in 1 2 3; do pbsdsh TASK; done; sleep 600", BURN),
        ("pbsdsh -n 1 TASK; sleep 600", f"while :; do {BURN}; done"),
    ],
    ids=["neither node reaches it alone", "tasks that have ended", "the second node reaches it"],
)
def test_cput_counts_every_node(node, script, task):
    Path("burn").write_text(task)
    script = script.replace("TASK", f"sh {Path.cwd()}/burn")
    options = "-lselect=2", "-lplace=scatter", "-lcput=2"
    job = node.run("qsub", *options, input=script).stdout.strip()
    ended = node.client.job(job).wait(timeout=60)
    assert (ended.state, ended.message) == ("timeout", "it reached its limit of 2 s of CPU time")


@pytest.mark.batchyard(nodes=2, cpus=1)
def test_cput_does_not_count_the_jobs_that_ran_before(node):
    Path("task").write_text(f"{BURN}; sleep 0.6")
    options = "-lselect=2", "-lplace=scatter", "-lcput=2", "-Wblock=true"
    for _ in range(4):
        node.run("qsub", *options, input=f"pbsdsh sh {Path.cwd()}/task")
    assert [node.client.job(id).state for id in range(1, 5)] == ["completed"] * 4


@pytest.mark.batchyard(config='[checkpoint]\nregistration = "2s"\ninterval = "3s"')
def test_a_program_that_must_take_checkpoints_has_to_register(node):
    rule = Checkpoint(0, required=True)
    library = f"{sys.executable} -c 'from batchyard import checkpoint; checkpoint.listen()'"
    silent = node.submit("sleep 600", checkpoint=rule)
    others = [
        node.submit(script, checkpoint=rule)
        for script in (
            "trap 'echo asked; exit' $BATCHYARD_CHECKPOINT_SIGNAL; sleep 600 & wait",
            'touch "$BATCHYARD_CHECKPOINT_REGISTER"; sleep 2.5',
            f'{library}; test -e "$BATCHYARD_CHECKPOINT_REGISTER"',
        )
    ]
    assert silent.wait(timeout=20).state == "failed"
    assert silent.message.startswith("it did not register for checkpoints within 2 s")
    assert silent.message in silent.output()
    assert [job.wait(timeout=20).state for job in others] == ["completed"] * 3
    assert others[0].output() == "asked\n"
