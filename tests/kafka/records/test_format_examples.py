"""The examples for Telegraf, OpenTelemetry and Debezium do what their comments say."""

import base64
import json
import random
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from streamgen.cli import app
from streamgen.cli.pipeline_file import read_pipeline
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.kafka.admin.replay import keyed_metrics
from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.repartition.forwarder import Forwarder
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.topics.names import topic_names
from streamgen.kafka.topics.survey import Topology
from tests.broker.deployment import by_key
from tests.kafka.inline import command, crash_after, running
from tests.kafka.records.registry import config_at
from tests.pipeline.formats.exports import (
    DURATION,
    START,
    Service,
    as_json,
    as_protobuf,
    point,
    requests,
)
from tests.seeds import shifted

EXAMPLES = Path(__file__).parents[3] / "pipelines"


def through_a_worker(example, values):
    """Return the results and the dead letters of a worker's two steps, with lists for topics."""
    config = read_pipeline(EXAMPLES / example) if isinstance(example, str) else example
    names = topic_names(config)
    counts, limits = (dict.fromkeys(names.written, size) for size in (1, 1 << 20))
    outgoing = Outgoing(Topology(names, counts | {names.input: 1}, limits, can_replay=True))
    source = Partition(names.input, 0)
    forwarder = Forwarder(config, outgoing.topology, {source: 0}, [], 0.0)
    records = [(offset, None, value, offset, None) for offset, value in enumerate(values)]
    forwarder.forward({source: records}, {source: len(records)}, outgoing, 0.0)
    forwarded = enumerate(outgoing.outbox[Partition(names.scored, 0)])
    Shard(config, 0, 1).process(
        [(n, key, value, 0, None) for n, (key, value, _) in forwarded], outgoing
    )
    results = [json.loads(value) for _, value, _ in outgoing.outbox[Partition(names.output, 0)]]
    return results, [value for _, value, _ in outgoing.outbox[Partition(names.dead_letters, 0)]]


def from_a_file(folder, lines, *flags):
    (path := folder / "metrics").write_bytes(b"\n".join(lines))
    done = CliRunner().invoke(app, ["score", *map(str, (path, *flags))], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()]


def alerts(results):
    return [(r["key"], r["explanation"][0]["field"]) for r in results if r["alert"]]


def test_telegraf(tmp_path):
    rng, lines = random.Random(shifted()), []
    for minute in range(200):
        for host in ("web-1", "web-2"):
            wait = 40.0 if (minute, host) == (190, "web-2") else rng.gauss(2, 0.2)
            cpu = {"usage_user": rng.gauss(20, 2), "usage_iowait": wait, "usage_idle": 80 - wait}
            lines.append(point("cpu", {"host": host, "cpu": "cpu-total"}, cpu, minute))
            lines.append(point("mem", {"host": host}, {"used_percent": rng.gauss(60, 1)}, minute))
            lines.append(point("net", {"host": host}, {"bytes_recv": 999 * minute}, minute))
    events = read_pipeline(EXAMPLES / "telegraf.yaml").events
    assert keyed_metrics(lines[1], events) == ("mem{host=web-1}", lines[1])
    results, dead = through_a_worker("telegraf.yaml", [*lines, b'{"v": 1}'])
    assert (len(results), dead) == (800, [b'{"v": 1}'])
    assert alerts(results) == [("cpu{cpu=cpu-total,host=web-2}", "cpu.usage_iowait")]
    in_file = from_a_file(tmp_path, lines, "--pipeline", EXAMPLES / "telegraf.yaml")
    assert by_key(in_file) == by_key(results)
    assert len({r["key"] for r in from_a_file(tmp_path, lines, "--format", "line-protocol")}) == 6


def test_opentelemetry(tmp_path):
    exports = list(requests(200, slow_at=190, restart_at=170))
    results, dead = through_a_worker("opentelemetry.yaml", map(as_protobuf, exports))
    assert (len(results), dead) == (400, [])
    ((key, field),) = alerts(results)
    assert key == f"{DURATION}/shop/%2Fpay"
    assert field == f"{DURATION}.mean"
    flags = "--pipeline", EXAMPLES / "opentelemetry.yaml"
    assert by_key(from_a_file(tmp_path, map(as_json, exports), *flags)) == by_key(results)


def test_opentelemetry_keeps_methods_and_status_codes_apart():
    service = Service(**{"service.instance.id": "pod-1"})
    durations = service.meter.create_histogram(DURATION)
    for method, status in [("GET", 200), ("GET", 500), ("POST", 200)]:
        labels = {"http.request.method": method, "http.response.status_code": status}
        durations.record(0.1, labels | {"http.route": "/pay"})
    results, _ = through_a_worker("opentelemetry.yaml", [as_protobuf(service.export(1))])
    assert [result["key"].removeprefix(f"{DURATION}/shop/%2Fpay") for result in results] == [
        "{http.request.method=GET,http.response.status_code=200}",
        "{http.request.method=GET,http.response.status_code=500}",
        "{http.request.method=POST,http.response.status_code=200}",
    ]


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({}, ["a{core=0}", "a{core=1}"]),
        ({"ignore": ["labels.core"]}, ["a", "a"]),
        ({"use": ["labels.core", "cpu"]}, ["a", "a"]),
        ({"where": {"labels.core": 1}}, ["a"]),
        ({"where": {"labels.core": [0, 1]}}, ["a{core=0}", "a{core=1}"]),
    ],
)
def test_a_label_with_no_other_job_joins_the_key(settings, keys):
    config = config_at(None, format="line-protocol", key="labels.host", **settings)
    lines = [point("cpu", {"host": "a", "core": core}, {"idle": 9.5}) for core in "01"]
    assert [result["key"] for result in through_a_worker(config, lines)[0]] == keys


@pytest.mark.parametrize("encode", [as_protobuf, as_json])
def test_a_request_may_be_larger_than_one_event(encode):
    service = Service()
    gauge = service.meter.create_gauge("heat")
    for number in range(150):
        gauge.set(1.0, {"sensor": str(number) * 4_000})
    record = encode(service.export(1))
    assert len(record) > MAX_EVENT_BYTES
    results, dead = through_a_worker(config_at(None, format="otlp"), [record])
    assert (len(results), dead) == (150, [])


def otlp_with_a_bad_histogram():
    gauge = {"name": "g", "gauge": {"dataPoints": [{"asInt": 1}]}}
    bad = {"name": "h", "histogram": {"dataPoints": [{"explicitBounds": [7], "bucketCounts": [1]}]}}
    return json.dumps({"resourceMetrics": [{"scopeMetrics": [{"metrics": [gauge, bad, gauge]}]}]})


@pytest.mark.parametrize(
    ("events", "record", "shown"),
    [
        ({"format": "line-protocol"}, "m v=1 60\nm v=oops 120\nm v=3 180", b"m v=oops 120"),
        ({"format": "otlp"}, otlp_with_a_bad_histogram(), b"explicitBounds"),
        ({"unwrap": "rows"}, '{"rows": [{"k": "a"}, "oops", {"k": "a"}]}', b"oops"),
        ({"unwrap": "at.rows"}, '{"at": [{"rows": {"k": 1}}, {"x": 0}, {"rows": {"k": 1}}]}', b"x"),
    ],
    ids=["line protocol", "otlp", "an item", "a branch"],
)
def test_a_bad_event_costs_its_record_no_other(events, record, shown):
    config = config_at(None, **events, **({"key": "k"} if "unwrap" in events else {}))
    results, [letter] = through_a_worker(config, [record.encode()])
    assert [result["source"]["item"] for result in results] == [0, 2]
    assert shown in letter


@pytest.mark.parametrize("has_schema", [True, False])
def test_debeziums_decimals_in_json_are_numbers(has_schema, tmp_path):
    def text(cents):
        return base64.b64encode(cents.to_bytes(4, signed=True)).decode()

    fixed = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    variable = {"name": "io.debezium.data.VariableScaleDecimal"}
    columns = [variable | {"field": "amount"}, fixed | {"field": "fee"}]
    schema = {"type": "struct", "fields": [{"field": "after", "fields": columns}]}
    row = {"shop": "s1", "amount": {"scale": 3, "value": text(-19_990)}, "fee": text(25)}
    change = {"before": None, "after": row, "source": {}, "op": "c"}
    record = json.dumps({"schema": schema, "payload": change} if has_schema else change).encode()
    path = "payload.after" if has_schema else "after"
    config = config_at(None, unwrap=path, key="shop")
    (tmp_path / "p.yaml").write_text("results: {include: [amount, fee]}")
    flags = "--pipeline", tmp_path / "p.yaml", "--unwrap", path, "--key", "shop"
    config = config.model_copy(update={"results": read_pipeline(tmp_path / "p.yaml").results})
    for [result] in (
        through_a_worker(config, [record])[0],
        from_a_file(tmp_path, [record], *flags),
    ):
        assert float(result["input"]["amount"]) == -19.99
        assert result["input"]["fee"] in ((0.25, "0.25") if has_schema else (text(25),))


def test_debezium():
    def change(op, before=None, after=None):
        payload = {"before": before, "after": after, "source": {"lsn": 1}, "op": op, "ts_ms": START}
        return json.dumps({"schema": {"type": "struct"}, "payload": payload}).encode()

    rng, heartbeat = random.Random(shifted()), b'{"schema": {}, "payload": {"ts_ms": 1}}'
    rows = [
        {"id": n, "shop": "s1", "amount": rng.gauss(20, 3), "method": "card"} for n in range(400)
    ]
    rows[-1]["amount"] = 900.0
    values = [change("r" if row["id"] < 100 else "c", after=row) for row in rows]
    values[200:200] = [change("u", rows[0], rows[-1]), change("d", rows[1]), None, heartbeat]
    results, dead = through_a_worker("debezium.yaml", values)
    assert ([result["input"]["id"] for result in results], dead) == (list(range(400)), [])
    assert alerts(results) == [("s1", "amount")]


@pytest.mark.broker
def test_replayed_otlp_scores_as_its_file_does_through_a_crash(deploy, tmp_path):
    example = yaml.safe_load((EXAMPLES / "opentelemetry.yaml").read_text())
    pipeline = deploy(partitions=2, events=example["events"], model=example["model"])
    lines, part = list(map(as_json, requests(120))), tmp_path / "part.jsonl"

    def replay(start, end):
        part.write_bytes(b"\n".join(lines[start:end]))
        command(pipeline, "replay", "PIPELINE", part)

    replay(0, 40)
    with running(pipeline):  # stops cleanly, so the totals are restored from snapshots
        pipeline.results(80)
    replay(40, 80)
    crash_after(pipeline, 160)  # and these by a replay
    replay(80, 120)
    with running(pipeline):
        pipeline.results(240)
    in_file = from_a_file(tmp_path, lines, "--pipeline", pipeline.path)
    assert by_key(pipeline.results()) == by_key(in_file)
    assert "the latest 200 have 2 key(s)" in command(pipeline, "check", "PIPELINE")
