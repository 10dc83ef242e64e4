"""From directives to the settings of each step: what it sets and what it inherits."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from batchyard.dialects.loadleveler.context import Context
from batchyard.dialects.loadleveler.directives import (
    Directive,
    LineError,
    read_directives,
    without_comment,
)
from batchyard.dialects.loadleveler.keywords import ALIASES, KEYWORDS
from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion

_NOT_INHERITED = ("dependency", "step_name")


class Setting(Struct, frozen=True, gc=False):
    value: Any
    """Whatever the keyword's reader returns."""
    line: int
    step: int
    """The number of the step that set it."""
    length: int


class StepSettings(Struct, frozen=True):
    number: int
    name: str
    line: int
    """Of its `queue`."""
    settings: dict[str, Setting]

    def get(self, keyword: str, default: Any = None) -> Any:
        setting = self.settings.get(keyword)
        return default if setting is None else setting.value

    def line_of(self, keyword: str) -> int:
        return self.settings[keyword].line if keyword in self.settings else self.line

    def sets(self, keyword: str) -> bool:
        """Whether the step has the keyword and did not inherit it."""
        return keyword in self.settings and self.settings[keyword].step == self.number

    def refusal(self, keyword: str, cause: RefusalError | str) -> LineError:
        error = RefusalError(cause) if isinstance(cause, str) else cause
        return _refusal(keyword, error, self.line_of(keyword))

    def note(self, keyword: str, text: str) -> str:
        return f"line {self.line_of(keyword)}: {text}"


def read_steps(text: str, context: Context) -> tuple[list[StepSettings], list[str]]:
    """The steps, and notes on the directives that belong to none."""
    steps: list[StepSettings] = []
    settings: dict[str, Setting] = {}
    unqueued: int | None = None
    for directive in _counted(read_directives(text)):
        if directive.keyword == "queue":
            steps.append(_queue(directive, settings, context))
            settings, unqueued = dict(settings), None
            for keyword in _NOT_INHERITED:
                settings.pop(keyword, None)
        else:
            _apply(directive, settings, context)
            unqueued = unqueued or directive.line
    if not steps:
        raise RefusalError("there is no `# @ queue`, so the file describes no step")
    notes = [f"line {unqueued}: keywords after the last queue have no effect"] if unqueued else []
    return steps, notes


def _counted(directives: Iterator[Directive]) -> list[Directive]:
    """Too many steps are refused before any value is read."""
    found, steps = [], 0
    for directive in directives:
        found.append(directive)
        steps += directive.keyword == "queue"
        caps.enforce(steps, caps.STEPS, "the number of steps")
    return found


def _apply(directive: Directive, settings: dict[str, Setting], context: Context) -> None:
    name = ALIASES.get(directive.keyword, directive.keyword)
    keyword, step = KEYWORDS.get(name), len(context.step_numbers)
    if keyword is None:
        nearest = suggestion(name, [*KEYWORDS, "queue"])
        raise LineError(RefusalError(f"unknown keyword {name[:80]}{nearest}"), directive.line)
    if not directive.rest.startswith("="):
        raise _refusal(name, RefusalError(f"write {name} = value"), directive.line)
    if name == "job_name" and step:
        return
    text = directive.rest[1:]
    text = (text if keyword.whole_line else without_comment(text)).strip()
    if not text:
        settings.pop(name, None)
        return
    try:
        settings[name] = Setting(keyword.read(text, context), directive.line, step, len(text))
    except RefusalError as error:
        raise _refusal(name, error, directive.line) from None


def _queue(directive: Directive, settings: dict[str, Setting], context: Context) -> StepSettings:
    number = len(context.step_numbers)
    name = settings["step_name"].value if "step_name" in settings else str(number)
    step = StepSettings(number, name, directive.line, settings)
    if without_comment(directive.rest):
        raise step.refusal("queue", "it takes no value; write it once for each step")
    if name in context.step_numbers:
        raise step.refusal("step_name", f"an earlier step is already named {name}")
    context.step_numbers[name] = number
    try:
        context.count_bytes(sum(setting.length for setting in settings.values()))
    except RefusalError as error:
        raise LineError(error, directive.line) from None
    return step


def _refusal(keyword: str, cause: RefusalError, line: int) -> LineError:
    return LineError(RefusalError(f"{keyword}: {cause.message}", cause.code), line)
