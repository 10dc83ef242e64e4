"""How to start this package's code in another Python process."""

import os
import sys

PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
BARE_PYTHON = os.path.realpath(sys.executable)
"""The interpreter without its virtual environment, for code that needs no library."""


def bare_source(module: str, *arguments: str) -> str:
    """Calls a module's `main`, with nothing on the path but the standard library and us."""
    listed = ", ".join(map(ascii, arguments))
    return (
        f"import sys; sys.path.append({PACKAGE_PARENT!a}); import {module} as m; m.main({listed})"
    )


def bare_command(module: str, *arguments: str) -> list[str]:
    return [BARE_PYTHON, "-IS", "-c", bare_source(module, *arguments)]
