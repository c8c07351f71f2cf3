from contextlib import closing

import pytest

from tests.notify.support import PROGRAM, RealAlertmanager, Sink


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def alertmanager(tmp_path):
    if not PROGRAM:
        pytest.skip("needs prometheus-alertmanager on PATH")
    with closing(RealAlertmanager(tmp_path / "alertmanager")) as running:
        yield running


@pytest.fixture
def sink():
    with closing(Sink()) as running:
        yield running
