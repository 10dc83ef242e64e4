"""The attributes that `qstat -f` shows for a job of any dialect."""

import posixpath

from batchyard.dialects.origin import Origin
from batchyard.dialects.pbs import DIALECT, placement
from batchyard.dialects.pbs.dependencies import describe_dependency
from batchyard.dialects.pbs.entries import Entry, estimated_start, exit_status, letter
from batchyard.dialects.pbs.long_form import Attributes
from batchyard.dialects.pbs.names import WHOLE_ARRAY, job_id
from batchyard.dialects.pbs.outputs import ARRAY_INDEX
from batchyard.dialects.pbs.values import format_size, format_time
from batchyard.model import indices, templates
from batchyard.model.job import UNFINISHED, WAITING, Job, Member, Reason, State
from batchyard.model.request import GPU, Demand, Hold, Output, Program
from batchyard.model.text import unpack_environment
from batchyard.model.views import Details

_ORDER = """Job_Name Job_Owner resources_used job_state queue server Account_Name Checkpoint ctime
depend Error_Path exec_host exec_vnode Execution_Time group_list Hold_Types Join_Path Keep_Files
Mail_Points Mail_Users mtime Output_Path Priority qtime Rerunable Resource_List stime obittime
Shell_Path_List jobdir substate Variable_List comment etime run_count Exit_status Submit_arguments
array array_id array_index array_state_count array_indices_submitted array_indices_remaining
max_run_subjobs estimated history_timestamp project Submit_Host""".split()  # noqa: SIM905
_DEFAULTS = {
    "Checkpoint": "u",
    "Keep_Files": "n",
    "Mail_Points": "a",
    "project": "_pbs_project_default",
}
_SUBSTATES = {"Q": 10, "H": 20, "W": 30, "R": 42, "S": 45, "E": 51, "B": 70}
_ENDED_SUBSTATES = {State.COMPLETED: 92, State.NOT_RUN: 92, State.CANCELLED: 91}
_DEPENDENCY_SUBSTATE, _FAILED_SUBSTATE = 22, 93
_RESOURCE = "Resource_List."
_Found = dict[str, str | int | dict[str, str | int] | None]


def job_attributes(
    entry: Entry, details: Details, comment: str, server: str, origin: Origin
) -> Attributes:
    job, member, index, state = entry
    step = member.index if member and not job.array else 0
    program, demand = details.programs[step], (member or job).demand
    own = program.attributes if job.dialect == DIALECT else {}
    host = own.get("Submit_Host", server)
    # An array's parent shows the holds and conditions of its first member that is left.
    subject = member or next((member for member in job.members if member.ended is None), None)
    found: _Found = {**_DEFAULTS, "Join_Path": "n" if program.stderr else "oe", **own}
    found |= {
        "Job_Name": f"{job.name}.{member.name}" if member and member.name else job.name,
        "Job_Owner": f"{job.owner.user}@{host}",
        "job_state": state,
        "queue": demand.queue,
        "server": server,
        "Account_Name": demand.account or None,
        "Hold_Types": _hold_types(subject),
        "Priority": demand.priority,
        "Rerunable": str(not (subject and subject.conditions.rerun is False)),
        "Resource_List": _resource_list(demand, own),
        "substate": _substate(job, member, subject, state),
        "comment": comment or None,
        "Exit_status": exit_status(job, member),
        "Submit_Host": host,
    }
    values = job.template_values(member or Member(job.id, 0, demand), server)
    if job.array:
        values["index"] = ARRAY_INDEX if index is None else str(index)
        values["member"] = f"{job.id}_{values['index']}"
        found |= _array(job, index, server)
    found["Output_Path"] = f"{host}:{_path(program, program.stdout, values)}"
    found["Error_Path"] = f"{host}:{_path(program, program.stderr or program.stdout, values)}"
    if details.environments is not None and details.environments[step]:
        found["Variable_List"] = {**unpack_environment(details.environments[step])}
    if subject and subject.conditions.dependency:
        found["depend"] = describe_dependency(subject.conditions.dependency, server)
    if member and member.run:
        found |= {
            "resources_used": _resources_used(member, origin.now),
            "exec_host": placement.exec_host(demand.shape, member.run),
            "exec_vnode": placement.exec_vnode(demand.shape, member.run),
            "jobdir": templates.readable(templates.fill(program.directory, values)),
        }
    if member:
        found["run_count"] = member.reruns + bool(member.run) or None
    found |= _times(entry, subject, origin)
    return {name: value for name in _ORDER if (value := found.get(name)) is not None}


def _times(entry: Entry, subject: Member | None, origin: Origin) -> _Found:
    job, member, _, state = entry
    started = job.started if job.array else None
    if member:
        started = member.run.started if member.run else None
    ended = (member or job).ended
    start_after = subject.conditions.start_after if subject else None
    moments = {
        "ctime": job.submitted,
        "qtime": job.submitted,
        "etime": None if state in "HW" else max(job.submitted, start_after or 0),
        "mtime": ended or started or job.submitted,
        "Execution_Time": start_after,
        "stime": started,
        "obittime": ended if started else None,
    }
    found: _Found = {name: origin.local_time(at).ctime() for name, at in moments.items() if at}
    if start := estimated_start(entry):
        found["estimated"] = {"start_time": origin.local_time(start).ctime()}
    found["history_timestamp"] = int(ended) if ended else None
    return found


def _resource_list(demand: Demand, own: dict[str, str]) -> dict[str, str | int]:
    shape = demand.shape
    listed: dict[str, str | int] = {
        "select": placement.select(shape),
        "place": placement.place(shape),
    }
    listed |= {key.removeprefix(_RESOURCE): own[key] for key in own if key.startswith(_RESOURCE)}
    listed |= {**dict(demand.tokens), "ncpus": shape.cpus, "nodect": shape.chunk_count}
    if shape.memory:
        listed["mem"] = format_size(shape.memory)
    if shape.tasks != shape.chunk_count:
        listed["mpiprocs"] = shape.tasks
    if shape.total(GPU):
        listed["ngpus"] = shape.total(GPU)
    if demand.time_limit is not None:
        listed["walltime"] = format_time(demand.time_limit)
    return dict(sorted(listed.items()))


def _resources_used(member: Member, now: float) -> dict[str, str | int]:
    assert member.run is not None
    elapsed, used = member.elapsed(now), member.run.cpu_seconds
    return {
        "cpupercent": round(100 * used / max(elapsed, 1)),
        "cput": format_time(used),
        "mem": f"{member.run.peak_memory // 1024}kb",
        "ncpus": sum(share.cpus for share in member.run.shares),
        "walltime": format_time(elapsed),
    }


def _hold_types(member: Member | None) -> str:
    if member is None or member.state not in WAITING:
        return "n"
    depends = member.reason in (Reason.DEPENDENCY, Reason.DEPENDENCY_FAILED)
    user = "u" if member.holds & Hold.USER else ""
    return user + ("s" if depends or member.holds & Hold.SYSTEM else "") or "n"


def _substate(job: Job, member: Member | None, subject: Member | None, state: str) -> int:
    if state == "H" and subject and not subject.holds:
        return _DEPENDENCY_SUBSTATE
    return _SUBSTATES.get(state) or _ENDED_SUBSTATES.get((member or job).state, _FAILED_SUBSTATE)


def _array(job: Job, index: int | None, server: str) -> _Found:
    assert job.array is not None
    if index is not None:
        return {"array_id": job_id(job.id, server, WHOLE_ARRAY), "array_index": index}
    waiting = tuple(sorted(span for m in job.members if m.state in WAITING for span in m.indices))
    exiting = sum(letter(job, member) == "E" for member in job.members)
    counts = job.counts
    expired = sum(count for state, count in counts.items() if state not in UNFINISHED)
    running = counts[State.RUNNING] + counts[State.SUSPENDED] - exiting
    return {
        "array": "True",
        "array_state_count": f"Queued:{indices.count(waiting)} "
        f"Running:{running} Exiting:{exiting} Expired:{expired}",
        "array_indices_submitted": indices.describe(job.array.indices),
        "array_indices_remaining": indices.describe(waiting) or "-",
        "max_run_subjobs": job.array.max_running,
    }


def _path(program: Program, output: Output, values: dict[str, str]) -> str:
    path = posixpath.join(program.directory, output.path)
    if path.endswith(b"/"):
        path += output.name_in_directory
    return templates.readable(templates.fill(path, values))
