"""Incidents open once, last while their fault does, and end in the right way."""

import numpy as np
import pytest

from streamgen.core.errors import ConfigError
from streamgen.core.times import format_time
from streamgen.pipeline.incidents.commands import new_command
from tests.pipeline.streams import START, Run, by_minute, fleet, minute
from tests.seeds import generator

TIMED = {"time": "t"}


def latency(minutes, seed=0):
    return 50 * generator(seed).lognormal(0, 0.1, minutes)


def statuses(run):
    return [change["status"] for change in run.changes if change["status"] != "worsened"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("step", "lasts"), [(1 / 60, 600), (1, 1), (1, 200), (60, 5)])
def test_a_fault_that_ends_is_resolved(seed, step, lasts):
    values = latency(1_000 + lasts + 200, seed)
    values[1_000 : 1_000 + lasts] *= 3
    run = Run(by_minute(values, step), events=TIMED)
    own = [change for change in run.changes if change["id"] == run.results[1_000]["incident"]]
    assert (own[0]["status"], own[-1]["status"]) == ("opened", "resolved")
    assert own[0]["end"] is None
    assert own[0]["group"] == own[0]["id"]
    assert own[-1]["start"] == run.results[1_000]["time"]
    assert 0 <= round(minute(own[-1], "end") / step) - 1_000 - lasts <= 10
    assert {result["incident"] for result in run.results[1_000 : 1_000 + lasts]} == {own[0]["id"]}
    assert run.results[-1]["incident"] is None


@pytest.mark.parametrize("after", [lambda v: 3 * v, lambda v: v / 3, lambda v: 50.0])
def test_a_change_that_lasts_is_accepted(after):
    values = [*latency(1_000), *map(after, latency(800, 1))]
    assert statuses(Run(by_minute(values), events=TIMED)) == ["opened", "accepted"]


def test_a_new_category_that_stays_is_accepted():
    events = [
        event | {"version": "ab"[at >= 1_000]} for at, event in enumerate(by_minute(latency(2_000)))
    ]
    assert statuses(Run(events, events=TIMED)) == ["opened", "accepted"]


def test_a_much_worse_fault_is_the_same_incident():
    values = latency(1_100)
    values[1_000:] *= np.repeat([1.9, 30], 50)
    opened, *worse = Run(by_minute(values), events=TIMED).changes
    assert {(change["id"], change["status"]) for change in worse} == {(opened["id"], "worsened")}


def test_a_fault_that_comes_back_opens_again_and_then_stops_flapping():
    values = latency(2_000)
    for start in (1_000, 1_060, 1_140):
        values[start : start + 5] *= 3
    assert statuses(Run(by_minute(values), events=TIMED)) == ["opened", "resolved"] * 2


def test_records_have_incidents_with_no_times():
    values = latency(1_200)
    values[1_000] *= 10
    run = Run([{"v": value} for value in values])
    assert [(c["status"], c["start"], c["end"]) for c in run.changes][-2:] == [
        ("opened", None, None),
        ("resolved", None, None),
    ]


def test_a_state_file_carries_an_open_incident_with_its_id():
    values = latency(1_300)
    values[1_000:1_100] *= 3
    events = by_minute(values)
    first, whole = Run(events[:1_050], events=TIMED), Run(events, events=TIMED)
    second = Run(events[1_050:], state=first.driver.to_bytes(), events=TIMED)
    assert first.changes + second.changes == whole.changes
    assert first.results + second.results == whole.results


BY_HOST = {"key": "host", "time": "t"}


def test_a_silence_is_an_incident():
    events = fleet(200, lambda host, at: None if host == 1 and 100 <= at < 150 else 1, hosts=4)
    opened, resolved = Run(events, events=BY_HOST).changes
    assert (opened["key"], opened["kind"], minute(opened, "start")) == ("h1", "silence", 100)
    assert (resolved["id"], resolved["status"], minute(resolved, "end")) == (
        opened["id"],
        "resolved",
        150,
    )


def test_the_incidents_of_a_key_that_never_comes_back_end():
    events = fleet(
        3_500, lambda host, at: 1 if host or at < 300 else 5 if at == 300 else None, hosts=6
    )
    changes = [change for change in Run(events, events=BY_HOST).changes if change["key"] == "h0"]
    assert sorted((change["kind"], change["status"]) for change in changes) == [
        (kind, status) for kind in ("anomaly", "silence") for status in ("gone", "opened")
    ]


def stamp(minutes):
    return format_time(START + 60 * minutes)


def test_planned_work_is_scored_but_neither_pages_nor_teaches():
    values = latency(3_000)
    values[1_000:2_500] *= 5
    values[2_900:] *= 5
    run = Run(
        by_minute(values), events=TIMED, calendar=[{"from": stamp(1_000), "until": stamp(2_500)}]
    )
    assert [at for at, result in enumerate(run.results) if result["muted"]] == list(
        range(1_000, 2_500)
    )
    assert all(result["anomalous"] for result in run.results[1_000:2_500])
    assert [minute(alert) for alert in run.alerts] == [2_900]


def test_a_cron_period_follows_the_zone_and_the_keys():
    period = {"cron": "0 14 * * 1-5", "lasts": "30m", "keys": ["h[01]"]}
    events = BY_HOST | {"timezone": "Europe/Paris"}
    run = Run(fleet(8 * 1_440, hosts=3, step=10), events=events, calendar=[period])
    muted = {(result["key"], minute(result)) for result in run.results if result["muted"]}
    starts = [1_440 * day + 13 * 60 for day in (0, 1, 2, 3, 4, 7)]
    assert muted == {(key, at + m) for key in ("h0", "h1") for at in starts for m in (0, 10, 20)}


def test_a_silence_waits_for_planned_work_to_end():
    events = fleet(200, lambda host, at: None if host == 1 and at >= 100 else 1, hosts=4)
    (opened,) = Run(
        events, events=BY_HOST, calendar=[{"from": stamp(90), "until": stamp(150)}]
    ).changes
    assert 150 <= minute(opened) < 155


def test_an_accepted_behaviour_does_not_page_again_but_a_worse_one_does():
    values = latency(3_000)
    for start, factor in (1_000, 3), (1_600, 3), (2_200, 9), (2_800, 0.2):
        values[start : start + 20] *= factor
    events = by_minute(values)
    first = Run(events[:1_010], events=TIMED)
    command = new_command("accept", target=first.changes[0]["id"])
    assert first.driver.obey(command)
    assert [change["status"] for change in first.driver.state.take_output().changes] == ["accepted"]
    later = Run(events[1_010:], state=first.driver.to_bytes(), events=TIMED)
    assert [minute(c, "start") for c in later.changes if c["status"] == "opened"] == [2_200, 2_800]


def test_a_limit_pages_once_from_the_first_event_and_is_never_accepted():
    values = [97, *latency(50), *(100 + latency(2_000) / 10), *latency(50)]
    run = Run(by_minute(values), events=TIMED, model={"limits": {"v": {"max": 95}}})
    assert [
        minute(alert) for alert in run.alerts if alert["explanation"][0]["aspect"] == "limit"
    ] == [0, 51]
    assert run.changes[0]["message"] == "v 97, over its limit of 95"
    assert run.results[2_050]["incident"] == run.results[51]["incident"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("flat", [0, 2_500])
def test_a_filling_disk_is_foreseen(sign, flat):
    fill = np.interp(np.arange(2_760), [flat, 2_750], [40, 95], right=96)
    values = sign * (fill + generator().normal(0, 0.1, len(fill)))
    limit = {"max" if sign > 0 else "min": 95 * sign, "within": "6h"}
    run = Run(by_minute(values, 5), events=TIMED, model={"limits": {"v": limit}})
    warning, breach = (a for a in run.alerts if a["explanation"][0]["aspect"] == "limit")
    left = 60 * (2_750 * 5 - minute(warning))
    assert 3 * 3_600 < left < 9 * 3_600
    assert warning["explanation"][0]["in_seconds"] == pytest.approx(left, rel=0.5)
    assert any(f"v reaches {95 * sign} in about" in change["message"] for change in run.changes)
    assert breach["incident"] == warning["incident"]


def test_a_disk_in_whole_percents_is_foreseen_and_no_sooner():
    values = np.round(40 + 0.04 * np.arange(1_380))
    run = Run(
        by_minute(values, 5), events=TIMED, model={"limits": {"v": {"max": 95, "within": "6h"}}}
    )
    (warning,) = (a for a in run.alerts if a["explanation"][0]["aspect"] == "limit")
    assert 3 * 60 < 1_375 * 5 - minute(warning) < 9 * 60
    assert all(
        abs(a["explanation"][0]["value"] - a["explanation"][0]["expected"]) < 5 for a in run.alerts
    )


@pytest.mark.parametrize(
    ("events", "calendar"),
    [
        (by_minute([97] * 400), [{"from": stamp(100), "until": stamp(300)}]),
        ([{"t": START + 60 * at, "w" if at % 60 else "v": 97} for at in range(400)], []),
        (by_minute([97] * 8, step=7 * 1_440), []),
    ],
    ids=["muted", "seldom reported", "weekly"],
)
def test_a_breach_stays_open_until_the_field_is_seen_to_be_back(events, calendar):
    run = Run(events, events=TIMED, calendar=calendar, model={"limits": {"v": {"max": 95}}})
    assert statuses(run) == ["opened"]


@pytest.mark.holds(0.8)
def test_a_daily_peak_below_the_limit_is_no_warning():
    at = np.arange(4_000)
    values = 60 + 25 * np.sin(2 * np.pi * at / 288) + generator().normal(0, 1, len(at))
    run = Run(
        by_minute(values, 5), events=TIMED, model={"limits": {"v": {"max": 95, "within": "6h"}}}
    )
    assert not [alert for alert in run.alerts if minute(alert) > 1_440]


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"calendar": [{"from": stamp(0)}]}, "needs from and until, or cron and lasts"),
        ({"calendar": [{"from": stamp(9), "until": stamp(0)}]}, "until should come after from"),
        ({"calendar": [{"from": "tonight", "until": stamp(0)}]}, "'tonight' is not an ISO 8601"),
        ({"calendar": [{"cron": "0 25 * * *", "lasts": 60}]}, "minute, hour, day"),
        ({"model": {"limits": {"v": {"within": "1h"}}}}, "needs min or max"),
    ],
)
def test_wrong_settings_name_the_cause(sections, words):
    with pytest.raises(ConfigError, match=words):
        Run([], events=TIMED, **sections)
