"""qstat for queues (`-Q`, `-q`) and for the server (`-B`)."""

from collections.abc import Mapping

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.pbs import PBS_VERSION, errors
from batchyard.dialects.pbs.census import Census, take_census
from batchyard.dialects.pbs.errors import PbsError
from batchyard.dialects.pbs.job_tables import cell
from batchyard.dialects.pbs.long_form import Attributes, LongForm
from batchyard.dialects.pbs.names import check_server
from batchyard.dialects.pbs.reporting import report
from batchyard.dialects.pbs.values import format_time
from batchyard.model import caps
from batchyard.model.views import QueueView

_QUEUE_HEADER = (
    "Queue              Max   Tot Ena Str   Que   Run   Hld   Wat   Trn   Ext Type\n"
    "---------------- ----- ----- --- --- ----- ----- ----- ----- ----- ----- ----\n"
)
_LIMITS_HEADER = (
    "Queue            Memory CPU Time Walltime Node   Run   Que   Lm  State\n"
    "---------------- ------ -------- -------- ---- ----- ----- ----  -----\n"
)
_SERVER_HEADER = (
    "Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext Status\n"
    "---------------- ----- ----- ----- ----- ----- ----- ----- ----- -----------\n"
)


async def show_queues(caller: Caller, api: Api, given: dict[str, str], operands: list[str]) -> int:
    known = {view.name: view for view in await api.queues()}
    chosen: dict[str, QueueView] = {}
    status = 0
    for operand in operands or [""]:
        name, _, server = operand.partition("@")
        check_server(server, api.server_name, caller.origin)
        if name and name not in known:
            status = report(caller, "qstat", PbsError(errors.UNKNOWN_QUEUE.about(f" {name}")))
        else:
            chosen |= {name: known[name]} if name else known
    counts = await take_census(caller, api)
    queues = [(view, counts[view.name]) for view in chosen.values()]
    if "-f" in given:
        described = {view.name: _queue_attributes(view, census) for view, census in queues}
        _write_long(caller, api, given, "Queue", described)
    elif queues and "-q" in given:
        caller.write(f"\nserver: {api.server_name}\n\n{_limits_table(queues)}")
    elif queues:
        caller.write(_QUEUE_HEADER + "".join(_queue_row(*queue) for queue in queues))
    return status


async def show_server(caller: Caller, api: Api, given: dict[str, str], operands: list[str]) -> int:
    server, total = api.server_name, Census()
    for operand in operands:
        check_server(operand.removeprefix("@"), server, caller.origin)
    for census in (await take_census(caller, api)).values():
        total.add(census)
    if "-f" not in given:
        row = f"{cell(server, 16)} {0:5} {total.states.total():5} {_states(total)} Active\n"
        caller.write(_SERVER_HEADER + row)
        return 0
    default = [view.name for view in await api.queues() if view.default]
    attributes: Attributes = {
        "server_state": "Active",
        "server_host": server,
        "scheduling": "True",
        "total_jobs": total.states.total(),
        "state_count": total.state_count,
        **({"default_queue": default[0]} if default else {}),
        "query_other_jobs": "True",
        "resources_default": {"ncpus": 1},
        "default_chunk": {"ncpus": 1},
        "resources_assigned": total.resources_assigned,
        "max_array_size": caps.ARRAY_SIZE,
        "pbs_version": PBS_VERSION,
        "job_history_enable": "True",
    }
    _write_long(caller, api, given, "Server", {server: attributes})
    return 0


def _write_long(
    caller: Caller, api: Api, given: dict[str, str], kind: str, items: Mapping[str, Attributes]
) -> None:
    wide = "-w" in given or "-1" in given
    form = LongForm(kind, given.get("-F", "").lower(), wide, api.server_name, caller.origin.now)
    for name, attributes in items.items():
        caller.write(form.item(name, {key: v for key, v in attributes.items() if v != {}}))
    caller.write(form.end())


def _queue_attributes(view: QueueView, census: Census) -> Attributes:
    return {
        "queue_type": "Execution",
        **({"Priority": view.priority} if view.priority else {}),
        "total_jobs": census.states.total(),
        "state_count": census.state_count,
        "resources_max": _walltime(view.max_time),
        "resources_default": _walltime(view.default_time),
        "resources_assigned": census.resources_assigned,
        "enabled": str(view.enabled),
        "started": str(view.started),
    }


def _walltime(seconds: int | None) -> dict[str, str]:
    return {} if seconds is None else {"walltime": format_time(seconds)}


def _states(census: Census) -> str:
    return " ".join(f"{census.states[state]:5}" for state in "QRHWTE")


def _queue_row(view: QueueView, census: Census) -> str:
    gates = " ".join("yes" if is_open else " no" for is_open in (view.enabled, view.started))
    return f"{cell(view.name, 16)} {0:5} {census.states.total():5} {gates} {_states(census)} Exe*\n"


def _limits_table(queues: list[tuple[QueueView, Census]]) -> str:
    rows, all_running, all_waiting = [], 0, 0
    for view, census in queues:
        running, waiting = census.states["R"], sum(census.states[state] for state in "QHW")
        all_running, all_waiting = all_running + running, all_waiting + waiting
        time = "   --   " if view.max_time is None else format_time(view.max_time)
        gates = f"{'E' if view.enabled else 'D'} {'R' if view.started else 'S'}"
        rows.append(
            f"{cell(view.name, 16)}   --      --    {time}  --  {running:5} {waiting:5}"
            f"   --   {gates}\n"
        )
    totals = f"{'':47}----- -----\n{'':47}{all_running:5} {all_waiting:5}\n"
    return _LIMITS_HEADER + "".join(rows) + totals
