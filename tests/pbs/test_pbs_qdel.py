import pytest
from support import eventually


@pytest.mark.batchyard(config='[server]\nname = "svr"')
def test_many_ids_and_parts_of_arrays(pbs):
    for _ in range(3):
        pbs.qsub("-h")
    pbs.qsub("-h", "-J", "1-6")
    assert pbs.run("qdel", "1", "2.svr", "4[2-3].svr", "4[6]").stdout == ""
    assert pbs.job("4[].svr")["array_indices_remaining"] == "1,4-5"
    assert "Exit_status" not in pbs.job("1.svr")
    assert pbs.fails("qdel", "1") == (35, "qdel: Job has finished 1.svr\n")
    ended_subjob = "qdel: Request invalid for finished array subjob 4[2].svr\n"
    assert pbs.fails("qdel", "4[2]") == (55, ended_subjob)
    assert pbs.fails("qdel", "x") == (1, "qdel: illegally formed job identifier: x\n")
    assert pbs.fails("qdel")[0] == pbs.fails("qdel", "-W", "gently", "3")[0] == 2
    assert pbs.states() == {"3": "H", "4[]": "H"}
    assert pbs.fails("qdel", "99", "3.s*", "4[]") == (153, "qdel: Unknown Job Id 99.svr\n")
    assert pbs.states() == {}


@pytest.mark.batchyard(config='[server]\nkill_delay = "5m"')
def test_running_jobs_get_term_and_force_does_not_wait(pbs, tmp_path):
    body = 'touch "$PBS_O_WORKDIR/began.$PBS_JOBID"; while :; do sleep 0.1; done\n'
    plain, polite, stubborn = (
        pbs.qsub("-S", "/bin/sh", script=trap + body)
        for trap in ("", "trap 'exit 0' TERM\n", "trap '' TERM\n")
    )
    eventually(lambda: len(list(tmp_path.glob("began.*"))) == 3)
    pbs.run("qdel", plain, polite, stubborn)
    eventually(lambda: pbs.states() == {"3": "E"})
    pbs.run("qdel", "-W", "force", stubborn)
    eventually(lambda: pbs.states() == {})
    ended = [(job["Exit_status"], job["substate"]) for job in pbs.jobs().values()]
    assert ended == [(271, 91), (271, 91), (265, 91)]
