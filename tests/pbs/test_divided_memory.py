import pytest


@pytest.mark.batchyard(nodes=3, config='[queues.workq]\nmax_resources = { memory = "1G" }')
def test_memory_divided_among_nodes_stays_within_what_was_asked(batchyard_cluster):
    options = ("-l", "nodes=3,mem=1gb", "-W", "block=true", "-o", "/dev/null", "-j", "oe")
    assert batchyard_cluster.run("qsub", *options, "--", "/bin/true", check=False).returncode == 0
