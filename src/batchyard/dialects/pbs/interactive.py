"""qsub -I: a job whose program is a login shell on the submitter's terminal."""

from asyncio import CancelledError
from contextlib import suppress

from msgspec.structs import replace

from batchyard.dialects import tickets
from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.pbs import errors
from batchyard.dialects.pbs.errors import PbsError
from batchyard.dialects.pbs.names import job_id
from batchyard.dialects.tasks import Notes, Plan, Task
from batchyard.model.errors import Code, RefusalError
from batchyard.model.references import Reference
from batchyard.model.request import JobRequest
from batchyard.model.text import printable, to_bytes


async def submit_and_attach(caller: Caller, api: Api, request: JobRequest) -> int:
    job = await tickets.submit(caller, api, _interactive(request, caller.origin.shell))
    name = job_id(job, api.server_name)
    caller.write(f"qsub: waiting for job {name} to start\n")
    ended = f"\nqsub: job {name} completed\n"
    notes = Notes(f"qsub: job {name} ready\n\n", ended, ended, descriptor=1)
    terminal = {"TERM": caller.origin.environment.get("TERM", "dumb")}
    plan = Plan(job, 0, [Task("", (), terminal, reads_input=True)], terminal=True, notes=notes)
    try:
        await caller.before_waiting()
        await caller.launch(plan)
    except (CancelledError, RefusalError) as error:  # The first is the caller hanging up.
        with suppress(RefusalError):
            await api.cancel(Reference(job))
        if not (isinstance(error, RefusalError) and error.code is Code.JOB_ENDED):
            raise
        cause = (await api.job(Reference(job))).members[0].message
        caller.write_error(f"qsub: job {name} apparently deleted\n")
        caller.write_error(f"qsub: {printable(cause)}\n" if cause else "")
        return 1
    return 0


def _interactive(request: JobRequest, shell: str) -> JobRequest:
    """A script gives only its directives."""
    if request.array:
        raise PbsError(errors.USAGE, "an interactive job cannot be an array")
    (step,) = request.steps
    program = step.program
    if request.script is not None or not program.arguments:
        chosen = program.attributes.get("Shell_Path_List", "").partition(",")[0].partition("@")[0]
        program = replace(program, arguments=(to_bytes(chosen or shell), b"-l"))
    step = replace(step, program=replace(program, attached=True), rerun=False, checkpoint=None)
    return replace(request, steps=(step,), script=None)
