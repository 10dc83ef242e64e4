from datetime import timedelta

import pytest

from batchyard import RefusalError
from batchyard import pbs as types
from batchyard.dialects.pbs.admin.queue_attributes import QUEUE_ATTRIBUTES


def test_what_qmgr_sets_is_read_with_its_type(cluster, pbs):
    pbs.set(
        'Priority=7, acl_users="ann,-bob", kill_delay=90, checkpoint_min=2, partition=p',
        "resources_max.walltime=1:00:00, resources_max.mem=2gb, resources_max.ncpus=4",
        "max_run=[u:ann=2], max_run_res.mem=[o:PBS_ALL=1kb]",
    )
    pbs.qsub("-h")
    queue = cluster.client.queue("q")
    assert queue.queue_type is types.QUEUETYPE_EXECUTION
    assert (queue.enabled, queue.hasnodes, queue.Priority) == (True, False, 7)
    assert (queue.acl_users, queue.acl_groups) == (types.acl("ann,-bob"), None)
    assert (queue.checkpoint_min, str(queue.kill_delay)) == (120, "00:01:30")
    assert queue.resources_max == {"walltime": 3600, "mem": 2**31, "ncpus": 4}
    assert str(queue.resources_max) == "mem=2gb,ncpus=4,walltime=01:00:00"
    assert (queue.max_run, queue.max_run_res) == ({"u:ann": 2}, {"mem": {"o:PBS_ALL": 1024}})
    assert (queue.total_jobs, queue.state_count["Held"]) == (1, 1)
    for name, attribute in QUEUE_ATTRIBUTES.items():
        assert type(getattr(queue, name)).__name__ in (attribute.python, "NoneType"), name


def test_what_python_sets_binds_jobs_and_shows_in_qmgr(cluster, pbs):
    queue = cluster.client.queue("q")
    queue.resources_max["walltime"] = timedelta(minutes=5)
    queue.resources_default = {"mem": types.size("1gb"), "ncpus": 2}
    queue.max_run["u:PBS_GENERIC"] = 1
    queue.max_run_res["ncpus"] = {"g:two words": 4}
    queue.acl_hosts = ["a", "-b"]
    queue.checkpoint_min = types.duration("10:00")
    first, second = (cluster.client.submit(["sleep", "100"], queue="q") for _ in range(2))
    assert (first.state, second.state) == ("running", "queued")
    shown = pbs.queue()
    assert shown["resources_assigned"] == {"mem": "1gb", "ncpus": 2, "nodect": 1}
    assert shown["max_run_res"] == {"ncpus": "[g:'two words'=4]"}
    assert (shown["acl_hosts"], shown["checkpoint_min"]) == ("a,-b", 10)
    assert pbs.turned_away("-l", "walltime=301") == 188
    del queue.max_run["u:PBS_GENERIC"], queue.resources_max["walltime"], queue.acl_hosts
    queue.resources_default = None
    assert not pbs.queue().keys() & {"max_run", "resources_max", "acl_hosts", "resources_default"}

    before = pbs.qmgr("print server")
    for name, value in {"Priority": 5000, "total_jobs": 0, "checkpoint_min": 90}.items():
        with pytest.raises(RefusalError):
            setattr(queue, name, value)
    with pytest.raises(AttributeError, match="did you mean Priority"):
        queue.priority = 1
    with pytest.raises(RefusalError, match="did you mean workq"):
        cluster.client.queue("wrkq")
    assert pbs.qmgr("print server") == before
