"""`llsubmit`: all the steps of a job command file, or none."""

import posixpath

from batchyard.dialects import tickets
from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.loadleveler.command_line import CommandLine
from batchyard.dialects.loadleveler.program import command_of
from batchyard.dialects.loadleveler.script import CommandFile, read_command_file
from batchyard.dialects.options import Option, Takes
from batchyard.dialects.scripts import read_script
from batchyard.model.errors import Code, RefusalError
from batchyard.model.text import to_text

_COMMAND_LINE = CommandLine(
    "llsubmit",
    "FILE (- is standard input)",
    [Option("-q", Takes.NOTHING, "print nothing but errors")],
    unsupported=("-X", "-p", "-s", "-f"),
)


async def llsubmit(caller: Caller, api: Api) -> int:
    try:
        flags, operands = _COMMAND_LINE.parse(caller.arguments)
        if "--help" in flags:
            caller.write(_COMMAND_LINE.help())
            return 0
        if len(operands) != 1:
            raise RefusalError("name one job command file, or - for standard input")
        path = "stdin" if operands[0] == "-" else operands[0]
        file = read_command_file(read_script(path, await _read(caller, operands[0])), caller.origin)
        await _check(caller, file, path)
        job = await _submit(caller, api, file, path)
    except RefusalError as error:
        _COMMAND_LINE.complain(caller, error.message)
        _COMMAND_LINE.complain(caller, "This job has not been submitted to LoadLeveler.")
        return 1
    if "-q" in flags:
        return 0
    steps = file.request.steps
    if caller.terminal:
        for note in dict.fromkeys(note for step in steps for note in step.program.notes):
            _COMMAND_LINE.complain(caller, f"{path}: {note}")
    several = f" with {len(steps)} job steps" if len(steps) > 1 else ""
    caller.write(f'llsubmit: The job "{api.server_name}.{job}"{several} has been submitted.\n')
    return 0


async def _read(caller: Caller, path: str) -> bytes:
    try:
        return await caller.read_file(path)
    except OSError as error:
        raise RefusalError(f"cannot read {path}: {error.strerror}") from None


async def _check(caller: Caller, file: CommandFile, path: str) -> None:
    executables: dict[bytes, int] = {}
    for settings, step in zip(file.steps, file.request.steps, strict=True):
        if settings.get("job_type") == "bluegene":
            cause = "job_type: bluegene is not supported: there is no Blue Gene here"
            raise RefusalError(cause).at(path, settings.line_of("job_type"))
        if "executable" in settings.settings:
            executables.setdefault(command_of(step.program)[0], settings.line_of("executable"))
    for executable, line in executables.items():
        if b"\0" in executable:
            continue  # Its path holds the job's id, which is not known yet.
        try:
            await caller.check_program(to_text(executable))
        except OSError as error:
            shown = posixpath.normpath(to_text(executable))[:1000]
            cause = f"executable: cannot run {shown}: {error.strerror}"
            raise RefusalError(cause).at(path, line) from None


async def _submit(caller: Caller, api: Api, file: CommandFile, path: str) -> int:
    try:
        return await tickets.submit(caller, api, file.request)
    except RefusalError as error:
        line = None
        if error.code is Code.UNKNOWN_QUEUE:
            known = {None, *(queue.name for queue in await api.queues())}
            lines = (step.line_of("class") for step in file.steps if step.get("class") not in known)
            line = next(lines, None)
        raise error.at(path, line) from None
