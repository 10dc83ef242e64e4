import shutil
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPTS = {
    "hello.pbs": ("qsub", ["Hello from PBS job ", "Queue workq gave it 1 CPU on node1\n"]),
    "squares.sbatch": ("sbatch", ["1 squared is 1\n", "4 squared is 16\n"]),
    "steps.ll": ("llsubmit", ["prepare wrote 100 numbers\n", "the sum is 5050\n"]),
}


def test_no_example_goes_untested():
    names = {path.name for path in EXAMPLES.iterdir() if path.is_file()}
    outputs = {name for name in names if ".o" in name}
    assert names - outputs == {*SCRIPTS, "sweep.py", "test_pipeline.py"}


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.batchyard(cpus=1, memory="1G")
def test_a_script_runs_both_ways_on_a_small_machine(batchyard_cluster, name):
    command, expected = SCRIPTS[name]
    shown = batchyard_cluster.run("batchyard", "run", EXAMPLES / name).stdout
    batchyard_cluster.run(command, EXAMPLES / name)
    job = batchyard_cluster.client.job(2).wait(timeout=30)

    assert job.state == "completed"
    for output in (shown, job.output()):
        assert [text for text in expected if text not in output] == []


def test_the_python_example(batchyard_cluster, tmp_path):
    output = batchyard_cluster.run(sys.executable, EXAMPLES / "sweep.py").stdout
    assert output == "4 primes below 10\n25 primes below 100\n168 primes below 1000\n"
    assert list(tmp_path.iterdir()) == []


def test_the_pytest_example_passes_in_a_project_of_its_own(batchyard_cluster, tmp_path):
    shutil.copy(EXAMPLES / "test_pipeline.py", tmp_path)
    output = batchyard_cluster.run(sys.executable, "-m", "pytest", "-q").stdout
    assert "1 passed" in output
    assert batchyard_cluster.client.jobs(all=True) == []  # It had a cluster of its own.
