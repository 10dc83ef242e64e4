"""Tests code that calls `sbatch` on a private two-node cluster: `pytest test_pipeline.py`."""

import subprocess

import pytest


def submit(command, *options):
    """The code under test. It knows nothing of Batchyard."""
    arguments = ["sbatch", "--parsable", *options, "--wrap", command]
    return subprocess.check_output(arguments, text=True).strip()


@pytest.mark.batchyard(nodes=2, cpus=4)
def test_the_second_job_reads_what_the_first_wrote(batchyard_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = submit("echo $SLURM_JOB_NUM_NODES nodes > result", "--nodes=2")
    second = submit("cat result", f"--dependency=afterok:{first}")

    assert batchyard_cluster.client.job(second).wait(timeout=30).output() == "2 nodes\n"
