"""What queues and limits make of a job, in PBS's words."""

import json
import os
import pwd
from xml.etree.ElementTree import fromstring

import pytest
from support import eventually

USER = pwd.getpwuid(os.getuid()).pw_name
SLEEP = "sleep 60\n"

GATES = """
[server]
default_queue = "open"
[queues]
open = {}
short = { max_array_size = 2, min_resources = { cpus = 2 }, max_resources = { memory = "1G" } }
routed = { from_route_only = true }
hosts = { acl_host_enable = true, acl_hosts = ["*.example.org"] }
users = { acl_user_enable = true, acl_users = ["someone-else"] }
groups = { acl_group_enable = true }
shut = { enabled = false }
nowhere = { type = "route", route_destinations = ["users", "gone"] }
[queues.brief]
type = "route"
route_destinations = ["shut"]
route_lifetime = "1s"
route_retry_time = "1s"
"""


@pytest.mark.batchyard(config=GATES)
def test_each_gate_has_its_message_and_status(pbs):
    violates = "Job violates queue and/or server resource limits"
    for options, status, text in [
        ("-q short -l ncpus=2 -J 1-3", 3, "Array job exceeds server or queue size limit"),
        ("-q routed", 174, "Access to queue is denied"),
        ("-q hosts", 160, "Access from host not allowed, or unknown host"),
        ("-q users", 159, "Unauthorized Request "),
        ("-q groups", 159, "Unauthorized Request "),
        ("-q short", 188, violates),
        ("-q short -l ncpus=2,mem=2gb", 188, violates),
        ("-q nowhere", 191, "Job rejected by all possible destinations"),
        ("-l select=1:colour=red", 187, "Unknown resource: colour"),
    ]:
        returned, message = pbs.fails("qsub", *options.split(), input="true\n")
        assert (returned, message.splitlines()[0]) == (status, f"qsub: {text}"), message
    for command, text in [
        ("sbatch -pusers --wrap true", "Access/permission denied"),
        ("sbatch -pgroups --wrap true", "User's group not permitted to use this partition"),
        ("sbatch -pshort -c2 --mem=2G --wrap true", "Job violates accounting/QOS policy"),
    ]:
        assert f"Batch job submission failed: {text}" in pbs.fails(*command.split())[1]
    assert pbs.qstat("-x") == ""
    assert pbs.wait(pbs.qsub("-q", "brief"))["comment"] == "Route queue lifetime exceeded"
    pbs.run("qmgr", "-c", "delete queue open")
    status, message = pbs.fails("qsub", input="true\n")
    assert (status, message.splitlines()[0]) == (189, "qsub: No default queue specified")


ENTRIES = {
    "all": "max = 0",
    "users": 'max = 0, per = ["user"]',
    "groups": 'max = 0, per = ["group"]',
    "user": f'per = ["user"], overrides = {{ "{USER}" = 0 }}',
    "project": 'per = ["project"], overrides = { x = 0 }',
}
REFUSALS = {
    "all": "Maximum number of jobs already in queue all",
    "users": "would exceed queue generic's per-user limit",
    "groups": "would exceed queue groups's per-group limit",
    "user": f"Maximum number of jobs for user {USER} already in queue user",
    "project": "Maximum number of jobs for project x already in queue project",
    "all_q": "Maximum number of jobs in 'Q' state already in queue all_q",
    "groups_q": "would exceed queue groups_q's per-group limit of jobs in 'Q' state",
    "all_cpus": "would exceed limit on resource ncpus in queue all_cpus",
    "users_cpus": "would exceed per-user limit on resource ncpus in queue users_cpus",
    "user_cpus_q": f"would exceed user {USER}'s limit on resource ncpus in queue user_cpus_q"
    " for jobs in 'Q' state",
}
COMMENTS = {
    "all": "Queue all job limit has been reached.",
    "users": "User has reached queue users running job limit.",
    "groups": "Group has reached queue groups running limit.",
    "user": f"Queue user job limit reached for user {USER}",
    "all_cpus": "would exceed overall limit on resource ncpus in queue all_cpus",
    "users_cpus": "Queue users_cpus per-user limit reached on resource ncpus",
    "project_cpus": "would exceed project x's limit on resource ncpus in queue project_cpus",
}


def limits(queues, refusing, most=0):
    """A limit for each queue, whose name says of what kind."""
    lines = ["[limits]"]
    for queue in queues:
        kind, *marks = queue.split("_")
        fields = [ENTRIES[kind].replace("= 0", f"= {most}"), f'queues = ["{queue}"]']
        if refusing:
            fields.append(
                f'excess = "refuse", counts = "{"queued" if "q" in marks else "unfinished"}"'
            )
        if "cpus" in marks:
            fields.append('resource = "cpus"')
        lines.append(f"{queue} = {{ {', '.join(fields)} }}")
    return "\n".join([*lines, ""])


REFUSING = """
once = { max = 1, queues = ["once"], counts = "unfinished", excess = "refuse", array_counts_once = true }
site = { max = 1024, resource = "memory", per = ["group"], counts = "unfinished", excess = "refuse" }
"""  # noqa: E501


@pytest.mark.batchyard(queues=["once", "free", *REFUSALS], config=limits(REFUSALS, True) + REFUSING)
def test_limits_refuse_in_pbs_words(pbs):
    def refusal(*options):
        status, message = pbs.fails("qsub", "-Px", *options, input="true\n")
        return status, message.splitlines()[0].removeprefix("qsub: ")

    for queue, text in REFUSALS.items():
        assert refusal("-q", queue) == (39 if "cpus" in queue else 38, text)
    pbs.qsub("-h", "-q", "once", "-J", "1-9")
    assert refusal("-q", "once") == (198, "Maximum number of jobs already in queue")
    in_complex = "would exceed per-group limit on resource mem in complex"
    assert refusal("-q", "free", "-l", "mem=2kb") == (39, in_complex)


POOL = '"pool.resources_available.ncpus" = { max = 3, resource = "cpus", queues = ["pool"] }'


@pytest.mark.batchyard(
    cpus=16, queues=["pool", *COMMENTS], config=limits(COMMENTS, False, 1) + POOL
)
def test_comments_name_the_limit(pbs):
    expected = {}
    pool = "Insufficient amount of queue resource: ncpus (R: 2 A: 1 T: 3)"
    for queue, text in (COMMENTS | {"pool": pool}).items():
        options = ["-Px", "-q", queue, "-l", f"ncpus={2 if queue == 'pool' else 1}"]
        pbs.qsub(*options, script=SLEEP)
        expected[pbs.qsub(*options)] = f"Not Running: {text}"
    jobs = pbs.jobs()
    assert {job: jobs[job]["comment"] for job in expected} == expected


DEFAULTS = """
[server]
default_queue = "front"
[queues.front]
type = "route"
route_destinations = ["main"]
route_held_jobs = true
[queues.main]
default_time = "2h"
checkpoint_min = "10m"
default_resources = { cpus = 2, cpu_time = "1h", priority_class = "low" }
default_chunk = { cpus = 3, memory = "1G", scratch = "1G" }
[resources]
scratch = { type = "size" }
Model = { type = "text" }
rack = { type = "text" }
priority_class = { type = "text", on_nodes = false }
lease = { type = "duration", on_nodes = false }
[limits.matlab]
max = 5
resource = "tokens"
[nodes.node1]
resources = { scratch = 9_000_000_000 }
attributes = { Model = ["100"], rack = ["a"] }
[nodes.node2]
resources = { scratch = 9_000_000_000 }
attributes = { Model = ["200"], rack = ["b"] }
[nodes.node3]
resources = { scratch = 9_000_000_000 }
attributes = { rack = ["b"] }
"""


@pytest.mark.batchyard(nodes=3, config=DEFAULTS)
def test_a_queue_completes_what_was_left_unsaid(pbs, tmp_path):
    def listed(resources):
        return pbs.job(pbs.qsub("-h", "-l", resources))["Resource_List"]

    assert listed("lease=90,matlab=2") == {
        "cput": "01:00:00",
        "lease": "00:01:30",
        "matlab": 2,
        "mem": "1gb",
        "ncpus": 2,
        "nodect": 1,
        "place": "pack",
        "priority_class": "low",
        "scratch": "1gb",
        "select": "1:ncpus=2:mem=1gb:scratch=1073741824",
        "walltime": "02:00:00",
    }
    assert listed("ncpus=1,scratch=2mb").items() >= {"ncpus": 1, "scratch": "2mb"}.items()
    chunks = {"select": "2+ncpus=1", "ncpus": 7, "mem": "3gb"}
    assert listed("select=2+ncpus=1").items() >= chunks.items()
    pbs.run("sbatch", "-H", "--wrap", "true")
    pbs.run("sbatch", "-H", "-c1", "--wrap", "true")
    pbs.run("llsubmit", "-", input="# @ hold = user\n# @ queue\ntrue\n")
    others = pbs.jobs("4", "5", "6").values()
    assert [job["Resource_List"]["ncpus"] for job in others] == [2, 1, 2]

    # A text resource that looks like a number is still text.
    script = 'echo "$PBS_O_QUEUE $PBS_QUEUE $(ulimit -t)"\n'
    job = pbs.wait(pbs.qsub("-l", "select=1:model=200", "-c", "w=1", "-Plab", script=script))
    assert (job["exec_host"], job["Checkpoint"], job["project"]) == ("node2/0*3", "w=10", "lab")
    assert (tmp_path / "STDIN.o7").read_text() == "front main 3600\n"
    job = pbs.wait(pbs.qsub("-l", "select=2:ncpus=1,place=scatter:group=rack"))
    assert job["exec_host"] == "node2/0+node3/0"

    for resources, status, text in [
        ("select=1:lease=5", 4, 'Resource invalid in "select" specification: lease'),
        ("select=1,scratch=1gb", 5, "resource is: scratch"),
        ("lease=long", 166, "Illegal attribute or resource value"),
        ("select=1,place=group=scratch", 252, "Resource is not of type string"),
        ("leese=5", 187, "did you mean lease?"),
    ]:
        returned, message = pbs.fails("qsub", "-qmain", "-l", resources, input="true\n")
        assert (returned, text in message) == (status, True), message


@pytest.mark.batchyard(gpus=2, config='[server]\nname = "svr"\nflavor = "torque"')
def test_torque(pbs, tmp_path):
    assert list(fromstring(pbs.qstat("-x"))) == []
    script = 'echo $PBS_NP $PBS_NUM_PPN $PBS_NUM_NODES $(cat "$PBS_GPUFILE") "$1"; exit 3\n'
    options = ["-N", "a<&>b", "-l", "nodes=1:ppn=2:gpus=2", "-F", "word", "-o", "out"]
    pbs.qsub(*options, script=script)
    pbs.qsub("-h", "-v", "ODD", "-t", "1-2", env={"ODD": "\x01</Job>\udcff\uffff"})
    eventually(lambda: pbs.states() == {"1": "C", "2[]": "H"})
    assert (tmp_path / "out").read_text() == "2 2 1 node1-gpu0 node1-gpu1 word\n"
    assert (pbs.states("1"), pbs.states("-c")) == ({"1": "C"}, {"2[]": "H"})
    assert "\n    exit_status = 3\n" in pbs.qstat("-f", "1")
    assert pbs.run("qselect", "-s", "C").stdout == "1.svr\n"
    ended, held = fromstring(pbs.qstat("-x"))
    fields = ("Job_Id", "Job_Name", "job_state", "exit_status", "Resource_List/neednodes")
    assert list(map(ended.findtext, fields)) == ["1.svr", "a<&>b", "C", "3", "1:ppn=2:gpus=2"]
    assert int(ended.findtext("comp_time")) >= int(ended.findtext("ctime"))
    assert "ODD=?</Job>??" in held.findtext("Variable_List")


def test_a_finished_job_keeps_its_status_across_a_restart(pbs):
    pbs.run("sbatch", "--wait", "--wrap", "exit 3", check=False)
    pbs.cluster.down()
    pbs.cluster.up()
    assert "\n    Exit_status = 3\n" in pbs.qstat("-xf", "1")


def test_several_limits_of_a_queue_are_valid_json(pbs):
    entries = ["[o:PBS_ALL=9]", "[u:PBS_GENERIC=5]", "[u:ann=7]"]
    for entry in entries:
        pbs.run("qmgr", "-c", f'set queue workq max_queued += "{entry}"')

    def unique(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    queue = json.loads(pbs.qstat("-Qf", "-F", "json"), object_pairs_hook=unique)["Queue"]["workq"]
    assert sorted(queue["max_queued"].split(",")) == entries
