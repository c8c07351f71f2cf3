"""Three input partitions through their forwarders and a shard, under bad clocks and bad workers."""

import random
from collections import Counter

import pytest

from streamgen.core.storage.packing import unpack
from streamgen.kafka.repartition import reports
from tests.kafka.repartition.group import Group
from tests.kafka.simulation import KAFKA, Simulation
from tests.pipeline.streams import START, Run, minute
from tests.seeds import shifted

SECTIONS = {"events": {"key": "host", "time": "t"}, "window": "1m"}
MINUTES, DAY, YEAR_2099 = 150, 86_400, 4_070_908_800 - START
#: Each host's partition, and its events a minute. `a` is the busiest, and `e` is alone.
HOSTS = {"a": (0, 40), "b": (0, 6), "c": (1, 12), "d": (1, 3), "e": (2, 8)}


def traffic(rng):
    """Return each event after the time at which it is sent."""
    times = [
        (round(rng.uniform(0, 60 * MINUTES), 3), host)
        for host, (_, rate) in HOSTS.items()
        for _ in range(rate * MINUTES)
    ]
    return [(at, {"t": START + at, "host": host, "v": rng.random()}) for at, host in sorted(times)]


def skewed(hosts, seconds, start=0, stop=MINUTES):
    def fault(sent):
        return [
            (at, e | {"t": e["t"] + seconds * (e["host"] in hosts and start <= at / 60 < stop)})
            for at, e in sent
        ]

    return fault


def two_a_day_ahead(sent):
    at, event = next(own for own in sent[3_000:] if own[1]["host"] == "c")
    return sorted([*sent, *[(at, event | {"t": event["t"] + DAY})] * 2], key=lambda own: own[0])


def flushed(sent):
    held = [(6_000 if e["host"] == "a" and 3_000 <= at < 6_000 else at, e) for at, e in sent]
    return sorted(held, key=lambda own: own[0])


def joining_behind_a_fast_host(sent):
    moved = [
        (at, e | {"host": "f"} if e["host"] == "e" and at > 4_000 and e["v"] < 0.5 else e)
        for at, e in sent
    ]
    return skewed("e", 1_800)(moved)


def windows(results):
    counts = Counter((result["key"], minute(result)) for result in results)
    assert max(counts.values()) == 1, "a window was written twice"
    return {(result["key"], minute(result)): result["measures"] for result in results}


@pytest.fixture(params=[True, False], ids=["live", "backlog"])
def run(request, monkeypatch):
    """Return the events with a fault, and what a worker makes of them."""

    def both(fault, seed, held_bytes=1 << 20):
        monkeypatch.setattr(reports, "MOST_HELD_BYTES", held_bytes)
        sent = fault(traffic(rng := random.Random(shifted(seed))))
        log = [(HOSTS.get(event["host"], (2,))[0], at, event) for at, event in sent]
        return [event for _, event in sent], Group(log, rng, request.param, **SECTIONS).run()

    return both


@pytest.mark.parametrize(
    ("seed", "fault"),
    list(
        enumerate(
            [
                lambda sent: sent,
                two_a_day_ahead,
                skewed("a", 50),
                skewed("a", 600),
                skewed("a", DAY, start=40),
                skewed("e", 600),
                skewed("e", DAY, start=40, stop=90),
                skewed("bd", YEAR_2099, start=20, stop=30),
            ]
        )
    ),
)
def test_no_event_is_late_for_the_workers_speed_or_another_hosts_clock(run, seed, fault):
    events, simulation = run(fault, seed, held_bytes=200_000)
    file = Run(events, finish=False, **SECTIONS)
    assert simulation.values("p-dead-letters") == file.late == []
    found, expected = windows(simulation.values("out")), windows(file.results)
    common = found.keys() & expected.keys()
    assert len(common) > 0.96 * len(expected) > 4 * MINUTES
    assert all(found[window] == expected[window] for window in common)


def test_a_host_that_joins_the_partition_of_a_fast_one_loses_nothing(run):
    assert not run(joining_behind_a_fast_host, 0, held_bytes=32 << 20)[1].values("p-dead-letters")


def test_a_lone_partition_with_one_key_waits_for_nothing():
    events = [event for _, event in traffic(random.Random(shifted())) if event["host"] == "e"]
    simulation = Simulation(kafka=KAFKA | {"input_is_keyed": False}, **SECTIONS)
    assert simulation.commit(events)["windowed_events"] == len(events)


def test_flushed_events_are_late_and_send_no_time_back(run):
    events, simulation = run(flushed, 0)
    late, file = simulation.values("p-dead-letters"), Run(events, finish=False, **SECTIONS)
    assert {event["host"] for event in late} == {"a"}
    assert len(file.late) == pytest.approx(40 * 49, rel=0.1)
    # Its partition has only b's few events meanwhile, so that watermark is some minutes behind.
    assert late == file.late[: len(late)]
    assert late[-1]["t"] > START + 60 * 92
    counts = windows(simulation.values("out"))
    assert all(counts["a", at]["count"] == 0 for at in range(50, 92))
    assert all(counts["a", at]["count"] for at in range(100, MINUTES - 3))


@pytest.mark.parametrize("leap", [YEAR_2099, -START])
def test_it_recovers_when_every_clock_leaps_and_comes_back(run, leap):
    events, simulation = run(skewed(HOSTS, leap, start=50, stop=70), 0)
    counts = windows(simulation.values("out"))
    truth = Counter((event["host"], (event["t"] - START) // 60) for event in events)
    for window in ((host, at) for host in HOSTS for at in range(110, MINUTES - 3)):
        assert counts[window]["count"] == truth[window]


def test_dense_keys_over_all_partitions_equal_a_files_though_few_events_are_sampled(monkeypatch):
    monkeypatch.setattr(reports, "MOST_HELD_BYTES", 1 << 20)
    rng = random.Random(shifted())
    events = [
        {"t": START + n / 50, "host": f"h{rng.randrange(4)}", "v": rng.random()}
        for n in range(50 * 60 * 12)
    ]
    log = [(rng.randrange(3), event["t"] - START, event) for event in events]
    simulation = Group(log, rng, is_live=False, **SECTIONS).run()
    expected = windows(Run(events, finish=False, **SECTIONS).results)
    assert windows(simulation.values("out")) == expected
    assert len(expected) == 4 * 11
    written = simulation.written["p-offsets"]
    sampled = sum(len(unpack(value)[1]) for name, value in written if name.startswith(b"samples"))
    assert sampled < 0.4 * len(events)
