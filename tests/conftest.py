from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip(f"the sample scripts are not in {SAMPLES}")
    return SAMPLES
