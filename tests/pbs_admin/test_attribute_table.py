"""Every attribute of PBS's manual has a behaviour test, and a row that agrees with the table."""

import ast
import re
from pathlib import Path

from batchyard.dialects.pbs.admin.queue_attributes import QUEUE_ATTRIBUTES

ROOT = Path(__file__).parents[2]
DOCUMENTED = {name: each for name, each in QUEUE_ATTRIBUTES.items() if name != "comment"}


def marked_attributes():
    """Those that a test's marker names, and that its file goes on to use."""
    for path in (ROOT / "tests").rglob("test_*.py"):
        source = path.read_text()
        if "mark.pbs_attribute" not in source:
            continue
        functions = (it for it in ast.walk(ast.parse(source)) if isinstance(it, ast.FunctionDef))
        for function in functions:
            for mark in function.decorator_list if function.name.startswith("test_") else ():
                if isinstance(mark, ast.Call) and ast.unparse(mark.func).endswith(".pbs_attribute"):
                    names = map(ast.literal_eval, mark.args)
                    yield from (it for it in names if len(re.findall(rf"\b{it}\b", source)) > 1)


def test_each_of_the_52_has_a_behaviour_test():
    assert len(DOCUMENTED) == 52
    assert set(marked_attributes()) == set(DOCUMENTED)


def test_each_has_a_row_that_says_what_the_table_does():
    rows = {}
    for line in (ROOT / "docs/pbs.md").read_text().splitlines():
        if match := re.match(r"\| `(\w+)(\.R)?` \| (E|R|ER) \|", line):
            rows[match[1]] = bool(match[2]), *(cell.strip(" `") for cell in line.split("|")[2:-1])
    assert rows.keys() == QUEUE_ATTRIBUTES.keys()
    for name, attribute in QUEUE_ATTRIBUTES.items():
        by_resource, queues, setter, _, default, python, native, effect = rows[name]
        assert by_resource == (attribute.place.by_resource or name == "resources_assigned"), name
        assert (queues, setter, python) == (attribute.queues, attribute.setter, attribute.python)
        assert default == ("" if attribute.default is None else str(attribute.default)), name
        assert native.startswith(attribute.place.key), name
        assert effect, name


def test_the_table_agrees_with_the_manual(samples):
    page = (
        (samples.parent / "spec/pbs-queue-attributes.txt").read_text().partition(".SH FORMATS")[0]
    )
    _, *parts = re.split(r"(?m)^\.IP (\w+) 8 *$", page)
    entries = dict(zip(parts[::2], parts[1::2], strict=True))
    assert entries.keys() == DOCUMENTED.keys()
    del entries["alt_router"]  # The manual says nothing of it.
    kinds = {"routing and execution": "ER", "execution": "E", "routing": "R"}
    for name, text in entries.items():
        attribute = DOCUMENTED[name]
        if name != "Priority":  # As in PBS, a routing queue takes it, to no effect.
            assert attribute.queues == kinds[re.search(r"Applies to (.*) queues", text)[1]], name
        setter = "server" if "set by PBS" in text else "operator"
        assert attribute.setter == ("manager" if "by Manager" in text else setter), name
        if python := re.search(r"Python type: *\n\.I (?:pbs\.)?(\w+)", text):
            assert attribute.python == python[1], name
