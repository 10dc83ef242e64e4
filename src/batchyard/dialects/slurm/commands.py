"""Slurm's commands, by name."""

from batchyard.dialects.interface import Command
from batchyard.dialects.slurm.sbatch import SBATCH
from batchyard.dialects.slurm.scancel import SCANCEL
from batchyard.dialects.slurm.squeue import SQUEUE

COMMANDS: dict[str, Command] = {command.name: command for command in (SBATCH, SQUEUE, SCANCEL)}
