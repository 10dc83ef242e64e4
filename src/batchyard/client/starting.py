"""A first job needs no set-up: submitting starts the user's own instance."""

from batchyard.home import Home


def start_if_private(home: Home) -> None:
    """A shared instance is its administrator's to start."""
    if home.is_shared:
        return
    from batchyard.instance import control

    if not control.is_running(home):
        control.up(home)
