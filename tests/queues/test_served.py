"""Through a real server, its store and real jobs."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from queues.bench import request
from support import eventually

from batchyard.client.session import Session
from batchyard.home import Home
from batchyard.model.errors import Code
from batchyard.model.expressions import After
from batchyard.model.references import Reference
from batchyard.model.request import Alteration, Hold, Output
from batchyard.model.views import Edit

SITE = """
[queues.in]
type = "route"
route_destinations = ["work"]
route_retry_time = "1s"
[queues.work]
enabled = false
default_resources = { cpu_time = "100s" }
"""


@pytest.mark.batchyard(config=SITE)
def test_routes_edits_and_alterations_survive_a_restart(batchyard_cluster):
    cluster, session = batchyard_cluster, Session(Home(batchyard_cluster.home))
    job = cluster.client.submit(["sh", "-c", "ulimit -t; echo $BATCHYARD_QUEUE"], queue="in")
    reference, output = Reference(job.id), Path("altered").absolute()
    (program,) = session.details(job.id).programs
    program = replace(program, stdout=Output(bytes(output)))
    session.alter(reference, Alteration(name="renamed", program=program))
    edits = [Edit(delete=(("queues", "in"),)), Edit(set=((("queues", "work", "priority"), 7),))]
    busy, taken = session.edit_settings(edits)
    assert (busy.code, taken) == (Code.BUSY, None)

    cluster.down()
    cluster.up()
    assert (session.job(reference).name, session.census()["in"].queued) == ("renamed", 1)
    assert session.setting_values("queues", "work")["priority",] == 7
    session.edit_settings([Edit(set=((("queues", "work", "enabled"), True),))])
    assert session.wait(reference, 20).demand.queue == "work"
    assert output.read_text() == "100\nwork\n"

    assert session.edit_settings(edits[:1]) == [None]
    cluster.down()
    cluster.up()
    assert "in" not in session.effective_settings().queues


@pytest.mark.batchyard(config="queues.stopped.started = false")
def test_a_job_is_run_out_of_turn_and_again(batchyard_cluster):
    session = Session(Home(batchyard_cluster.home))
    command = ["sh", "-c", "echo run >> runs; exec sleep 600"]
    reference = Reference(batchyard_cluster.client.submit(command, queue="stopped").id)
    session.run_now(reference)
    eventually(lambda: Path("runs").exists() and Path("runs").read_text() == "run\n")
    session.rerun(reference)
    eventually(lambda: session.job(reference).state == "queued")
    session.move(reference, "")
    eventually(lambda: Path("runs").read_text() == "run\nrun\n")


def test_a_dependency_on_later_jobs_survives_a_restart(batchyard_cluster):
    session = Session(Home(batchyard_cluster.home))
    last = session.submit(request(awaits=2))
    ended = session.submit(replace(request(), before=(After(last),)))
    session.wait(Reference(ended), 20)
    held = session.submit(replace(request(holds=Hold.USER), before=(After(last),)))
    batchyard_cluster.down()
    batchyard_cluster.up()
    assert session.job(Reference(last)).members[0].reason == "dependency"
    session.release(Reference(held))
    assert session.wait(Reference(last), 20).state == "completed"


RIGHTS = """
server.operators = ["$bob@*"]
queues.workq = { acl_group_enable = true, acl_groups = ["TEAM"] }
"""
EDITS = """
from batchyard.client.session import Session
from batchyard.home import Home
from batchyard.model.views import Edit
keys = [("workq", "started"), ("workq", "from_route_only"), ("new", "started")]
keys = [("queues", *key) for key in keys]
answers = Session(Home.find()).edit_settings([Edit(set=((key, False),)) for key in keys])
print(*(answer.code if answer else "ok" for answer in answers))
"""


def test_real_groups_and_roles(shared_instance, accounts):
    people = accounts.alice, accounts.bob, accounts.root
    alice, bob, root = map(shared_instance.shell, people)
    shared_instance.configure(RIGHTS.replace("TEAM", accounts.team))
    root.run("batchyard", "reload")
    alice.run("batchyard", "submit", "--", "true")
    for outsider in (bob, root):
        refused = outsider.run("batchyard", "submit", "--", "true", check=False)
        assert "takes no jobs from the groups" in refused.stderr
    assert [each.run("python", "-c", EDITS).stdout.split() for each in (alice, bob, root)] == [
        ["forbidden", "forbidden", "forbidden"],
        ["ok", "forbidden", "forbidden"],
        ["ok", "ok", "ok"],
    ]
