"""A private Batchyard instance, started and stopped as a user would."""

import json
import sysconfig
from pathlib import Path
from typing import Any

import psutil

from batchyard.home import Home
from benchmarks.processes import ENVIRONMENT, BenchmarkError
from benchmarks.system import CPUS, System


class Instance(System):
    start_seconds: float
    """How long `batchyard up` took."""

    def __init__(self) -> None:
        super().__init__()
        self.home = Home(self.directory / "home")
        self.environment = ENVIRONMENT | {"BATCHYARD_HOME": self.home.path}

    def path_of(self, command: str) -> str:
        directory = sysconfig.get_path("scripts") if command == "batchyard" else self.home.bin
        return f"{directory}/{command}"

    def relay_interpreter(self) -> str:
        shebang = Path(self.path_of("sbatch")).read_text().partition("\n")[0]
        if not shebang.endswith(" -IS"):
            raise BenchmarkError("this Python's path cannot stand in a #! line; use another")
        return shebang.removeprefix("#!").removesuffix(" -IS")

    def status(self) -> Any:
        return json.loads(self.run("batchyard", "status", "--json").output)

    def own_processes(self) -> list[psutil.Process]:
        status = self.status()
        server = psutil.Process(status["server_pid"])
        agents = [psutil.Process(pid) for pid in status["agent_pids"]]
        nurseries = [child for agent in agents for child in agent.children()]
        keepers = [child for nursery in nurseries for child in nursery.children()]
        return [server, *server.children(recursive=True), *agents, *nurseries, *keepers]

    def _start(self) -> None:
        self.start_seconds = self.run("batchyard", "up", "--cpus", str(CPUS)).seconds

    def _stop(self) -> None:
        self.run("batchyard", "down", "--kill")
