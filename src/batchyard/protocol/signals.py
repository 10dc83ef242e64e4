"""The `signal` module without its enums, which cost each keeper 170 kB and each command 5 ms."""

__all__ = ["signal"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal
