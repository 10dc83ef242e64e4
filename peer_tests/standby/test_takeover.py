import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from faults.harness import Gate, kill, lines, server_pid
from standby.database_server import PASSWORD
from support import eventually

from batchyard import Client, RefusalError, State
from batchyard.home import Home
from batchyard.instance import control
from batchyard.store import location


def client_of(instance):
    instance.client = Client(instance.home, patience=30)
    return instance.client


def standing_by(instance):
    return control.standing_by(Home(instance.home))


@pytest.fixture
def pair(new_instance, url):
    first, second = new_instance("first"), new_instance("second")
    assert "is up" in first.run("up", "--store", url, "--cpus", "2")
    assert "another server leads" in second.run("up", "--store", url)
    return first, second


def test_a_standby_takes_over_from_a_dead_leader_which_returns_as_the_standby(pair):
    first, second = pair
    held = client_of(first).submit(["sh", "-c", "echo $TOKEN"], env={"TOKEN": "kept"}, hold=True)
    assert "is standing by: another server leads" in second.run("status", status=1)
    qstat = subprocess.run(
        [f"{Home(second.home).bin}/qstat"], env=second.environment, capture_output=True, text=True
    )
    assert "is standing by: another server leads" in qstat.stderr
    kill(server_pid(first))
    job = client_of(second).job(held.id)
    job.release()
    assert job.wait(30).output() == "kept\n"
    assert "standing by" in first.run("up")
    second.run("down")
    assert first.client.submit(["true"]).wait(30).id == held.id + 1
    assert not any(Path(Home(each.home).store).exists() for each in pair)


def test_a_frozen_leader_is_replaced_and_does_nothing_when_it_wakes(pair):
    first, second = pair
    note = ["sh", "-c", "echo $BATCHYARD_JOB_ID >>ran"]
    held = client_of(first).submit(note, hold=True)
    os.kill(frozen := server_pid(first), signal.SIGSTOP)
    # These wait in its socket, and are the first that it sees when it wakes.
    late = [first.start("release", str(held.id)), first.start("submit", "--", *note)]
    assert client_of(second).submit(note).wait(30).id == held.id + 1
    os.kill(frozen, signal.SIGCONT)
    for command in late:
        assert (command.communicate(timeout=30)[0], command.returncode) == ("", 1)
    assert "another server leads" in eventually(lambda: standing_by(first))
    assert server_pid(first) == frozen
    assert [job.state for job in second.client.jobs(all=True)] == [State.HELD, State.COMPLETED]
    assert lines("ran") == [str(held.id + 1)]


def test_a_restart_of_postgresql_loses_nothing_and_moves_nothing(pair, postgresql):
    first, second = pair
    client_of(first)
    for crash in (False, True):
        gate = Gate(f"gate-{crash}").submit(first)
        postgresql.stop(crash)
        try:
            eventually(lambda: all("is away" in standing_by(each) for each in pair))
            assert "the server is waiting for it" in first.run("up", status=1)
            gate.open()
        finally:
            postgresql.start()
        assert (gate.job.wait(30).state, gate.runs) == (State.COMPLETED, 1)
    eventually(lambda: "another server leads" in standing_by(second))


def test_the_password_is_in_no_process_list_output_or_log(new_instance, url):
    instance = new_instance("home")
    with instance.start("up", "--foreground", f"--store={url}") as supervisor:
        try:
            shown = supervisor.stdout.readline()
            assert "is up" in shown
            for process in psutil.process_iter(["cmdline"]):
                assert url not in " ".join(process.info["cmdline"] or ())
            shown += "".join(instance.run(view, "--json") for view in ("status", "config"))
            shown += instance.run("run", "--", "env")
        finally:
            supervisor.terminate()
    shown += instance.run("up", "--store", url.replace(PASSWORD, f"{PASSWORD}%zz"), status=1)
    shown += instance.run("up", "--store", url.replace(PASSWORD, f"{PASSWORD}2"), status=1)
    assert "password authentication failed" in shown
    assert PASSWORD not in shown
    search = ["grep", "-rlDskip", PASSWORD, instance.home]
    (file,) = subprocess.run(search, capture_output=True, text=True).stdout.split()
    assert os.stat(file).st_mode & 0o777 == 0o600
    assert "is up" in instance.run("up")


def test_an_instance_never_changes_to_an_empty_store_in_silence(new_instance, url, postgresql):
    in_file, in_database = new_instance("file"), new_instance("database")
    in_file.run("up")
    assert "keeps its state in" in in_file.run("up", "--store", url, status=1)
    assert "begins with postgresql://" in in_database.run("up", "--store", "mysql://x", status=1)
    in_database.environment["PGPASSWORD"] = PASSWORD
    in_database.run("up", "--store", url.replace(f":{PASSWORD}", ""))
    in_database.run("down")
    Path("shared").touch()
    with pytest.raises(RefusalError, match="belongs to the personal instance of"):
        location.choose(Home("."), url, is_running=False)
    other = postgresql.new_database()
    assert "keeps its state in" in in_database.run("up", "--store", other, status=1)
    postgresql.administer("DROP SCHEMA batchyard CASCADE", url.rpartition("/")[2])
    for again in ([], ["--store", url]):
        assert "its tables are gone" in in_database.run("up", *again, status=1)
