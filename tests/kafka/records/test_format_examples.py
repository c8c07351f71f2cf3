"""The examples for Telegraf, OpenTelemetry and Debezium do what their comments say."""

import json
import random
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from streamgen.cli import app
from streamgen.cli.pipeline_file import read_pipeline
from streamgen.kafka.admin.replay import keyed_metrics
from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.repartition.forwarder import Forwarder
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.topics.names import topic_names
from streamgen.kafka.topics.survey import Topology
from tests.broker.deployment import by_key
from tests.kafka.inline import command, crash_after, running
from tests.pipeline.formats.exports import DURATION, START, as_json, as_protobuf, point, requests

EXAMPLES = Path(__file__).parents[3] / "pipelines"


def through_a_worker(example, values):
    """Return the results and the dead letters of a worker's two steps, with lists for topics."""
    config = read_pipeline(EXAMPLES / example)
    names = topic_names(config)
    counts, limits = (dict.fromkeys(names.written, size) for size in (1, 1 << 20))
    outgoing = Outgoing(Topology(names, counts, limits, can_replay=True))
    forwarder, source = Forwarder(config), Partition(names.input, 0)
    forwarder.partitions = {source}
    records = [(offset, None, value, offset, None) for offset, value in enumerate(values)]
    forwarder.forward({source: records}, {source: len(records)}, outgoing)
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
    rng, lines = random.Random(0), []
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


def test_debezium():
    def change(op, before=None, after=None):
        payload = {"before": before, "after": after, "source": {"lsn": 1}, "op": op, "ts_ms": START}
        return json.dumps({"schema": {"type": "struct"}, "payload": payload}).encode()

    rng, heartbeat = random.Random(0), b'{"schema": {}, "payload": {"ts_ms": 1}}'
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
