"""PBS: the scripts and commands of OpenPBS, and Torque's spellings where they do not clash."""

DIALECT = "pbs"
PBS_VERSION = "23.06.06"
"""The release whose behaviour is followed. Clients choose their flags by it."""
VERSION_LINE = f"pbs_version = {PBS_VERSION}\n"
