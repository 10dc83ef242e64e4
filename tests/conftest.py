import os
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
os.environ["BATCHYARD_SENDMAIL"] = ""  # No test may send real mail.


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip(f"the sample scripts are not in {SAMPLES}")
    return SAMPLES


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs all that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and isinstance(report.longrepr, tuple):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report
