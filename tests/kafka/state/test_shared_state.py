"""Windows, peers, incidents and commands, through crashes at any commit."""

import random

import numpy as np
import pytest

from streamgen.pipeline import windowing
from streamgen.pipeline.incidents.commands import new_command
from streamgen.pipeline.windows.clock import Closing
from tests.kafka.simulation import KAFKA, Simulation, save_all
from tests.pipeline.streams import START, Run, fleet, merged, minute, requests
from tests.seeds import shifted

BY_SERVICE, BY_HOST = {"key": "service", "time": "t"}, {"key": "host", "time": "t"}


def traffic():
    events = merged(
        requests(
            260,
            0,
            "web",
            12,
            errors=lambda at, _: np.where((at > 200) & (at < 215), 0.7, 0.02),
            slow=lambda at, _: np.where((at > 200) & (at < 205), 1_000, 1),
        ),
        requests(260, 1, "api", lambda at: 9 * ((at < 170) | (at > 180))),
        *(
            requests(260, seed, f"s{seed}", lambda at, s=seed: 2 * (abs(at - 20 * s) < 9))
            for seed in range(2, 8)
        ),
    )
    for at in range(500, len(events), 700):
        events[at:at] = [events[at - 400], events[at] | {"t": 2e9}]
    return events


def crashing(events, seed, commands=(), /, **sections):
    """`commands` are given before the events with their numbers."""
    rng, simulation, start = random.Random(shifted(seed)), Simulation(**sections), 0

    def save_some(shard):
        for _ in range(min(rng.randrange(3), len(shard.operator.table.unsaved))):
            shard.save_oldest()

    for end, command in [*commands, (len(events), None)]:
        while (
            start < end
            or simulation.shard.offset < len(simulation.records)
            or simulation.shard.is_busy
        ):
            simulation.commit(
                events[start : (start := min(start + rng.randrange(300), end))], save_some
            )
            if seed and rng.random() < 0.5:
                simulation.crash()
        if command:
            simulation.obey(command)
    return simulation


def plain(records):
    return [{name: part for name, part in record.items() if name != "source"} for record in records]


@pytest.mark.parametrize(
    "sections",
    [
        {"events": BY_SERVICE},
        {"events": BY_SERVICE, "kafka": KAFKA | {"input_is_keyed": False}},
        {"events": BY_SERVICE | {"peers": True}},
    ],
    ids=["keyed", "forwarded", "peers"],
)
def test_windows_equal_a_files_through_crashes(sections, monkeypatch):
    monkeypatch.setattr(windowing, "_WINDOWS_AN_OUTPUT", 3)
    events, sections = traffic(), sections | {"window": "1m"}
    file = Run(
        events, finish=False, **{name: own for name, own in sections.items() if name != "kafka"}
    )
    crashed = crashing(events, 1, **sections)
    assert plain(crashed.values("out")) == plain(file.results)
    assert plain(crashed.values("p-incidents")) == plain(file.changes)
    assert crashed.values("p-dead-letters") == file.late
    assert file.late
    assert max(map(minute, file.results)) > 250
    if "peers" not in sections["events"]:  # among peers that come and go, a pause is no outage
        assert {change["status"] for change in file.changes} > {"opened"}
    assert max(map(minute, file.results)) > 250


def test_a_flood_of_windows_is_spread_over_transactions(monkeypatch):
    monkeypatch.setattr(windowing, "_WINDOWS_AN_OUTPUT", 50)
    events = merged(*(requests(3, seed, f"s{seed}", 5) for seed in range(10)))
    simulation = Simulation(events=BY_SERVICE, window="1m")
    simulation.commit(events)
    sizes = [simulation.tick(Closing(START // 60 + 1_000, []))["events"]]
    while simulation.shard.is_busy:
        simulation.crash()
        sizes.append(simulation.commit([])["events"])
    assert max(sizes) == 50
    windows = [(result["key"], result["time"]) for result in simulation.values("out")]
    busy = {(event["service"], event["t"] // 60) for event in events}
    spans = ([at for name, at in busy if name == f"s{seed}"] for seed in range(10))
    assert len(set(windows)) == len(windows) == sum(max(own) - min(own) + 61 for own in spans)


def test_peers_equal_a_files_through_crashes():
    def factor(host, at):
        is_there = host < 8 or 0 <= at - 12 * host < 30
        return (4 if host in (3, 14) or at > 250 else 1) if is_there else None

    events, settings = fleet(270, factor), BY_HOST | {"peers": "role"}
    file, crashed = Run(events, events=settings), crashing(events, 1, events=settings)
    assert plain(crashed.values("out")) == plain(file.results)
    found, expected = (
        plain(change for change in changes if change["kind"] == "anomaly")
        for changes in (crashed.values("p-incidents"), file.changes)
    )
    assert found == expected
    assert len({change["group"] for change in found}) > 2


@pytest.mark.parametrize("window", [None, "1m"])
def test_a_replay_meets_each_command_where_it_was_given(window):
    events = fleet(400, lambda host, at: 4 if 200 <= at < 260 or at > 380 else 1, hosts=4)
    mute = new_command("mute", keys=["h[01]"], start=START, until=START + 10**6)
    commands = [
        (4 * 190, mute),
        (4 * 280, new_command("reset", key="h3")),
        (4 * 300, new_command("unmute", target=mute.id)),
    ]
    steady, crashed = (
        crashing(events, seed, commands, events=BY_HOST, window=window) for seed in (0, 2)
    )
    for topic in ("out", "p-incidents"):
        assert crashed.written[topic] == steady.written[topic]
    assert [own["found"] for own in crashed.values("p-commands")] == [True] * 3
    results = crashed.values("out")
    muted = [minute(result) for result in results if result["muted"] and result["key"] == "h0"]
    assert len(muted) == 110
    assert {r["key"] for r in results if r["alert"] and minute(r) < 300} == {"h2", "h3"}
    assert {r["key"] for r in results if r["alert"] and minute(r) > 380} >= {"h0", "h1"}
    assert [r["key"] for r in results if r["warming_up"] and minute(r) == 285] == ["h3"]
    assert [c["status"] for c in crashed.values("p-incidents") if c["key"] == "h3"][1] == "accepted"


def test_a_changed_calendar_does_not_rewrite_what_was_learned():
    events = fleet(300, hosts=2)
    period = [{"from": START + 6_000, "until": START + 9_000}]
    runs = [Simulation(events=BY_HOST, calendar=period) for _ in range(2)]
    for simulation, save in zip(runs, (save_all, lambda shard: None), strict=True):
        simulation.commit(events[:400], save)
        simulation.crash(calendar=[])
        simulation.commit(events[400:])
    assert runs[0].written["out"] == runs[1].written["out"]
