"""Fixtures for any test folder. Mark their users with `broker` and an `xdist_group`."""

import pytest

from tests.broker.server import Broker, missing_tools
from tests.broker.topics import Topics


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One broker for each test process. Tests share it, so each names its own topics."""
    if reason := missing_tools():
        pytest.skip(reason)
    with Broker(tmp_path_factory.mktemp("broker"), secure=True) as running:
        yield running


@pytest.fixture
def topics(broker):
    return Topics(broker.address)
