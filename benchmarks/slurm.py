"""A private Slurm from Debian's packages, tuned for short jobs and reachable only on loopback."""

import os
import shutil
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from typing import TypeVar

import psutil

from batchyard.home import host_name
from benchmarks import processes
from benchmarks.processes import ENVIRONMENT, BenchmarkError
from benchmarks.system import CPUS, System

_Result = TypeVar("_Result")
_SEARCH_PATH = "/usr/sbin:/usr/bin"
_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "squeue", "scancel", "sinfo")
_PATIENCE_SECONDS = 30.0
_SCHEDULING = (
    "batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000,"
    "bf_interval=1,sched_interval=1"
)
_CONFIGURATION = """\
ClusterName=benchmark
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={directory}/munge.socket
SlurmUser=root
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/slurmd.log
MailProg=/bin/true

ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs={cpus}
PartitionName=workq Nodes=node1 Default=YES MaxTime=INFINITE State=UP

SchedulerParameters={scheduling}
SlurmctldDebug=error
SlurmdDebug=error
MaxArraySize=100001
MaxJobCount=200000
"""


@cache
def obstacle() -> str | None:
    """Why Slurm cannot be measured here, if it cannot."""
    if not all(shutil.which(name, path=_SEARCH_PATH) for name in _PROGRAMS):
        return "needs Debian's slurm-wlm and munge"
    if os.geteuid() != 0:
        return "needs root"
    # Slurm listens on whatever address the host's name has.
    with suppress(socket.gaierror):
        names = {host_name(), socket.gethostname()}
        addresses = [entry[4][0] for name in names for entry in socket.getaddrinfo(name, None)]
        if all(ip_address(address).is_loopback for address in addresses):
            return None
    return "needs a host name that resolves to loopback"


def describe() -> str:
    if obstacle():
        return f"not measured: it {obstacle()}"
    # With a configuration of its own, even this one does not look for a controller in DNS.
    environment = ENVIRONMENT | {"SLURM_CONF": os.devnull}
    version = processes.run([_path_of("slurmd"), "-V"], environment).output.strip()
    return f"{version}, with SchedulerParameters={_SCHEDULING}"


def if_available(measure: Callable[[System], _Result]) -> _Result | None:
    """What `measure` finds on a new Slurm."""
    if obstacle():
        return None
    with Slurm() as system:
        return measure(system)


class Slurm(System):
    """One at a time, since its step daemons are told from other descendants only by name."""

    def __init__(self) -> None:
        if obstacle():
            raise BenchmarkError(f"Slurm {obstacle()}")
        super().__init__()
        self._configuration = self.directory / "slurm.conf"
        self._log = self.directory / "daemons.log"
        self._daemons: list[psutil.Process] = []
        self._takes_jobs = False
        self.environment = ENVIRONMENT | {"SLURM_CONF": str(self._configuration)}

    def path_of(self, command: str) -> str:
        return _path_of(command)

    def own_processes(self) -> list[psutil.Process]:
        found = []
        for process in processes.descendants():
            with suppress(psutil.NoSuchProcess):
                if process.name() in (*_PROGRAMS, "slurmscriptd", "slurmstepd"):
                    found.append(process)
        return found

    def _start(self) -> None:
        directory = self.directory
        self._configuration.write_text(
            _CONFIGURATION.format(
                host=host_name(),
                ports=_two_free_ports(),
                directory=directory,
                cpus=CPUS,
                scheduling=_SCHEDULING,
            )
        )
        (directory / "state").mkdir()
        (directory / "spool").mkdir()
        (directory / "munge.key").touch(0o600)
        (directory / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge_socket = directory / "munge.socket"
        self._launch("munged", "--foreground", "--force", f"--socket={munge_socket}", *files)
        self._await(munge_socket.exists, "munged")
        self._launch("slurmctld", "-D")
        self._await(lambda: _is_listening(self._daemons[-1]), "slurmctld")
        self._launch("slurmd", "-D", "-N", "node1")
        self._await(lambda: _is_listening(self._daemons[-1]), "slurmd")
        self._await(lambda: self.run("sinfo", "-h", "-o", "%t").output == "idle\n", "the node")
        self._takes_jobs = True

    def _stop(self) -> None:
        try:
            if self._takes_jobs:  # Its jobs would outlive slurmd.
                # Those that wait go first, or they would start in place of those that run.
                self.run("scancel", "--user=root", "--state=PENDING")
                self.run("scancel", "--user=root")
                self._await(lambda: not self.count(), "the cancelled jobs")
        finally:
            for daemon in reversed(self._daemons):
                processes.end([daemon])
            processes.end(self.own_processes())

    def _launch(self, command: str, *arguments: str) -> None:
        with self._log.open("ab") as log:
            daemon = psutil.Popen(
                [self.path_of(command), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=self.environment,
                start_new_session=True,  # After Ctrl-C it is still needed, to cancel the jobs.
            )
        self._daemons.append(daemon)

    def _await(self, condition: Callable[[], object], what: str) -> None:
        def is_ready() -> object:
            if any(daemon.status() == psutil.STATUS_ZOMBIE for daemon in self._daemons):
                raise BenchmarkError(f"a Slurm daemon exited:\n{self._log.read_text()[-2000:]}")
            return condition()

        processes.wait_until(is_ready, what, interval=0.02, patience=_PATIENCE_SECONDS)


@cache
def _path_of(command: str) -> str:
    if path := shutil.which(command, path=_SEARCH_PATH):
        return path
    raise BenchmarkError(f"Slurm has no {command} here")


def _two_free_ports() -> tuple[int, int]:
    anywhere = ("127.0.0.1", 0)
    with socket.create_server(anywhere) as one, socket.create_server(anywhere) as other:
        return one.getsockname()[1], other.getsockname()[1]


def _is_listening(daemon: psutil.Process) -> bool:
    sockets = daemon.net_connections("tcp")
    addresses = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    if not all(ip_address(address).is_loopback for address in addresses):
        raise BenchmarkError(f"{daemon.name()} listens beyond loopback, on {addresses}")
    return bool(addresses)
