"""Output and tasks between hosts that share no file."""

import hashlib
import os
import select
import subprocess
import termios

import psutil
from support import eventually


def test_run_and_logs_fetch_output_from_the_node(pair):
    head, one = pair
    script = "hostname; echo trouble >&2; seq 400000; exit 3"
    done = head.run("batchyard", "run", "--", "sh", "-c", script, check=False)
    assert (done.returncode, done.stderr) == (3, "trouble\n")
    assert done.stdout.split() == ["one", *map(str, range(1, 400001))]
    assert head.client.job(1).output() == done.stdout
    assert one.run("batchyard", "logs", 1).stdout == done.stdout
    script = "#PBS -d .\necho first; while [ ! -e go ]; do sleep .05; done; echo last"
    head.run("qsub", input=script.replace(".", str(head.directory), 1))
    with head.start("batchyard", "logs", "-f", 2, stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == "first\n"
        (one.files / "go").touch()
        assert follower.stdout.read() == "last\n"
    assert not list(head.files.iterdir())
    (head.files / "only-here").mkdir()
    said = head.refusal("sh", "-c", "cd only-here; batchyard run -- true")
    assert "on node one: cannot enter the directory" in said
    assert "only-here" in said
    (namesake := head.files / "out").write_text("of another job\n")
    os.utime(namesake, (1, 1))
    running = head.run("batchyard", "submit", "-o", "out", "--", "sleep", 600).stdout.strip()
    eventually((one.files / "out").exists)
    one.run("batchyard", "down")
    assert "node one is down" in head.refusal("batchyard", "logs", running)
    namesake.write_text("as on a shared disk\n")
    assert head.run("batchyard", "logs", running).stdout == "as on a shared disk\n"


def test_tasks_run_on_other_hosts_and_their_streams_avoid_the_server(trio):
    head, one, two = trio
    for host in (head, one):
        lines = host.run("srun", "-N3", "-l", "sh", "-c", "hostname; cat", input="in\n").stdout
        assert sorted(line.split()[1] for line in lines.splitlines()) == sorted(
            ["head", "one", "two", *["in"] * 3]
        )
    failed = one.run("srun", "-w", "two", "sh", "-c", "echo no >&2; exit 7", check=False)
    assert (failed.returncode, failed.stderr.splitlines()[0]) == (7, "no")
    assert [(job["state"], job["exit_code"]) for job in head.view("jobs", "--all")] == [
        *[("completed", 0)] * 2,
        ("failed", 7),
    ]
    assert one.run("salloc", "-w", "two", "srun", "which", "sinfo").stdout.startswith(str(two.home))
    server = psutil.Process(head.view("status")["server_pid"])
    before = server.io_counters().read_chars
    flow = "seq 3000000 | srun -w two sh -c 'cat' | md5sum"
    expected = hashlib.md5(b"".join(b"%d\n" % n for n in range(1, 3000001))).hexdigest()
    assert head.run("sh", "-c", flow).stdout.split()[0] == expected
    assert server.io_counters().read_chars - before < 2**21
    assert one.run("sh", "-c", "srun -w two yes | head -1").stdout == "y\n"
    script = (
        f"#PBS -d {head.directory} -joe -o out -W block=true -l select=host=one+host=two\n"
        "PATH=$BATCHYARD_HOME/bin:$PATH; pbsdsh hostname\n"
        "pbsdsh -o -n 1 -- sh -c 'sleep .2; echo late'\n"
        "until grep -q late .out*; do sleep .05; done"
    )
    two.run("qsub", "-l", "walltime=20", input=script, check=False)
    assert sorted((one.files / "out").read_text().splitlines()) == ["late", "one", "two"]
    with one.start("srun", "-w", "two", "sh", "-c", "echo $$; sleep 600", stdout=-1) as srun:
        pid = int(srun.stdout.readline())
        srun.kill()
    eventually(lambda: not psutil.pid_exists(pid) and not head.client.jobs())
    eventually(lambda: not [each for each in _commands() if str(two.home) + "/spool/two/s" in each])


def _commands():
    return [" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])]


def test_a_terminal_reaches_another_host(pair):
    head, _ = pair
    outer, inner = os.openpty()
    termios.tcsetwinsize(outer, (31, 97))
    seen = b""

    def answer(typed, expected):
        nonlocal seen
        os.write(outer, typed)
        while expected not in seen:
            assert select.select([outer], [], [], 30)[0], seen
            seen += os.read(outer, 65536)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    command = ("setsid", "--ctty", "srun", "--pty", "env", "PS1=ready>", "sh")
    with head.start(*command, **streams) as shell:
        try:
            answer(b"", b"ready>")
            answer(b"echo $(hostname) $(stty size)\n", b"one 31 97")
            termios.tcsetwinsize(outer, (40, 120))
            answer(b"sh -c 'echo sleeping$((1 + 1)); exec sleep 600'\n", b"sleeping2")
            answer(b"\x03", b"^C")
            answer(b"stty size; exit 5\n", b"40 120")
            assert shell.wait(30) == 5
        finally:
            shell.kill()
            os.close(outer)
            os.close(inner)
