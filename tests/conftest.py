import os

import pytest
from hypothesis import settings

from tests.broker.fixtures import broker, topics  # noqa: F401
from tests.seeds import pytest_pyfunc_call  # noqa: F401

os.environ["MPLBACKEND"] = "agg"  # or a picture would open a window
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip would hide a missing broker or browser, so it fails."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
