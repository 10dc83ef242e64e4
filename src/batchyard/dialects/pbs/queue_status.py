"""qstat for queues (`-Q`, `-q`) and for the server (`-B`)."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from batchyard.dialects.interface import Api, Caller
from batchyard.dialects.pbs import errors
from batchyard.dialects.pbs.census import facts_of
from batchyard.dialects.pbs.errors import PbsError
from batchyard.dialects.pbs.job_tables import cell
from batchyard.dialects.pbs.long_form import LongForm
from batchyard.dialects.pbs.names import check_server
from batchyard.dialects.pbs.reporting import report
from batchyard.dialects.pbs.values import format_size, parse_size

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
_TYPES = {"Execution": "Exe*", "Route": "Rou*"}
_Described = dict[str, tuple[Mapping[str, Any], Counter[str]]]
"""Each object's attributes, and its jobs by the letter of their state."""


async def show_queues(caller: Caller, api: Api, given: dict[str, str], operands: list[str]) -> int:
    known = await _describe(caller, api, "queue")
    chosen: _Described = {}
    status = 0
    for operand in operands or [""]:
        name, _, server = operand.partition("@")
        check_server(server, api.server_name, caller.origin)
        if name and name not in known:
            status = report(caller, "qstat", PbsError(errors.UNKNOWN_QUEUE.about(f" {name}")))
        else:
            chosen |= {name: known[name]} if name else known
    if "-f" in given:
        _write_long(caller, api, given, "Queue", chosen)
    elif chosen and "-q" in given:
        caller.write(f"\nserver: {api.server_name}\n\n{_limits_table(chosen)}")
    elif chosen:
        caller.write(_QUEUE_HEADER + "".join(_queue_row(name, *chosen[name]) for name in chosen))
    return status


async def show_server(caller: Caller, api: Api, given: dict[str, str], operands: list[str]) -> int:
    for operand in operands:
        check_server(operand.removeprefix("@"), api.server_name, caller.origin)
    described = await _describe(caller, api, "server")
    if "-f" in given:
        _write_long(caller, api, given, "Server", described)
        return 0
    ((name, (shown, states)),) = described.items()
    row = f"{_totals(name, shown)} {_states(states)} {shown['server_state']}\n"
    caller.write(_SERVER_HEADER + row)
    return 0


async def _describe(caller: Caller, api: Api, kind: str) -> _Described:
    # A server that only lists jobs never loads the tables of attributes.
    from batchyard.dialects.pbs.admin.listing import Listing
    from batchyard.dialects.pbs.admin.site import Site

    facts = await facts_of(kind, caller, api)
    with api.edit_settings() as draft:
        site = Site(draft)
        listing = Listing(site, kind, facts)
        return {name: (listing.shown(name), facts[name]["states"]) for name in site.names(kind)}


def _write_long(
    caller: Caller, api: Api, given: dict[str, str], kind: str, described: _Described
) -> None:
    wide = "-w" in given or "-1" in given
    form = LongForm(kind, given.get("-F", "").lower(), wide, api.server_name, caller.origin.now)
    for name, (shown, _) in described.items():
        caller.write(form.item(name, shown))
    caller.write(form.end())


def _totals(name: str, shown: Mapping[str, Any]) -> str:
    return f"{cell(name, 16)} {shown.get('max_running', 0):5} {shown['total_jobs']:5}"


def _states(states: Counter[str]) -> str:
    return " ".join(f"{states[state]:5}" for state in "QRHWTE")


def _queue_row(name: str, shown: Mapping[str, Any], states: Counter[str]) -> str:
    gates = " ".join("yes" if shown[gate] == "True" else " no" for gate in ("enabled", "started"))
    kind = _TYPES.get(shown.get("queue_type", ""), "not defined")
    return f"{_totals(name, shown)} {gates} {_states(states)} {kind}\n"


def _limits_table(queues: _Described) -> str:
    rows, all_running, all_waiting = [], 0, 0
    for name, (shown, states) in queues.items():
        running, waiting = states["R"], sum(states[state] for state in "QHW")
        all_running, all_waiting = all_running + running, all_waiting + waiting
        most = shown.get("resources_max", {})
        memory = format_size(parse_size(most["mem"]), 6) if "mem" in most else "--  "
        times = " ".join(most.get(resource, "   --   ") for resource in ("cput", "walltime"))
        enabled, started = (shown[gate] == "True" for gate in ("enabled", "started"))
        rows.append(
            f"{cell(name, 16)} {memory:>6} {times} {most.get('nodect', '-- '):>4} {running:5}"
            f" {waiting:5} {shown.get('max_running', '--'):>4}"
            f"   {'E' if enabled else 'D'} {'R' if started else 'S'}\n"
        )
    totals = f"{'':47}----- -----\n{'':47}{all_running:5} {all_waiting:5}\n"
    return _LIMITS_HEADER + "".join(rows) + totals
