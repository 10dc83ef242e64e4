"""What all of Slurm's commands share: options, `--help`, `--version`, and how they fail."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.options import Options, UsageError
from batchyard.dialects.slurm import VERSION
from batchyard.dialects.slurm.choices import Choices
from batchyard.dialects.slurm.errors import SlurmError
from batchyard.model.errors import RefusalError
from batchyard.model.text import printable

Parsed = list[tuple[str, str]]


class SlurmCommand(Struct, frozen=True):
    name: str
    operands: str
    """For the usage line."""
    options: Options
    action: Callable[[Caller, Api, Parsed, list[str]], Awaitable[int]]
    stop_at_operand: bool = False
    status_of_bad_option: int = 1
    """sbatch tells a bad option from other failures; the rest exit with 1 for everything."""

    async def __call__(self, caller: Caller, api: Api) -> int:
        try:
            return await self._run(caller, api)
        except UsageError as error:
            caller.write_error(f"{self.name}: {printable(error.message)}\n")
            caller.write_error(f'Try "{self.name} --help" for more information\n')
            return self.status_of_bad_option
        except SlurmError as error:
            complain(caller, self.name, error.message, *error.wording)
            return min(error.status, self.status_of_bad_option)
        except RefusalError as error:
            complain(caller, self.name, error.message)
            return 1

    async def _run(self, caller: Caller, api: Api) -> int:
        found, operands = self.options.parse(caller.arguments, stop_at_operand=self.stop_at_operand)
        for name, _ in found:
            if name == "--help":
                usage = f"Usage: {self.name} [OPTIONS] {self.operands}".rstrip()
                caller.write(f"{usage}\n{self.options.help()}")
                return 0
            if name == "--version":
                caller.write(f"{VERSION}\n")
                return 0
        return await self.action(caller, api, found, operands)


def complain(caller: Caller, command: str, *lines: str) -> None:
    caller.write_error("".join(f"{command}: error: {printable(line)}\n" for line in lines))


def check_cluster(choices: Choices, api: Api) -> None:
    names = choices.text("--clusters", "all").lower().split(",")
    if "all" not in names and api.server_name.lower() not in names:
        wording = "'{}' can't be reached now, or it is an invalid entry for --cluster."
        raise choices.refusal("--clusters", f"the only cluster is {api.server_name}", wording)
