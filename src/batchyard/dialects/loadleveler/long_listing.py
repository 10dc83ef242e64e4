"""The fields of `llq -l`."""

from collections.abc import Callable

from batchyard.dialects.loadleveler.placement import PARALLEL_TYPES
from batchyard.dialects.loadleveler.program import command_of
from batchyard.dialects.loadleveler.states import state_of
from batchyard.dialects.loadleveler.substitution import filled_label
from batchyard.dialects.loadleveler.values import format_priority
from batchyard.dialects.origin import Origin
from batchyard.model import templates
from batchyard.model.expressions import describe
from batchyard.model.job import Job, Member
from batchyard.model.request import Program
from batchyard.model.text import printable


def long_listing(
    job: Job, member: Member, index: int, program: Program, server: str, origin: Origin
) -> str:
    """`index` picks one of the array indices that `member` may stand for."""

    def date(timestamp: float | None) -> str:
        return "" if timestamp is None else origin.local_time(timestamp).ctime()

    values = job.template_values(member, server) | {"index": str(index)}
    values.setdefault("member", f"{job.id}_{index}")
    step, run, attributes = f"{server}.{job.id}.{index}", member.run, program.attributes
    dependency, demand = member.conditions.dependency, member.demand
    parallel = attributes.get("job_type") in PARALLEL_TYPES or demand.shape.tasks > 1
    fields = {
        "Job Step Id": step,
        "Job Name": filled_label(job.name, job.id, server),
        "Step Name": member.name or str(index),
        "Owner": job.owner.user,
        "Queue Date": date(job.submitted),
        "Status": state_of(member).name,
        "Dispatch Time": date(run.started if run else None),
        "Completion Date": date(member.ended),
        "Completion Code": _wait_status(member),
        "User Priority": format_priority(demand.priority),
        "Notifications": attributes.get("notification", "").capitalize(),
        "Restart": "no" if member.conditions.rerun is False else "yes",
        "Hold Job Until": date(member.conditions.start_after),
        **_files(program, lambda template: templates.readable(templates.fill(template, values))),
        "Dependency": describe(dependency) if dependency else "",
        "Requirements": describe(demand.shape.requirement) if demand.shape.requirement else "",
        "Step Type": "General Parallel" if parallel else "Serial",
        "Class": demand.queue,
        "Wall Clk Hard Limit": _time_limit(demand.time_limit),
        "Comment": filled_label(attributes.get("comment", ""), job.id, server),
        "Account": demand.account,
        "Unix Group": job.owner.group,
        "LoadLeveler Group": attributes.get("group", "No_Group"),
        "Node Usage": "not_shared" if demand.shape.exclusive else "shared",
        "Num Task Inst": str(demand.shape.tasks),
        "Allocated Hosts" if parallel else "Allocated Host": (
            " ".join(share.node for share in run.shares) if run else ""
        ),
    }
    remarks = [("Note", note) for note in (member.message, *program.notes) if note]
    lines = (f"{name:>19}: {printable(value)}\n" for name, value in (*fields.items(), *remarks))
    return f"=============== Job Step {step} ===============\n{''.join(lines)}\n"


def _files(program: Program, shown: Callable[[bytes], str]) -> dict[str, str]:
    command = command_of(program)  # Empty for another user's job.
    return {
        "Cmd": shown(command[0]) if command else "",
        "Args": shown(b" ".join(command[1:])),
        "In": shown(program.stdin),
        "Out": shown(program.stdout.path),
        "Err": shown((program.stderr or program.stdout).path),
        "Initial Working Dir": shown(program.directory),
    }


def _wait_status(member: Member) -> str:
    """As `wait` reports it, since that is what LoadLeveler prints and its clients decode."""
    if member.run is None or member.status is None:
        return ""
    return str(member.run.signal or member.status << 8)


def _time_limit(seconds: int | None) -> str:
    if seconds is None:
        return "undefined"
    days, rest = divmod(seconds, 86400)
    clock = f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02} ({seconds} seconds)"
    return f"{days}+{clock}" if days else clock
