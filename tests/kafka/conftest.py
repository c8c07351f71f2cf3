from contextlib import ExitStack, closing

import pytest

from tests.broker.deployment import Deployment


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def deploy(broker, tmp_path):
    """Makes pipelines, and kills their workers after the test."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(Deployment(broker.address, tmp_path, **settings))
        )
