import json
from pathlib import Path

import pytest
from hosts import hosts  # noqa: F401
from support import eventually

from batchyard.client.session import Session
from batchyard.home import Home
from batchyard.model.views import Edit


def hooks(directory, more="", **scripts):
    lines = [
        f"{k} = {json.dumps(['sh', '-c', f'cd {directory}; {v}'])}" for k, v in scripts.items()
    ]
    return "\n".join(["[hooks]", more, *lines])


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def drained(site):
    """Each node's reason."""
    rows = site.out("sinfo", "-hN", "-t", "drain", "-o", "%N %E").splitlines()
    return dict(row.split(" ", 1) for row in rows)


def test_hooks_surround_a_job_on_each_of_its_nodes(sites, tmp_path):
    note = "echo $BATCHYARD_HOOK $BATCHYARD_NODE $BATCHYARD_JOB_ID $BATCHYARD_STATUS $SECRET >>log"
    site = sites(hooks(tmp_path, prolog=note, epilog=note), nodes=2, cpus=1)
    script = f"pbsdsh -n 1 true; echo job >>{tmp_path}/log; exit 3"
    site.await_state(site.qsub(script, "-l", "select=2", "-v", "SECRET=1"), "failed")
    log = lines("log")
    assert sorted(log[:2]) == ["prolog node1 1", "prolog node2 1"]
    assert log[2] == "job"
    assert sorted(log[3:]) == ["epilog node1 1 3", "epilog node2 1 3"]
    assert site.out("srun", "-N2", "echo", "hello") == "hello\nhello"
    assert drained(site) == {}

    edits = [Edit(set=((("hooks", key), ["id"]),)) for key in ("prolog", "epilog", "health_check")]
    refusals = Session(Home(site.cluster.home)).edit_settings(edits)
    assert all("only batchyard.toml can set it" in each.message for each in refusals)


def test_a_failed_prolog_drains_its_node_and_costs_the_job_nothing(sites, tmp_path):
    prolog = "[ -e ok-$BATCHYARD_NODE ] || { echo first; echo no scratch disk >&2; exit 4; }"
    epilog = "echo $BATCHYARD_NODE $BATCHYARD_STATE >>log"
    site = sites(hooks(tmp_path, prolog=prolog, epilog=epilog), nodes=4)
    job = site.qsub(f"echo $BATCHYARD_NODES ${{BATCHYARD_RERUNS-0}} >>{tmp_path}/ran", "-r", "n")
    site.await_state(job, "held")
    reason = "prolog of job 1 failed: status 4: no scratch disk"
    assert drained(site) == dict.fromkeys(["node1", "node2", "node3"], reason)
    assert "its prolog failed on node node3" in site.out("batchyard", "why", job)
    Path("ok-node4").touch()
    site.run("qrls", job)
    site.await_state(job, "completed")
    assert lines("ran") == ["node4 0"]
    assert lines("log") == [*(f"node{n} not_started" for n in "123"), "node4 completed"]


def test_a_failed_epilog_drains_the_node_before_the_next_job_gets_it(sites, tmp_path):
    site = sites(hooks(tmp_path, "timeout = '1s'", epilog="[ -e ok ] || sleep 100"), cpus=1)
    first, second = site.qsub("true"), site.qsub("true")
    site.await_state(first, "completed")
    assert drained(site)["node1"].startswith("epilog of job 1 failed: it took over")
    assert "its epilog failed on node node1" in site.out("batchyard", "show", first)
    assert site.state(second) == "queued"
    Path("ok").touch()
    site.run("batchyard", "nodes", "resume", "node1")
    site.await_state(second, "completed")


def test_a_new_server_neither_skips_nor_repeats_a_hook(sites, tmp_path):
    gate = "echo $BATCHYARD_HOOK >>log; until [ -e $BATCHYARD_HOOK ]; do sleep 0.05; done"
    site = sites(hooks(tmp_path, prolog=gate, epilog=gate))
    job = site.qsub(f"echo job >>{tmp_path}/log")
    for hook, so_far in (("prolog", ["prolog"]), ("epilog", ["prolog", "job", "epilog"])):
        eventually(lambda: lines("log") == so_far)  # noqa: B023
        site.crash()
        site.up()
        assert f"waits for the {hook} on node1" in site.out("batchyard", "why", job)
        Path(hook).touch()
    site.await_state(job, "completed")
    assert lines("log") == ["prolog", "job", "epilog"]

    Path("prolog").unlink()
    job = site.qsub(f"echo job >>{tmp_path}/log")
    eventually(lambda: len(lines("log")) == 4)
    site.run("qdel", job)
    Path("prolog").touch()
    site.await_state(job, "cancelled")
    assert lines("log")[3:] == ["prolog", "epilog"]


def test_a_sick_node_takes_no_job_until_it_is_well(sites, tmp_path):
    check = "until [ -e go ]; do sleep 0.05; done; echo >>checks; ls well"
    site = sites(hooks(tmp_path, "health_interval = '1s'", health_check=check))
    job = site.qsub("true")
    Path("go").touch()
    reason = eventually(lambda: drained(site))["node1"]
    assert reason.startswith("health check failed: status 2: ls: cannot access")
    site.await_state(job, "queued")
    Path("well").touch()
    site.await_state(job, "completed")
    assert drained(site) == {}

    site.run("batchyard", "nodes", "drain", "node1", "--reason", "fan")
    for change in (Path("well").unlink, Path("well").touch):
        change()
        count = len(lines("checks"))
        eventually(lambda: len(lines("checks")) > count + 1)  # noqa: B023
    assert drained(site) == {"node1": "fan"}


def test_an_operators_drain_of_a_sick_node_outlasts_the_sickness(sites, tmp_path):
    check = "echo $BATCHYARD_NODE >>checks; ls well"
    site = sites(hooks(tmp_path, "health_interval = '1s'", health_check=check), nodes=3)
    eventually(lambda: len(drained(site)) == 3)
    assert "node[1-3]: drained: health check failed: status 2" in site.out("batchyard", "nodes")
    site.run("batchyard", "nodes", "drain", "node1")
    site.run("pbsnodes", "-o", "node2")
    Path("well").touch()
    count = len(lines("checks"))
    eventually(lambda: len(lines("checks")) >= count + 6 and "node3" not in drained(site))
    assert drained(site).keys() == {"node1", "node2"}


def test_a_hook_that_a_reload_adds_is_in_force_and_a_missing_one_fails(sites):
    site = sites()
    settings = site.cluster.home / "etc/batchyard.toml"
    settings.write_text("[hooks]\nhealth_check = '/no/such/check'")
    site.run("batchyard", "reload")
    assert "cannot run /no/such/check: No such file" in eventually(lambda: drained(site))["node1"]
    settings.write_text("")
    site.run("batchyard", "reload")
    site.await_state(site.qsub("true"), "completed")


@pytest.mark.shared(options=["--cpus", 1], config="[hooks]\nlaunch_failures=3\nlaunch_pause='4s'")
def test_launches_that_fail_for_two_users_pause_the_node(shared_instance, accounts):
    alice, bob = shared_instance.shell(accounts.alice), shared_instance.shell(accounts.bob)

    def fail(shell, *options):
        shell.run("sbatch", "--wait", *options, "-o", "/no/such/out", "--wrap", "true", check=False)
        return shell.run("sinfo", "-hR", "-o", "%E").stdout.strip()

    assert fail(alice, "--array", "1-4") == ""
    alice.run("sbatch", "--wait", "--wrap", "exit 1", check=False)
    assert fail(bob) == ""
    assert fail(alice, "--array", "1-2").startswith(
        "paused: 3 launches in a row failed, for 2 users"
    )
    bob.run("sbatch", "--wait", "--wrap", "true")
    assert bob.run("sinfo", "-hR").stdout == ""


def test_another_host_runs_the_servers_hooks_and_a_lost_one_is_passed_over(hosts):  # noqa: F811
    head, one = hosts.add("head"), hosts.add("one")
    note = "echo $BATCHYARD_HOOK $(hostname) >>log"
    rest = "\n[server]\nnode_timeout = '2s'\n[nodes.head]\noffline = true"
    head.configure(hooks(hosts.shared, prolog=note, epilog=note) + rest)
    head.listen()
    one.join(head)
    head.run("batchyard", "run", "--", "true")
    assert lines(hosts.shared / "log") == ["prolog one", "epilog one"]
    job = head.client.submit(["sh", "-c", "touch begun; sleep 100"], cwd=hosts.shared)
    eventually((hosts.shared / "begun").exists)
    with hosts.partition(one):
        assert job.wait(60).state == "lost"
    assert "out of touch at its epilog" in head.run("batchyard", "show", job.id).stdout
