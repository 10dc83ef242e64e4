"""Where a job's output is, for the keeper that writes it and the command that shows it."""

import os


def destination(path: bytes, name_in_directory: bytes) -> bytes:
    if name_in_directory and (path.endswith(b"/") or os.path.isdir(path)):
        return os.path.join(path, name_in_directory)
    return path


def hidden(path: bytes, member: bytes) -> bytes:
    """Where output that appears only at the end grows until then. `member` is as in `42_3`."""
    directory, name = os.path.split(path)
    return os.path.join(directory, b".%s.%s.partial" % (name[:200], member))
