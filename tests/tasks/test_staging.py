"""Staging, the private directory, removal of output, and what a queue sets at launch."""

import os
import time
from pathlib import Path

import pytest

DEFAULTS = """
[queues.workq]
kill_delay = "1s"
default_resources = {file_size = "1M"}
"""
# Stands in for scp on the job's PATH, so nothing leaves this host.
SCP = '#!/bin/sh\necho "$@" >>"$PBS_O_WORKDIR/scp.log"\n[ "$STALL" ] && exec sleep 600\ntrue\n'


def private(site, tmp_path, script, *options):
    text = f"#!/bin/sh\n{script}\n"
    words = "-joe", "-Wsandbox=PRIVATE", f"-d{tmp_path}", *options
    return site.client.job(site.run("qsub", *words, input=text).stdout.strip())


def test_files_go_in_and_out_of_a_private_directory(site, tmp_path):
    Path("data").mkdir()
    Path("data/a b").write_text("input\n")
    Path("results").mkdir()
    script = (
        'cat "in/a b" >1.out; echo 2 >2.out; [ "$PWD" = "$PBS_JOBDIR" ] && stat -c %a .; exit 4'
    )
    inward = f"-Wstagein=in@localhost:{tmp_path}/data"
    good = private(site, tmp_path, script, inward, f"-Wstageout=*.out@localhost:{tmp_path}/results")
    assert (good.wait(timeout=20).exit_code, good.output(), good.message) == (4, "700\n", "")
    assert sorted(os.listdir("results")) == ["1.out", "2.out"]
    assert Path("results/1.out").read_text() == "input\n"

    unfed = private(site, tmp_path, "echo ran", f"-Wstagein=in@localhost:{tmp_path}/absent")
    assert unfed.wait(timeout=20).state == "failed"
    assert unfed.message == f"cannot stage in {tmp_path}/absent: No such file or directory"
    assert "ran" not in unfed.output().split()
    assert list(tmp_path.glob("batchyard.*")) == []

    stuck = private(site, tmp_path, "echo x >x", f"-Wstageout=x@localhost:{tmp_path}/no/such")
    assert stuck.wait(timeout=20).message.startswith("cannot stage out x: cp: ")
    (directory,) = tmp_path.glob("batchyard.*")
    assert stuck.message.endswith(f"its files stay in {directory}")
    assert (directory / "x").exists()


def test_staging_removes_only_what_it_made_and_can_be_cancelled(site, tmp_path):
    Path("mine").write_text("mine\n")
    here = f"localhost:{tmp_path}/mine"
    options = f"-d{tmp_path}", f"-Wstagein=copy@{here},mine@{here}", f"-Wstageout=mine@{here}"
    job = site.qsub("cat copy mine", *options).wait(timeout=20)
    assert (job.output(), job.message) == ("mine\nmine\n", "")
    assert (Path("mine").exists(), Path("copy").exists()) == (True, False)

    Path("bin").mkdir()
    Path("bin/scp").write_text(SCP)
    Path("bin/scp").chmod(0o755)
    Path("bin/sleep").symlink_to("/bin/sleep")
    remote = f"-d{tmp_path}", "-Wstagein=in@store.invalid:/data"
    stalled = site.qsub("echo ran", *remote, f"-vSTALL=1,PATH={tmp_path}/bin")
    assert site.text("scp.log") == "-B -r -p -- store.invalid:/data ./in\n"
    stalled.cancel()
    assert stalled.wait(timeout=5).state == "cancelled"


def test_output_is_removed_only_after_success(site, tmp_path):
    for name, script in (("good", "echo out"), ("bad", "echo out; false")):
        job = site.run("qsub", "-Ro", f"-o{name}.out", f"-e{name}.err", input=script).stdout
        site.client.job(job.strip()).wait(timeout=20)
    names = [path.name for path in tmp_path.iterdir() if ".out" in path.name or ".err" in path.name]
    assert sorted(names) == ["bad.err", "bad.out", "good.err"]


@pytest.mark.batchyard(config=DEFAULTS)
def test_a_queues_kill_delay_and_process_limits(site):
    job = site.qsub("trap '' TERM; ulimit -f >limit; sleep 600")
    assert site.text("limit") == "2048\n"
    began = time.monotonic()
    job.cancel()
    assert job.wait(timeout=8).exit_code == 137
    assert time.monotonic() - began > 0.9


@pytest.mark.parametrize("outward", ["work@{}/work", "work@{}", "w*@{}", "work/x@{}/work/y"])
def test_a_destination_of_staging_out_is_not_removed_as_staged_in(site, tmp_path, outward):
    Path("source").mkdir()
    here = f"localhost:{tmp_path}"
    inward = f"-Wstagein=work@{here}/source,spare@{here}/source"
    options = f"-d{tmp_path}", inward, f"-Wstageout={outward.format(here)}"
    assert site.qsub("echo result >work/x", *options).wait(timeout=20).message == ""
    assert Path("work/x").read_text() == "result\n"
    assert not Path("spare").exists()


def test_a_subjob_leaves_what_the_others_stage_in_too(site, tmp_path):
    Path("source").write_text("input\n")
    source = f"localhost:{tmp_path}/source"
    inward = f"-Wstagein=common@{source},own^array_index^@{source}"
    site.run("qsub", "-J1-2%1", "-Wblock=true", f"-d{tmp_path}", inward, input="cat common own?")
    assert (Path("common").exists(), list(tmp_path.glob("own*"))) == (True, [])
