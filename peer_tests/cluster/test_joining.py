import os
import signal

import psutil
from hosts import PORT
from support import eventually


def test_a_second_machine_runs_jobs_and_has_the_commands(hosts):
    head, one, login = hosts.add("head"), hosts.add("one"), hosts.add("login")
    head.run("batchyard", "up", "--cpus", 64, "--gpus", 2)
    server = psutil.Process(head.view("status")["server_pid"])
    assert not head.run("ss", "-Htuln").stdout
    assert "cryptography" not in "".join(each.path for each in server.memory_maps())
    assert "--listen" in head.refusal("batchyard", "invite")
    head.listen()
    token = head.run("batchyard", "invite", "--uses", 2).stdout
    assert len(token.split()) == 1
    one.run("batchyard", "join", "-", input=token)
    login.run("batchyard", "join", token.strip(), "--submit-only")
    nodes = {node["name"]: node for node in login.view("nodes")}
    assert nodes.keys() == {"head", "one"}
    assert nodes["one"]["cpus"] == len(os.sched_getaffinity(0))
    assert not nodes["one"]["resources"].get("gpu")
    script = "#!/bin/sh\nhostname; squeue -h -o %i; echo $SLURM_SUBMIT_HOST; command -v srun\n"
    job = login.run("sbatch", "--parsable", "--wait", "-w", "one", "-o", "out", input=script)
    seen = (one.files / "out").read_text().split()
    assert seen == ["one", job.stdout.strip(), "login", f"{one.home}/bin/srun"]
    assert not (login.files / "out").exists()
    members = {each["name"]: each for each in head.view("nodes", "members")}
    assert (members["login"]["kind"], members["login"]["address"]) == ("login", login.address)
    assert "has joined from" in head.refusal("batchyard", "up", "--node", "one")
    one.run("batchyard", "join", token.strip())  # It is a member already.
    assert "has joined a cluster" in one.refusal("batchyard", "up", "--cpus", 3)


def test_both_ends_come_back_by_themselves(pair):
    head, one = pair
    step = "srun sh -c 'touch started; while [ ! -e go ]; do sleep .05; done'"
    job = head.run("sbatch", "--parsable", "--wrap", step).stdout.strip()
    eventually((one.files / "started").exists)
    head.run("batchyard", "down")
    assert f"{head.address}:{PORT}" in one.refusal("squeue")
    head.run("batchyard", "up")
    head.await_node("one", "mixed")
    # Its own connection, and that of srun.
    eventually(lambda: one.run("ss", "-Htn").stdout.count("ESTAB") == 2)
    os.kill(one.agent_pid, signal.SIGKILL)
    head.await_node("one", "down")
    one.run("batchyard", "up")
    (one.files / "go").touch()
    one.run("batchyard", "wait", job)
    assert f"{job}.0|COMPLETED" in head.run("sacct", "-nP", "-o", "jobid,state").stdout


def test_a_node_takes_what_is_imported_under_its_name(hosts):
    head, one = hosts.add("head"), hosts.add("one")
    head.configure("NodeName=gpu01 CPUs=6 Features=fast Gres=gpu:2\n", "slurm.conf")
    one.configure("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n", "gres.conf")
    assert "is not HOST:PORT" in head.refusal("batchyard", "up", "--listen", "head")
    assert "cannot listen on" in head.refusal("batchyard", "up", "--listen", f"{one.address}:1")
    head.run("batchyard", "up", "--listen", ":0", "--nodes", 0)
    one.join(head, "--name", "gpu01")
    (node,) = head.view("nodes")
    assert (node["name"], node["cpus"], node["features"]) == ("gpu01", 6, ["fast"])
    assert [each["device"]["files"] for each in node["devices"]] == [["/dev/null"], ["/dev/zero"]]
    assert "holds an instance of its own" in head.refusal("batchyard", "join", head.invite())
    head.run("batchyard", "up", "--listen", "off")
    head.await_node("gpu01", "down")
    assert not head.run("ss", "-Htuln").stdout
