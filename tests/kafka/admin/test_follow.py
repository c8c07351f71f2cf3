import json
import threading
import time
import uuid
from contextlib import closing

import pytest

from streamgen.kafka.admin.follow import follow
from streamgen.kafka.admin.look_up import Wanted, look_up
from streamgen.pipeline.config.settings import build_config
from tests.broker.server import free_ports
from tests.broker.waiting import wait_for

pytestmark = pytest.mark.broker


def config_of(address, name, client):
    kafka = {"bootstrap_servers": address, "input": "unused", "output": name, "client": client}
    return build_config({"name": name, "kafka": kafka})


def following(address, name, client, **options):
    return closing(follow(config_of(address, name, client), **options))


def test_follows_recent_and_new_committed_results_and_every_incident(broker, topics, client):
    name = f"follow-{uuid.uuid4().hex}"
    results, changes = [], []

    def gathered(count):
        batch = next(batches)
        results.extend(json.loads(value)["n"] for value in batch.results)
        changes.extend(json.loads(value)["n"] for value, _ in batch.changes)
        return len(results) >= count and len(changes) >= 50 and not batch.is_behind

    topics.create(name)
    topics.send(name, [{"n": n} for n in range(100)])
    topics.create(f"{name}-incidents", 2)
    producer, now = topics.producer(), int(1000 * time.time())
    for n in range(50):
        producer.produce(f"{name}-incidents", f'{{"n": {n}}}', partition=n % 2, timestamp=now + n)
    producer.flush()
    with following(broker.address, name, client, history=10) as batches:
        gathered(0)  # the first batch fixes where reading starts
        aborted = topics.producer(transactional_id=name)
        aborted.init_transactions()
        aborted.begin_transaction()
        aborted.produce(name, '{"n": -1}')
        aborted.flush()
        aborted.abort_transaction()
        topics.send(name, [{"n": 100}])
        wait_for(lambda: gathered(11), "the results and the incidents")
    assert (results, changes) == (list(range(90, 101)), list(range(50)))


def test_a_stretch_of_one_keys_results_is_found_without_reading_them_all(broker, topics, client):
    name, parsed = f"look-{uuid.uuid4().hex}", []
    topics.create(name, 2)
    topics.send(name, [{"key": f"k{k}", "x": x} for x in range(10_000) for k in range(6)], "key")

    def place(value):
        parsed.append(value)
        return json.loads(value)["x"]

    found, gap = look_up(config_of(broker.address, name, client), Wanted("k3", 7000, 7100, place))
    assert list(map(json.loads, found)) == [{"key": "k3", "x": x} for x in range(7000, 7101)]
    assert gap is None
    assert len(parsed) < 7000


def test_the_time_of_writing_finds_a_key_whose_clock_is_apart(broker, topics):
    name = f"look-{uuid.uuid4().hex}"
    topics.create(name)
    topics.send(name, [{"key": "other", "x": x} for x in range(20_000)], "key")
    written = time.time()
    topics.send(name, [{"key": "slow", "x": x} for x in range(5)], "key")
    topics.send(name, [{"key": "other", "x": x} for x in range(20_000, 24_000)], "key")
    wanted = Wanted("slow", 1, 3, lambda value: json.loads(value)["x"], written)
    found, _ = look_up(config_of(broker.address, name, "confluent"), wanted)
    assert [json.loads(value)["x"] for value in found] == [1, 2, 3]


def test_says_when_there_is_no_topic_yet(broker, client):
    with following(broker.address, "never-run", client) as batches:
        assert "no topic never-run" in next(batches).problem


def test_says_when_the_broker_is_away_and_leaks_no_thread():
    (port,), threads = free_ports(1), set(threading.enumerate())
    with following(f"127.0.0.1:{port}", "away", "kafka-python") as batches:
        assert f"cannot reach Kafka at 127.0.0.1:{port}" in next(batches).problem
    wait_for(lambda: threads.issuperset(threading.enumerate()), "the client's thread to end")
