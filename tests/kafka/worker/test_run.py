"""`streamgen run` on a real broker, when nothing goes wrong."""

import json

import pytest
from river import datasets
from sklearn.metrics import roc_auc_score

from streamgen.kafka.topics.partitioner import partition_of
from tests.broker.traffic import BY_PUMP, readings
from tests.broker.waiting import PATIENCE, wait_for
from tests.kafka.inline import feed

pytestmark = pytest.mark.broker


def test_shuttle_with_a_restart_midway_equals_the_file_run(deploy):
    events, labels = zip(*datasets.Shuttle(), strict=True)
    pipeline, half = deploy(), len(events) // 2
    pipeline.send(events[:half], key=None)
    pipeline.work_through(half)
    pipeline.send(events[half:], key=None)
    pipeline.start()
    results = pipeline.assert_exactly_once(events)
    scored = [
        (y, -r["log_likelihood"])
        for y, r in zip(labels, results, strict=True)
        if r["log_likelihood"] is not None
    ]
    assert len(scored) > len(events) - 150
    assert roc_auc_score(*zip(*scored, strict=True)) >= 0.98


def test_input_spread_over_partitions_gives_each_entity_one_model(deploy):
    pipeline = deploy(partitions=3, events=BY_PUMP, results={"include": ["flow"]})
    events = list(readings(3_600))
    worker = pipeline.start()
    for number in range(3):  # each pump's events move from one partition to the next
        pipeline.send(events[1_200 * number : 1_200 * (number + 1)], key=None, partition=number)
        pipeline.results(1_200 * (number + 1))
    wait_for(lambda: worker.metric("events_total") == 3_600, "the metrics")
    names = ["keys", "alerts_total", "anomalous_total", "judged_events_total"]
    names += ["false_alarm_rate_realised", "latency_seconds_count"]
    keys, alerts, anomalous, judged, rate, commits = map(worker.metric, names)
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]
    results = pipeline.assert_exactly_once(events)

    sources = {
        (r["source"]["topic"], r["source"]["partition"], r["source"]["offset"]) for r in results
    }
    assert sources == {(pipeline.input, n, offset) for n in range(3) for offset in range(1_200)}
    messages = pipeline.topics.read(pipeline.output)
    assert all(f'{{"key":"{m.key().decode()}"' in m.value().decode() for m in messages)
    paged = [result for result in results if result["alert"]]
    found = pipeline.topics.read_json(f"{pipeline.name}-alerts")
    assert paged
    assert sorted(found, key=str) == sorted(paged, key=str)
    assert (keys, alerts) == (12, len(paged))
    assert anomalous == sum(result["anomalous"] for result in results)
    assert judged == sum(not result["warming_up"] for result in results)
    assert rate == anomalous / judged
    assert commits >= 3


def test_the_record_key_is_the_entity_in_every_codec(deploy, client):
    pipeline = deploy(partitions=3, events={"time": "t", "ignore": ["pump"]})
    events, codecs = list(readings(800)), ["gzip", "snappy", "lz4", "zstd"]
    for index, codec in enumerate(codecs):
        pipeline.send(events[200 * index : 200 * (index + 1)], compression_type=codec)
    pipeline.configure(kafka={"client": client, "compression": "zstd", "options": {"linger.ms": 7}})
    pipeline.start()
    pipeline.assert_exactly_once(events, "--key", "pump")
    # Both clients place a key where Java's producer does.
    homes = [
        {(m.key(), m.partition()) for m in pipeline.topics.read(t)}
        for t in (pipeline.input, pipeline.output)
    ]
    assert homes[0] == homes[1]


def test_a_key_that_stops_raises_one_silence_across_a_restart(deploy):
    pipeline = deploy(events=BY_PUMP)
    events = [e for i, e in enumerate(readings(1_440)) if e["pump"] != "pump-3" or i < 600]
    pipeline.send(events[:1_000])
    pipeline.work_through(1_000)
    pipeline.send(events[1_000:])
    pipeline.start()
    pipeline.assert_exactly_once(events)
    alerts = pipeline.topics.read_json(f"{pipeline.name}-alerts")
    (silence,) = [alert for alert in alerts if alert.get("kind") == "silence"]
    assert silence["key"] == "pump-3"
    assert (silence["last_seen"], silence["interval"]) == ("2025-01-06T00:49:00+00:00", 60)
    assert silence["time"] <= "2025-01-06T00:57:00+00:00"


def test_silence_is_noticed_in_a_key_that_repartitioning_leaves_alone(deploy):
    pipeline = deploy(partitions=2, events=BY_PUMP)
    names = {partition_of(name.encode(), 2): name for name in "abcdef"}
    events = [e | {"pump": names[i % 2]} for i, e in enumerate(readings(1_000, pumps=2))]
    events = [e for i, e in enumerate(events) if e["pump"] == names[0] or i < 300]
    feed(pipeline, events, partition=0)
    alerts = pipeline.topics.read_json(f"{pipeline.name}-alerts", at_least=1)
    assert [alert["key"] for alert in alerts if "kind" in alert] == [names[1]]


def test_a_pipeline_can_start_at_the_end_and_keeps_that_place(deploy):
    pipeline, events = deploy(kafka={"start": "latest"}), list(readings(30))
    pipeline.send(events[:10])
    worker = pipeline.start()
    pipeline.topics.read(f"{pipeline.name}-state", at_least=1)
    worker.stop()
    pipeline.send(events[10:])
    pipeline.work_through(20)
    assert [result["source"]["offset"] for result in pipeline.results()] == list(range(10, 30))


def test_a_backlog_spread_over_partitions_keeps_its_order_through_a_crash(deploy, client):
    kafka = {"client": client, "session_timeout": 2}
    pipeline = deploy(partitions=3, events=BY_PUMP, kafka=kafka)
    events = list(readings(15_000, pumps=5))
    producer = pipeline.topics.producer()
    for index, event in enumerate(events):
        producer.produce(pipeline.input, json.dumps(event), partition=index % 3)
    assert producer.flush(PATIENCE) == 0
    worker = pipeline.start()
    pipeline.results(1)
    worker.kill()
    pipeline.start()
    pipeline.assert_exactly_once(events)
