"""What one user may do to another's job, and to the instance."""

import json
import os

import pytest
from support import eventually

SECRET = "s3cr3t"
ROLES = '[server]\noperators = ["$bob"]\nmanagers = ["$carol"]\n'
SESSION = """
from batchyard.client.session import Session
from batchyard.home import Home
from batchyard.model.references import Reference
from batchyard.model.request import Hold
from batchyard.model.views import Query
from batchyard.protocol.requests import Declare
session = Session(Home.find())
"""
DETAILS = f"""{SESSION}
for job in session.jobs(Query(ended_since=0, ended_members=True)):
    print(job, session.details(job.id))
"""
ACTIONS = """
import sys
from batchyard import Client, RefusalError
job = Client().job(sys.argv[1])
for action in sys.argv[2:]:
    try:
        print(getattr(job, action)())
    except RefusalError as error:
        print(error.code)
"""


def submit_secrets(shell):
    """Held jobs, with the secret in every script, argument list and environment."""
    shell = shell.setting(TOKEN=SECRET)
    script = f"#!/bin/sh\necho {SECRET}\n"
    steps = f"# @ hold = user\n# @ environment = A={SECRET}; $TOKEN; B={SECRET}$(jobid)\n"
    shell.submit("--hold", "--env", f"A={SECRET}", "--", "echo", SECRET)
    shell.run("sbatch", "-H", f"--export=ALL,A={SECRET}", "--wrap", f"echo {SECRET}")
    shell.run("sbatch", "-H", "/dev/stdin", SECRET, input=script)
    shell.run("qsub", "-hV", "-v", f"A={SECRET}", "-F", SECRET, input=script)
    shell.run("qsub", "-h", "--", "/bin/echo", SECRET)
    shell.run("llsubmit", "-", input=f"{script}{steps}# @ arguments = {SECRET}\n# @ queue\n")
    return range(1, 7)


def everything_shown(shell, jobs):
    commands = [
        ["python", "-c", DETAILS],
        ["batchyard", "jobs", "--all", "--json"],
        *(["batchyard", "show", job, "--json"] for job in jobs),
        ["qstat", "-xfw"],
        ["qstat", "-xf", "-F", "json"],
        ["squeue", "-t", "all", "-o", "%i %j %o %k %Z"],
        ["llq", "-l"],
    ]
    return "".join(shell.run(*command).stdout for command in commands)


def test_a_user_cannot_act_on_anothers_job(shared_instance, accounts):
    alice, bob = map(shared_instance.shell, (accounts.alice, accounts.bob))
    running = alice.submit("--name", "mine", "--", "sleep", "100")
    held = alice.submit("--hold", "--array", "1-3", "--", "true")
    queued = alice.submit("--begin", "+1h", "--", "true")
    alice.await_state(running, "running")
    bob = bob.setting(USER=accounts.alice.name, LOGNAME=accounts.alice.name)

    for command in (["scancel"], ["scancel", "-s", "KILL"], ["qdel"], ["llcancel"]):
        assert bob.refusal(*command, running)
    assert bob.refusal("scancel", f"{held}_2")
    for action, job in (("cancel", running), ("release", held), ("hold", queued)):
        assert f"{accounts.bob.name} may not" in bob.refusal("batchyard", action, job)
    for command in (["scancel", "-u"], ["llcancel", "-u"]):
        bob.run(*command, accounts.alice.name, check=False)
    for command in (["scancel", "--name"], ["batchyard", "cancel", "--name"]):
        bob.run(*command, "mine", check=False)
    refusals = bob.run("python", "-c", ACTIONS, held, "cancel", "hold", "release").stdout
    assert refusals.split() == ["forbidden"] * 3

    counts = [job["counts"] for job in bob.view("jobs")]
    assert counts == [{"running": 1}, {"held": 3}, {"queued": 1}]
    alice.run("scancel", running)
    alice.await_state(running, "cancelled")


def test_a_user_cannot_read_anothers_script_arguments_or_environment(shared_instance, accounts):
    alice, bob = map(shared_instance.shell, (accounts.alice, accounts.bob))
    jobs = submit_secrets(alice)

    own = alice.run("python", "-c", DETAILS).stdout.splitlines()
    assert [SECRET in line for line in own] == [True] * len(jobs)
    assert SECRET not in everything_shown(bob, jobs)
    alice.run("batchyard", "release", *jobs)
    alice.run("batchyard", "wait", *jobs)
    assert SECRET not in everything_shown(bob, jobs)


def test_kept_output_and_the_instances_files_are_private(shared_instance, accounts):
    alice, bob = map(shared_instance.shell, (accounts.alice, accounts.bob))
    assert alice.run("batchyard", "run", "--", "echo", SECRET).stdout == f"{SECRET}\n"
    running = alice.submit("-", input=f"echo {SECRET}; sleep 100")
    eventually(lambda: SECRET in alice.run("batchyard", "logs", running).stdout)

    assert alice.run("batchyard", "logs", 1).stdout == f"{SECRET}\n"
    assert "not yours to read" in bob.refusal("batchyard", "logs", 1)
    assert bob.run("python", "-c", ACTIONS, 1, "output").stdout == "forbidden\n"
    # Named one by one, since a directory that cannot be listed may still be passed through.
    paths = [shared_instance.home, *shared_instance.home.rglob("*")]
    holding = [path for path in paths if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert {path.relative_to(paths[0]).parts[0] for path in holding} == {"logs", "spool", "state"}
    assert bob.run("grep", "-ls", SECRET, *holding, check=False).stdout == ""
    writable = bob.run("find", *paths, "-maxdepth", 0, "-writable", check=False).stdout
    assert writable == f"{shared_instance.home}/run/server.sock\n"


@pytest.mark.shared(config=ROLES)
def test_operators_act_on_any_job_and_managers_also_read_it(shared_instance, accounts):
    owner, operator, manager = map(shared_instance.shell, accounts[:3])
    first, second = (owner.submit("--begin", "+1h", "--", "echo", SECRET) for _ in range(2))
    owner.run("llsubmit", "-", input="# @ hold = system\n# @ queue\n")

    for shell, job in ((operator, first), (manager, second)):
        shell.run("batchyard", "hold", job)
        assert owner.view("show", job)["state"] == "held"
        shell.run("qdel", job)
        assert owner.view("show", job)["message"] == f"cancelled by {shell.account.name}"
    assert SECRET not in json.dumps(operator.view("show", first))
    assert manager.view("show", first)["command"] == ["echo", SECRET]

    owner.run("batchyard", "release", 3, check=False)
    assert owner.view("show", 3)["state"] == "held"
    lift = f"{SESSION}session.release(Reference(3), Hold.SYSTEM)"
    assert "may not" in owner.run("python", "-c", lift, check=False).stderr
    operator.run("python", "-c", lift)
    owner.await_state(3, "completed")

    assert "may not manage" in operator.refusal("batchyard", "reload")
    shared_instance.configure("")
    manager.run("batchyard", "reload")
    assert "may not manage" in manager.refusal("batchyard", "reload")


def test_a_user_cannot_start_stop_or_change_the_instance(shared_instance, accounts):
    bob, root = map(shared_instance.shell, (accounts.bob, accounts.root))
    job = root.submit("--", "sleep", "100")
    root.await_state(job, "running")
    before = root.view("status"), root.view("config")
    shared_instance.configure("[queues.later]")

    for options in ([], ["--cpus", 99], ["--shared"], ["--install"], ["--foreground"]):
        assert "only root" in bob.refusal("batchyard", "up", *options)
    for options in ([], ["--kill"]):
        assert str(shared_instance.home) in bob.refusal("batchyard", "down", *options)
    assert "may not manage" in bob.refusal("batchyard", "reload")
    for call in ("kill_all()", "declare(Declare(cpus=99))"):
        result = bob.run("python", "-c", f"{SESSION}session.{call}", check=False)
        assert "may not manage" in result.stderr

    assert (root.view("status"), root.view("config")) == before
    assert os.listdir(accounts.bob.home) == []


def test_a_users_python_settings_do_not_break_the_commands(shared_instance, accounts):
    (accounts.bob.home / "msgspec.py").write_text("raise SystemExit('the wrong module')")
    bob = shared_instance.shell(accounts.bob)
    bob = bob.setting(PYTHONPATH=accounts.bob.home, PYTHONHOME="/nowhere")

    bob.run("qsub", input="true")
    assert bob.run("batchyard", "run", "--", "printenv", "PYTHONHOME").stdout == "/nowhere\n"
