"""Checks a request, and fills in what its queue decides. Nothing here changes any state."""

from collections.abc import Callable

from msgspec.structs import replace

from batchyard.model import caps, indices
from batchyard.model.errors import Code, RefusalError, suggestion
from batchyard.model.expressions import THIS_JOB, After, Expression, NodeIs, leaves
from batchyard.model.quantities import format_duration
from batchyard.model.request import Demand, JobRequest, Shape, Step
from batchyard.model.settings import TOKENS, Settings

_LAST_MOMENT = 253_370_764_800  # The year 9999, where dates can no longer be shown.


def check_request(request: JobRequest) -> None:
    _check_name(request.name, "the job's name")
    if not request.steps:
        raise RefusalError("the job has no step")
    caps.enforce(len(request.steps), caps.STEPS, "the number of steps")
    caps.enforce(len(request.script or b""), caps.SCRIPT_BYTES, "the script's size in bytes")
    if request.array:
        indices.validate(request.array.indices)
        if len(request.steps) > 1:
            raise RefusalError("a job with several steps cannot be an array")
        if request.array.max_running is not None:
            _check_amount(request.array.max_running, 1, "the array's limit on running members")
    for step in request.steps:
        _check_step(step)


def check_dependency(
    dependency: Expression, step: int, known: Callable[[After], bool] | None
) -> None:
    for leaf in leaves(dependency):
        if isinstance(leaf, NodeIs):
            raise RefusalError("a dependency cannot ask about a node")
        if not isinstance(leaf, After):
            continue
        if leaf.job == THIS_JOB:
            if leaf.index is None or not 0 <= leaf.index < step:
                raise RefusalError("a step can depend only on earlier steps", Code.BAD_DEPENDENCY)
        elif known and not known(leaf):
            member = "" if leaf.index is None else f"_{leaf.index}"
            cause = f"it depends on job {leaf.job}{member}, which does not exist"
            raise RefusalError(cause, Code.BAD_DEPENDENCY)


def admit(demand: Demand, settings: Settings) -> Demand:
    """The demand as its queue completes it."""
    _check_shape(demand.shape)
    _check_name(demand.account, "the account")
    name = demand.queue or settings.default_queue
    queue = settings.queues.get(name)
    if queue is None:
        hint = suggestion(name, settings.queues) or f"; there are: {', '.join(settings.queues)}"
        raise RefusalError(f"there is no queue {name[:80]}{hint}", Code.UNKNOWN_QUEUE)
    if not queue.enabled:
        raise RefusalError(f"queue {name} is not taking jobs", Code.QUEUE_DISABLED)
    time_limit = demand.time_limit
    if time_limit is None:
        time_limit = queue.default_time or queue.max_time
    else:
        _check_amount(time_limit, 1, "the time limit in seconds", caps.SECONDS)
    if time_limit and queue.max_time and time_limit > queue.max_time:
        asked, allowed = format_duration(time_limit), format_duration(queue.max_time)
        cause = f"it asks for {asked}, and queue {name} allows {allowed}"
        raise RefusalError(cause, Code.OVER_QUEUE_LIMIT)
    _check_amount(demand.priority, -(2**31), "the priority", 2**31)
    return _with_tokens(replace(demand, queue=name, time_limit=time_limit), settings)


def _with_tokens(demand: Demand, settings: Settings) -> Demand:
    """A resource that is the name of a limit on tokens is asked of that limit, not of nodes."""
    pools = {name for name, rule in settings.limits.items() if rule.resource == TOKENS}
    shape, tokens = demand.shape, dict(demand.tokens)
    for name, amount in demand.tokens:
        _check_amount(amount, 0, f"the amount of {name}")
        if name not in pools:
            raise RefusalError(f"there is no limit {name[:80]}{suggestion(name, pools)}")
    asked = [*shape.resources_per_node, *(pair for each in shape.chunks for pair in each.resources)]
    for name in pools & dict(asked).keys():
        tokens[name] = tokens.get(name, 0) + shape.total(name)
        _check_amount(tokens[name], 0, f"the amount of {name}")
    if not tokens:
        return demand

    def of_nodes(resources: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
        return tuple(pair for pair in resources if pair[0] not in pools)

    chunks = tuple(replace(chunk, resources=of_nodes(chunk.resources)) for chunk in shape.chunks)
    shape = replace(shape, chunks=chunks, resources_per_node=of_nodes(shape.resources_per_node))
    return replace(demand, shape=shape, tokens=tuple(sorted(tokens.items())))


def _check_step(step: Step) -> None:
    _check_name(step.name, "a step's name")
    caps.enforce(len(step.environment), caps.ENVIRONMENT_BYTES, "the environment's size in bytes")
    if not step.program.arguments:
        raise RefusalError("there is no command to run")
    if step.start_after is not None and not -_LAST_MOMENT < step.start_after < _LAST_MOMENT:
        raise RefusalError("the start time is out of range")


def _check_shape(shape: Shape) -> None:
    caps.enforce(len(shape.chunks), caps.CHUNK_KINDS, "the number of kinds of chunk")
    caps.enforce(shape.chunk_count, caps.CHUNKS, "the number of chunks")
    caps.enforce(shape.tasks, caps.TASKS, "the number of tasks")
    amounts = [("memory", shape.memory_per_node), *shape.resources_per_node]
    for chunk in shape.chunks:
        _check_amount(chunk.count, 1, "a chunk's count")
        amounts += [("CPUs", chunk.cpus), ("memory", chunk.memory), ("tasks", chunk.tasks)]
        amounts += chunk.resources
    for name, amount in amounts:
        _check_name(name, "a resource's name")
        _check_amount(amount, 0, f"the amount of {name}")
    _check_amount(shape.cpus, 1, "the number of CPUs")
    for requirement in (shape.requirement, *(chunk.requirement for chunk in shape.chunks)):
        if requirement and not all(isinstance(leaf, NodeIs) for leaf in leaves(requirement)):
            raise RefusalError("a requirement can ask only about nodes")


def _check_amount(amount: int, least: int, what: str, cap: int = caps.AMOUNT) -> None:
    if amount < least:
        raise RefusalError(f"{what} must be at least {least}")
    caps.enforce(amount, cap, what)


def _check_name(name: str, what: str) -> None:
    caps.enforce(len(name), caps.NAME_LENGTH, f"the length of {what}")
    # Names are shown on other users' terminals.
    if not name.isprintable() and min(name) < " ":
        raise RefusalError(f"{what} holds a control character")
