"""One key that two producers place in different partitions never gets two models."""

import time
from unittest import mock

import pytest

from streamgen.core.errors import ConfigError, StreamgenError
from streamgen.kafka.state.restore import Restorer
from streamgen.kafka.worker import session
from tests.broker.deployment import by_key
from tests.broker.traffic import readings
from tests.broker.waiting import PATIENCE, wait_for
from tests.kafka.inline import command, feed, refusal, running

pytestmark = pytest.mark.broker

BY_RECORD_KEY = {"time": "t", "ignore": ["pump"]}
EVENTS = list(readings(400, pumps=4))
LIBRDKAFKA = {"partitioner": "consistent_random"}  # its default; the tests' is Java's
SPREAD = r"events of 'pump-\d' are in several partitions .* Set kafka\.repartition: true"


def test_a_new_pipeline_is_refused_and_the_setting_gives_each_key_one_model(deploy):
    pipeline = deploy(partitions=3, events=BY_RECORD_KEY)
    pipeline.send(EVENTS[:200])
    pipeline.send(EVENTS[200:], **LIBRDKAFKA)
    with pytest.raises(StreamgenError, match=SPREAD):
        command(pipeline, "check", "PIPELINE")
    assert "Set kafka.repartition: true" in refusal(pipeline)
    pipeline.configure(kafka={"repartition": True})
    feed(pipeline, [], 400)
    assert by_key(pipeline.results()) == by_key(pipeline.score(EVENTS, "--key", "pump"))


def slow_restore():
    """Each partition is restored some polls after the last, as large ones are."""
    restore = Restorer.shard

    def slowly(*arguments):
        for _ in range(5):
            time.sleep(session._RESTORE_SLICE_SECONDS)
            yield 0
        return (yield from restore(*arguments))

    return mock.patch.object(Restorer, "shard", slowly)


def test_a_new_key_waits_for_the_other_partitions_and_is_then_scored(deploy, client):
    pipeline = deploy(partitions=3, events=BY_RECORD_KEY, kafka={"client": client})
    with slow_restore():
        feed(pipeline, EVENTS)
    assert by_key(pipeline.results()) == by_key(pipeline.score(EVENTS, "--key", "pump"))


def test_a_second_producer_stops_the_worker_and_the_remedy_loses_nothing(deploy, client, tmp_path):
    pipeline = deploy(partitions=3, events=BY_RECORD_KEY, kafka={"client": client})
    feed(pipeline, EVENTS[:200])
    pipeline.send(EVENTS[200:], **LIBRDKAFKA)
    with (
        slow_restore(),
        pytest.raises(ConfigError, match=f"{SPREAD}.*state export"),
        running(pipeline) as worker,
    ):
        worker.result(PATIENCE)

    command(pipeline, "state", "export", "PIPELINE", tmp_path / "moving")
    pipeline.configure(kafka={"repartition": True})
    assert "kafka.repartition was not set and is now true" in refusal(pipeline)
    pipeline.configure(name=f"{pipeline.name}-2")
    command(pipeline, "state", "seed", "PIPELINE", tmp_path / "moving")
    feed(pipeline, [], 400)
    assert by_key(pipeline.results()) == by_key(pipeline.score(EVENTS, "--key", "pump"))


def test_a_key_in_the_partitions_of_two_workers_stops_them(deploy, client, monkeypatch):
    monkeypatch.setattr(session, "_PROBE_SECONDS", 0.1)
    pipeline = deploy(partitions=2, events=BY_RECORD_KEY, kafka={"client": client})

    def each_has_a_partition():
        (group,) = pipeline.topics.admin("describe_consumer_groups", [pipeline.name])
        return [len(member.assignment.topic_partitions) for member in group.members] == [1, 1]

    def run_two():
        with running(pipeline) as first, running(pipeline) as second:
            pipeline.topics.read(f"{pipeline.name}-state", at_least=1)
            wait_for(each_has_a_partition, "two workers", pause=0.2)
            for number in range(2):
                pipeline.send(EVENTS[number : number + 1], partition=number)
            pipeline.results(2)
            time.sleep(1)  # several probes, which must find nothing
            assert not first.done()
            assert not second.done()
            pipeline.send(EVENTS[:1], partition=1)
            wait_for(lambda: first.done() or second.done(), "a worker to stop", seconds=30)

    with pytest.raises(ConfigError, match=SPREAD):
        run_two()
