import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from batchyard import Client, RefusalError, State, UnreachableError
from batchyard.client.outputs import OutputFile


def test_a_job_carries_its_callers_setting(batchyard_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("KEPT", "caf\udce9")
    monkeypatch.setenv("DROPPED", "x")
    script = 'pwd; umask; echo "$KEPT|$ADDED|${DROPPED-unset}|$1"; echo oops >&2; exit 3'
    before = os.umask(0o027)
    try:
        job = batchyard_cluster.client.submit(
            ["sh", "-c", script, "sh", Path("a b")], env={"ADDED": "1", "DROPPED": None}
        )
    finally:
        os.umask(before)
    assert job.wait(20) is job
    assert (job.name, job.state, job.exit_code) == ("sh", State.FAILED, 3)
    written = (tmp_path / f"batchyard-{job.id}.out").read_bytes()
    assert written == bytes(tmp_path) + b"\n0027\ncaf\xe9|1|unset|a b\noops\n"
    assert job.output() == written.decode(errors="replace")


def test_holding_waiting_cancelling_and_listing(batchyard_cluster):
    client = batchyard_cluster.client
    first = client.submit(["sleep", "60"], hold=True, name="first")
    on_success = client.submit(["true"], after=first)
    on_any_end = client.submit(["true"], after=f"any:{first.id}")
    assert (first.state, first.exit_code) == ("held", None)
    assert client.jobs() == [first, on_success, on_any_end]
    first.release()
    with pytest.raises(TimeoutError, match="still"):
        first.wait(0.2)
    first.cancel()
    states = [job.wait(20).state for job in (first, on_success, on_any_end)]
    assert states == [State.CANCELLED, State.NOT_RUN, State.COMPLETED]
    assert client.jobs() == []
    assert [job.name for job in client.jobs(all=True)] == ["first", "true", "true"]
    assert client.job(f"{first.id}.server") == first


def test_scripts_arrays_and_usage(batchyard_cluster, tmp_path):
    client = batchyard_cluster.client
    script = tmp_path / "job.pbs"
    script.write_text("#PBS -N named\n#PBS -J 1-3\necho out $PBS_ARRAY_INDEX; echo err >&2\n")
    array = client.submit(script).wait(20)
    assert (array.name, array.exit_code) == ("named", 0)
    assert array.output() == "out 1\nout 2\nout 3\n"
    assert array.output(2, stderr=True) == "err\n"

    hungry = [sys.executable, "-c", "data = b'x' * 50_000_000"]
    job = client.submit(hungry, array=[4, 9], output="new/{name}.{index}", name="fit").wait(20)
    assert job.peak_memory > 50_000_000
    assert job.cpu_seconds > 0
    assert sorted(os.listdir("new")) == ["fit.4", "fit.9"]


def test_many_jobs_and_many_threads(batchyard_cluster):
    client = batchyard_cluster.client
    jobs = client.submit_many((["echo", str(number)] for number in range(1200)), hold=True)
    assert len({job.id for job in jobs}) == len(client.jobs()) == 1200
    chosen = jobs[::150]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda job: job.release() or job.wait(20).output(), chosen))
    assert outputs == [f"{number}\n" for number in range(0, 1200, 150)]
    assert jobs[1].name == "echo"
    assert client.submit_many([]) == []


def test_refusals_make_no_job(batchyard_cluster):
    client = batchyard_cluster.client
    for command, options, words in [
        ("sleep 1", {}, "a command is a list"),
        (["no-such-program"], {}, "not found on PATH"),
        (["true"], {"cwd": "missing"}, "no such directory"),
        (["true"], {"queue": "missing"}, "missing"),
        (["true"], {"cpus": 1000}, "1,?000"),
    ]:
        with pytest.raises(RefusalError, match=words):
            client.submit(command, **options)
    with pytest.raises(TypeError, match="list of arguments"):
        client.submit_many([["true"], "true"])
    with pytest.raises(RefusalError, match="99"):
        client.job(99)
    assert client.jobs(all=True) == []

    deferred = client.submit(["no-such-program"], hold=True)
    deferred.release()
    assert deferred.wait(20).state is State.FAILED
    assert "no-such-program" in deferred.message


def test_submitting_starts_the_instance_and_asking_does_not(batchyard_cluster):
    batchyard_cluster.down()
    with Client(batchyard_cluster.home, patience=0.1) as client:
        with pytest.raises(UnreachableError, match="batchyard up"):
            client.jobs()
        assert client.submit(["true"]).wait(20).exit_code == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_output_that_is_not_ours_is_refused_in_words(tmp_path):
    secret = tmp_path / "job.out"
    secret.touch(0o600)
    os.seteuid(65534)
    try:
        with pytest.raises(RefusalError, match="not yours to read"):
            OutputFile(bytes(secret), bytes(secret), append=False).open(ended=True)
    finally:
        os.seteuid(0)
