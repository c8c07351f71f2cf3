"""A restored shard goes on exactly as one that never stopped."""

import json
import random
import weakref
from pathlib import Path

import pytest

from streamgen.core.errors import SnapshotError
from streamgen.core.storage.packing import pack, unpack
from streamgen.kafka.clients.interface import BATCH_BYTES
from streamgen.kafka.records.envelope import open_envelope
from streamgen.kafka.repartition.reports import read_offset
from streamgen.kafka.state import checkpoints
from streamgen.kafka.state.checkpoints import Checkpointer
from tests.broker.traffic import BY_PUMP, readings
from tests.kafka.simulation import Simulation, save_all
from tests.seeds import shifted
from tests.stored.continued import VERSIONS, assert_goes_on_alike, next_events
from tests.stored.generate import LATER, stored_events

HOARDER = {"type": "tests.kafka.models:Hoarder", "secret": "sixteen letters!"}


def run(events, seed, crash_rate, **sections):
    rng, simulation, start = random.Random(shifted(seed)), Simulation(**sections), 0

    def save_some(shard):
        for _ in range(min(rng.randrange(4), len(shard.operator.table.unsaved))):
            shard.save_oldest()

    while start < len(events):
        simulation.commit(events[start : (start := start + rng.randrange(1, 60))], save_some)
        if rng.random() < crash_rate:
            simulation.crash()
    return simulation


@pytest.mark.parametrize("seed", range(4))
def test_crashes_change_no_result_even_with_evictions_and_bad_events(seed):
    rng, events = random.Random(shifted(seed)), []
    for event in readings(1_500, pumps=6):
        events.append(event)
        if rng.random() < 0.5:  # strangers, who come back after they were evicted
            events.append(event | {"pump": f"stranger-{int(rng.expovariate(0.1))}"})
        if rng.random() < 0.02:
            events += [event | {"t": "noon"}, event | {"pump": None}]
    steady, crashed = (run(events, seed, rate, keys={"limit": 12}) for rate in (0, 0.5))
    assert steady.shard.operator.table.evictions
    assert sum("unjudged" in result for result in steady.values("out")) > 100
    for topic in ("out", "p-dead-letters"):
        assert crashed.written[topic] == steady.written[topic]
    live = {key for key in crashed.compacted_state() if key.startswith(b"model:")}
    assert len(live) == len(steady.shard.operator.table.entries) == 12


@pytest.mark.parametrize("seed", range(4))
def test_crashes_neither_repeat_nor_lose_a_silence(seed):
    events = [
        event
        for index, event in enumerate(readings(2_400, pumps=8))
        if not (event["pump"] == "pump-1" and (400 < index < 900 or index > 1_700))
    ]
    silences = [a for a in run(events, seed, 0.5).values("p-alerts") if "kind" in a]
    assert [(s["key"], s["last_seen"][11:16]) for s in silences] == [
        ("pump-1", "00:49"),
        ("pump-1", "03:32"),
    ]


def test_a_large_snapshot_is_split_and_leaves_no_parts_behind():
    simulation = Simulation(model=HOARDER, keys={"limit": 1})
    for size, parts in ((3 << 20, 6), (1 << 20, 2)):
        simulation.commit([{"pump": "a", "size": size}], save_all)
        simulation.crash()
        assert len(simulation.shard.operator.table.entries["a"].model.estimator.hoard) == size
        assert sum(key.startswith(b"part:") for key in simulation.compacted_state()) == parts
    assert max(map(len, simulation.compacted_state().values())) < BATCH_BYTES
    assert simulation.commit([{"pump": "b", "size": 1}] * 3)["evictions"] == 1
    assert set(simulation.compacted_state()) == {b"head", b'model:"b"', b'claim:"a"'}


def test_a_model_that_changes_and_then_fails_is_replayed_the_same():
    events = [{"pump": "a", "size": -1 if n % 7 == 3 else 5} for n in range(300)]
    steady, crashed = (run(events, 0, rate, model=HOARDER) for rate in (0, 1))
    assert len(steady.written["p-dead-letters"]) == 43
    assert crashed.written["out"] == steady.written["out"]


def test_an_event_too_large_to_quote_still_has_its_result():
    simulation = Simulation(value_limit=2_000, results={"include": ["note"]})
    simulation.commit([{"pump": "a", "note": "x" * 5_000}, {"pump": "a", "note": "short"}])
    large, small = simulation.values("out")
    assert (large["abridged"], large["source"]["offset"]) == (True, 0)
    assert small["input"] == {"note": "short"}


def test_altered_state_records_are_refused():
    simulation, rng = Simulation(model=HOARDER), random.Random(shifted())
    simulation.commit([{"pump": "a", "size": 600_000}], save_all)
    sound = simulation.written["p-state"]
    for _ in range(60):
        index = rng.randrange(len(sound))
        key, value = sound[index]
        cut = rng.randrange(len(value))
        damaged = rng.choice(
            [value[:cut], value[:cut] + bytes([value[cut] ^ 1]) + value[cut + 1 :]]
        )
        simulation.written["p-state"] = [*sound[:index], (key, damaged), *sound[index + 1 :]]
        with pytest.raises(SnapshotError):
            simulation.crash()


def test_a_head_from_a_newer_release_is_refused():
    simulation = Simulation()
    simulation.commit([])
    head = unpack(simulation.compacted_state()[b"head"])
    simulation.written["p-state"].append((b"head", pack(head | {"version": 2})))
    with pytest.raises(SnapshotError, match="newer streamgen"):
        simulation.crash()


@pytest.mark.parametrize("version", VERSIONS)
def test_records_of_each_format_go_on(version):
    stored = unpack((Path(__file__).parents[2] / "stored" / f"kafka-v{version}.bin").read_bytes())
    simulation, unbroken = Simulation(), Simulation()
    unbroken.commit(stored_events() + next_events())
    simulation.commit(stored_events())
    simulation.written["p-state"] = stored["state"]
    simulation.crash()
    simulation.commit(next_events())
    assert_goes_on_alike(simulation.values("out")[-21:], unbroken.values("out")[-21:])
    assert simulation.shard.operator.table.entries["pump-0"].seen == 221
    assert open_envelope(stored["repartition"]) == ((2, 7, None), 1_000, json.dumps(LATER).encode())
    assert read_offset(stored["offset"]) == 8


def checkpointed(simulation, checkpointer, events):
    size = len(json.dumps(events))
    simulation.commit(events, lambda shard: checkpointer.save([shard], size, hurry=False))
    return size


def test_snapshots_keep_in_proportion_to_the_input(monkeypatch):
    monkeypatch.setattr(checkpoints, "_TRICKLE_BYTES_A_SECOND", 0)
    simulation, checkpointer = Simulation(model=HOARDER), Checkpointer(0, can_replay=True)
    events = [event | {"size": 10_000} for event in readings(5_000, pumps=50)]
    batches = [events[start : start + 100] for start in range(0, 5_000, 100)]
    input_bytes = sum(checkpointed(simulation, checkpointer, batch) for batch in batches)
    state_bytes = sum(len(key) + len(value) for key, value in simulation.written["p-state"])
    assert input_bytes < state_bytes < 2 * input_bytes


def test_a_replay_is_bounded_whatever_snapshots_cost(monkeypatch):
    monkeypatch.setattr(checkpoints, "_MAX_REPLAY_EVENTS", 300)
    simulation, checkpointer = Simulation(), Checkpointer(900, can_replay=True)
    events, replays = list(readings(2_000, pumps=50)), []
    for start in range(0, 2_000, 100):
        checkpointed(simulation, checkpointer, events[start : start + 100])
        head = unpack(simulation.compacted_state()[b"head"])
        replays.append(head["offset"] - head["replay_from"])
    assert max(replays) == 300


def test_a_dropped_shard_frees_its_models_at_once():
    simulation = Simulation()
    simulation.commit(list(readings(50)))
    scorer = weakref.ref(simulation.shard.operator)
    del simulation.shard
    assert scorer() is None


@pytest.mark.parametrize(
    "change",
    [
        {"events": BY_PUMP | {"ignore": ["flow"]}},
        {"events": BY_PUMP | {"fields": {"flow": "category"}}},
        {"events": BY_PUMP | {"time_format": "%Y"}},
        {"events": BY_PUMP | {"ignore": ["flow"]}, "model": {"false_alarm_rate": 0.3}},
    ],
    ids=str,
)
def test_a_setting_changed_after_a_crash_applies_only_to_later_events(change):
    events, stopped, crashed = list(readings(900, pumps=3)), Simulation(), Simulation()
    stopped.commit(events[:600], save_all)
    crashed.commit(events[:600])
    for simulation in (stopped, crashed):
        simulation.crash(**change)
        simulation.commit(events[600:750])
        simulation.crash(events=BY_PUMP, model={})
        simulation.commit(events[750:])
    assert crashed.written["out"] == stopped.written["out"]


def test_stored_settings_give_no_argument_to_a_users_factory():
    simulation = Simulation(model=HOARDER)
    simulation.commit([{"pump": "a", "size": 1}])
    head = unpack(simulation.compacted_state()[b"head"])
    head["settings"]["model"] |= {"type": "os:abort", "planted": 1}
    simulation.written["p-state"].append((b"head", pack(head)))
    simulation.crash()
    assert simulation.shard.operator.table.entries["a"].model.estimator.seen == 1


def test_a_key_that_gets_its_model_midway_through_a_record_is_restored_exactly():
    def outputs(crashes):
        simulation = Simulation(events={"unwrap": "rows"}, keys={"limit": 1}, model=HOARDER)
        for key, count in ((b"a", 1), (b"b", 5), (b"b", 2)):
            simulation.commit([{"rows": [{"size": 1}] * count}], key=key)
            if crashes:
                simulation.crash()
        return simulation.values("out")

    assert ["unjudged" in result for result in outputs(False)] == [False, True] + [False] * 6
    assert outputs(True) == outputs(False)
