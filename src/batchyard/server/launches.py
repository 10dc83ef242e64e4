"""Turns a member that the engine started into the order for its node."""

import os
from functools import lru_cache

from batchyard.dialects import registry
from batchyard.dialects.launch import JobVariables, LaunchContext
from batchyard.model import templates
from batchyard.model.job import Job, Member, Run
from batchyard.model.request import GPU, Output, Program
from batchyard.model.text import to_bytes
from batchyard.protocol import nodes
from batchyard.server.core import Core


class Launches:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._home = os.fsencode(core.home.path)
        self._step = lru_cache(maxsize=16)(self._read_step)

    def clear(self) -> None:
        """So that an environment does not stay in memory after its job."""
        self._step.cache_clear()

    def order(self, job: Job, member: Member, run: Run) -> nodes.Start:
        settings = self._core.engine.settings
        program, environment, script = self._step(job.id, 0 if job.array else member.index)
        values = job.template_values(member, settings.name)
        context = LaunchContext(settings.name, job, member, run, program, values)
        extra = registry.variables_of(job.dialect)(context) if job.dialect else JobVariables({})
        variables = self._variables(context) | extra.variables
        encoded = {name: templates.fill(each, values) for name, each in program.variables.items()}
        encoded |= {to_bytes(name): to_bytes(value) for name, value in variables.items()}
        launch = nodes.Launch(
            label=values["member"].encode(),
            arguments=[templates.fill(argument, values) for argument in program.arguments],
            directory=templates.fill(program.directory, values),
            environment=environment,
            variables=encoded | {b"BATCHYARD_HOME": self._home},
            files=extra.files | ({templates.SCRIPT_FILE: script} if script else {}),
            stdin=templates.fill(program.stdin, values),
            stdout=_destination(program.stdout, values, run),
            stderr=_destination(program.stderr, values, run) if program.stderr else None,
            umask=program.umask,
            limits=[(limit.name, limit.soft, limit.hard) for limit in program.limits],
            private_tmpdir=program.private_tmpdir,
            time_limit=member.demand.time_limit,
            kill_delay=settings.kill_delay,
        )
        memory_limit = run.shares[0].memory if member.demand.shape.memory else 0
        return nodes.Start((job.id, member.index, run.attempt), job.owner, memory_limit, launch)

    def _read_step(self, job: int, number: int) -> tuple[Program, bytes, bytes | None]:
        store = self._core.store
        ((program, environment),) = store.steps(job, number)
        return program, store.content(environment), store.script(job)

    def _variables(self, context: LaunchContext) -> dict[str, str]:
        job, member, shares = context.job, context.member, context.run.shares
        variables = {
            "BATCHYARD_JOB_ID": context.values["job"],
            "BATCHYARD_JOB_NAME": job.name,
            "BATCHYARD_QUEUE": member.demand.queue,
            "BATCHYARD_CPUS": str(shares[0].cpus),
            "BATCHYARD_NODES": ",".join([share.node for share in shares]),
        }
        if member.reruns:
            variables["BATCHYARD_RERUNS"] = str(member.reruns)
        if job.array:
            variables["BATCHYARD_ARRAY_INDEX"] = context.values["index"]
        node = self._core.engine.settings.nodes.get(shares[0].node)
        if node and GPU in node.resources:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, shares[0].gpus))
        return variables


def _destination(output: Output, values: dict[str, str], run: Run) -> nodes.Destination:
    path = templates.fill(output.path, values)
    name = templates.fill(output.name_in_directory, values)
    return path, name, output.append or run.attempt > 1, output.hidden_until_end
