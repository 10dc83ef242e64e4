import json
from pathlib import Path

import pytest

from batchyard.testing import Cluster

DIAGNOSED = {"05": {14: "cput", 17: "max"}, "07": {7: "short", 8: "long", 16: "no attribute to"}}
EVERYTHING = """
create resource switch type=string_array, flag=h
create resource seats type=long, flag=q
create queue a queue_type=e, Priority=-7, comment='say "hi", #1; ok', checkpoint_min=5, kill_delay=0
set queue a acl_users="-bob,+,ann@*", acl_user_enable=t, node_group_key=switch, partition=p
set queue a max_run_res.mem="[u:'a b'=2gb],[o:PBS_ALL=1tb]", max_run="[u:x=1],[g:y=2],[p:z=3]"
set queue a resources_available.seats=4, resources_default.neednodes=big, require_cred=krb5
create queue r queue_type=r, route_destinations="a,b@far:15001", route_retry_time=90, enabled=t
set server max_queued="[u:PBS_GENERIC=9]", managers="ann@*", backfill_depth=3, default_queue=r
set queue workq enabled=false
"""


def imported(cluster, *files):
    result = cluster.run("batchyard", "import", "--json", *files, check=False)
    findings = [each for report in json.loads(result.stdout) for each in report["findings"]]
    assert result.returncode == any(each["outcome"] == "refused" for each in findings)
    return {each["line"]: each["message"] for each in findings if each["outcome"] != "no effect"}


def printed(cluster):
    return cluster.run("qmgr", "-c", "print server").stdout


@pytest.mark.parametrize("number", [f"{number:02}" for number in range(1, 8)])
def test_a_sites_dump_imports_and_its_jobs_run(samples, number):
    (dump,) = (samples / "qmgr").glob(f"{number}_*")
    with Cluster() as cluster:
        found, expected = imported(cluster, dump), DIAGNOSED.get(number, {})
        assert found.keys() == expected.keys()
        assert all(expected[line] in message for line, message in found.items())
        lines = printed(cluster).replace('"', "").splitlines()
        lost = [
            line
            for place, line in enumerate(dump.read_text().splitlines(), 1)
            if line.startswith(("set", "create")) and line not in lines and place not in expected
        ]
        assert [line for line in lost if ".local+" not in line] == []
        job = cluster.run("qsub", "-l", "cput=5", "-S", "/bin/sh", input="echo ran").stdout
        assert cluster.client.job(job.strip()).wait(20).output() == "ran\n"


def test_what_is_printed_replays_on_a_new_instance(samples, batchyard_cluster, own_pbs):
    assert imported(batchyard_cluster, samples / "pbs_output/qmgr_print_server.txt") == {}
    assert own_pbs.queue("workq")["max_run"] == "[u:PBS_GENERIC=3],[u:ann=4]"
    own_pbs.qmgr(EVERYTHING)
    Path("dump").write_text(original := printed(batchyard_cluster))
    with Cluster() as second:
        replay = second.run("qmgr", input=original)
        assert [line for line in replay.stderr.splitlines() if "obj=" in line] == [
            "qmgr obj=workq svr=default: Queue already exists"
        ]
        assert printed(second) == original
        assert imported(second, "dump") == {}
        assert printed(second) == original


@pytest.mark.batchyard(nodes=2)
def test_torques_nodes_file_and_settings(batchyard_cluster, own_pbs):
    Path("nodes").write_text(
        "# racks\r\nnode1 np=2\r\nnode2.example.org:ts np=16 gpus=2 big fast\r\n"
        "far[1-2] np=4\r\nnode1 np=many\r\n"
    )
    assert imported(batchyard_cluster, "nodes").keys() == {4, 5}
    assert own_pbs.hosts(own_pbs.qsub("-l", "nodes=1:ppn=16:gpus=2:big", queue="workq")) == {
        "node2"
    }
    assert own_pbs.run("pbsnodes", "-l").stdout.split()[::2] == ["far1", "far2"]
    own_pbs.qmgr("delete node far1,far2")
    assert own_pbs.run("pbsnodes", "-l").stdout == ""

    Path("good.toml").write_text("[queues.long]\npriority = 4\n")
    Path("bad.toml").write_text('[server]\ndefault_queue = "nowhere"\n')
    assert imported(batchyard_cluster, "good.toml") == {}
    assert "bad.toml:2: " in own_pbs.refusal("batchyard", "import", "bad.toml")[1]
    own_pbs.run("batchyard", "reload")
    assert own_pbs.queue("long")["Priority"] == 4

    Path("dump").write_text("create queue new\nset queue new enabeld = true\n")
    Path("job.sh").write_text("set -e\necho hello\n")
    assert "not a qmgr dump" in own_pbs.refusal("batchyard", "import", "dump", "job.sh")[1]
    checked = own_pbs.run("batchyard", "check", "dump", check=False)
    assert checked.returncode == 1
    assert "dump:2: refused: " in checked.stdout
    assert "did you mean enabled?" in checked.stdout
    assert "new" not in own_pbs.run("qstat", "-Q").stdout
