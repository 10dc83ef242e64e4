import getpass
from pathlib import Path

import pytest
from hosts import PORT, hosts  # noqa: F401
from support import eventually, free_port


def router(*destinations, more=""):
    listed = ", ".join(f'"{each}"' for each in destinations)
    table = f"type = 'route'\nroute_destinations = [{listed}]\nroute_retry_time = '1s'\n{more}"
    return f"[queues.out]\n{table}\n"


def befriend(sender, receiver, alias="far", name="near"):
    port = receiver.port = getattr(receiver, "port", None) or free_port()
    receiver.run("batchyard", "up", "--listen", f"127.0.0.1:{port}")
    token = receiver.out("batchyard", "invite", "--peer")
    sender.run("batchyard", "peers", "add", "-", "--as", alias, "--name", name, input=token)
    await_link(sender)


def await_link(site):
    eventually(lambda: all(each["state"] == "up" for each in site.view("peers")))


@pytest.fixture
def pair(sites):
    def start(near_config=None, far_config=""):
        near, far = sites(near_config or router("workq@far")), sites(far_config)
        befriend(near, far)
        return near, far

    return start


def ids(site):
    return [job["id"] for job in site.view("jobs", "--all")]


@pytest.mark.pbs_attribute("route_destinations")
def test_a_job_runs_there_and_its_outcome_is_known_here(pair, tmp_path):
    near, far = pair(
        far_config="[server]\nnext_job_number = 70\n[queues.workq]\nfrom_route_only = true"
    )
    script = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo $PBS_JOBID $WORD; exit 3"
    job = near.qsub(script, "-q", "out", "-N", "trip", "-v", "WORD=hello")
    near.await_state(job, "moved")
    far.await_state(70, "running")
    follower = near.qsub("true", "-W", f"depend=afternotok:{job}")
    doomed = near.qsub("true", "-W", f"depend=afterok:{job}")
    traveller = near.qsub("true", "-q", "out", "-W", f"depend=afterany:{job}")
    assert near.letter(job) == "M"
    story = "has moved to workq@far, where it is job 70"
    assert near.out("batchyard", "why", job) == f"Job {job} {story}."
    assert story in near.refusal("batchyard", "hold", job)
    views = ["qstat -f", "qstat -a", "squeue", "sacct", "llq", "showq", "scontrol show job 1"]
    views += ["batchyard jobs", "batchyard show 1", "checkjob 1", "qstat -Q"]
    for command in views:
        assert near.out(*command.split())
    assert [near.state(follower), near.state(traveller), ids(far)] == ["queued", "queued", [70]]
    assert [(each["direction"], each["jobs"]) for each in far.view("peers")] == [("from", 1)]

    Path("go").touch()
    assert near.run("batchyard", "wait", job, check=False).returncode
    assert "Exit_status = 3" in near.out("qstat", "-xf", job)
    assert Path(f"trip.o{job}").read_text().split() == [f"70.{far.view('status')['name']}", "hello"]
    near.run("batchyard", "wait", follower, traveller)
    assert (near.state(doomed), ids(far)) == ("not_run", [70, 71])
    for command in ("sacct -l", "qstat -x -n", "scontrol show job 1", "batchyard show 1", "llq -l"):
        near.run(*command.split())


def test_arrays_steps_holds_and_cancelling_travel(pair):
    near, far = pair(router("workq@far", more="route_held_jobs = true"))
    wrap = "exit $((SLURM_ARRAY_TASK_ID % 2))"
    near.run("sbatch", "-p", "out", "--array", "1-6", "--wrap", wrap)
    near.await_state(1, "failed")
    rows = near.out("sacct", "-nPXj", 1, "-o", "JobID,State,ExitCode").split()
    assert rows == [f"1_{n}|{'FAILED|1' if n % 2 else 'COMPLETED|0'}:0" for n in range(1, 7)]
    assert Path("slurm-1_4.out").exists()

    steps = ["class = out", "executable = /bin/false", "step_name = a", "queue"]
    steps += ["step_name = b", "dependency = a == 0", "queue"]
    steps += ["step_name = c", "executable = /bin/true", "dependency = a != 0", "queue"]
    Path("steps.ll").write_text("".join(f"# @ {line}\n" for line in steps))
    near.run("llsubmit", "steps.ll")
    near.await_state(2, "failed")
    states = [member["state"] for member in near.view("show", 2)["members"]]
    assert states == ["failed", "not_run", "completed"]

    held = near.qsub("true", "-q", "out", "-h", "-J", "1-1000")
    near.await_state(held, "moved")
    assert far.state(3) == "held"
    assert "only be cancelled, as a whole" in near.refusal("batchyard", "cancel", f"{held}_5")
    far.cluster.down()
    near.run("qdel", f"{held}[]")
    near.crash()
    near.up()
    assert "is to be cancelled there" in near.out("batchyard", "why", held)
    far.up()
    near.await_state(held, "cancelled")
    assert far.state(3) == "cancelled"


@pytest.mark.pbs_attribute("route_retry_time", "route_lifetime")
def test_refusals_retries_and_lifetime(pair):
    far_config = "[queues.shut]\nenabled = false\nmax_time = '1h'\n[queues.small]\nmax_time = '1m'"
    near_config = router("none@far", "shut@far", "small@far")
    near_config += router("shut@far", "q@unknown", more="route_lifetime = '2s'").replace(
        "out]", "b]"
    )
    near, far = pair(near_config, far_config)
    short, middle, long = (
        near.qsub("true", "-q", "out", "-l", f"walltime={seconds}") for seconds in (30, 600, 7200)
    )
    brief = near.qsub("true", "-q", "b")
    near.await_state(short, "completed")
    assert far.view("show", 1)["queue"] == "small"
    near.await_state(brief, "not_run")
    assert "Route queue lifetime exceeded" in near.out("qstat", "-xfw", brief)
    eventually(lambda: "shut@far refused it: queue shut" in near.out("batchyard", "why", middle))
    far.run("qenable", "shut")
    near.await_state(middle, "completed")
    near.await_state(long, "not_run")
    assert "shut@far refused it: it asks for 2" in near.out("batchyard", "why", long)
    assert ids(far) == [1, 2]
    assert "interactive job cannot leave" in near.refusal("srun", "-p", "out", "true")


@pytest.mark.pbs_attribute("max_running")
def test_a_peer_on_the_same_host_needs_no_name_and_keeps_its_jobs_if_invited_again(sites):
    near, far = sites(router("workq@far")), sites()
    far.run("batchyard", "up", "--listen", f"127.0.0.1:{free_port()}")
    add = "batchyard", "peers", "add", "--as", "far"
    near.run(*add, far.out("batchyard", "invite", "--peer"))
    far.run("qstop", "workq")
    near.await_state(job := near.qsub("true", "-q", "out"), "moved")
    far.run("batchyard", "nodes", "remove", far.view("peers")[0]["name"])
    near.run(*add, far.out("batchyard", "invite", "--peer"))
    far.run("qstart", "workq")
    near.await_state(job, "completed")


def test_max_running_caps_the_jobs_in_transit(pair):
    near, far = pair()
    near.run("qmgr", "-c", "set queue out max_running = 2")
    far.freeze()
    jobs = [near.qsub("true", "-q", "out") for _ in range(5)]
    assert [near.letter(job) for job in jobs] == list("TTQQQ")
    assert "Transit:2 Queued:3 " in near.out("qstat", "-Qf", "out")
    assert near.out("batchyard", "why", 1) == "Job 1 is in transit to workq@far."
    near.run("qdel", 1, 3)
    far.thaw()
    near.run("batchyard", "wait", 2, 4, 5)
    eventually(lambda: near.state(1) in ("cancelled", "completed"))
    assert ids(far) == [1, 2, 3, 4]


def test_a_crash_at_each_moment_leaves_the_job_in_one_place(pair, tmp_path):
    near, far = pair()

    def in_transit():
        far.freeze()
        job = near.qsub(f"echo $PBS_JOBNAME >>{tmp_path}/ran", "-q", "out", "-N", f"j{len(done)}")
        near.await_state(job, "transit")
        return job

    def arrive():
        far.thaw()
        eventually(lambda: len(ids(far)) > len(done))

    def sender_before_sending():
        far.cluster.down()
        eventually(lambda: near.view("peers")[0]["state"] == "down")
        job = near.qsub(f"echo $PBS_JOBNAME >>{tmp_path}/ran", "-q", "out", "-N", f"j{len(done)}")
        assert near.letter(job) == "Q"
        near.crash()

    def receiver_before_storing():
        in_transit()
        far.crash()

    def both_before_storing():
        in_transit()
        near.crash()
        far.crash()

    def sender_while_the_receiver_stores():
        in_transit()
        near.crash()
        far.thaw()

    def sender_before_the_answer():
        in_transit()
        near.freeze()
        arrive()
        near.crash()

    def receiver_after_the_answer():
        in_transit()
        near.freeze()
        arrive()
        far.crash()
        near.thaw()

    def both_before_the_answer_with_the_job_ended():
        sender_before_the_answer()
        far.await_state(len(done) + 1, "completed")
        far.crash()

    def both_after_the_move():
        far.run("qstop", "workq")
        job = in_transit()
        far.thaw()
        near.await_state(job, "moved")
        near.crash()
        far.run("qstart", "workq")
        far.crash()

    done = []
    for moment in (
        sender_before_sending,
        receiver_before_storing,
        both_before_storing,
        sender_while_the_receiver_stores,
        sender_before_the_answer,
        receiver_after_the_answer,
        both_before_the_answer_with_the_job_ended,
        both_after_the_move,
    ):
        moment()
        far.up()
        near.up()
        done.append(f"j{len(done)}")
        near.await_state(len(done), "completed")
        assert Path("ran").read_text().split() == done, moment.__name__
        assert len(ids(far)) == len(done), moment.__name__


def test_a_job_in_doubt_goes_nowhere_else_and_does_not_expire(pair):
    near, far = pair(router("workq@far", "workq", more="route_lifetime = '1s'"))
    far.freeze()
    doubtful, unwanted = near.qsub("true", "-q", "out"), near.qsub("true", "-q", "out")
    far.crash()
    eventually(lambda: near.view("peers")[0]["state"] == "down")
    assert any("peer far: " in each for each in near.view("status")["warnings"])
    near.run("batchyard", "wait", near.qsub("sleep 1.2", "-q", "out"))
    near.run("qdel", unwanted)
    assert (near.letter(doubtful), near.letter(unwanted)) == ("T", "T")
    far.up()
    near.await_state(doubtful, "completed")
    near.await_state(unwanted, "cancelled")
    assert ids(far) == [1]

    far.run("qstop", "workq")
    near.await_state(stranded := near.qsub("true", "-q", "out"), "moved")
    far.run("batchyard", "nodes", "remove", "near")
    eventually(lambda: near.view("peers")[0]["state"] == "revoked")
    assert "far has 1 job of this cluster" in near.refusal("batchyard", "peers", "remove", "far")
    near.run("batchyard", "peers", "remove", "far", "--force")
    assert (near.state(stranded), near.view("peers")) == ("lost", [])


def test_loops_and_long_routes_end(sites):
    def chain(peer, numbers):
        return "".join(router(f"r{n + 1}@{peer}").replace("out]", f"r{n}]") for n in numbers)

    one = sites(router("out@two") + chain("two", range(1, 11, 2)) + "[queues.r11]")
    two = sites(router("out@one") + chain("one", range(2, 11, 2)))
    befriend(one, two, "two", "one")
    befriend(two, one, "one", "two")
    circling, far_flung = one.qsub("true", "-q", "out"), one.qsub("true", "-q", "r1")
    two.run("batchyard", "wait", two.qsub("true", "-q", "r2"))
    for job, cause in ((circling, "already been in queue out"), (far_flung, "been in 10 clusters")):
        one.await_state(job, "not_run")
        assert cause in one.out("batchyard", "why", job)


def test_a_peer_speaks_only_for_the_invited_users(shared_instance, accounts, sites):
    near, root = sites(router("workq@far")), shared_instance.shell(accounts.root)
    root.run("batchyard", "up", "--listen", f"127.0.0.1:{free_port()}")
    add = "batchyard", "peers", "add", "--as", "far", "--name", "near"
    assert "the token is for a host" in near.refusal(*add, root.run("batchyard", "invite").stdout)
    token = root.run("batchyard", "invite", "--peer").stdout
    alice = shared_instance.shell(accounts.alice)
    assert "only the instance's owner" in alice.refusal(*add, token)
    near.run(*add, token)
    near.await_state(job := near.qsub("true", "-q", "out"), "not_run")
    assert f"near may not speak for {getpass.getuser()}" in near.out("batchyard", "why", job)
    assert root.view("jobs", "--all") == []

    root.run("batchyard", "nodes", "remove", "near")
    near.run(*add, root.run("batchyard", "invite", "--peer", "--user", "root").stdout)
    near.await_state(near.qsub("true", "-q", "out"), "completed")


def test_a_job_crosses_hosts_and_rides_out_a_partition(hosts):  # noqa: F811
    near, far = hosts.add("near"), hosts.add("far")
    near.configure(router(f"workq@{far.address}:{PORT}"))
    near.run("batchyard", "up")
    far.listen()
    near.run("batchyard", "peers", "add", far.invite("--peer"))
    await_link(near)
    with hosts.partition(far):
        near.run("sbatch", "-p", "out", "-D", hosts.shared, "--wrap", "hostname")
        assert near.view("show", 1)["state"] == "transit"
    near.run("batchyard", "wait", 1)
    assert (hosts.shared / "slurm-1.out").read_text() == "far\n"
