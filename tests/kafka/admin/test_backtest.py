"""Verdicts through workers, and a backtest of the same topic, on a real broker."""

import json
from contextlib import closing

import pytest
import yaml

from streamgen.kafka.admin import past
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.operator import Operator
from tests.broker.deployment import Deployment
from tests.pipeline.streams import Run, fleet

pytestmark = [pytest.mark.broker]

EVENTS = {"key": "host", "time": "t"}
ONSETS = {0: 400, 1: 500, 2: 600, 3: 700, 4: 800, 5: 900}


def hosts(minutes=1_000):
    def factor(host, at):
        return (30 if host == 4 else 5) if 0 <= at - ONSETS[host] < 3 else 1

    return fleet(minutes, factor, hosts=6)


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def paged(records, *onsets):
    """Return the planted faults among problems."""
    times = {f"{at // 60:02}:{at % 60:02}" for at in onsets}
    return [
        r["keys"] for r in records if r["severity"] == "critical" and r["start"][11:16] in times
    ]


def test_verdicts_reach_every_partition_and_outlive_a_kill(broker, tmp_path):
    kafka = {"input_is_keyed": True, "session_timeout": 2, "transaction_timeout": 2}
    with closing(Deployment(broker.address, tmp_path, 3, kafka=kafka, events=EVENTS)) as pipeline:
        worker, events = pipeline.start(), hosts()
        pipeline.send(events[: 6 * 690], "host")
        first = [r for r in pipeline.results(6 * 690) if r["alert"] and r["ranges"]["ms"][0] > 150]
        given = [
            pipeline.command("feedback", "PIPELINE", own["incident"], "noise").stdout.strip()
            for own in first
        ]
        worker.kill()
        pipeline.send(events[6 * 690 : 6 * 890], "host")
        pipeline.start()
        pipeline.results(6 * 890)
        for name in given[:2]:
            pipeline.command("undo", "PIPELINE", name)
        pipeline.send(events[6 * 890 :], "host")
        results = pipeline.results(len(events))
        listed = lines(pipeline.command("commands", "PIPELINE", "--json"))
    keys = {r["key"] for r in results if r["alert"] and r["ranges"]["ms"][0] > 150}
    assert keys == {"h0", "h1", "h2", "h4", "h5"}
    assert [own["id"] for own in listed if own["in_force"]] == given[2:]


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_a_backtest_gives_a_files_problems_and_writes_nothing(
    broker, tmp_path, client, monkeypatch
):
    pipeline = Deployment(broker.address, tmp_path, 3, kafka={"client": client}, events=EVENTS)
    pipeline.send([*(events := hosts()), b"{", None], "host")  # a tombstone is no fault
    monkeypatch.setattr(past, "_MOST_HELD", 30)  # so that partitions are paused
    config = build_config(pipeline.settings)
    past.TopicPast(config, 0).feed(Operator(config), (outputs := []).append)
    scores = [(r["time"], r["key"], r["score"]) for own in outputs for r in own.results]
    expected = [(r["time"], r["key"], r["score"]) for r in Run(events, events=EVENTS).results]
    assert [own[0] for own in scores] == [own[0] for own in expected]
    assert sorted(scores) == expected
    if client == "confluent":
        return

    done = pipeline.command("backtest", "PIPELINE", "--since", "1h", "--json")
    assert [own[0] for own in paged(lines(done), *ONSETS.values())] == [f"h{n}" for n in range(6)]
    assert "1 records could not be read" in done.stderr
    rules = [{"keys": ["h1", "h4"], "min_size": "1000%"}]
    other, report = tmp_path / "other.yaml", tmp_path / "report.html"
    other.write_text(yaml.safe_dump({"events": EVENTS, "rules": rules}))
    words = "backtest", "PIPELINE", "--against", other, "--report", report, "--json"
    differences = lines(pipeline.command(*words))
    assert paged(differences, *ONSETS.values()) == [["h1"]]
    assert {own["only_in"] for own in differences} == {str(pipeline.path)}
    assert differences[0]["incidents"][0] in report.read_text()
    assert report.read_text().count(f"only with {pipeline.path.name}: ms") >= 1
    refusal = pipeline.command("backtest", "PIPELINE", "--since", "2999-01-01", status=2)
    assert "no event to score" in refusal.stderr
    assert not pipeline.topics.partitions(f"{pipeline.name}-incidents")
    assert not pipeline.topics.partitions(pipeline.output)
