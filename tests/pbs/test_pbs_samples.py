"""Real scripts, and the output of a real OpenPBS."""

import os
import re

import pytest
from support import eventually

from batchyard.dialects.pbs.long_form import wrap

INVALID = {"02": "02_missing_dash_l.sh:4: ", "07": "07_late_shebang_advres.sh:5: -M "}
SITE = """
[nodes.node1]
features = ["san"]
resources = { pcmem = 100_000_000_000 }
"""
QUEUES = ["workq", "normal", "u-lecture", "gpupascal", "standard", "general", "batch"]


@pytest.mark.batchyard(nodes=4, cpus=40, memory="300G", gpus=1, queues=QUEUES, config=SITE)
def test_each_sample_runs_or_is_diagnosed(pbs, samples, tmp_path):
    scripts = sorted((samples / "pbs").glob("*.sh"))
    assert len(scripts) >= 14
    submitted = {}
    for script in scripts:
        out = f"{tmp_path}/{script.stem}/"
        if script.name[:2] in INVALID:
            status, message = pbs.fails("qsub", script)
            assert (status, INVALID[script.name[:2]] in message) == (2, True), message
        else:
            lacking = "-S /bin/csh" in script.read_text() and not os.path.exists("/bin/csh")
            shell = ["-S", "/bin/sh"] if lacking else []
            submitted[script.stem] = pbs.qsub("-o", out, "-e", out, *shell, script)
    eventually(lambda: pbs.qstat() == "", timeout=60)
    ended = pbs.jobs()
    for name, job in submitted.items():
        assert ended[job]["Exit_status"] == 0, (name, ended[job])
        outputs = [path.read_text() for path in (tmp_path / name).iterdir()]
        members = {"08": 6, "09": 10, "10": 75, "14": 100}.get(name[:2], 1)
        assert sum(text.endswith("ok\n") for text in outputs) == members, name


def test_long_values_wrap_as_in_openpbs(samples):
    for name in ("qstat_f.txt", "qstat_Qf.txt", "qstat_Bf.txt"):
        real = (samples / "pbs_output" / name).read_text()
        assert "\n".join(map(wrap, real.replace("\n\t", "").split("\n"))) == real


@pytest.mark.batchyard(config='[server]\nname = "svr"\n[queues.workq]\ndefault_time = "24h"')
def test_layouts_are_those_of_openpbs(pbs, samples, tmp_path):
    (tmp_path / "train.sh").write_text("sleep 60\n")
    first = pbs.qsub("-l", "select=1:ncpus=2:mem=1gb,walltime=01:00:00", "train.sh")
    pbs.qsub("-N", "sweep", "-J", "1-3", "-l", "walltime=600", "train.sh")
    pbs.qsub("-N", "report", "-W", f"depend=afterok:{first}", "train.sh")
    pbs.qsub("-N", "wide", "-l", "select=1:ncpus=4", "train.sh")
    eventually(lambda: pbs.states() == {"1": "R", "2[]": "B", "3": "H", "4": "Q"})

    def real(name):
        return (samples / "pbs_output" / name).read_text()

    def without(text, header, *columns):
        lines = text.split("\n")
        for start, stop in reversed(columns):
            lines[header:] = [line[:start] + line[stop:] for line in lines[header:]]
        return lines

    # Left out: ids, users and sessions.
    assert without(pbs.qstat(), 2, (0, 17), (35, 51)) == without(
        real("qstat.txt"), 2, (0, 17), (35, 51)
    )
    assert without(pbs.qstat("-a"), 5, (0, 24), (45, 51)) == without(
        real("qstat_a.txt"), 5, (0, 24), (45, 51)
    )

    def attributes(text):
        jobs = text.replace("\n\t", "").split("\n\n")[:-1]
        return [dict(re.findall(r"(?m)^    (\S+) = (.*)", job)) for job in jobs]

    alike = r"job_state|substate|Hold_Types|Join_Path|Resource_List\..*|array.*|Priority|project"
    for ours, theirs in zip(
        attributes(pbs.qstat("-f")), attributes(real("qstat_f.txt")), strict=True
    ):
        # `depend` on the first job is the mirror entry of the third job's.
        assert theirs.keys() - ours.keys() <= {"session_id", "resources_used.vmem", "depend"}
        ours.pop("estimated.start_time", None)  # OpenPBS has it only with strict ordering.
        assert list(ours) == [name for name in theirs if name in ours]
        for name in filter(re.compile(alike).fullmatch, theirs):
            assert ours[name] == theirs[name], name
    counts = re.search(r"    total_jobs.*\n.*\n.*\n", real("qstat_Qf.txt"))[0]
    assert counts in pbs.qstat("-Qf")
