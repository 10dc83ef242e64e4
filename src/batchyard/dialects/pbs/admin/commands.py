"""The classic commands of PBS administrators."""

from batchyard.dialects.interface import Command
from batchyard.dialects.pbs.admin import pbsnodes, qmgr
from batchyard.dialects.pbs.admin.gates import gate_command
from batchyard.dialects.pbs.reporting import in_pbs_words

COMMANDS: dict[str, Command] = {
    "qmgr": in_pbs_words("qmgr", qmgr.run, qmgr.USAGE),
    "pbsnodes": in_pbs_words("pbsnodes", pbsnodes.run, pbsnodes.USAGE),
    "qstart": gate_command("qstart", "started", True),
    "qstop": gate_command("qstop", "started", False),
    "qenable": gate_command("qenable", "enabled", True),
    "qdisable": gate_command("qdisable", "enabled", False),
}
