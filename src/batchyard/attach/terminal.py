"""A pseudo-terminal for a task, joined to the caller's own terminal."""

import os
import select
import termios
import tty

_PIECE_BYTES = 65536
_MOST_LAST_PIECES = 64


class Terminal:
    def __init__(self) -> None:
        self.outer, self.inner = os.openpty()
        self._modes = termios.tcgetattr(0)
        self._typed = b""
        self._open = True
        termios.tcsetattr(self.inner, termios.TCSANOW, self._modes)
        os.set_blocking(self.outer, False)
        self.resize()

    def resize(self) -> None:
        termios.tcsetwinsize(self.outer, termios.tcgetwinsize(0))

    def take_over(self) -> None:
        """From here each key, Ctrl-C too, is the task's to interpret."""
        os.close(self.inner)
        tty.setraw(0, termios.TCSANOW)

    def restore(self) -> None:
        """Shows what the task left unread, though not for ever if something else writes on."""
        try:
            for _ in range(_MOST_LAST_PIECES):
                if not self._show():
                    break
            termios.tcsetattr(0, termios.TCSADRAIN, self._modes)
        except (OSError, termios.error):
            return  # The caller's terminal has gone.

    def interests(self) -> dict[int, int]:
        """Nothing more is read from the caller until the task has taken what was typed."""
        if not self._open:
            return {}
        if self._typed:
            return {self.outer: select.POLLIN | select.POLLOUT}
        return {self.outer: select.POLLIN, 0: select.POLLIN}

    def copy(self, descriptor: int) -> None:
        """Raises `OSError` if the caller's terminal has gone."""
        if descriptor == 0:
            self._typed = os.read(0, _PIECE_BYTES)
            if not self._typed:
                raise ConnectionResetError(104, "the terminal was closed")
        else:
            self._show()
        try:
            self._typed = self._typed[os.write(self.outer, self._typed) :] if self._typed else b""
        except BlockingIOError:
            return
        except OSError:
            self._typed = b""

    def _show(self) -> bool:
        try:
            data = os.read(self.outer, _PIECE_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # The task has closed its end.
            data = b""
        self._open = bool(data)
        while data:
            select.select([], [1], [])
            data = data[os.write(1, data) :]
        return self._open
