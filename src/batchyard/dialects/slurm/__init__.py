"""Slurm: `#SBATCH` scripts and the commands that go with them."""

DIALECT = "slurm"
VERSION = "slurm 23.11.0"
"""Clients choose their flags by this line."""
