"""Clears up the files of a run whose keeper was killed. The agent runs it as the job's owner."""

import os
import sys
from contextlib import suppress

from batchyard.keeper import files
from batchyard.protocol.frames import take_frames


def main() -> None:
    """The arguments are the keeper's scratch directory, and `deliver` unless the job runs again."""
    with suppress(OSError, IndexError):
        with open(b"%s/%s" % (os.fsencode(sys.argv[1]), files.LEFTOVERS), "rb") as note:
            temporary, *names = take_frames(bytearray(note.read()))[0].split(b"\0")
        if "deliver" in sys.argv[2:]:
            for hidden, final in zip(names[::2], names[1::2], strict=False):
                with suppress(OSError):
                    os.rename(hidden, final)
        if temporary:
            files.remove_tree(temporary)
