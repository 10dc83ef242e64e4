"""qhold, qrls, qalter, qmove, qorder, qrun, qrerun, qsig and qselect."""

import pytest
from support import eventually

SLEEP = "sleep 60\n"
NAMED = '[server]\nname = "svr"\n'
WRONG_STATE = "Request invalid for state of job"


def first_line(result):
    return result[0], result[1].splitlines()[0]


@pytest.mark.batchyard(config=NAMED)
def test_holds(pbs):
    job = pbs.qsub("-h")
    pbs.run("qhold", "-h", "os", job)
    assert pbs.job(job)["Hold_Types"] == "uos"
    pbs.run("qrls", job)
    pbs.run("qrls", "-h", "s", job)
    assert pbs.job(job)["Hold_Types"] == "o"
    assert pbs.run("squeue", "-h", "-o", "%r").stdout == "JobHeldAdmin\n"
    assert " S " in pbs.run("llq").stdout
    assert first_line(pbs.fails("qhold", "-h", "x", job)) == (2, "qhold: illegal -h value")
    assert pbs.fails("qrls", "-h", "o", "9", job) == (153, "qrls: Unknown Job Id 9.svr\n")
    assert pbs.wait(job)["Exit_status"] == 0
    assert pbs.fails("qhold", job) == (35, "qhold: Job has finished\n")
    assert pbs.fails("qrls", job) == (35, "qrls: Job has finished 1.svr\n")


@pytest.mark.batchyard(nodes=2, config=NAMED)
def test_qalter_changes_what_is_named_and_keeps_the_rest(pbs, tmp_path):
    def shown(*names):
        found = pbs.job(job)
        return [(found | found["Resource_List"]).get(name) for name in names]

    earlier = pbs.qsub("-h")
    script = 'echo "$PBS_JOBNAME $NCPUS $(umask)"; echo oops >&2\n'
    job = pbs.qsub("-h", "-l", "ncpus=2,mem=1gb,walltime=60", "-A", "lab", script=script)
    pbs.run("qalter", "-N", "new", "-l", "mem=2gb,cput=5", "-p", "7", "-P", "x", "-m", "e", job)
    assert shown("Job_Name", "ncpus", "mem", "walltime", "cput") == (
        ["new", 2, "2gb", "00:01:00", "00:00:05"]
    )
    assert shown("Account_Name", "Priority", "project", "Mail_Points") == ["lab", 7, "x", "e"]
    pbs.run("qalter", "-l", "select=2:ncpus=3", "-r", "n", "-W", f"depend=afterok:{earlier}", job)
    pbs.run("qalter", "-l", "place=scatter", "-j", "oe", "-o", "all", "-W", "umask=027", job)
    assert shown("select", "place", "mem", "Rerunable") == ["2:ncpus=3", "scatter", None, "False"]

    before = pbs.job(job)
    assert pbs.fails("qalter", "-N", "x", "-l", "mem=1gb", job)[0] == 5
    assert pbs.fails("qalter", "-l", "waltime=1", job)[0] == 187
    assert pbs.fails("qalter", "-W", "max_run_subjobs=2", job)[0] == 127
    assert pbs.fails("qalter", "-p", "high", job)[0] == pbs.fails("qalter", job)[0] == 2
    assert pbs.job(job) == before

    pbs.run("qalter", "-h", "n", job)
    assert shown("job_state", "Hold_Types") == ["H", "s"]
    pbs.run("qrls", earlier)
    assert pbs.wait(job)["exec_host"] == "node1/0*3+node2/0*3"
    assert (tmp_path / "all").read_text() == "new 3 0027\noops\n"
    assert pbs.fails("qalter", "-N", "late", job) == (35, "qalter: Job has finished\n")

    job = pbs.qsub("-l", "walltime=60", script=SLEEP)
    running = (167, f"qalter: Cannot modify attribute while job running  {job}")
    assert first_line(pbs.fails("qalter", "-l", "ncpus=2", job)) == running
    pbs.run("qalter", "-l", "walltime=1", job)
    assert pbs.wait(job)["Exit_status"] == -29

    pbs.run("sbatch", "-H", "-c2", "--comment=kept", "--wrap", "true")
    pbs.run("qalter", "-l", "walltime=120", "4")
    assert pbs.fails("qalter", "-l", "mem=1gb", "4")[0] == 166
    assert pbs.run("squeue", "-h", "-o", "%C %l %k").stdout == "2 2:00 kept\n"
    pbs.run("llsubmit", "-", input="# @ hold = user\n# @ queue\n# @ queue\ntrue\n")
    assert "name one" in pbs.fails("qalter", "-l", "walltime=120", "5")[1]
    pbs.run("qalter", "-l", "walltime=120", "5[1]")
    limits = [step["Resource_List"].get("walltime") for step in pbs.jobs("5").values()]
    assert limits == [None, "00:02:00"]


STOPPED = """
[queues.workq]
started = false
default_time = "1h"
[queues.long]
started = false
default_time = "9h"
"""


@pytest.mark.batchyard(nodes=2, cpus=1, queues=["workq", "long"], config=NAMED + STOPPED)
def test_moving_ordering_and_running(pbs):
    one, two, three = (pbs.qsub(script=SLEEP) for _ in range(3))
    pbs.run("qmove", "long@svr", three)
    assert pbs.job(three)["Resource_List"]["walltime"] == "09:00:00"
    assert first_line(pbs.fails("qmove", "gone", one)) == (170, "qmove: Unknown queue 1.svr")
    pbs.run("qrun", "-H", "(node2:ncpus=1)", three)
    assert pbs.job(three)["exec_host"] == "node2/0"
    assert first_line(pbs.fails("qmove", "workq", three)) == (168, f"qmove: {WRONG_STATE} 3.svr")
    assert pbs.fails("qrun", "-H", "node2", one)[0] == 196
    assert pbs.fails("qrun", "-H", "node9", one)[0] == 214
    assert pbs.fails("qrun", three)[0] == pbs.fails("qorder", one, three)[0] == 168
    assert pbs.fails("qorder", one, "9") == (153, "qorder: Unknown Job Id 1.svr or 9.svr\n")
    pbs.run("qorder", one, two)
    pbs.run("qstart", "workq")
    eventually(lambda: pbs.states() == {"1": "Q", "2": "R", "3": "R"})


@pytest.mark.batchyard(config=NAMED)
def test_signals_and_reruns(pbs, tmp_path):
    log = tmp_path / "log"
    log.touch()
    script = f"trap 'echo got >> {log}' USR1; echo began >> {log}; while :; do sleep 0.05; done\n"
    job, once = pbs.qsub("-S", "/bin/sh", script=script), pbs.qsub("-r", "n", script=SLEEP)
    eventually(lambda: log.read_text() == "began\n")
    pbs.run("qsig", "-s", "SIGUSR1", job)
    eventually(lambda: log.read_text() == "began\ngot\n")
    unknown = (165, "qsig: Unknown/illegal signal name 1.svr")
    assert first_line(pbs.fails("qsig", "-s", "USR9", job)) == unknown
    pbs.run("qsig", "-s", "suspend", job)
    assert (pbs.states(job), pbs.job(job)["substate"]) == ({"1": "S"}, 43)
    pbs.run("qsig", "-s", "resume", job)
    eventually(lambda: pbs.states(job) == {"1": "R"})
    pbs.run("qrerun", job)
    eventually(lambda: log.read_text() == "began\ngot\nbegan\n")
    assert pbs.job(job)["run_count"] == 2
    assert first_line(pbs.fails("qrerun", once)) == (190, "qrerun: job is not rerunnable 2.svr")
    pbs.run("qsig", once)
    assert pbs.wait(once)["Exit_status"] == 271
    held = pbs.qsub("-h")
    assert pbs.fails("qsig", held)[0] == pbs.fails("qrerun", held)[0] == 168


@pytest.mark.batchyard(queues=["workq", "other"], config=NAMED)
def test_qselect(pbs):
    pbs.wait(pbs.qsub())
    pbs.qsub("-l", "ncpus=3,mem=2gb,walltime=2:00:00", "-N", "big", "-A", "lab", script=SLEEP)
    pbs.qsub("-h", "-q", "other", "-p", "5", "-P", "x", "-r", "n", "-l", "mem=512mb")
    pbs.qsub("-a", "209901010000", "-J", "1-2")
    for options, expected in {
        "": "2 3 4[]",
        "-x": "1 2 3 4[]",
        "-H": "1",
        "-s RW": "2 4[]",
        "-q other@svr": "3",
        "-N big -A lab": "2",
        "-N big -P x": "",
        "-u nobody-at-all": "",
        "-h u -r n -p .gt.0": "3",
        "-l ncpus.gt.2,walltime.le.7200": "2",
        "-l mem.lt.1gb": "3",
        "-a .gt.205001010000": "4[]",
        "-ts.ge.200001010000": "2",
        "-J": "4[]",
        "-T -s W": "4[1] 4[2]",
    }.items():
        ids = pbs.run("qselect", *options.split()).stdout
        assert ids == "".join(f"{job}.svr\n" for job in expected.split()), options
    assert pbs.fails("qselect", "-q", "gone") == (170, "qselect: Unknown queue gone\n")
    assert first_line(pbs.fails("qselect", "-s", "Z")) == (2, "qselect: illegal -s value")
    assert pbs.fails("qselect", "-l", "mem.gt.lots")[0] == 2


@pytest.mark.shared(config=NAMED + 'operators = ["$carol"]\n[queues.workq]\nmax_time = "1h"')
def test_who_may_do_what(shared_instance, accounts):
    owner, other, operator = map(
        shared_instance.shell, (accounts.alice, accounts.bob, accounts.carol)
    )

    def status(shell, command):
        return shell.run(*command.split(), check=False).returncode

    owner.run("qsub", "-h", input=SLEEP)
    owner.run("qsub", "-l", "walltime=600", input=SLEEP)
    for command in ("qhold 1", "qrls 1", "qalter -N x 1", "qmove workq 1", "qsig 2", "qdel 1"):
        assert status(other, command) == 159, command
    for command in (
        "qhold -h o 1",
        "qalter -N x -h s 1",
        "qrun 1",
        "qrerun 2",
        "qsig -s suspend 2",
    ):
        assert status(owner, command) == 159, command
    assert other.run("qselect", "-N", "STDIN", "-h", "u").stdout == "1.svr\n"
    assert status(owner, "qalter -l walltime=2:00:00 1") == 188
    assert status(owner, "qalter -l walltime=700 2") == 159
    assert status(owner, "qalter -l walltime=500 2") == 0
    assert status(operator, "qalter -l walltime=2:00:00 1") == 0
    assert status(operator, "qalter -o ~/out 1") == 159
    assert status(shared_instance.shell(accounts.root), "qalter -o ~/out 1") == 0
    shown = owner.run("qstat", "-fw", "1").stdout
    assert "walltime = 02:00:00\n" in shown
    assert f":{accounts.alice.home}/out\n" in shown
