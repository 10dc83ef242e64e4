"""Scripts that people published."""

from pathlib import Path

import pytest

from batchyard import State

SITE = """
[nodes.node1]
features = ["gen2009"]
"""
RUNNABLE = {
    "04": ([], "mpi/output_N_?.txt"),
    "05": ([], "slurm-{}.out"),
    "06": ([], "mpi_out_{}.txt"),
    "07": (["--nodelist=node[3-9]"], "slurm-{}.out"),
    "08": ([], "slurm-{}.out"),
    "12": (["--begin=now"], "slurm-{}.out"),
}
QUEUES = ["workq", "short", "batch", "E5", "part1"]


def test_every_sample_translates_but_the_one_with_a_typo(samples, batchyard_cluster):
    (wrong,) = samples.glob("sbatch/09*.sh")
    valid = sorted(set(samples.glob("sbatch/*.sh")) - {wrong})
    assert len(valid) == 12
    batchyard_cluster.run("batchyard", "check", *valid)
    result = batchyard_cluster.run("sbatch", wrong, check=False)
    assert (result.returncode, result.stdout) == (255, "")
    assert f"{wrong}:2: unrecognized option '--mem-4G'; did you mean --mem?" in result.stderr


@pytest.mark.batchyard(nodes=16, cpus=32, memory="64G", queues=QUEUES, config=SITE)
def test_samples_that_need_no_gpu_run_to_their_end(samples, batchyard_cluster):
    for prefix, (options, output) in RUNNABLE.items():
        (script,) = samples.glob(f"sbatch/{prefix}*.sh")
        job = batchyard_cluster.run("sbatch", "--parsable", "-W", *options, script).stdout.strip()
        assert Path(output.format(job)).read_text() == "ok\n"
    states = [job.state for job in batchyard_cluster.client.jobs(all=True)]
    assert states == [State.COMPLETED] * len(RUNNABLE)


@pytest.mark.batchyard(
    cpus=24,
    memory="128G",
    gpus=4,
    queues=["workq", "gpu-v100-preempt", "killable", "GPUv100s"],
    config='[nodes.node1]\nfeatures = ["a100", "nal"]',
)
def test_samples_that_need_gpus_run_on_declared_ones(samples, batchyard_cluster):
    for prefix in ("01", "02", "03", "10", "11", "13"):
        (script,) = samples.glob(f"sbatch/{prefix}*.sh")
        batchyard_cluster.run("sbatch", "--wait", script)
    assert [path.read_text() for path in Path().glob("*.out")] == ["ok\n"] * 5
    assert "ok\n" in Path("logs/slurm-node1.out").read_text()
