"""How a job or a member ended, in words."""

import signal

from batchyard.model.job import Run, State

_ENDINGS = {
    State.CANCELLED: "was cancelled",
    State.TIMEOUT: "timed out",
    State.OUT_OF_MEMORY: "ran out of memory",
    State.NOT_RUN: "was not run",
    State.LOST: "was lost",
}


def describe_ending(state: State, run: Run | None, message: str, tally: str = "") -> str:
    """What follows "job 42" in a sentence. `tally` counts the members, if there are several."""
    words = _ENDINGS.get(state, str(state))
    if tally:
        words += f" ({tally})"
    elif state is State.FAILED and run:
        if run.signal:
            words += f" on signal {run.signal} ({signal.strsignal(run.signal)})"
        elif run.exit_code:
            words += f" with status {run.exit_code}"
    if message.startswith("cancelled") and words == _ENDINGS[State.CANCELLED]:
        return f"was {message}"
    return f"{words}: {message}" if message else words
