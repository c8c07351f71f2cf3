"""Fixtures for any test folder. Mark their users with `broker`."""

import fcntl
import json
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.broker.server import Broker, missing_tools
from tests.broker.topics import Topics


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One broker for all test processes, so each test names its own topics.

    The first process to ask starts it, and stops it once the others have let go.
    """
    if reason := missing_tools():
        pytest.skip(reason)
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    gate, users, card = (folder / f"broker.{name}" for name in ("gate", "users", "json"))

    def close_down():
        with locked(users, fcntl.LOCK_EX):
            card.unlink()

    with ExitStack() as stack:
        with locked(gate, fcntl.LOCK_EX), ExitStack() as using:
            using.enter_context(locked(users, fcntl.LOCK_SH))
            if not card.exists():
                own = stack.enter_context(Broker(tmp_path_factory.mktemp("broker"), secure=True))
                card.write_text(json.dumps([own.address, own.secure_address, str(own.certificate)]))
                stack.callback(close_down)
            stack.push(using.pop_all())
        plain, secure, certificate = json.loads(card.read_text())
        yield SimpleNamespace(address=plain, secure_address=secure, certificate=Path(certificate))


@pytest.fixture
def topics(broker):
    return Topics(broker.address)


@contextmanager
def locked(path, how):
    with path.open("w") as file:
        fcntl.flock(file, how)
        yield
