"""Access lists: entries are tried as typed, the first that matches decides, and none denies.

An entry is `name` or `+name` to allow, and `-name` to deny. A bare sign decides for everyone whom
no other entry matches.
"""

from collections.abc import Callable, Collection, Iterable


def allows_user(entries: Iterable[str], user: str, host: str) -> bool:
    """`name` matches from any host, and `name@pattern` from some."""

    def matches(entry: str) -> bool:
        name, at, pattern = entry.partition("@")
        return name == user and (not at or _is_host(pattern, host))

    return _allows(entries, matches)


def allows_groups(entries: Iterable[str], groups: Collection[str]) -> bool:
    return _allows(entries, groups.__contains__)


def allows_host(entries: Iterable[str], host: str) -> bool:
    return _allows(entries, lambda pattern: _is_host(pattern, host))


def _allows(entries: Iterable[str], matches: Callable[[str], bool]) -> bool:
    otherwise = False
    for entry in entries:
        name = entry[1:] if entry.startswith(("+", "-")) else entry
        if not name:
            otherwise = entry == "+"
        elif matches(name):
            return not entry.startswith("-")
    return otherwise


def _is_host(pattern: str, host: str) -> bool:
    """A star stands for any beginning. A host also goes by the first part of its name."""
    pattern, host = pattern.lower(), host.lower()
    if pattern.startswith("*"):
        return host.endswith(pattern[1:])
    return pattern in (host, host.partition(".")[0])
