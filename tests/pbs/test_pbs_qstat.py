import json

import pytest
from support import eventually

SLEEP = "sleep 60\n"


@pytest.mark.batchyard(queues=["workq", "other"], config='[server]\nname = "svr"')
def test_selection(pbs):
    assert pbs.qstat() == pbs.qstat("-f", "other") == ""
    pbs.wait(pbs.qsub())
    pbs.qsub("-l", "ncpus=2", script=SLEEP)
    pbs.qsub("-h", "-q", "other", "-N", "a_name_that_is_far_too_long")
    pbs.qsub("-a", "209901010000")
    pbs.qsub("-l", "ncpus=64")
    pbs.qsub("-J", "1-3%1", script='[ "$PBS_ARRAY_INDEX" = 1 ] || sleep 60\n')
    subjobs = {"6[1]": "X", "6[2]": "R", "6[3]": "Q"}
    eventually(lambda: pbs.states("-Jt") == subjobs)

    live = {"2": "R", "3": "H", "4": "W", "5": "Q", "6[]": "B"}
    assert pbs.states() == pbs.states("@svr") == live
    assert pbs.states("-x") == {"1": "F"} | live
    assert pbs.states("-t") == live | subjobs
    assert pbs.states("-J") == {"6[]": "B"}
    assert pbs.states("other") == pbs.states("other@svr") == pbs.states("svr.3") == {"3": "H"}
    assert pbs.states("6[1-2].svr", "2.svr") == {"6[1]": "X", "6[2]": "R", "2": "R"}
    assert " a_name_that_is_* " in pbs.qstat("3")

    def ids(*arguments):
        return [row.split(".")[0] for row in pbs.qstat(*arguments).splitlines()[5:]]

    owner = pbs.job("2.svr")["Job_Owner"]
    assert ids("-u", owner) == list(live)
    assert (ids("-r"), ids("-i"), ids("-H")) == (["2", "6[]"], ["3", "4", "5"], ["1"])
    assert pbs.qstat("-u", "nobody-at-all") == ""
    assert pbs.qstat("-n", "2").endswith(" R 00:00\n   node1/0*2\n")
    assert pbs.qstat("-n1", "2").endswith(" R 00:00 node1/0*2\n")
    reason = pbs.qstat("-s", "5").splitlines()[-1]
    assert reason.startswith("   Can Never Run: ")
    assert "64" in reason

    assert pbs.qstat("-Q", "workq").splitlines()[2] == (
        "workq                0     5 yes yes     1     2     0     1     0     0 Exe*"
    )
    assert pbs.qstat("-B").splitlines()[2] == (
        "svr                  0     6     1     2     1     1     0     0 Active"
    )
    assert "\nother              --      --       --     --      0     1   --   E R\n" in pbs.qstat(
        "-q"
    )
    assert pbs.qstat("-B", "-f").startswith("Server: svr\n    server_state = Active\n")
    assert json.loads(pbs.qstat("-Qf", "-F", "json"))["Queue"]["other"]["total_jobs"] == 1
    assert json.loads(pbs.qstat("-Bf", "-F", "JSON"))["Server"]["svr"]["default_queue"] == "workq"

    finished = "qstat: 1.svr Job has finished, use -x or -H to obtain historical job information\n"
    assert pbs.fails("qstat", "1") == (35, finished)
    assert pbs.fails("qstat", "nowhere") == (170, "qstat: Unknown queue nowhere\n")
    assert pbs.fails("qstat", "-Q", "nowhere") == (170, "qstat: Unknown queue nowhere\n")
    assert pbs.fails("qstat", "1x") == (1, "qstat: illegally formed job identifier: 1x\n")
    assert pbs.fails("qstat", "-F", "json") == (2, "qstat: conflicting options.\n")
    partly = pbs.run("qstat", "-f", "-F", "json", "999", "2", check=False)
    assert (partly.returncode, partly.stderr) == (153, "qstat: Unknown Job Id 999.svr\n")
    assert list(json.loads(partly.stdout)["Jobs"]) == ["2.svr"]


def test_awkward_values_survive_json_and_cannot_pose_as_attributes(pbs):
    values = {"A": "005", "B": '"it\'s", a \\', "C": "x\n    job_state = F", "D": "caf\u00e9"}
    job = pbs.qsub("-h", "-N", "007", "-v", "A,B,C,D,RAW,KEY=hush", env=values | {"RAW": "\udcff"})

    def unique(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    text = pbs.qstat("-f", "-F", "json", job, "1", "workq")
    shown = json.loads(text.encode(), object_pairs_hook=unique)["Jobs"][job]
    assert shown["Variable_List"].items() >= (values | {"RAW": "\ufffd"}).items()
    assert (shown["Job_Name"], shown["Resource_List"]["ncpus"]) == ("007", 1)
    assert "hush" not in shown["Submit_arguments"]
    lines = pbs.qstat("-f", "-w").splitlines()
    assert [line for line in lines if line.startswith("    job_state")] == ["    job_state = H"]
    assert not any(line.startswith("\t") for line in lines)
    assert pbs.qstat("-f", "-F", "dsv").startswith(f"Job Id: {job}|Job_Name=007|")


@pytest.mark.batchyard(cpus=8)
def test_exit_statuses(pbs, tmp_path):
    (tmp_path / "file").touch()
    expected = {
        pbs.qsub("-l", "walltime=1", script=SLEEP): -29,
        pbs.qsub(script="exit 3\n"): 3,
        pbs.qsub(script="kill -USR1 $$\n"): 266,
        pbs.qsub("-o", "file/out"): -1,
    }
    eventually(lambda: pbs.qstat() == "")
    jobs = pbs.jobs()
    assert {job: jobs[job]["Exit_status"] for job in jobs} == expected
    late, failed, _, unwritable = (jobs[job] for job in expected)
    assert late["comment"].endswith(" and exceeded resource walltime")
    assert (failed["job_state"], failed["substate"], "Variable_List" in failed) == ("F", 93, False)
    assert f"{tmp_path}/file" in unwritable["comment"]


def test_a_slurm_job_shows(pbs):
    pbs.run("sbatch", "--hold", "-J", "two words", "-N1", "-c2", "--mem=1G", "--wrap", "true")
    assert pbs.states() == {"1": "H"}
    (job,) = pbs.jobs().values()
    assert (job["Job_Name"], job["Resource_List"]["mem"]) == ("two words", "1gb")


def test_the_steps_of_a_loadleveler_job_show(pbs, tmp_path):
    (tmp_path / "steps.cmd").write_text(
        "#!/bin/sh\n# @ job_name = chain\n# @ step_name = first\n# @ queue\n"
        "# @ step_name = second\n# @ dependency = first == 0\n# @ queue\nsleep 60\n"
    )
    pbs.run("llsubmit", "steps.cmd")
    eventually(lambda: pbs.states() == {"1[0]": "R", "1[1]": "H"})
    assert [job["Job_Name"] for job in pbs.jobs().values()] == ["chain.first", "chain.second"]
    pbs.run("qdel", "1[1]")
    assert pbs.states("1") == {"1[0]": "R", "1[1]": "X"}


def test_a_long_listing_has_one_header_and_every_row(pbs):
    pbs.qsub("-h", "-J", "1-5000")
    rows = pbs.qstat("-t").splitlines()
    assert [row.split(".")[0] for row in rows[2:]] == ["1[]", *(f"1[{n}]" for n in range(1, 5001))]
    assert len(pbs.jobs("1[11-70]")) == 60
