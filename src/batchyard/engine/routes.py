"""One pass over a routing queue's destinations. Nothing here changes any state."""

from msgspec.structs import replace

from batchyard.engine.gate import Applicant, Gate
from batchyard.model.errors import Code, RefusalError
from batchyard.model.job import Route
from batchyard.model.request import Demand
from batchyard.model.settings import QueueSettings, Settings

_PASSING = frozenset({Code.QUEUE_DISABLED, Code.OVER_LIMIT})


def may_leave(queue: QueueSettings, is_held: bool, is_early: bool) -> bool:
    if is_held:
        return queue.started and queue.route_held_jobs
    return queue.started and (queue.route_waiting_jobs or not is_early)


def next_hop(
    gate: Gate, demand: Demand, route: Route, applicant: Applicant, now: float
) -> tuple[Demand | None, Route]:
    """The demand in the first destination that admits it, or `None` if one may later.

    Refused if none ever will. The applicant's `pending` must have given back what it charges now.
    """
    settings, here, asked = gate.settings, demand.queue, demand.asked
    closed, refusals, is_hopeful = list(route.closed), [], False
    for destination in settings.queue(here).route_destinations:
        if (name := _local_name(destination, settings)) is None:
            is_hopeful = True  # No other server can be reached yet.
        elif name not in closed:
            try:
                if not _leads_out(name, {here, *closed}, settings):
                    raise RefusalError(f"queue {name} leads back to it", Code.ROUTING_LOOP)
                offer = gate.offer(replace(asked, queue=name))
                gate.admit(offer, applicant, is_routed=True)
            except RefusalError as error:
                if error.code in _PASSING:
                    is_hopeful = True
                else:
                    closed.append(name)
                    refusals.append(error)
            else:
                routes_on = offer.queue.type == "route"
                return offer.demand, Route(route.first, now, (*closed, here) if routes_on else ())
    if is_hopeful:
        return None, replace(route, closed=tuple(closed))
    codes = {error.code for error in refusals}
    code = Code.ROUTING_LOOP if codes == {Code.ROUTING_LOOP} else Code.NO_ROUTE
    if Code.NEEDS_CREDENTIAL in codes and not applicant.credential:
        code = Code.NEEDS_CREDENTIAL  # So that the submitter presents one, and tries again.
    causes = "".join(f"; {error.message}" for error in refusals[:3]).replace(";", ":", 1)
    raise RefusalError(f"no destination of queue {here} takes it{causes}", code)


def _local_name(destination: str, settings: Settings) -> str | None:
    name, _, host = destination.partition("@")
    if host and host.lower() not in (settings.name.lower(), settings.host.lower()):
        return None
    return name or settings.default_queue


def _leads_out(start: str, closed: set[str], settings: Settings) -> bool:
    """Whether a job could get from there to anything but routing queues that it has been in."""
    unseen, seen = [start], set(closed)
    while unseen:
        if (name := unseen.pop()) not in seen:
            seen.add(name)
            queue = settings.queue(name)
            if queue.type != "route" or not queue.route_destinations:
                return True
            for destination in queue.route_destinations:
                if (following := _local_name(destination, settings)) is None:
                    return True
                unseen.append(following)
    return False
