"""Batches give exactly what single events do."""

import json
import random

import pytest
from typer.testing import CliRunner

from streamgen.cli import app
from streamgen.pipeline import express
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.events import batches
from streamgen.pipeline.keys import room
from tests.broker.traffic import BY_PUMP, readings
from tests.kafka.simulation import KAFKA, Simulation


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
    """Calls a function with batches and without, having checked that most events were in one."""

    def both(work):
        fast = []
        monkeypatch.setattr(express.Express, "_touch", counting(express.Express._touch, fast))
        batched = work()
        assert len(fast) > 2_500
        monkeypatch.setattr(batches.BatchDecoder, "decode", lambda *_: None)
        return batched, work()

    def counting(touch, fast):
        def counted(self, start, end):
            fast.extend(range(start, end))
            return touch(self, start, end)

        return counted

    return both


def awkward():
    """Names that need escaping, extreme sizes, and a total that has no range when it restarts."""
    rng = random.Random(0)
    return [
        event
        | {"pump": f'"%s\\{event["pump"]}é', 'load "%"': rng.gauss(0, 1e21), "row": at}
        | {"sent": (at + 700 * (at % 6)) % 4_000 * 50 + rng.randrange(50)}
        | {"tiny": rng.gauss(0, 1e-7)}
        for at, event in enumerate(readings(9_000, pumps=6))
    ]


@pytest.mark.parametrize(
    ("events", "name", "flags"),
    [
        (eventful, "out.jsonl", []),
        (eventful, "out.jsonl", ["--window", "10m"]),
        (eventful, "out.jsonl", ["--timezone", "Asia/Kolkata"]),
        (eventful, "out.csv", []),
        (awkward, "out.jsonl", []),
    ],
)
def test_a_file(tmp_path, twice, events, name, flags):
    path, out, state = (tmp_path / name for name in ("in.jsonl", name, "state"))
    path.write_text("".join(json.dumps(event) + "\n" for event in events()))

    def work():
        state.unlink(missing_ok=True)
        words = ["score", path, "--key", "pump", "--time", "t", "-o", out, "--state", state, *flags]
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        return done.exit_code, done.output, out.read_bytes(), state.read_bytes()

    batched, single = twice(work)
    assert batched == single
    assert batched[0] == 0


@pytest.mark.parametrize("window", [None, "10m"])
@pytest.mark.parametrize("is_keyed", [True, False])
def test_a_partition_through_crashes_and_evictions(twice, window, is_keyed):
    def work():
        kafka = KAFKA | {"input_is_keyed": is_keyed}
        simulation = Simulation(window=window, keys={"limit": 8}, kafka=kafka)
        rng, events, start = random.Random(0), eventful(), 0
        while start < len(events):
            batch = events[start : (start := start + rng.randrange(20, 400))]
            simulation.commit(batch, lambda shard: shard.unsaved and shard.save_oldest())
            if rng.random() < 0.1:
                simulation.crash()
        topics = ("out", "p-incidents", "p-dead-letters")
        return [simulation.values(topic) for topic in topics]

    batched, single = twice(work)
    assert batched == single
    assert batched[1]


def test_windows_that_outgrow_the_memory(twice, tmp_path, monkeypatch):
    monkeypatch.setattr(room, "memory_limit", lambda: 0)
    monkeypatch.setattr(room, "_LEAST_BYTES", 1_500_000)
    path = tmp_path / "in.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in readings(12_000, pumps=36)))
    words = ["score", str(path), "--key", "pump", "--time", "t", "--window", "10m"]
    batched, single = twice(lambda: CliRunner().invoke(app, words).output)
    assert batched == single
    assert "gave way" in batched


SOUND = {"pump": "a", "t": 5, "v": 1}
CHANGES = [{"v": True}, {"v": float("nan")}, {"v": {"x": 1}}, {"w": 1}, {"t": None}, {"t": "noon"}]
CHANGES += [{"pump": ""}, {"pump": 1.5}]


@pytest.mark.parametrize("odd", [*(json.dumps(SOUND | own) for own in CHANGES), "[1, 2]", "", None])
def test_one_odd_record_leaves_its_batch_to_the_road(odd):
    decoder, sound = (
        batches.BatchDecoder(build_config({"events": BY_PUMP})),
        [json.dumps(SOUND)] * 40,
    )
    assert decoder.decode(sound).values == [(1,)] * 40
    assert decoder.decode([*sound, odd]) is None
    assert decoder.decode([odd, *sound]) is None
