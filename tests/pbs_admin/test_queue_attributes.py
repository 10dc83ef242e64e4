"""What each attribute does to real jobs, on four nodes of two CPUs."""

import time
from pathlib import Path

import pytest
from support import eventually

NOT_ENABLED, DENIED, VIOLATES, NO_ROUTE = 173, 174, 188, 191
LATER = ("-a", "209901010000")
EVERYTHING = ("-l", "select=4:ncpus=2")


def route(pbs, destinations, attributes=""):
    pbs.qmgr(
        f'create queue r queue_type=r, route_destinations="{destinations}"',
        "set queue r enabled=true, started=true" + (attributes and f", {attributes}"),
    )


@pytest.mark.pbs_attribute("enabled", "started")
def test_one_gate_lets_jobs_in_and_the_other_out(pbs):
    pbs.set("started = false")
    job = pbs.qsub()
    pbs.set("enabled = false")
    assert (pbs.states(job), pbs.turned_away()) == ("Q", NOT_ENABLED)
    pbs.run("qstart", "q")
    pbs.await_states("R", job)
    pbs.run("qstop", "q@svr")
    pbs.run("qenable", "q")
    assert pbs.states(job, pbs.qsub()) == "RQ"
    pbs.run("qdisable", "q")
    assert pbs.turned_away() == NOT_ENABLED
    assert pbs.refusal("qstart", "nowhere") == (170, "qstart: Unknown queue nowhere\n")


@pytest.mark.pbs_attribute("queue_type")
def test_a_queue_needs_a_type_and_a_routing_queue_runs_nothing(pbs):
    pbs.qmgr("create queue r")
    assert pbs.refusal("qenable", "r")[0] == 182
    assert pbs.run("qstat", "-Q", "r").stdout.endswith(" not defined\n")
    pbs.qmgr("set queue r queue_type=E, enabled=t, started=t")
    assert pbs.states(pbs.qsub(queue="r")) == "R"
    pbs.clear()
    pbs.qmgr("set queue r queue_type=ROU, route_destinations=q")
    assert pbs.job(pbs.qsub(queue="r"))["queue"] == "q"


@pytest.mark.pbs_attribute("route_destinations", "from_route_only")
def test_the_first_destination_that_admits_a_job_gets_it(pbs):
    pbs.set("resources_max.ncpus = 1", "from_route_only = true")
    pbs.create("wide", "resources_max.ncpus = 2")
    route(pbs, "missing,q,wide")
    assert pbs.turned_away() == DENIED
    queues = [pbs.job(pbs.qsub("-l", f"ncpus={cpus}", queue="r"))["queue"] for cpus in (1, 2)]
    assert queues == ["q", "wide"]
    assert pbs.turned_away("-l", "select=3", queue="r") == NO_ROUTE


@pytest.mark.pbs_attribute("route_held_jobs", "route_waiting_jobs")
def test_held_and_waiting_jobs_are_routed_only_on_request(pbs):
    route(pbs, "q")

    def queues():
        return [pbs.job(pbs.qsub(*options, queue="r"))["queue"] for options in (["-h"], LATER)]

    assert queues() == ["r", "r"]
    pbs.qmgr("set queue r route_held_jobs = true")
    assert queues() == ["q", "r"]
    pbs.qmgr("set queue r route_held_jobs = false, route_waiting_jobs = true")
    assert queues() == ["r", "q"]


@pytest.mark.pbs_attribute("route_retry_time", "route_lifetime")
def test_routing_is_tried_again_until_the_lifetime_is_over(pbs):
    pbs.set("max_queuable = 1")
    first = pbs.qsub("-h")
    route(pbs, "q", "route_retry_time = 1, route_lifetime = 2")
    lucky, unlucky = pbs.qsub(queue="r"), pbs.qsub(queue="r")
    assert pbs.job(lucky)["queue"] == "r"
    pbs.run("qdel", first)
    pbs.await_states("RF", lucky, unlucky)
    assert (pbs.job(lucky)["queue"], pbs.job(unlucky)["queue"]) == ("q", "r")


@pytest.mark.pbs_attribute("alt_router")
def test_the_alternative_router_is_kept_and_routes_as_before(pbs):
    route(pbs, "q,workq", "alt_router = true")
    assert pbs.queue("r")["alt_router"] == "True"
    assert pbs.job(pbs.qsub(queue="r"))["queue"] == "q"


@pytest.mark.pbs_attribute("max_array_size")
def test_an_array_is_measured_by_its_number_of_subjobs(pbs):
    pbs.set("max_array_size = 3")
    assert pbs.qsub("-h", "-J", "10-30:10")
    assert pbs.turned_away("-J", "1-4") == 3


@pytest.mark.pbs_attribute("resources_max", "resources_min")
def test_a_request_must_lie_between_the_bounds(pbs):
    pbs.qmgr("set server resources_max.mem = 1gb, resources_max.nodect = 2")
    pbs.set("resources_max.mem = 2gb", "resources_min.ncpus = 2", "resources_min.walltime = 1:00")
    assert pbs.states(pbs.qsub("-l", "select=2:ncpus=1:mem=1gb")) == "R"
    for request in ("ncpus=1", "ncpus=2,mem=3gb", "select=3:mem=1mb", "ncpus=2,walltime=59"):
        assert pbs.turned_away("-l", request) == VIOLATES, request


@pytest.mark.pbs_attribute("resources_default")
def test_defaults_come_from_four_places_in_order(pbs):
    def walltime(*options):
        return pbs.job(pbs.qsub("-h", *options))["Resource_List"].get("walltime")

    found = [walltime()]
    for hours, place in enumerate(("default", "default", "max", "max")[::-1]):
        subject = "queue q" if hours % 2 else "server"
        pbs.qmgr(f"set {subject} resources_{place}.walltime = {4 - hours}:00:00")
        found.append(walltime())
    assert found == [None, "04:00:00", "03:00:00", "02:00:00", "01:00:00"]
    assert walltime("-l", "walltime=5") == "00:00:05"


def test_torques_defaults_choose_nodes_by_number_and_property(pbs):
    pbs.qmgr("set node node2,node4 properties = bigmem")
    pbs.set("resources_default.neednodes = bigmem", "resources_default.nodes = 2:ppn=2")
    assert pbs.hosts(pbs.qsub()) == {"node2", "node4"}
    waiting = pbs.qsub("-l", "nodes=1:ppn=1")
    assert pbs.states(waiting) == "Q"
    assert "default_chunk" not in pbs.queue()
    pbs.qmgr("unset queue q resources_default")
    assert pbs.hosts(pbs.qsub()) <= {"node1", "node3"}


@pytest.mark.pbs_attribute("default_chunk")
def test_each_chunk_is_completed(pbs):
    pbs.set("default_chunk.ncpus = 2", "default_chunk.mem = 1gb")
    given = pbs.job(pbs.qsub("-l", "select=2+1:ncpus=1:mem=2gb"))["Resource_List"]
    assert (given["ncpus"], given["mem"]) == (5, "4gb")
    assert pbs.refusal("qmgr", "-c", "set queue q default_chunk.walltime = 5")[0] == 5


@pytest.mark.pbs_attribute("resources_available", "resources_assigned")
def test_running_jobs_share_the_queues_pool(pbs):
    pbs.qmgr("create resource seats type=long, flag=q")
    pbs.set("resources_available.seats = 3", "resources_available.ncpus = 3")
    jobs = [pbs.qsub("-l", each) for each in ("seats=2", "seats=2", "ncpus=2,mem=1gb", "ncpus=1")]
    assert pbs.states(*jobs) == "RQRQ"
    assert pbs.queue()["resources_assigned"] == {"mem": "1gb", "ncpus": 3, "nodect": 2, "seats": 2}
    assert pbs.refusal("qmgr", "-c", "set queue q resources_assigned.ncpus = 0")[0] == 155
    pbs.run("qdel", jobs[0])
    pbs.await_states("FRRQ", *jobs)


@pytest.mark.pbs_attribute("state_count", "total_jobs")
def test_jobs_are_counted_by_state(pbs):
    for options in ([], ["-h"], LATER, ["-J", "1-3%1"], EVERYTHING):
        pbs.qsub(*options)
    shown = pbs.queue()
    assert (
        shown["state_count"] == "Transit:0 Queued:1 Held:1 Waiting:1 Running:2 Exiting:0 Begun:1 "
    )
    assert (shown["total_jobs"], pbs.queue("workq")["total_jobs"]) == (6, 0)


@pytest.mark.pbs_attribute("Priority")
def test_a_higher_queue_goes_first_and_an_express_queue_preempts(pbs):
    blocker, early = (pbs.qsub(*EVERYTHING, queue="workq") for _ in range(2))
    pbs.set("Priority = 149")
    late = pbs.qsub(*EVERYTHING)
    assert pbs.states(blocker, early, late) == "RQQ"
    pbs.run("qdel", blocker)
    pbs.await_states("QR", early, late)
    pbs.create("express", "Priority = 150")
    pbs.await_states("SR", late, pbs.qsub(queue="express"))


@pytest.mark.pbs_attribute("backfill_depth")
def test_with_no_depth_nothing_passes_a_blocked_job(pbs):
    pbs.set("backfill_depth = 0")
    pbs.qsub("-l", "walltime=1:00:00")
    wide = pbs.qsub(*EVERYTHING, "-l", "walltime=1", "-p", "10")
    short, long = (pbs.qsub("-l", f"walltime={limit}") for limit in ("10:00", "9:00:00"))
    assert pbs.states(wide, short, long) == "QQQ"
    pbs.set("backfill_depth = 1")
    pbs.await_states("QRQ", wide, short, long)


@pytest.mark.pbs_attribute("node_group_key")
def test_a_job_stays_within_one_placement_set(pbs):
    pbs.qmgr(
        "create resource switch type=string_array, flag=h",
        "set node node1,node3 resources_available.switch = a",
        "set node node2,node4 resources_available.switch = b",
    )
    pbs.set("node_group_key = switch")
    found = [sorted(pbs.hosts(pbs.qsub("-l", "select=2:ncpus=2"))) for _ in range(2)]
    assert sorted(found) == [["node1", "node3"], ["node2", "node4"]]
    for key, status in (("absent", 187), ("ncpus", 252)):
        assert pbs.refusal("qmgr", "-c", f"set queue q node_group_key = {key}")[0] == status


@pytest.mark.pbs_attribute("hasnodes")
def test_a_node_and_its_queue_are_bound_both_ways(pbs):
    assert "hasnodes" not in pbs.queue()
    pbs.qmgr("set node node3 queue = q")
    assert pbs.queue()["hasnodes"] == "True"
    assert pbs.refusal("qmgr", "-c", "delete queue q")[0] == 179
    others = pbs.qsub("-l", "select=3:ncpus=2", queue="workq")
    assert pbs.hosts(others) == {"node1", "node2", "node4"}
    assert pbs.states(pbs.qsub(queue="workq")) == "Q"
    assert pbs.hosts(pbs.qsub()) == {"node3"}


@pytest.mark.pbs_attribute("partition")
def test_a_queue_uses_only_the_nodes_of_its_partition(pbs):
    pbs.qmgr("set node node2 partition = p1")
    pbs.set("partition = p1")
    assert pbs.hosts(pbs.qsub("-l", "ncpus=2")) == {"node2"}
    assert pbs.states(pbs.qsub()) == "Q"
    route(pbs, "q")
    for directive, status in {
        "set queue r partition = p1": 113,
        "set queue q queue_type = route": 114,
        "set queue q partition = pbs-default": 124,
        "set node node1 partition = p2, queue = q": 117,
    }.items():
        assert pbs.refusal("qmgr", "-c", directive)[0] == status, directive


@pytest.mark.pbs_attribute("kill_delay")
def test_a_job_that_ignores_term_is_killed_after_the_delay(pbs):
    pbs.set("kill_delay = 1")
    ready = Path("ready").absolute()
    job = pbs.qsub(script=f"trap '' TERM\ntouch {ready}\nsleep 100\n")
    eventually(ready.exists)
    began = time.monotonic()
    pbs.run("qdel", job)
    pbs.await_states("F", job)
    assert 0.9 < time.monotonic() - began < 9


def test_asking_for_zero_does_not_lift_a_maximum(pbs):
    pbs.set("resources_max.cput = 5")
    job = pbs.qsub("-l", "cput=0", script=f"ulimit -t > {Path.cwd()}/seen\n")
    pbs.await_states("F", job)
    assert Path("seen").read_text() == "5\n"


def test_dividing_a_figure_among_chunks_does_not_pass_the_maximum(pbs):
    pbs.set("resources_max.mem = 1gb")
    pbs.await_states("R", pbs.qsub("-l", "nodes=3"))
    pbs.run("sbatch", "-p", "q", "-n", "3", "-H", "--wrap", "true")
    assert pbs.turned_away("-l", "nodes=3,mem=1025mb") == VIOLATES
