import json
import os
import signal
from pathlib import Path

from support import eventually

UNTIL_TOLD = "echo before; until [ -e go ]; do sleep 0.05; done; echo after"


def test_streams_stay_apart_and_the_status_comes_back(batchyard):
    result = batchyard("run", "--", "sh", "-c", r"printf 'a\377b'; echo err >&2; exit 7", status=7)
    assert (result.stdout, result.stderr) == ("a\udcffb", "err\n")
    assert os.listdir() == []
    kept = batchyard("logs", 1)
    assert (kept.stdout, kept.stderr) == (result.stdout, result.stderr)
    assert "signal 9" in batchyard("run", "--", "sh", "-c", "kill -9 $$", status=137).stderr
    assert len(batchyard("run", "--", "head", "-c", "3000000", "/dev/zero").stdout) == 3_000_000


def test_scripts_and_commands_are_told_apart(batchyard):
    Path("plain.sh").write_bytes(b'echo "$@"\r\n')
    assert batchyard("run", "plain.sh", "a", "--cpus", "2", "--", "-x").stdout == "a -x\n"
    assert batchyard("run", "-", input="echo piped\n").stdout == "piped\n"
    assert batchyard("run", "echo", "bare").stdout == "bare\n"
    assert batchyard("run", "--", "echo", "--", "--name").stdout == "-- --name\n"
    assert "after --" in batchyard("run", "echo", "--name", "x", status=1).stderr
    assert "after --" in batchyard("run", "ls", "-l", status=2).stderr
    assert "cannot read gone.sh" in batchyard("run", "gone.sh", status=1).stderr


def test_arrays_and_steps(batchyard):
    Path("array.sh").write_text(
        "#!/bin/sh\n#SBATCH -a 1-40\n"
        "printf 'member '; sleep 0.03; echo $SLURM_ARRAY_TASK_ID\n"
        "[ $SLURM_ARRAY_TASK_ID != 17 ] || exit 5\n"
    )
    result = batchyard("run", "array.sh", status=5)
    assert sorted(result.stdout.splitlines()) == sorted(f"member {n}" for n in range(1, 41))
    assert "39 completed, 1 failed" in result.stderr
    assert batchyard("logs", "1_17").stdout == "member 17\n"
    batchyard("wait", "1_[1-16]")
    batchyard("wait", "1_17", status=1)

    Path("steps.ll").write_text(
        "#!/bin/sh\n# @ step_name = one\n# @ queue\n"
        "# @ step_name = two\n# @ dependency = (one == 0)\n# @ queue\necho $LOADL_STEP_NAME\n"
    )
    assert batchyard("run", "steps.ll").stdout == "one\ntwo\n"


def test_chosen_files_are_shown_live_without_what_was_there(batchyard, start, tmp_path):
    Path("out.txt").write_text("stale\n")
    Path("job.pbs").write_text(f"#PBS -o out.txt\ncd {tmp_path}; {UNTIL_TOLD}\n")
    process = start("run", "job.pbs")
    assert process.stdout.readline() == "before\n"
    assert batchyard("logs", 1).stdout == "before\n"
    follower = start("logs", "-f", "1")
    Path("go").touch()
    assert process.stdout.read() == "after\n"
    assert follower.stdout.read() == Path("out.txt").read_text() == "before\nafter\n"

    Path("more.sh").write_text("#!/bin/sh\n#SBATCH -o out.txt --open-mode=append\necho more\n")
    assert batchyard("run", "more.sh").stdout == "more\n"
    assert batchyard("run", "-o", "out.txt", "--", "echo", "new").stdout == "new\n"


def test_int_and_term_cancel_but_a_hang_up_does_not(batchyard_cluster, batchyard, start):
    for job, number in enumerate((signal.SIGINT, signal.SIGTERM), 1):
        process = start("run", "--", "sh", "-c", UNTIL_TOLD)
        assert process.stdout.readline() == "before\n"
        process.send_signal(number)
        assert process.wait(20) == 128 + number
        assert f"job {job} was cancelled" in process.stderr.read()
        assert batchyard_cluster.client.job(job).state == "cancelled"

    process = start("run", "--", "sh", "-c", UNTIL_TOLD)
    assert process.stdout.readline() == "before\n"
    process.send_signal(signal.SIGHUP)
    process.wait(20)
    Path("go").touch()
    assert batchyard("logs", "-f", 3).stdout == "before\nafter\n"


def test_it_rides_out_a_killed_server(batchyard_cluster, batchyard, start):
    process = start("run", "--", "sh", "-c", f"{UNTIL_TOLD}; exit 4")
    assert process.stdout.readline() == "before\n"
    os.kill(json.loads(batchyard("status", "--json").stdout)["server_pid"], signal.SIGKILL)
    assert "server is away" in process.stderr.readline()
    Path("go").touch()
    batchyard_cluster.up()
    assert (process.stdout.read(), process.wait(20)) == ("after\n", 4)


def test_it_says_why_it_waits_and_why_it_failed(batchyard_cluster, batchyard, start):
    process = start("run", "--hold", "--", "no-such-program")
    assert "1 is held" in process.stderr.readline()
    batchyard("release", 1)
    assert "no-such-program" in process.stderr.read()
    assert process.wait(20) != 0

    process = start("run", "--time", "1s", "--", "sleep", "60")
    assert process.stderr.read().count("time limit") == 1
    assert process.wait(20) != 0


def test_a_closed_pipe_ends_it_quietly(batchyard_cluster, start):
    process = start("run", "--", "seq", "1000000")
    assert process.stdout.readline() == "1\n"
    process.stdout.close()
    assert process.wait(20) == 1
    assert "Traceback" not in process.stderr.read()
    eventually(lambda: batchyard_cluster.client.job(1).state == "completed")


def test_output_that_is_sent_to_the_screen_is_shown_or_refused(batchyard):
    script = "#!/bin/sh\n#SBATCH -o /dev/stdout -e /dev/stderr\necho out; echo err >&2\n"
    result = batchyard("run", "-", input=script)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert "name a file" in batchyard("submit", "-", input=script, status=1).stderr
    assert "name a file" in batchyard("run", "-o", "/dev/fd/1", "--", "true", status=1).stderr


def test_a_skipped_step_is_not_blamed_for_a_failure(batchyard):
    script = "# @ step_name = a\n# @ queue\n# @ dependency = a == 0\n# @ queue\nexit 3\n"
    assert batchyard("run", "-", input=script, status=3).stderr.endswith("1 failed, 1 not_run)\n")


def test_the_job_gets_the_callers_locale_and_not_pythons(batchyard_cluster):
    command = ("batchyard", "run", "--", "sh", "-c", "echo ${LC_CTYPE-unset}")
    for setting, seen in (("LANG=C", "unset"), ("LC_CTYPE=C", "C"), ("LC_CTYPE=C.UTF-8",) * 2):
        result = batchyard_cluster.run("env", "-uLC_ALL", "-uLC_CTYPE", setting, *command)
        assert result.stdout == seen.removeprefix("LC_CTYPE=") + "\n"
