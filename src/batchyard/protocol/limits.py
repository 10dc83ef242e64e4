"""The process limits that a job can inherit from its submitter. Built-in modules only."""

import resource

NAMES = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")


def number_of(name: str) -> int:
    number: int = getattr(resource, f"RLIMIT_{name}")
    return number


def current() -> list[tuple[str, int, int]]:
    """The name, soft value and hard value of each."""
    return [(name, *resource.getrlimit(number_of(name))) for name in NAMES]
