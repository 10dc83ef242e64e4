"""Where a job's output goes: `-o`, `-e`, `-j`, `-k` and `-R`."""

import posixpath
import re

from msgspec.structs import replace

from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs.choices import Choices
from batchyard.model.errors import RefusalError
from batchyard.model.request import Output
from batchyard.model.templates import gap
from batchyard.model.text import to_bytes

ARRAY_INDEX = "^array_index^"
_JOB, _INDEX, _NAME, _SERVER = gap("job"), gap("index"), gap("name"), gap("server")
PATHS = {"-o": "output", "-e": "error"}
_IN_DIRECTORY = {"o": "OU", "e": "ER"}


def read_outputs(choices: Choices, origin: Origin, directory: str) -> tuple[Output, Output | None]:
    """Relative paths start from `directory`."""
    join = choices.read("-j", _parse_join, "n")
    keep = choices.read("-k", _parse_keep, "")
    stdout, stderr = (_output(stream, keep, choices, origin, directory) for stream in "oe")
    if unwanted := choices.read("-R", _parse_streams, ""):
        stdout = replace(stdout, remove_on_success="o" in unwanted)
        stderr = replace(stderr, remove_on_success="e" in unwanted)
    if join == "n":
        return stdout, stderr
    return stdout if join == "oe" else stderr, None


def remembered(choices: Choices, origin: Origin, directory: str, start: str) -> dict[str, str]:
    """The attributes from which qalter works the paths out again."""
    paths = {"workdir": directory} | {n: choices[k].value for k, n in PATHS.items() if k in choices}
    if start != origin.home:
        paths["home"] = origin.home
    if "-t" in choices:
        paths["array_option"] = "-t"
    return {name: pack_path(path) for name, path in paths.items()}


def pack_path(path: str) -> str:
    """Printable, with nothing lost."""
    return path.encode("unicode_escape").decode()


def unpack_path(text: str) -> str:
    try:
        return text.encode().decode("unicode_escape")
    except UnicodeError:  # A client may put anything in a job's attributes.
        return text


def _output(stream: str, keep: str, choices: Choices, origin: Origin, directory: str) -> Output:
    array = "-J" in choices or "-t" in choices
    default_name = f"{_NAME}.{stream}{_JOB}" + (f".{_INDEX}" if array else "")
    live = stream in keep or keep == "d"
    path = choices.read(f"-{stream}", without_host, "")
    if live and "d" not in keep:
        return Output(to_bytes(posixpath.join(origin.home, default_name)))
    if not path:
        default = to_bytes(posixpath.join(directory, default_name))
        return Output(default, chosen=False, hidden_until_end=not live)
    full_id = f"{_JOB}[{_INDEX}].{_SERVER}" if array else f"{_JOB}.{_SERVER}"
    variables = {
        "PBS_JOBID": full_id,
        "PBS_JOBNAME": _NAME,
        "PBS_O_WORKDIR": directory,
        "HOME": origin.home,
        "USER": origin.user,
    }
    if array:
        variables |= {"PBS_ARRAYID": _INDEX, "PBS_ARRAY_INDEX": _INDEX}
        path = path.replace(ARRAY_INDEX, _INDEX)
    if path == "~" or path.startswith("~/"):
        path = f"${{HOME}}/{path[2:]}"
    path = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda use: variables.get(use[1] or use[2], use[0]), path)
    path = posixpath.join(directory, path.removeprefix("./"))
    if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
        return Output(to_bytes(path))
    if "-t" in choices and _INDEX not in path and posixpath.basename(path) not in ("", ".", ".."):
        path += f"-{_INDEX}"  # Torque scripts count on this to keep their members' output apart.
    return Output(
        to_bytes(path),
        hidden_until_end=not live,
        name_in_directory=to_bytes(f"{full_id}.{_IN_DIRECTORY[stream]}"),
    )


def without_host(text: str) -> str:
    """Every node is taken to see the same files. A colon in a plain file name is no host."""
    path = re.sub(r"^(?:[\w.-]{1,255}:(?=[/~$])|localhost:)", "", text)
    if not path:
        raise RefusalError("the path is empty")
    return path


def _parse_join(text: str) -> str:
    if text.lower() not in ("oe", "eo", "n"):
        raise RefusalError("it must be oe, eo or n")
    return text.lower()


def _parse_streams(text: str) -> str:
    if text.lower() not in ("o", "e", "oe", "eo"):
        raise RefusalError("it must be o, e or oe")
    return text.lower()


def _parse_keep(text: str) -> str:
    if not re.fullmatch("n|[oed]{1,3}", text.lower()):
        raise RefusalError("it must be n, or letters from o, e and d")
    return text.lower()
