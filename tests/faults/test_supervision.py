"""What a keeper and its agent enforce and measure."""

import os
import sys
from pathlib import Path

import pytest
from faults.harness import Gate, is_gone, lines
from support import eventually

from batchyard import State

pytestmark = pytest.mark.batchyard(config='[server]\nkill_delay = "1s"\n')

DAEMON = """
(setsid sh -c 'trap "" TERM; echo $$ >>daemons; exec sleep 300' &)
until [ -s daemons ]; do sleep 0.02; done
"""


@pytest.mark.batchyard(gpus=1)
@pytest.mark.parametrize("ending", [State.COMPLETED, State.CANCELLED])
def test_a_stubborn_daemon_is_gone_before_its_gpu_is_given_out(batchyard_cluster, ending):
    gate = Gate("job", first=DAEMON).submit(batchyard_cluster, gpus=1)
    look = "test ! -e /proc/$(cat daemons) && echo $CUDA_VISIBLE_DEVICES"
    successor = batchyard_cluster.client.submit(["sh", "-c", look], gpus=1)
    assert not is_gone(int(*lines("daemons")))
    gate.open() if ending == State.COMPLETED else gate.job.cancel()
    assert (successor.wait(30).exit_code, successor.output()) == (0, "0\n")
    assert gate.job.state == ending


def test_wall_time_is_enforced_even_with_no_daemons(batchyard_cluster):
    cluster = batchyard_cluster
    polite = Gate("polite", first="trap 'echo saved; exit 0' TERM").submit(cluster, time=2)
    deaf = Gate("deaf", first="trap '' TERM").submit(cluster, time=2)
    cluster.down()
    eventually(lambda: is_gone(polite.keeper) and is_gone(deaf.keeper))
    cluster.up()
    assert [gate.job.wait(30).state for gate in (polite, deaf)] == [State.TIMEOUT] * 2
    assert (polite.job.exit_code, deaf.job.exit_code) == (0, 137)
    assert "saved\nbatchyard: job 1: it reached its time limit of 2 s\n" in polite.job.output()


def test_only_the_job_over_its_memory_request_is_ended(batchyard_cluster):
    cluster = batchyard_cluster
    modest = Gate("modest").submit(cluster, memory="100M")
    hog = [sys.executable, "-IS", "-c", "import time; kept = b'x' * 150_000_000; time.sleep(300)"]
    greedy = cluster.client.submit(hog, memory="60M")
    assert greedy.wait(30).state == State.OUT_OF_MEMORY
    assert "over its limit of 60M" in greedy.output()
    assert greedy.peak_memory > 60 * 2**20
    assert modest.open().job.wait(30).state == State.COMPLETED


def test_cpu_time_and_peak_memory_are_measured(batchyard_cluster):
    client = batchyard_cluster.client
    work = "import time\nkept = b'x' * 80 * 2**20\nwhile time.process_time() < 0.4: pass"
    # An orphan, which the job's own shell never waits for.
    script = '("$0" -IS -c "$1" &) | cat'
    busy = client.submit(["sh", "-c", script, sys.executable, work]).wait(60)
    assert 0.39 < busy.cpu_seconds < 3
    assert 80 * 2**20 < busy.peak_memory < 120 * 2**20
    idle = client.submit(["true"]).wait(30)
    assert idle.cpu_seconds < 0.2
    assert idle.peak_memory < 30 * 2**20


def test_a_launch_that_fails_names_the_cause_and_spares_the_node(batchyard_cluster):
    client = batchyard_cluster.client
    Path("plain").touch()
    Path("orphaned").write_text("#!/no/such/shell -e\n")
    Path("orphaned").chmod(0o755)
    here = Path.cwd()
    cases = [
        (["no-such-program"], {}, 127, "no-such-program: it is not on the job's PATH"),
        (["./absent"], {}, 127, "./absent: No such file or directory"),
        (["./plain"], {}, 126, "./plain: Permission denied"),
        (["./orphaned"], {}, 127, "its interpreter '/no/such/shell' does not exist"),
        (["true", "x" * 200_000], {}, 126, "Argument list too long"),
        (["true"], {"cwd": "nowhere"}, 1, f"directory {here}/nowhere: No such file"),
        (["true"], {"output": "plain/out"}, 1, f"output file {here}/plain/out: Not a directory"),
        (["true"], {"error": "/proc/version/e"}, 1, "output file /proc/version/e: Not a dir"),
    ]
    for command, options, status, cause in cases:
        job = client.submit(command, hold=True, **options)  # A held job is not checked ahead.
        job.release()
        assert (job.wait(30).state, job.exit_code) == (State.FAILED, status)
        assert cause in job.message
    assert client.submit(["true"], cpus=4).wait(30).state == State.COMPLETED


def test_output_goes_where_it_is_sent(batchyard_cluster):
    cluster = batchyard_cluster
    cluster.run("sbatch", "--wait", "-o", "new/dir/%j.out", "--wrap", "echo made")
    assert lines("new/dir/1.out") == ["made"]
    both = "echo out; echo error >&2"
    cluster.run("qsub", "-W", "block=true", "-o", "one", "-e", "new/../one", input=both)
    assert (lines("one"), cluster.client.job(2).message) == (["out", "error"], "")
    cluster.client.submit(["echo", "astray"], output="/dev/stderr", hold=True).release()
    assert cluster.client.job(3).wait(30).state == State.COMPLETED
    assert lines(cluster.home / "state/daemons.log") == []


def test_a_job_that_wrecks_its_scratch_directory_spares_the_next(batchyard_cluster):
    Path("job").write_text('#!/bin/sh\necho ran >>count\nrm -r "$BATCHYARD_SCRATCH"\n')
    array = batchyard_cluster.client.submit("job", array="1-3%1")
    assert (array.wait(30).state, len(lines("count"))) == (State.COMPLETED, 3)


def test_a_job_stuck_opening_its_output_can_be_cancelled_after_a_restart(batchyard_cluster):
    cluster = batchyard_cluster
    os.mkfifo("pipe")
    job = cluster.client.submit(["sleep", "300"], output="pipe")
    eventually(lambda: any(file.stat().st_size for file in cluster.home.glob("spool/**/*.record")))
    cluster.down()
    cluster.up()
    job.cancel()
    with open("pipe"):
        assert job.wait(30).state == State.CANCELLED


def test_hidden_output_survives_a_job_that_clears_its_directory(batchyard_cluster):
    script = 'echo before; cd "$PBS_O_WORKDIR"; rm -r results; echo after\n'
    batchyard_cluster.run("qsub", "-Wblock=true", "-joe", "-o", "results/log", input=script)
    assert (lines("results/log"), os.listdir("results")) == (["before", "after"], ["log"])
