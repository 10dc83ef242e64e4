"""Framing and sockets: a frame is four bytes of length, high byte first, then that many bytes.

Keepers and the relay use this too, so it imports only what is built into the interpreter.
"""

import _socket
import posix

VERSION = b"1"
# The first frame on a connection starts with one of these, then the version.
CLIENT, AGENT, RELAY = b"C", b"A", b"R"
MAX_REQUEST_BYTES = 64 * 2**20
_MAX_ADDRESS_BYTES = 100


def frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(4) + payload


def take_frames(buffer: bytearray) -> list[bytes]:
    """Remove the whole frames from the front of the buffer, and return them."""
    frames, start = [], 0
    while (end := start + 4 + int.from_bytes(buffer[start : start + 4])) <= len(buffer):
        frames.append(bytes(buffer[start + 4 : end]))
        start = end
    del buffer[:start]
    return frames


class Address:
    """Gives a name for a socket file, even where its path is too long for a socket address."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._directory = -1

    def __enter__(self) -> str:
        if len(self._path.encode(errors="replace")) <= _MAX_ADDRESS_BYTES and self._path.isascii():
            return self._path
        directory, _, name = self._path.rpartition("/")
        self._directory = posix.open(directory, posix.O_PATH)
        return f"/proc/self/fd/{self._directory}/{name}"

    def __exit__(self, *exception: object) -> None:
        if self._directory >= 0:
            posix.close(self._directory)


def peer(connection: _socket.socket) -> tuple[int, int, int]:
    """The pid, uid and gid at the other end, as the kernel knows them."""
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    pid, uid, gid = memoryview(credentials).cast("I")
    return pid, uid, gid


class Link:
    """A blocking connection to the server."""

    def __init__(self, path: str) -> None:
        self.socket = _socket.socket(_socket.AF_UNIX)
        self._buffer = bytearray()
        self._frames: list[bytes] = []
        try:
            with Address(path) as address:
                self.socket.connect(address)
            # A request carries the caller's environment, which no stranger may see.
            if peer(self.socket)[1] not in (0, posix.geteuid()):
                raise PermissionError(13, "the server belongs to another user")
        except OSError:
            self.socket.close()
            raise

    def send(self, payload: bytes) -> None:
        self.socket.sendall(frame(payload), _socket.MSG_NOSIGNAL)

    def receive(self) -> bytes:
        while not self._frames:
            data = self.socket.recv(65536)
            if not data:
                raise ConnectionResetError(104, "the server closed the connection")
            self._buffer += data
            self._frames = take_frames(self._buffer)[::-1]
        return self._frames.pop()
