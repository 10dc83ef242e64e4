"""qsub -I, under a pseudo-terminal."""

import os
import select
import subprocess
import termios
from contextlib import contextmanager

import pytest
from support import eventually


class Screen:
    def __init__(self, outer, inner, process):
        self.outer, self.inner, self.process, self.unread = outer, inner, process, b""

    def type(self, text):
        os.write(self.outer, text.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.outer], [], [], 20)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.outer, 65536)
        self.unread = self.unread.partition(text.encode())[2]


@contextmanager
def interactive(site, *options):
    outer, inner = os.openpty()
    termios.tcsetwinsize(outer, (31, 97))
    command = ["setsid", "--ctty", "qsub", "-I", "-S/bin/sh", *options]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    with subprocess.Popen(command, env=site.cluster.environment, **streams) as process:
        try:
            yield Screen(outer, inner, process)
        finally:
            process.kill()
            os.close(outer)
            os.close(inner)


@pytest.mark.batchyard(cpus=1)
def test_a_shell_on_a_terminal_waits_its_turn_and_outlives_the_daemons(site, tmp_path):
    ahead = site.client.submit(["sleep", "600"])
    with interactive(site) as screen:
        modes = termios.tcgetattr(screen.inner)
        screen.expect("qsub: waiting for job 2.")
        site.kill_daemons(agents=False)
        site.cluster.up()
        ahead.cancel()
        screen.expect(" ready")
        screen.type("echo $PBS_ENVIRONMENT $(stty size) $(test -t 0 && echo tty)\n")
        screen.expect("PBS_INTERACTIVE 31 97 tty")
        site.kill_daemons()
        termios.tcsetwinsize(screen.outer, (40, 120))
        screen.type("sh -c 'echo sleeping$((1 + 1)); exec sleep 600'\n")
        screen.expect("sleeping2")
        screen.type("\x03")
        screen.type("stty size\n")
        screen.expect("40 120")
        screen.type("seq 30000; exit 5\n")
        screen.expect("\n30000\r\n")
        screen.expect(" completed")
        assert screen.process.wait(20) == 5
        assert termios.tcgetattr(screen.inner) == modes
    site.cluster.up()
    assert site.client.job(2).wait(timeout=20).exit_code == 5
    assert (len(site.client.jobs(all=True)), list(tmp_path.glob("STDIN*"))) == (2, [])


@pytest.mark.batchyard(cpus=1)
def test_the_job_and_its_caller_end_together(site):
    with interactive(site) as running:
        running.expect(" ready")
        with interactive(site) as interrupted:
            interrupted.expect("waiting for job 2.")
            interrupted.type("\x03")
            assert site.client.job(2).wait(timeout=20).state == "cancelled"
        with interactive(site) as deleted:
            deleted.expect("waiting for job 3.")
            site.run("qdel", "3")
            deleted.expect("apparently deleted")
            assert deleted.process.wait(20) == 1
    assert site.client.job(1).wait(timeout=20).state == "cancelled"

    with interactive(site) as screen:
        screen.expect(" ready")
        site.run("qdel", "4")
        screen.expect("it was cancelled")
        eventually(lambda: screen.process.poll() is not None, timeout=5)
    piped = site.run("qsub", "-I", "-S/bin/sh", input="echo $((6 * 7))\n")
    assert "42\n" in piped.stdout
    assert site.run("qsub", "-I", "-J1-2", input="", check=False).returncode
    assert len(site.client.jobs(all=True)) == 5
