import os
import pwd

import pytest
from support import eventually


def variables(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines() if "=" in line)


@pytest.mark.batchyard(nodes=2)
def test_a_job_finds_its_variables_and_files(pbs, tmp_path):
    (tmp_path / "job.sh").write_text(
        "#!/bin/sh\n#PBS -N old -A lab -l nodes=2:ppn=2 -v GIVEN=1\n"
        'env; echo "START=$(pwd)"; echo "MASK=$(umask)"; echo SLOTS=$(cat "$PBS_NODEFILE")\n'
        'echo "ARGUMENTS=$2"; test -d "$TMPDIR" && echo oops >&2\n'
    )
    options = ["-N", "new", "-v", "COPIED,LIST='a,b'", "-F", "one 'two words'"]
    job = pbs.qsub(*options, "job.sh", env={"COPIED": "yes", "LEFT": "behind"})
    assert job == f"1.{pbs.server}"
    assert pbs.wait(job)["Exit_status"] == 0
    found = variables(tmp_path / "new.o1")
    expected = {
        "PBS_JOBID": job,
        "PBS_JOBNAME": "new",
        "PBS_QUEUE": "workq",
        "PBS_ACCOUNT": "lab",
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "PBS_O_WORKDIR": str(tmp_path),
        "NCPUS": "2",
        "OMP_NUM_THREADS": "2",
        "PBS_NP": "4",
        "GIVEN": "1",
        "COPIED": "yes",
        "LIST": "a,b",
        "START": os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir),
        "MASK": "0077",
        "SLOTS": "node1 node1 node2 node2",
        "ARGUMENTS": "two words",
    }
    assert {name: found.get(name) for name in expected} == expected
    assert "LEFT" not in found
    assert (tmp_path / "new.e1").read_text() == "oops\n"
    eventually(lambda: not os.path.exists(found["TMPDIR"]))

    options = ["-V", "-v", "OMP_NUM_THREADS=7", "-o", "all", "-j", "oe"]
    pbs.wait(pbs.qsub(*options, "--", "env", env={"LEFT": "taken"}))
    found = variables(tmp_path / "all")
    assert (found["LEFT"], found["OMP_NUM_THREADS"], found["PBS_JOBNAME"]) == (
        "taken",
        "7",
        "STDIN",
    )


def test_output_appears_at_the_end_unless_it_is_direct(pbs, tmp_path):
    script = (
        'cd "$PBS_O_WORKDIR"; echo early; touch "began.$PBS_JOBNAME"\n'
        "until [ -e go ]; do sleep 0.05; done\n"
    )
    (tmp_path / "logs").mkdir()
    spooled = pbs.qsub("-N", "a", "-o", "logs", "-e", "new/place/", script=script)
    pbs.qsub("-N", "b", "-k", "d", "-e", "/dev/null", script=script)
    eventually(lambda: len(list(tmp_path.glob("began.*"))) == 2)
    assert (tmp_path / "b.o2").read_text() == "early\n"
    assert not (tmp_path / f"logs/{spooled}.OU").exists()
    (tmp_path / "go").touch()
    pbs.wait(spooled)
    assert [path.read_text() for path in (tmp_path / "logs").iterdir()] == ["early\n"]
    assert (tmp_path / f"logs/{spooled}.OU").exists()
    assert (tmp_path / f"new/place/{spooled}.ER").read_text() == ""


def test_arrays_and_dependencies(pbs, tmp_path):
    script = 'echo "$PBS_JOBID $PBS_ARRAY_ID $PBS_ARRAYID"; test "$PBS_ARRAY_INDEX" != 1\n'
    array = pbs.qsub("-h", "-J", "1-5:2%1", "-j", "oe", script=script)
    assert array == f"1[].{pbs.server}"
    after = {
        depend: pbs.qsub("-W", f"depend={depend}")
        for depend in (f"afterok:{array}", "afternotok:1[]", "afterany:1,afterok:1[3]", "after:99")
    }
    assert pbs.states() == {"1[]": "H", "2": "H", "3": "H", "4": "H"}
    assert pbs.job(after["afternotok:1[]"])["depend"] == f"afternotok:1.{pbs.server}@{pbs.server}"
    pbs.run("batchyard", "release", "1")
    eventually(lambda: pbs.qstat() == "")
    jobs = pbs.jobs()
    assert [jobs[job].get("Exit_status") for job in (array, *after.values())] == [
        1,
        None,
        0,
        0,
        None,
    ]
    assert jobs[array]["max_run_subjobs"] == 1
    assert (tmp_path / "STDIN.o1.3").read_text() == f"1[3].{pbs.server} {array} 3\n"


def test_dependencies_stated_from_the_earlier_job(pbs):
    last, doomed = pbs.qsub("-W", "depend=on:2"), pbs.qsub("-W", "depend=on:1")
    assert (pbs.job(last)["depend"], pbs.job(last)["job_state"]) == ("on:2", "H")
    pbs.wait(pbs.qsub("-W", f"depend=beforeok:{last},beforenotok:{doomed}"))
    assert "Exit_status" not in pbs.wait(doomed)
    assert pbs.states() == {"1": "H"}
    held = pbs.qsub("-h", "-W", f"depend=beforeany:{last}")
    assert pbs.fails("qsub", "-W", f"depend=before:{held}", input="true\n")[0] == 166
    assert pbs.states() == {"1": "H", "4": "H"}
    pbs.run("qrls", held)
    assert pbs.wait(last)["Exit_status"] == 0


def test_block_returns_the_status(pbs, tmp_path):
    def blocked(*arguments, script="true\n"):
        result = pbs.run("qsub", "-Wblock=true", *arguments, input=script, check=False)
        return result.returncode, result.stdout, result.stderr

    assert blocked(script="exit 7\n") == (7, f"1.{pbs.server}\n", "")
    assert blocked("-z", "-W", "umask=022", "-o", "out") == (0, "", "")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o644
    status, _, message = blocked("-W", "depend=afterok:1")
    assert (status, "was aborted" in message) == (3, True)
    status, _, message = blocked("--", "no-such-program")
    assert (status, "no-such-program" in message) == (3, True)
    status, _, message = blocked("-V", script='qdel "$PBS_JOBID"; sleep 60\n')
    assert (status, message) == (3, f"qsub: Job 5.{pbs.server} was deleted\n")


@pytest.mark.batchyard(
    queues=["workq", "shut"],
    config='[queues.workq]\nmax_time = "1h"\n[queues.shut]\nenabled = false',
)
def test_refusals_have_pbs_words_and_make_no_job(pbs):
    for arguments, status, first_line, cause in [
        (["-q", "wrkq"], 170, "Unknown queue", "did you mean workq?"),
        (["-q", "shut"], 173, "Queue is not enabled", "shut"),
        (["-lwalltime=2:00:00"], 188, "Job violates queue and/or server resource limits", "1h"),
        (["-l", "waltime=1"], 187, "Unknown resource Resource_List.waltime", "walltime?"),
        (["-J", "5"], 2, "illegal -J value", "range"),
        (["-J", "1-9999999"], 3, "Array job exceeds server or queue size limit", "9,999,999"),
        (["-X"], 2, "-X is not supported", "X displays"),
        (["-Z"], 2, "invalid option -- 'Z'", "usage: qsub"),
        (["-q", "@far"], 1, "cannot connect to server far", pbs.server),
        (["gone.sh"], 1, "script file gone.sh: No such file or directory", ""),
        (["--", "./gone"], 1, "cannot run ./gone: No such file or directory", ""),
        (["a.sh", "-N", "late"], 2, "'-N' follows the script", "usage: qsub"),
    ]:
        returned, message = pbs.fails("qsub", *arguments, input="true\n")
        assert returned == status, message
        assert message.startswith(f"qsub: {first_line}")
        assert cause in message
    assert pbs.fails("qsub", input="") == (1, "qsub: STDIN: the script is empty\n")
    assert pbs.qstat("-x") == ""
    assert pbs.run("qsub", "--version").stdout == "pbs_version = 23.06.06\n"
