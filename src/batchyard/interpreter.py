"""How to start this package's code in another Python process, with no library on its path."""

import marshal
import os
import sys
from collections.abc import Sequence

PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
BARE_PYTHON = os.path.realpath(sys.executable)
"""The interpreter without its virtual environment."""


def bare_command(module: str) -> list[str]:
    """Calls a module's `main`."""
    source = f"import sys; sys.path.append({PACKAGE_PARENT!a}); import {module} as m"
    return [BARE_PYTHON, "-IS", "-c", f"{source}; m.main()"]


def compiled(modules: Sequence[str]) -> bytes:
    """Modules in one file, for `loader_source`: finding and reading each would take longer than
    a classic command's own work. Each may import only the standard library and earlier ones."""
    packages = {name.rpartition(".")[0] for name in modules}
    pieces = [(package, compile("", package, "exec")) for package in sorted(packages)]
    for name in modules:
        with open(path := f"{PACKAGE_PARENT}/{name.replace('.', '/')}.py", "rb") as file:
            pieces.append((name, compile(file.read(), path, "exec", optimize=2)))
    # Version 2 has no back references, which differ from one process to the next.
    return marshal.dumps(pieces, 2)


def loader_source(path: str, *arguments: str) -> str:
    """Calls `main` of the last module in a file from `compiled`."""
    return (
        "import gc, marshal, sys; gc.disable()\n"
        f"for name, code in marshal.loads(open({path!a}, 'rb', 0).read()):\n"
        "    module = sys.modules[name] = type(sys)(name); exec(code, vars(module))\n"
        f"module.main({', '.join(map(ascii, arguments))})"
    )
