import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import eventually

from batchyard.dialects.pbs.accounting import records
from batchyard.model.events import Happened, JobEvent
from batchyard.model.job import Job, Member, Owner, Run, Share
from batchyard.model.request import Demand
from batchyard.model.settings import Settings

ROUTES = """
[server]
name = "svr"
default_queue = "workq"
[queues.workq]
[queues.submit]
type = "route"
route_destinations = ["workq"]
"""
NOT_MEASURED = {"session", "resources_used.vmem"}


def parse(line):
    stamp, letter, name, text = line.split(";")
    datetime.strptime(stamp, "%m/%d/%Y %H:%M:%S")
    fields = {} if letter == "A" else dict(each.split("=", 1) for each in shlex.split(text))
    return letter, name, fields


def logged(cluster, last=None):
    """All records, once the one with this letter and id is among them."""

    def read():
        files = sorted((cluster.home / "accounting").glob("*"))
        found = [parse(line) for file in files for line in file.read_text().splitlines()]
        return found if last is None or last in [record[:2] for record in found] else None

    return eventually(read)


def story(found, name):
    return "".join(letter for letter, each, _ in found if each == name)


def qsub(cluster, *options, script="true"):
    return cluster.run("qsub", *options, input=script).stdout.strip()


@pytest.mark.batchyard(config=ROUTES, queues=None)
def test_a_routed_job_has_the_records_and_fields_of_pbs(batchyard_cluster, samples):
    before = int(time.time())
    options = "-N", "check.sh", "-q", "submit", "-l", "walltime=60"
    job = qsub(batchyard_cluster, *options, script="exit 3")
    ours = logged(batchyard_cluster, ("E", job))

    theirs = map(parse, (samples / "pbs_output/accounting.txt").read_text().splitlines()[:4])
    for (letter, _, fields), (their_letter, _, expected) in zip(ours, theirs, strict=True):
        assert letter == their_letter
        assert list(fields) == [key for key in expected if key not in NOT_MEASURED]
        for key in ("project", "jobname", "queue", "Resource_List.walltime", "Exit_status"):
            assert fields.get(key) == expected.get(key)
        assert (fields["etime"] == "0") == (expected["etime"] == "0")
    end = ours[-1][2]
    moments = [int(end[key]) for key in ("ctime", "qtime", "etime", "start", "end")]
    assert [before, *moments] == sorted([before, *moments])
    assert end["run_count"] == "1"
    for file in (batchyard_cluster.home / "accounting").iterdir():
        assert file.name == f"{datetime.strptime(file.read_text()[:10], '%m/%d/%Y'):%Y%m%d}"


@pytest.mark.batchyard(config='[server]\nname = "svr"')
def test_arrays_deletions_aborts_reruns_and_other_dialects(batchyard_cluster, tmp_path):
    cluster, run = batchyard_cluster, batchyard_cluster.run
    qsub(cluster, "-J", "1-3")
    qsub(cluster, "-A", "big science", "-l", "select=1:ncpus=2:mem=1gb", script="sleep 60")
    qsub(cluster, "-W", "depend=afterok:2")
    qsub(cluster, "-h")
    run("sbatch", "--wrap", "true")
    (tmp_path / "steps").write_text("# @ queue\n# @ queue\ntrue\n")
    run("llsubmit", "steps")
    logged(cluster, ("S", "2.svr"))
    run("qrerun", 2)
    eventually(lambda: story(logged(cluster), "2.svr") == "QSRS")
    run("qalter", "-l", "walltime=5", 4)
    run("qdel", 2, 4)
    run("batchyard", "wait", 1, 2, 3, 5, 6, check=False)
    cluster.down()  # Nothing is left unwritten.

    found = logged(cluster)
    expected = {"1[]": "QSE", "1[1]": "SE", "1[2]": "SE", "1[3]": "SE", "2": "QSRSDE", "3": "QA"}
    expected |= {"4": "QaD", "5": "QSE", "6[0]": "QSE", "6[1]": "QSE"}
    assert {name[:-4]: story(found, name) for _, name, _ in found} == expected
    last = {(letter, name[:-4]): fields for letter, name, fields in found}
    assert last["E", "1[]"]["array_indices"] == "1-3"
    assert "exec_host" not in last["E", "1[]"]
    assert last["Q", "3"]["depend"] == "afterok:2.svr@svr"
    assert last["Q", "3"]["etime"] == last["Q", "4"]["etime"] == "0"
    assert last["a", "4"]["Resource_List.walltime"] == "00:00:05"
    assert last["S", "2"]["resource_assigned.mem"] == "1048576kb"
    assert last["S", "2"]["account"] == "big science"
    assert last["D", "2"] == {"requestor": f"{last['Q', '2']['user']}@svr"}
    assert (last["R", "2"]["Exit_status"], last["R", "2"]["run_count"]) == ("-11", "1")
    assert (last["E", "2"]["Exit_status"], last["E", "2"]["run_count"]) == ("271", "2")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"\n\r\x85\u2028\xa0;\"'\\ =a\udcff", " user=root"])).map("".join))
def test_no_text_adds_a_record_or_a_field(text):
    def spelt(text):
        demand = Demand(queue="q", account=text, project=text, tokens=((text, 1),))
        member = Member(1, 0, demand, name=text, ended=9.0)
        job = Job(1, text, Owner(text, 1, text, 1), 1.0, "", [member], demand)
        run = Run(1, 2.0, (Share(text, 1, 0, ((0, 1),)),), exit_code=0)
        events = [
            JobEvent(kind, 9.0, job, member, demand, run, True, text, text) for kind in Happened
        ]
        (lines,) = records(events, Settings()).values()
        return "".join(lines).splitlines()

    for line, plain in zip(spelt(f"x{text}"), spelt("x"), strict=True):
        assert len(parse(line)[2]) == len(parse(plain)[2])
        # As seen by a reader that knows nothing of quotes.
        assert sum("=" in word for word in line.split()) == sum("=" in w for w in plain.split())


def test_jobs_run_while_the_log_cannot_be_written_and_it_catches_up(batchyard_cluster, configure):
    cluster, obstacle = batchyard_cluster, batchyard_cluster.home / "accounting"
    obstacle.touch()
    for _ in range(2):
        assert cluster.client.submit(["true"]).wait(30).state == "completed"
    eventually(lambda: "accounting log" in cluster.run("batchyard", "status", "--json").stdout)
    assert "cannot be read" in cluster.run("tracejob", 1, check=False).stderr
    assert (cluster.home / "state/daemons.log").read_text().count("cannot be written") == 1

    obstacle.unlink()
    cluster.run("tracejob", 2)
    assert sorted(letter for letter, _, _ in logged(cluster)) == sorted("QSEQSE")
    assert "accounting log" not in cluster.run("batchyard", "status", "--json").stdout
    assert os.stat(obstacle).st_mode & 0o777 == 0o700

    configure("[server]\naccounting = false")
    cluster.client.submit(["true"]).wait(30)
    cluster.down()
    assert len(logged(cluster)) == 6


def test_a_write_that_runs_out_of_room_leaves_no_half_line(tmp_path):
    code = """if True:
        import resource
        from batchyard.server.day_files import append
        append("log", "20270102", b"first\\n")
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        append("log", "20270102", b"second\\n")
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "File too large" in result.stderr
    assert (tmp_path / "log/20270102").read_text() == "first\n"


@pytest.mark.batchyard(config='[server]\nname = "svr"')
def test_tracejob(batchyard_cluster):
    cluster, run = batchyard_cluster, batchyard_cluster.run
    qsub(cluster, "-N", "check", script="exit 3")
    qsub(cluster, "-J", "1-2")
    cluster.client.submit_many([["true"]] * 10, hold=True)
    run("batchyard", "wait", 1, 2, check=False)

    blank, title, _, *lines = run("tracejob", 1).stdout.splitlines()
    assert (blank, title) == ("", "Job: 1.svr")
    assert [re.match(r"[\d/]{10} [\d:]{8}  (.)    \S", line)[1] for line in lines] == [*"SASASA"]
    assert "job name = check, queue = workq" in lines[0]
    assert lines[4][26:].startswith("Exit_status=3 resources_used.cpupercent=")
    assert run("tracejob", "-a", "-n", 3, "1.svr").stdout.splitlines()[3:] == lines[::2]
    assert run("tracejob", "-slm", 1).stdout.splitlines()[3:] == lines[1::2]
    assert set(re.findall(r"2\[(\d?)\]", run("tracejob", "2[2]").stdout)) == {"", "2"}

    old = cluster.home / "accounting" / time.strftime("%Y%m%d", time.localtime(time.time() - 2e5))
    old.write_text("01/02/2020 11:29:36;D;99.svr;requestor=ann@svr\ntorn li")
    missing = run("tracejob", 99, check=False)
    assert missing.returncode == 1
    assert "Couldn't find Job Id 99.svr in logs of past 1 day" in missing.stderr
    assert "deleted at request of ann@svr" in run("tracejob", "-n", 5, 99).stdout
    assert run("tracejob", "-n", "x", 1, check=False).returncode == 2
    assert "illegally formed" in run("tracejob", "?", check=False).stderr


@pytest.mark.shared(config='[server]\noperators = ["$carol"]')
def test_only_the_owner_and_operators_see_a_jobs_records(shared_instance, accounts):
    alice, bob, carol = map(shared_instance.shell, (accounts.alice, accounts.bob, accounts.carol))
    job = alice.submit("--hold", "--name", f"x user={accounts.bob.name} ", "--", "true")
    carol.run("qdel", job)

    assert f"deleted at request of {accounts.carol.name}@" in alice.run("tracejob", job).stdout
    assert carol.run("tracejob", job).stdout == alice.run("tracejob", job).stdout
    refused = bob.run("tracejob", "-n", 9, job, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "Permission denied" in bob.refusal("ls", shared_instance.home / "accounting")


def test_a_server_killed_just_after_a_reply_has_written_its_record(batchyard_cluster):
    cluster = batchyard_cluster
    server = json.loads(cluster.run("batchyard", "status", "--json").stdout)["server_pid"]
    cluster.client.job(logged(cluster, ("Q", qsub(cluster, "-h")))[0][1])
    job = qsub(cluster, "-h")
    cluster.client.job(job)  # The turn that answers this comes after the one that writes.
    os.kill(server, signal.SIGKILL)
    assert story(logged(cluster), job) == "Q"
