"""What a command and a keeper tell each other about tasks: marshalled tuples, in frames.

A keeper can be of an earlier release than the command, so a new value goes last.
"""

import marshal

from batchyard.protocol.frames import frame

START = "start"
"""Then the run's key, the task's number, arguments, variables, whether its streams are a terminal
and whether it is detached. Its three standard streams travel with the frame."""
SIGNAL = "signal"
"""Then the signal, which goes to each task of this connection."""
STARTED, ENDED = "started", "ended"
"""Then the task's number, its status (minus a signal) and a message. One that cannot be started
just ends."""

_MARSHAL_VERSION = 4


def pack(*values: object) -> bytes:
    return marshal.dumps(values, _MARSHAL_VERSION)  # type: ignore[arg-type]


def message(*values: object) -> bytes:
    return frame(pack(*values))
