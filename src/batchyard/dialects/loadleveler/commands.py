"""LoadLeveler's commands."""

from batchyard.dialects.interface import Command
from batchyard.dialects.loadleveler.llcancel import llcancel
from batchyard.dialects.loadleveler.llq import llq
from batchyard.dialects.loadleveler.llsubmit import llsubmit

COMMANDS: dict[str, Command] = {"llsubmit": llsubmit, "llq": llq, "llcancel": llcancel}
