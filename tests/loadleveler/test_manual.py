import re
from pathlib import Path

from batchyard.dialects.loadleveler.keywords import KEYWORDS


def test_the_manual_has_a_row_for_each_keyword():
    manual = (Path(__file__).parents[2] / "docs" / "loadleveler.md").read_text()
    first_cells = " ".join(re.findall(r"(?m)^\|([^|]*)\|", manual)).lower()
    assert set(KEYWORDS) - set(re.findall(r"`([\w.]+)`", first_cells)) == set()
