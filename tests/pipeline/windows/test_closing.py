"""When windows close, and which ones a key gets."""

import numpy as np
import pytest

from streamgen.core.times import parse_time
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.windows.clock import StreamClock
from tests.pipeline.streams import START, Run, merged, minute, requests
from tests.seeds import generator

WINDOWED = {"events": {"key": "service", "time": "t"}, "window": "1m"}
YEAR = 365 * 86_400


def counts(results):
    return {minute(result): result["measures"]["count"] for result in results}


@pytest.mark.holds(0.8)
def test_empty_windows_count_zero_and_come_in_order():
    run = Run(requests(200, rate=0.7), **WINDOWED)
    times = [minute(result) for result in run.results]
    assert times == list(np.arange(times[0], times[-1] + 1))
    truth = np.bincount([int(event["t"] - START) // 60 for event in requests(200, rate=0.7)])
    assert list(counts(run.results).values()) == truth[int(times[0]) :].tolist()


def test_disorder_within_the_grace_is_not_late_and_beyond_it_is():
    events, rng = requests(20), generator()
    shuffled = sorted(events, key=lambda event: event["t"] + 25 * rng.random())
    run = Run([*shuffled[:400], events[0], *shuffled[400:]], **WINDOWED)
    assert run.late == [events[0]]
    assert counts(run.results) == counts(Run(events, **WINDOWED).results)


@pytest.mark.parametrize("ahead", [1_800, YEAR])
@pytest.mark.parametrize(("at", "many"), [(0, 1), (500, 1), (500, 100), (-3, 1)])
def test_a_wrong_clock_closes_nothing_and_brings_no_flood(ahead, at, many):
    events = merged(requests(20), requests(20, 1, "api"))
    wrong = [events[at] | {"t": events[at]["t"] + ahead}] * many
    run, sound = Run([*events[:at], *wrong, *events[at:]], **WINDOWED), Run(events, **WINDOWED)
    assert not run.late
    assert run.results[:-1] == sound.results
    assert run.results[-1]["measures"]["count"] == many


def test_a_fast_clock_that_sends_in_batches_makes_nothing_late():
    streams = [requests(20, seed, f"s{seed}", rate=120) for seed in range(5)]
    flushed = sorted(merged(*streams), key=lambda event: (event["t"] // 10, event["service"]))
    skewed = [event | {"t": event["t"] + 60 * (event["service"] == "s2")} for event in flushed]
    assert not Run(skewed, **WINDOWED).late


def test_time_comes_back_after_a_wrong_clock_has_outvoted_the_rest():
    events = requests(200)
    wrong = [event | {"t": event["t"] + YEAR, "service": "odd"} for event in events[:300]]
    run = Run([*wrong, *events], **WINDOWED)
    assert len(run.late) < 1_100
    assert sum(counts(run.of("web")).values()) == len(events) - len(run.late)


def test_a_key_that_has_gone_stops_getting_windows_and_its_incident_ends():
    gone = requests(1_500, 1, "old", rate=lambda at: 30 * (at < 400))
    run = Run(merged(requests(1_500, rate=3), gone), **WINDOWED)
    assert len(run.of("old")) == 400 + 360
    changes = [change for change in run.changes if change["key"] == "old"]
    assert minute(changes[0], "start") == 400
    assert changes[-1]["status"] == "gone"


def test_partial_windows_raise_no_alert():
    events = [e for e in requests(301, rate=200) if START + 59 < e["t"] < START + 300 * 60 + 1]
    run = Run(events, **WINDOWED)
    assert run.results[-1]["measures"]["count"] < 10
    assert not run.results[-1]["anomalous"]


@pytest.mark.holds(0.9)
def test_an_outage_of_the_whole_stream_is_one_group_and_no_silence():
    streams = [
        requests(460, seed, f"s{seed}", rate=lambda at: 25 * ((at < 400) | (at >= 420)))
        for seed in range(4)
    ]
    opened = [c for c in Run(merged(*streams), **WINDOWED).changes if c["status"] == "opened"]
    assert sorted(change["key"] for change in opened) == ["s0", "s1", "s2", "s3"]
    assert {(c["group"], c["kind"]) for c in opened} == {(opened[0]["id"], "anomaly")}


def test_state_carries_open_windows_to_the_next_run():
    events = merged(requests(200), requests(200, 1, "api"))
    first = Run(events[:7_777], finish=False, **WINDOWED)
    second = Run(events[7_777:], state=first.driver.to_bytes(), **WINDOWED)
    assert first.results + second.results == Run(events, **WINDOWED).results


@pytest.mark.parametrize(
    ("zone", "every", "start"),
    [
        ("Asia/Kolkata", "1h", "2025-03-30T11:00+05:30"),
        ("Europe/Paris", "1d", "2025-03-30T00:00+01:00"),
        ("Europe/Paris", "6h", "2025-03-30T06:00+02:00"),
        ("UTC", "7d", "2025-03-24T00:00Z"),
    ],
)
def test_windows_follow_the_zones_clock(zone, every, start):
    run = Run([{"t": "2025-03-30T06:10Z"}], events={"time": "t", "timezone": zone}, window=every)
    assert parse_time(run.results[0]["time"]) == parse_time(start)


def heard(seconds, arrival):
    """Return a clock that has heard an event a second, each at `arrival(time)`."""
    clock = StreamClock(build_config(WINDOWED))
    for time in range(START, START + seconds):
        clock.hear(time)
        clock.watermark.note_arrival(arrival(time), arrival(time))
    return clock


@pytest.mark.parametrize("lag", [0, 3_600])
def test_a_live_stream_gets_a_tick_after_the_grace(lag):
    clock = heard(600, lambda time: time + lag)
    assert clock.is_live
    assert not clock.is_due(30)
    assert clock.is_due(31)
    assert clock.tick(31, None).until == (START + 600) // 60
    assert clock.tick(60, "stop").outages == [
        ((START + 540) // 60, (START + 660) // 60 + 2, "stop")
    ]


@pytest.mark.parametrize("age", [1_800, YEAR])
def test_a_paused_replay_gets_no_tick(age):
    assert not heard(600, lambda time: START + age + (time - START) / 100).is_live


@pytest.mark.parametrize("skew", [50, 80, 600, 86_400, -7_200])
@pytest.mark.parametrize("spacing", [0, 15])
def test_a_host_that_sends_many_keys_at_once_has_no_more_say(skew, spacing):
    rng, events = generator(), []
    for at in range(10):
        for host in 0, 1, 2, 3:
            time = START + 60 * at + spacing * host + skew * (host == 2 and at >= 4)
            events += [{"key": f"{host}/{n}", "t": time} for n in rng.permutation(220)]
    run = Run(events, events={"key": "key", "time": "t"}, window="1m", finish=False)
    assert all(event["key"][0] == "2" and skew < 0 for event in run.late)
    assert not run.changes
    assert max(map(minute, run.results)) >= (7 if skew < 0 else 3)


def test_rounds_that_skip_windows_close_them_as_they_come():
    events = [{"key": n, "t": START + 300 * at} for at in range(12) for n in range(100)]
    run = Run(events, events={"key": "key", "time": "t"}, window="1m", finish=False)
    assert max(map(minute, run.results)) == 53


@pytest.mark.parametrize("wrong", [2e9, 0])
def test_keys_that_have_stopped_hold_no_time_after_a_wrong_event_of_each_other(wrong):
    events = [
        {"key": key, "t": wrong if at == 900 + 70 * (key == "b") else START + at}
        for at in range(0, 6_000, 10)
        for key in ("abcdefg" if at < 600 else "ab")
    ]
    run = Run(events, events={"key": "key", "time": "t"}, window="1m", finish=False)
    assert max(map(minute, run.results)) >= 97
