"""This host's accounts. In a container, a user or a group may have a number and no name."""

import grp
import os
import pwd


def user_entry(uid: int) -> tuple[str, str, str]:
    """The name, home directory and shell."""
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        home = os.environ.get("HOME", "/") if uid == os.geteuid() else "/"
        return str(uid), home, "/bin/sh"
    return entry.pw_name, entry.pw_dir or "/", entry.pw_shell or "/bin/sh"


def group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)
