"""Batches give exactly what single events do."""

import json
import random

import pytest
from typer.testing import CliRunner

from streamgen.anomaly.driver.runs import Runs
from streamgen.cli import app
from streamgen.core.errors import BadInput
from streamgen.core.storage.packing import unpack
from streamgen.core.values import flatten
from streamgen.files.read import event_file
from streamgen.kafka.state import shard
from streamgen.pipeline.events.batches import Table
from streamgen.pipeline.keys import budget
from streamgen.pipeline.state_file import StateFile
from tests.broker.traffic import BY_PUMP, readings
from tests.kafka.simulation import KAFKA, Simulation
from tests.pipeline.streams import Run
from tests.seeds import shifted


def eventful():
    """Spikes, a silence, a late event, strangers and a new field, among 6 pumps."""
    events = [
        e for i, e in enumerate(readings(9_000, pumps=6)) if not (3_000 < i < 3_300 and i % 6 == 1)
    ]
    for at in range(100, 8_000, 331):
        events[at] = events[at] | {"pump": at % 7}
    events[5_000] = events[4_000]
    events[7_000] = events[7_000] | {"extra": 1.5}
    return events


@pytest.fixture
def twice(monkeypatch):
    """Calls a function with batches as they come, and then with batches of one event."""

    def both(work):
        batched = work()
        for module in event_file, shard:
            monkeypatch.setattr(module, "batch_size", lambda _: 1)
        return batched, work()

    return both


def mixed():
    """Categories, identifiers, nested fields, gaps, numbers as text, and keys' own fields."""
    rng = random.Random(shifted())
    events = eventful()
    for at, event in enumerate(events):
        events[at] = event = event | {"mode": rng.choice(["idle", "run", None, 3])}
        event["trace"] = f"{rng.getrandbits(16):x}"
        event["m"] = {"cpu": str(rng.gauss(5, 1)), "axis": [rng.random()] * rng.choice([1, 1, 2])}
        if rng.random() < 0.1:
            del event["flow"]
        if event["pump"] == "pump-2":
            event["own"] = at % 2 == 0
    return events


def awkward():
    """Names that need escaping, extreme sizes, and a total that has no range when it restarts."""
    rng = random.Random(shifted())
    return [
        event
        | {"pump": f'"%s\\{event["pump"]}é', 'load "%"': rng.gauss(0, 1e21), "row": at}
        | {"sent": (at + 700 * (at % 6)) % 4_000 * 50 + rng.randrange(50)}
        | {"tiny": rng.gauss(0, 1e-7)}
        for at, event in enumerate(readings(9_000, pumps=6))
    ]


def restored(path):
    """Return a state file's contents, but for what the order of a dict's items may change."""
    state = StateFile.from_bytes(path.read_bytes())
    return [
        (key, seen, unpack(data) if state.windows else data) for key, seen, data in state.models
    ]


@pytest.mark.parametrize(
    ("events", "name", "flags"),
    [
        (eventful, "out.jsonl", []),
        (eventful, "out.jsonl", ["--window", "10m"]),
        (eventful, "out.jsonl", ["--timezone", "Asia/Kolkata"]),
        (eventful, "out.csv", []),
        (awkward, "out.jsonl", []),
        (mixed, "out.jsonl", []),
        (mixed, "out.jsonl", ["--window", "10h"]),
    ],
)
def test_a_file(tmp_path, twice, events, name, flags):
    path, out, state = (tmp_path / name for name in ("in.jsonl", name, "state"))
    path.write_text("".join(json.dumps(event) + "\n" for event in events()))

    def work():
        state.unlink(missing_ok=True)
        words = ["score", path, "--key", "pump", "--time", "t", "-o", out, "--state", state, *flags]
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        return done.exit_code, done.output, out.read_bytes(), restored(state)

    batched, single = twice(work)
    assert batched == single
    assert batched[0] == 0


@pytest.mark.parametrize("window", [None, "10m"])
@pytest.mark.parametrize("is_keyed", [True, False])
def test_a_partition_through_crashes_and_evictions(twice, window, is_keyed):
    def work():
        kafka = KAFKA | {"input_is_keyed": is_keyed}
        simulation = Simulation(window=window, keys={"limit": 8}, kafka=kafka)
        rng, events, start = random.Random(shifted()), eventful(), 0
        while start < len(events):
            batch = events[start : (start := start + rng.randrange(20, 400))]
            simulation.commit(
                batch, lambda shard: shard.operator.table.unsaved and shard.save_oldest()
            )
            if rng.random() < 0.1:
                simulation.crash()
        topics = ("out", "p-incidents", "p-dead-letters")
        return [simulation.values(topic) for topic in topics]

    batched, single = twice(work)
    assert batched == single
    assert batched[1]


def test_windows_that_outgrow_the_memory_give_way(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "memory_limit", lambda: 0)
    monkeypatch.setattr(budget, "_LEAST_BYTES", 600_000)
    path = tmp_path / "in.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in readings(12_000, pumps=36)))
    words = ["score", str(path), "--key", "pump", "--time", "t", "--window", "10m"]
    assert "gave way" in CliRunner().invoke(app, words).output


ON_CALL = {
    "model": {"limits": {"flow": {"max": 12}}},
    "calendar": [{"cron": "0 3 * * *", "lasts": "20m"}],
}


@pytest.mark.parametrize("sections", [ON_CALL, {"events": BY_PUMP | {"peers": True}}])
def test_every_shape_and_setting_goes_through_the_engines_in_runs(sections, monkeypatch):
    rows, learn = [], Runs.end_of_run

    def counted(runs, start):
        rows.extend(range(start, end := learn(runs, start)))
        return end

    monkeypatch.setattr(Runs, "end_of_run", counted)
    sections = {"events": BY_PUMP} | sections
    batched, single = (Run(mixed(), batch=size, **sections) for size in (1_000, 1))
    assert len(rows) > len(batched.results) / 2
    assert (batched.results, batched.changes) == (single.results, single.changes)


def nest(rng, depth):
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return [None, rng.random(), "text"][kind]
    values = [nest(rng, depth - 1) for _ in range(rng.randrange(3))]
    return values if kind == 3 else {rng.choice(["a", "b", "a.b", "0"]): own for own in values}


def test_a_table_has_each_records_flat_fields_or_its_fault():
    rng = random.Random(shifted())
    records = [{name: nest(rng, 3) for name in rng.sample("abc", 2)} for _ in range(3_000)]
    records += [
        {"a": {"b": 1}, "a.b": 2},
        {"wide": [0] * 2_001},
        json.loads('{"a":' * 40 + "1" + "}" * 40),
    ]

    def flat(record):
        try:
            return list(flatten(record).items())
        except BadInput as error:
            return str(error)

    found = Table.of_records(records).records()
    assert [str(own) if isinstance(own, BadInput) else list(own.items()) for own in found] == list(
        map(flat, records)
    )
