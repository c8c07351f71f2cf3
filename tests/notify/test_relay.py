"""The notifier on a real broker, with records written by the test in place of workers."""

import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from confluent_kafka import TopicPartition

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients.interface import Interrupted
from streamgen.notify.run import run_notifier
from streamgen.pipeline.config.settings import build_config
from tests.broker.deployment import Deployment
from tests.broker.waiting import wait_for
from tests.notify.support import change

pytestmark = [pytest.mark.broker]


class Pipeline(Deployment):
    def __init__(self, address, folder):
        super().__init__(address, folder, partitions=0, kafka={"session_timeout": 3})
        self.incidents = f"{self.name}-incidents"

    def write(self, *changes):
        if not self.topics.partitions(self.incidents):
            self.topics.create(self.incidents, 2)
        self.topics.send(self.incidents, changes, "key")

    def expire(self):
        """Do what retention does in time."""
        everything = [TopicPartition(self.incidents, number, -1) for number in range(2)]
        self.topics.admin("delete_records", everything)

    @contextmanager
    def notifier(self, **settings):
        config, stopping = build_config(self.settings | {"notify": settings}), threading.Event()
        with ThreadPoolExecutor(1) as thread:
            run = thread.submit(run_notifier, config, stopping)
            try:
                yield
            finally:
                stopping.set()
                run.result()


@pytest.fixture
def pipeline(broker, tmp_path, caplog):
    caplog.set_level(logging.INFO, "streamgen")
    return Pipeline(broker.address, tmp_path)


def until(condition):
    return wait_for(condition, "the notifier", 60)


@pytest.mark.alertmanager
@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_restarts_outages_and_retention_lose_no_page(pipeline, alertmanager, sink, caplog, client):
    pipeline.configure(kafka={"client": client})
    receivers = {"alertmanager": alertmanager.url, "webhook": sink.url}
    pipeline.write(change("old"), change("old", "resolved"), b"stray", change("lasting"))
    sink.answer = lambda _: 503
    with pipeline.notifier(**receivers):
        until(lambda: alertmanager.pages() and sink.requests)
    assert alertmanager.pages() == [("lasting", "firing")]

    pipeline.expire()
    alertmanager.kill()
    alertmanager.start()
    sink.answer = lambda _: 200
    pipeline.write(change("brief"), change("brief", "resolved"))
    with pipeline.notifier(**receivers):
        until(lambda: ("brief", "resolved") in alertmanager.pages() and len(sink.changes()) >= 3)
    assert ("brief", "firing") in alertmanager.pages()
    assert set(alertmanager.firing()) == {"lasting"}
    assert sink.changes() == [("lasting", "opened"), ("brief", "opened"), ("brief", "resolved")]
    assert "are lost" not in caplog.text


@pytest.mark.alertmanager
def test_a_problem_is_one_group_that_no_restart_or_retention_changes(pipeline, alertmanager, sink):
    def at(minute, name, **fields):
        return change(name, start=f"2025-01-06T{minute}:00+00:00", key=name, **fields)

    receivers = {"alertmanager": alertmanager.url, "webhook": sink.url}
    pipeline.write(at("09:10", "api", score=0.55))
    with pipeline.notifier(**receivers):
        until(lambda: alertmanager.pages() and sink.requests)
    pipeline.write(at("09:09", "db"), at("15:00", "mail"))
    with pipeline.notifier(**receivers):
        until(lambda: len(alertmanager.firing()) == len(sink.requests) == 3)
        until(lambda: any("db moved first" in page["text"] for page in alertmanager.slack()))
    listed = map(json.loads, pipeline.command("problems", "PIPELINE", "--json").stdout.splitlines())
    groups = {name: problem["id"] for problem in listed for name in problem["incidents"]}
    assert groups == {"db": "p-api", "api": "p-api", "mail": "p-mail"}
    alerts = alertmanager.firing()
    assert {name: alert["labels"]["group"] for name, alert in alerts.items()} == groups
    assert [alerts[name]["annotations"]["origin"] for name in groups] == ["db", "db", "mail"]

    pipeline.expire()
    pipeline.write(at("09:09", "db", status="resolved"))
    with pipeline.notifier(**receivers):
        until(lambda: ("db", "resolved") in sink.changes())
    assert {(body["id"], body["group"]) for body in sink.accepted()} == set(groups.items())


def test_an_incident_that_journal_format_1_sent_keeps_its_group(pipeline, sink):
    pipeline.write(change("a"))
    journal = f"{pipeline.name}-notify-webhook"
    pipeline.topics.create(journal, 1, {"cleanup.policy": "compact"})
    producer = pipeline.topics.producer()
    producer.produce(journal, b'{"format":1,"offsets":[[0,1],[1,1]]}', b"head")
    for number in range(2):  # so that each partition has the offset that was saved
        producer.produce(pipeline.incidents, b"stray", partition=number)
    producer.flush()
    pipeline.write(change("a", "resolved"))
    with pipeline.notifier(webhook=sink.url):
        until(sink.changes)
    assert [(body["status"], body["group"]) for body in sink.accepted()] == [("resolved", "a")]


def test_a_second_notifier_stands_by_and_takes_over(pipeline, sink, caplog):
    with pipeline.notifier(webhook=sink.url):
        until(lambda: "there is no topic" in caplog.text)
        pipeline.write(change("a"), change("a", "resolved"))
        until(lambda: len(sink.changes()) == 2)
        with pipeline.notifier(webhook=sink.url):
            until(lambda: "standing by" in caplog.text)
            pipeline.write(change("b"))
            until(lambda: len(sink.changes()) >= 3)
        pipeline.write(change("c"))
        until(lambda: ("c", "opened") in sink.changes())
    assert [name for name, _ in sink.changes()] == ["a", "a", "b", "c"]

    pipeline.write(change("expired"))
    pipeline.expire()
    pipeline.write(change("d"))
    with pipeline.notifier(webhook=sink.url):
        until(lambda: ("d", "opened") in sink.changes())
    assert "Unread changes are lost" in caplog.text


@pytest.mark.alertmanager
def test_alerts_are_resent_while_a_webhook_hangs_and_kafka_is_away(
    pipeline, alertmanager, sink, monkeypatch, caplog
):
    def away(*_):
        raise Interrupted("Kafka is away")

    hanging, released = threading.Event(), threading.Event()
    sink.answer = lambda _: (hanging.set(), released.wait(60), 200)[-1]
    pipeline.write(change("a"))
    with pipeline.notifier(alertmanager=alertmanager.url, webhook=sink.url, resend=0.1):
        until(hanging.is_set)
        pipeline.write(change("b"))
        until(lambda: len(alertmanager.firing()) == 2)
        assert "the webhook at" not in caplog.text  # so its first request is still waiting
        released.set()
        monkeypatch.setattr("streamgen.notify.relay.connect", away)
        monkeypatch.setattr("streamgen.notify.feed.Feed.poll", away)
        until(lambda: caplog.text.count("Kafka is away") >= 4)
        alertmanager.kill()
        alertmanager.start()
        until(lambda: len(alertmanager.firing()) == 2)


def test_a_journal_that_would_forget_is_refused(pipeline, sink):
    pipeline.write(change("a"))
    pipeline.topics.create(f"{pipeline.name}-notify-webhook")
    config = build_config(pipeline.settings | {"notify": {"webhook": sink.url}})
    with pytest.raises(ConfigError, match="set it to compact"):
        run_notifier(config, threading.Event())


def test_a_topics_committed_incidents_are_listed_by_when_they_were_written(pipeline):
    pipeline.write(change("recent"), change("recent", "resolved"))
    producer = pipeline.topics.producer(transactional_id=pipeline.name)
    producer.init_transactions()
    for changes, finish in [
        ([change("aborted")], producer.abort_transaction),
        ([change("open"), change("old", "resolved")], producer.commit_transaction),
    ]:
        producer.begin_transaction()
        for one in changes:
            written = int((time.time() - 7_200) * 1000)
            producer.produce(pipeline.incidents, json.dumps(one), one["key"], timestamp=written)
        producer.flush()
        finish()
    listed = pipeline.command("incidents", "PIPELINE", "--since", "1h", "--json").stdout
    statuses = {one["id"]: one["status"] for one in map(json.loads, listed.splitlines())}
    assert statuses == {"recent": "resolved", "open": "opened"}
