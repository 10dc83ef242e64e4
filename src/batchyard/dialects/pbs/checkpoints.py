"""`-c`: when a job is asked for a checkpoint, in OpenPBS's letters or Torque's words."""

from batchyard.dialects.pbs.choices import Choices
from batchyard.model import caps
from batchyard.model.errors import RefusalError, suggestion
from batchyard.model.quantities import parse_count
from batchyard.model.request import Checkpoint
from batchyard.model.settings import QueueSettings

_RULES = {
    **dict.fromkeys(("n", "u", "none")),
    **dict.fromkeys(("s", "shutdown", "enabled"), Checkpoint()),
    **dict.fromkeys(("w", "periodic"), Checkpoint(0)),
    "c": Checkpoint(0, cpu_time=True),
}
_INTERVALS = ("c", "w", "interval")
_WITHOUT_EFFECT = ("depth=", "dir=")


def read_checkpoint(choices: Choices) -> Checkpoint | None:
    if "-c" not in choices:
        return None
    if any(word.startswith(_WITHOUT_EFFECT) for word in choices.text("-c").lower().split(",")):
        choices.note(choices["-c"], "depth and dir have no effect here")
    return choices["-c"].read(_parse)


def describe_checkpoint(rule: Checkpoint, queue: QueueSettings) -> str:
    """With the interval that the queue allows."""
    if rule.interval is None:
        return "s"
    clock, seconds = "c" if rule.cpu_time else "w", queue.checkpoint_interval(rule)
    return f"{clock}={-(-seconds // 60)}" if seconds else clock


def _parse(text: str) -> Checkpoint | None:
    """Of several words, the one with the longest interval counts."""
    rules = [_rule(w) for w in text.lower().split(",") if not w.startswith(_WITHOUT_EFFECT)]
    wanted = [rule for rule in rules if rule]
    return max(wanted, key=lambda r: -1 if r.interval is None else r.interval, default=None)


def _rule(word: str) -> Checkpoint | None:
    if word in _RULES:
        return _RULES[word]
    name, _, minutes = word.partition("=")
    if name not in _INTERVALS:
        raise RefusalError(f"it must be n, s, u, c, w, c=N or w=N{suggestion(word, _RULES)}")
    seconds = 60 * parse_count(minutes, 1)
    caps.enforce(seconds, caps.SECONDS, "the interval in seconds")
    return Checkpoint(seconds, cpu_time=name == "c")
