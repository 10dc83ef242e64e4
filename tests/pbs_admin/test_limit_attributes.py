"""Access lists, limits and rights, with real accounts on one node of four CPUs."""

import grp
import socket

import pytest

UNAUTHORIZED, BAD_HOST, QUEUE_FULL, OVER_JOBS, OVER_RESOURCE = 159, 160, 198, 38, 39
TWO = ("-l", "ncpus=2")


@pytest.mark.pbs_attribute("acl_users", "acl_user_enable")
def test_the_first_user_entry_that_matches_decides(root, people):
    alice, bob, carol = people
    root.set(f'acl_users = "-{alice.name},{alice.name},{bob.name}@*"')
    assert alice.qsub("-h")
    root.set("acl_user_enable = true")
    assert bob.qsub("-h")
    assert [each.turned_away() for each in (alice, carol, root)] == [UNAUTHORIZED] * 3
    root.set(f"acl_users -= -{alice.name}")
    assert alice.qsub("-h")


@pytest.mark.pbs_attribute("acl_groups", "acl_group_enable")
def test_a_group_entry_decides_and_a_bare_plus_admits_the_rest(root, people):
    alice, bob, carol = people
    root.set(f'acl_groups = "{alice.group},-{bob.group}"')
    assert bob.qsub("-h")
    root.set("acl_group_enable = true")
    assert root.states(alice.qsub("-h"), carol.qsub("-h")) == "HH"
    assert [bob.turned_away(), root.turned_away()] == [UNAUTHORIZED] * 2
    root.set("acl_groups += +")
    assert root.qsub("-h")
    assert bob.turned_away() == UNAUTHORIZED


def test_submitting_under_another_group_does_not_hide_the_accounts_own(root, people, accounts):
    alice, _, carol = people
    own = grp.getgrgid(accounts.alice.gid).gr_name
    assert alice.group != own
    root.set(f'acl_groups = "-{own},+"', "acl_group_enable = true")
    assert alice.turned_away() == UNAUTHORIZED
    assert carol.qsub("-h")


@pytest.mark.pbs_attribute("acl_hosts", "acl_host_enable")
def test_the_submitting_host_must_be_listed(root, people):
    alice = people[0]
    root.set("acl_hosts = *.example.org")
    assert alice.qsub("-h")
    root.set("acl_host_enable = true")
    assert alice.turned_away() == BAD_HOST
    root.set(f"acl_hosts += {socket.gethostname().upper()}")
    assert alice.qsub("-h")


@pytest.mark.pbs_attribute("max_run")
def test_named_generic_overall_and_project_entries_all_bind(root, people):
    alice, bob, carol = people
    root.set(f'max_run = "[u:PBS_GENERIC=1], [u:{alice.name} = 2], [o:PBS_ALL=3]"')
    jobs = [each.qsub() for each in (bob, bob, alice, alice, alice, carol)]
    assert root.states(*jobs) == "RQRRQQ"
    root.set('max_run -= "[o:PBS_ALL]"')
    root.await_states("RQRRQR", *jobs)
    root.clear()
    root.set(f'max_run = "[p:apollo=1], [g:{bob.group}=0]"')
    jobs = [alice.qsub("-P", "apollo"), carol.qsub("-P", "apollo"), carol.qsub(), bob.qsub()]
    assert root.states(*jobs) == "RQRQ"


@pytest.mark.pbs_attribute("max_running", "max_user_run", "max_group_run", "max_run_res")
@pytest.mark.pbs_attribute("max_user_res", "max_group_res")
@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("queue q max_running = 2", "RRQQ"),
        ("queue q max_user_run = 1", "RQRR"),
        ("queue q max_group_run = 1", "RQQR"),
        ("queue q max_user_res.mem = 1gb", "RQRR"),
        ("queue q max_group_res.mem = 2gb", "RRQR"),
        ("queue q max_run_res.mem = [g:PBS_GENERIC=1536mb]", "RQQR"),
        ("queue q max_run_res.ncpus = 3", "RRRQ"),
        ("server max_run = [u:PBS_GENERIC=1]", "RQRR"),
    ],
)
def test_jobs_over_a_run_limit_wait_until_it_is_unset(root, people, limit, expected):
    alice, bob, carol = people
    root.qmgr(f"set {limit}")
    jobs = [each.qsub("-l", "mem=1gb") for each in (alice, alice, carol, bob)]
    assert root.states(*jobs) == expected
    root.qmgr(f"unset {limit.partition(' =')[0]}")
    root.await_states("RRRR", *jobs)


@pytest.mark.pbs_attribute("max_run_soft", "max_run_res_soft", "max_user_run_soft")
@pytest.mark.pbs_attribute("max_user_res_soft", "max_group_run_soft", "max_group_res_soft")
@pytest.mark.parametrize(
    ("limit", "of_a_group"),
    [
        ("max_run_soft = [u:PBS_GENERIC=1]", False),
        ("max_run_res_soft.ncpus = [g:PBS_GENERIC=2]", True),
        ("max_user_run_soft = 1", False),
        ("max_user_res_soft.ncpus = 3", False),
        ("max_group_run_soft = 1", True),
        ("max_group_res_soft.ncpus = 3", True),
    ],
)
def test_whoever_is_over_a_soft_limit_runs_and_gives_way(root, people, limit, of_a_group):
    alice, bob, carol = people
    root.set(limit)
    over = [alice.qsub(*TWO), (carol if of_a_group else alice).qsub(*TWO)]
    assert root.states(*over) == "RR"
    root.await_states("R", bob.qsub(*TWO))
    assert sorted(root.states(*over)) == ["R", "S"]


@pytest.mark.pbs_attribute("max_queued", "max_queued_res")
def test_unfinished_jobs_are_capped_running_or_not(root, people):
    alice, bob, carol = people
    root.set(f'max_queued = "[u:PBS_GENERIC=1],[u:{bob.name}=3]"')
    running = alice.qsub()
    assert alice.turned_away() == bob.turned_away("-J", "1-4") == OVER_JOBS
    assert bob.qsub("-h", "-J", "1-3")
    root.set(f"max_queued_res.ncpus = [g:{carol.group}=2]")
    assert carol.turned_away(*TWO) == OVER_RESOURCE
    alice.run("qdel", running)
    root.await_states("F", running)
    assert carol.qsub(*TWO)


@pytest.mark.pbs_attribute("queued_jobs_threshold", "queued_jobs_threshold_res")
def test_a_threshold_counts_only_jobs_that_have_not_started(root, people):
    alice, bob, _ = people
    root.set("queued_jobs_threshold = [u:PBS_GENERIC=1]", "queued_jobs_threshold_res.ncpus = 2")
    assert root.states(alice.qsub(), alice.qsub(), alice.qsub("-h")) == "RRH"
    assert alice.turned_away() == OVER_JOBS
    assert bob.turned_away("-h", *TWO) == OVER_RESOURCE
    assert bob.qsub("-h")


@pytest.mark.pbs_attribute("max_queuable")
def test_a_queue_holds_so_many_jobs_and_an_array_is_one(root, people):
    alice, bob, carol = people
    root.set("max_queuable = 2")
    assert alice.qsub("-h", "-J", "1-5")
    assert bob.qsub()
    assert carol.turned_away() == QUEUE_FULL


def test_users_read_operators_set_and_managers_do_the_rest(root, people):
    operator, user, manager = people
    root.qmgr(f"set server operators = {operator.name}@*, managers = {manager.name}@*")
    before = user.qmgr("print server")
    for directive in ("set queue q enabled = true", "create queue new", "delete queue q"):
        assert user.refusal("qmgr", "-c", directive)[0] == UNAUTHORIZED
    assert user.refusal("qstop", "q") == (UNAUTHORIZED, "qstop: Unauthorized Request  q\n")
    assert "Unauthorized Request" in user.refusal("pbsnodes", "-o", socket.gethostname())[1]
    assert "1 refused" in user.run("batchyard", "import", "-", input="c q x", check=False).stdout
    assert operator.refusal("qmgr", "-c", "create queue new")[0] == UNAUTHORIZED
    reserved = ("from_route_only=t", "partition=p", "require_cred=dce", "require_cred_enable=t")
    for assignment in (*reserved, "route_destinations=workq", "alt_router=t"):
        assert operator.refusal("qmgr", "-c", f"s q q Priority=3, {assignment}")[0] == 155
    assert operator.refusal("qmgr", "-c", f"s s managers += {operator.name}@*")[0] == 155
    program = "import batchyard; batchyard.Client().queue('q').from_route_only = True"
    assert "RefusalError" in operator.refusal("python", "-c", program)[1]
    assert user.qmgr("print server") == before

    operator.set("backfill_depth = 2", "max_run = [u:a=1]", "max_run = [u:b=1]", "comment = hi")
    manager.create("new", "from_route_only = true")
    assert (user.queue()["max_run"], user.queue("new")["from_route_only"]) == ("[u:b=1]", "True")


def test_an_owner_cannot_take_a_running_job_below_the_least_time(root, people):
    alice = people[0]
    root.set("resources_min.walltime = 50")
    job = alice.qsub("-l", "walltime=100")
    root.await_states("R", job)
    assert "at least 50s" in alice.refusal("qalter", "-l", "walltime=40", job)[1]
    alice.run("qalter", "-l", "walltime=50", job)
    assert root.job(job)["Resource_List"]["walltime"] == "00:00:50"
