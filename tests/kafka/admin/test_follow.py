import json
import threading
import uuid
from contextlib import closing

import pytest

from streamgen.kafka.admin.follow import follow
from streamgen.pipeline.config.settings import build_config
from tests.broker.server import free_ports
from tests.broker.waiting import wait_for

pytestmark = pytest.mark.broker


def following(address, name, client, **options):
    kafka = {"bootstrap_servers": address, "input": "unused", "output": name, "client": client}
    return closing(follow(build_config({"name": name, "kafka": kafka}), **options))


def test_follows_recent_and_new_committed_results_and_silences(broker, topics, client):
    name = f"follow-{uuid.uuid4().hex}"
    results, silences = [], []

    def gathered(count):
        batch = next(batches)
        results.extend(json.loads(value)["n"] for value in batch.results)
        silences.extend(batch.silences)
        return len(results) >= count and silences

    topics.create(name)
    topics.send(name, [{"n": n} for n in range(100)])
    with following(broker.address, name, client, history=10) as batches:
        gathered(0)  # the first batch fixes where reading starts
        aborted = topics.producer(transactional_id=name)
        aborted.init_transactions()
        aborted.begin_transaction()
        aborted.produce(name, '{"n": -1}')
        aborted.flush()
        aborted.abort_transaction()
        topics.send(name, [{"n": 100}])
        topics.create(f"{name}-alerts")
        topics.send(f"{name}-alerts", [b'{"key":"a"}', b'{"kind":"silence","key":"b"}'])
        wait_for(lambda: gathered(11), "the results and the silence")
    assert results == list(range(90, 101))
    assert silences == [b'{"kind":"silence","key":"b"}']


def test_says_when_there_is_no_topic_yet(broker, client):
    with following(broker.address, "never-run", client) as batches:
        assert "no topic never-run" in next(batches).problem


def test_says_when_the_broker_is_away_and_leaks_no_thread():
    (port,), threads = free_ports(1), set(threading.enumerate())
    with following(f"127.0.0.1:{port}", "away", "kafka-python") as batches:
        assert f"cannot reach Kafka at 127.0.0.1:{port}" in next(batches).problem
    wait_for(lambda: threads.issuperset(threading.enumerate()), "the client's thread to end")
