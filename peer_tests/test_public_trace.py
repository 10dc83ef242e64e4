"""A replay of a public job log, against the figures of the simulator pyss."""

import json
import subprocess
from pathlib import Path

import pytest
from faults.harness import BATCHYARD

KTH = Path(__file__).parents[2] / "shared" / "traces" / "KTH-SP2-1996.swf.gz"


def test_easy_agrees_with_the_reference_on_a_real_trace():
    if not KTH.exists():
        pytest.skip(f"there is no {KTH}")
    command = *BATCHYARD, "simulate", KTH, "--policy", "easy", "--json"
    figures = json.loads(subprocess.check_output(command))
    assert figures["jobs"] == 28_481
    assert figures["mean_bounded_slowdown"] == pytest.approx(92.5765, rel=0.005)
    assert figures["mean_wait_seconds"] == pytest.approx(6836.87, rel=0.005)
