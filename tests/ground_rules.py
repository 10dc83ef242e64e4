"""What holds for every test, in `tests/` and in `peer_tests/`."""

import compileall
import os
import signal

import pytest

import batchyard

os.environ["BATCHYARD_SENDMAIL"] = ""  # No test may send real mail.


def pytest_configure():
    # As pip does. Under PYTHONDONTWRITEBYTECODE, each command would otherwise compile itself.
    compileall.compile_dir(batchyard.__path__[0], quiet=1)
    # Commands go on ignoring these if they were started so, as by `nohup` or `&`.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # Unlike ignoring, this is not inherited.


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers():
    """Tests often wait for jobs and timers, so one core can serve two."""
    return min(2 * len(os.sched_getaffinity(0)), 16)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and isinstance(report.longrepr, tuple):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
