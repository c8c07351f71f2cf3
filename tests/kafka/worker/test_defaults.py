"""Ordinary use of a worker that must not go silently wrong."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer
from confluent_kafka.admin import NewPartitions

from streamgen.cli.pipeline_file import read_pipeline
from streamgen.core.errors import ConfigError
from streamgen.kafka.clients import connect
from streamgen.kafka.repartition import reports
from streamgen.kafka.state import restore
from streamgen.kafka.worker import session
from streamgen.pipeline.models.kinds import DetectorKind
from tests.broker.deployment import by_key
from tests.broker.traffic import BY_PUMP, readings
from tests.broker.waiting import PATIENCE, wait_for
from tests.kafka.inline import command, crash_after, feed, refusal, running, scored
from tests.kafka.models import Faltering
from tests.pipeline.driver import Driver

pytestmark = pytest.mark.broker

KEYED = {"input_is_keyed": True}


def test_all_keys_that_fit_the_limit_have_a_model_however_they_are_spread(deploy, caplog):
    pipeline = deploy(partitions=6, events=BY_PUMP, kafka=KEYED, keys={"limit": 100})
    events = list(readings(300, pumps=100))
    with running(pipeline):
        pipeline.send(events)
        pipeline.results(300)
        pipeline.send([events[-1] | {"pump": "extra"}])
        results = pipeline.results(301)
    assert [result["key"] for result in results if result.get("unjudged")] == ["extra"]
    assert (
        "1 key(s) went unjudged, for want of room within keys.limit (100): 'extra'" in caplog.text
    )


def test_a_setting_changed_after_a_crash_is_not_replayed_onto_old_events(deploy):
    pipeline, events = deploy(events=BY_PUMP, kafka=KEYED), list(readings(800, pumps=2))
    first = Driver(read_pipeline(pipeline.path))
    for event in events[:600]:
        first.score(event, {})
    pipeline.send(events[:600])
    crash_after(pipeline, 600)
    assert json.loads(command(pipeline, "state", "inspect", "PIPELINE"))["events_to_replay"] == 600
    pipeline.configure(events={"ignore": ["flow"]})
    pipeline.send(events[600:700])
    crash_after(pipeline, 700)
    feed(pipeline, events[700:], 800)
    second = Driver(read_pipeline(pipeline.path))
    second.restore(first.to_bytes())
    expected = [second.score(event, {})["log_likelihood"] for event in events[600:]]
    assert [result["log_likelihood"] for result in pipeline.results()[600:]] == expected


@pytest.mark.parametrize("fault", [MemoryError, ZeroDivisionError])
def test_a_failure_that_is_not_the_records_commits_nothing(deploy, monkeypatch, fault):
    settings = {}
    if fault is MemoryError:
        monkeypatch.setenv("STREAMGEN_MODEL__SECRET", "sixteen letters!")
        settings = {"model": {"type": "tests.kafka.models:Faltering"}}
    pipeline, events, step = deploy(**settings), [{"size": n} for n in range(9)], DetectorKind.step

    def failing_step(kind, model, event, learn=True):
        if event.fields.get("size") == 5:
            raise fault
        return step(kind, model, event, learn)

    pipeline.send(events, key=None)
    with monkeypatch.context() as patch:
        patch.setattr(Faltering, "fault", fault)
        patch.setattr(DetectorKind, "step", failing_step)
        with pytest.raises(fault), running(pipeline) as worker:
            worker.result(PATIENCE)
    feed(pipeline, [], 9)
    assert by_key(pipeline.results()) == scored(pipeline, events)
    assert not pipeline.topics.read(f"{pipeline.name}-dead-letters")


def test_a_backlog_larger_than_can_be_held_keeps_its_order(deploy, client, monkeypatch):
    """One partition has a tenth of the events, so a fetch from it reaches ten times as far."""
    monkeypatch.setattr(reports, "MOST_HELD_BYTES", 150_000)
    monkeypatch.setattr(session, "_MAX_BATCH", 200)
    options = {"max_partition_fetch_bytes": 10_000}
    kafka = {"client": client, "options": options}
    pipeline = deploy(partitions=2, events=BY_PUMP, kafka=kafka)
    events, producer = list(readings(20_000, pumps=3)), pipeline.topics.producer(batch_size=5_000)
    for index, event in enumerate(events):
        producer.produce(pipeline.input, json.dumps(event), partition=int(index % 10 == 0))
    assert producer.flush(PATIENCE) == 0
    feed(pipeline, [], 20_000)
    assert by_key(pipeline.results()) == scored(pipeline, events)


def test_a_group_whose_members_have_another_assignor_is_refused(deploy, client):
    pipeline = deploy(events=BY_PUMP, kafka={"client": client})
    foreign = {"group.id": pipeline.name, "partition.assignment.strategy": "roundrobin"}
    with closing(Consumer(pipeline.topics.settings | foreign)) as other:
        other.subscribe([pipeline.input])
        wait_for(lambda: other.poll(0.1) or other.assignment(), "an assignment")
        assert "stop all workers of an earlier release" in refusal(pipeline)


def test_a_restore_that_an_open_transaction_holds_up_says_so(deploy, monkeypatch, caplog):
    monkeypatch.setattr(restore, "_STALL_SECONDS", 0.2)
    pipeline, state = deploy(), {"cleanup.policy": "compact"}
    pipeline.topics.create(topic := f"{pipeline.name}-state", config=state)
    producer = pipeline.topics.producer(transactional_id=pipeline.name)
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, b"never committed", b"head")
    producer.flush()
    pipeline.send(list(readings(3)))
    with running(pipeline):
        wait_for(lambda: f"open transaction at offset 0 of {topic}[0]" in caplog.text, "a warning")
        producer.abort_transaction()
        assert len(pipeline.results(3)) == 3


def test_partitions_added_to_a_repartitioned_input_are_read(deploy):
    pipeline, events = deploy(events=BY_PUMP), list(readings(24))
    with running(pipeline):
        pipeline.send(events[:12])
        pipeline.results(12)
        pipeline.topics.admin("create_partitions", [NewPartitions(pipeline.input, 2)])
        wait_for(lambda: pipeline.topics.partitions(pipeline.input) == 2, "the partitions")
        pipeline.send(events[12:], partition=1)
        assert by_key(pipeline.results(24)) == scored(pipeline, events)


def test_dead_letters_keep_the_records_headers(deploy, client):
    model = {"type": "mle.Gaussian"}
    pipeline = deploy(events={"key": "k"}, model=model, kafka={"client": client})
    producer, headers = pipeline.topics.producer(), [("traceparent", b"00-1"), ("empty", None)]
    # The forwarder refuses the first two, and the model the last.
    for value in (b"junk", b'{"v": 1}', b'{"k": "a", "v": 1e200}'):
        producer.produce(pipeline.input, value, headers=headers)
    assert producer.flush(PATIENCE) == 0
    with running(pipeline):
        letters = pipeline.topics.read(f"{pipeline.name}-dead-letters", 3)
    for offset, letter in enumerate(letters):
        assert letter.headers()[:2] == [("traceparent", b"00-1"), ("empty", b"")]
        assert dict(letter.headers())["offset"] == b"%d" % offset


@pytest.mark.parametrize("key", [["site", "pump"], None], ids=["by fields", "by the record's key"])
def test_unwrapped_events_score_as_a_files_do(deploy, key):
    events = {"key": key, "time": "t", "unwrap": "body.rows"}
    pipeline, rows = deploy(events=events, kafka=KEYED), list(readings(400, pumps=2))
    batches = [{"site": "north", "body": {"rows": rows[n : n + 8]}} for n in range(0, 400, 8)]
    expected = pipeline.score(batches)
    batches[3]["body"]["rows"].append({"pump": "a", "t": "noon"})
    pipeline.send(batches, key=None)
    crash_after(pipeline, 400)
    results = pipeline.results()
    assert by_key(results) == by_key(expected)
    places = [(result["source"]["offset"], result["source"]["item"]) for result in results]
    assert places == [divmod(n, 8) for n in range(400)]
    (letter,) = pipeline.topics.read(f"{pipeline.name}-dead-letters")
    assert (json.loads(letter.value())["t"], dict(letter.headers())["item"]) == ("noon", b"8")
    facts = command(pipeline, "state", "inspect", "PIPELINE", "north/pump-0" if key else "")
    assert json.loads(facts)["events_learned"] == (200 if key else 400)


def test_times_are_read_as_in_a_file_and_a_misspelled_setting_is_reported(deploy, caplog):
    pipeline = deploy(events={"time": "t"}, model={"direction": {"latncy": "up"}})
    times = [20250106, "06/Jan/2025:00:00:00 +0000", "2025-01-06T01:00+01:00[Europe/Paris]"]
    feed(pipeline, [{"t": at, "latency": 1} for at in times], key=None)
    assert {result["time"] for result in pipeline.results()} == {"2025-01-06T00:00:00+00:00"}
    for report in (caplog.text, command(pipeline, "check", "PIPELINE")):
        assert "model.direction names 'latncy', but none of 3 events" in report


def test_times_that_may_be_dates_or_seconds_stop_a_worker_that_started_before_them(deploy):
    pipeline, events = deploy(events={"time": "t"}), [{"t": 2025010600 + n} for n in range(9)]

    def send_to_a_running_worker():
        with running(pipeline) as worker:
            pipeline.topics.read(f"{pipeline.name}-state", at_least=1)
            pipeline.send(events, key=None)
            worker.result(PATIENCE)

    with pytest.raises(ConfigError, match=r"set events\.time_format to '%Y%m%d%H' or 'epoch'"):
        send_to_a_running_worker()
    assert "set events.time_format" in refusal(pipeline)
    pipeline.configure(events={"time_format": "%Y%m%d%H"})
    feed(pipeline, [], 9)
    assert pipeline.results()[-1]["time"] == "2025-01-06T08:00:00+00:00"


def test_client_options_arrive_as_they_were_meant(deploy):
    options = {"check_crcs": "false", "client_id": "007", "linger_ms": "7"}
    pipeline = deploy(partitions=0, kafka={"options": options})
    client = connect(read_pipeline(pipeline.path).kafka)
    reader = client.reader(pipeline.name)
    config = reader._consumer.config
    reader.close()
    client.close()
    assert (config["check_crcs"], config["client_id"]) == (False, "007")
    pipeline.configure(kafka={"client": "confluent", "options": {"log_level": 3}})
    assert connect(read_pipeline(pipeline.path).kafka).broker_count() == 1
