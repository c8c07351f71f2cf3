"""Rules by patterns of keys and fields, and what an incident says of itself."""

import re

import numpy as np
import pytest

from streamgen.core.errors import ConfigError
from streamgen.core.wording import describe
from streamgen.pipeline.config.settings import build_config
from tests.pipeline.streams import START, Run, by_minute, fleet, minute, requests
from tests.seeds import generator

pytestmark = pytest.mark.holds(0.9)
BY_HOST = {"key": "host", "time": "t"}


def hosts(faults, minutes=700):
    """Each host's latency is multiplied from minute 600, for so many minutes."""
    rng = generator()
    return [
        {"t": START + 60 * at, "host": host, "query_ms": rng.normal(100, 2) * times}
        for at in range(minutes)
        for host, (lasts, factor) in faults.items()
        for times in [factor if 600 <= at < 600 + lasts else 1]
    ]


def paged(run):
    return {alert["key"]: minute(alert) for alert in reversed(run.alerts)}


def test_only_what_a_rule_admits_is_an_incident():
    rule = {"keys": "db-*", "fields": ["*_ms"], "direction": "up", "min_size": "50%", "for": "10m"}
    faults = {"db-brief": (3, 3), "db-small": (60, 1.3), "db-fall": (60, 0.2), "db-real": (60, 3)}
    run = Run(hosts(faults | {"web": (3, 3)}), events=BY_HOST, rules=[rule])
    assert paged(run) == {"db-real": 610, "web": 600}
    starts = {change["key"]: minute(change, "start") for change in run.changes}
    assert starts == {"db-real": 600, "web": 600}


def test_a_wait_goes_on_through_a_restore():
    events, sections = hosts({"a": (60, 3)}), {"events": BY_HOST, "rules": [{"for": "10m"}]}
    first = Run(events[:605], finish=False, **sections)
    assert paged(Run(events[605:], state=first.driver.to_bytes(), **sections)) == {"a": 610}


def test_the_last_match_wins_setting_by_setting():
    rules = [
        {"for": "5m", "min_size": 10},
        {"keys": ["b", "c"], "for": 0},
        {"keys": "c", "direction": "up"},
        {"fields": "other", "min_size": 1e6},
    ]
    events = hosts(dict.fromkeys("abc", (30, 0.5)))
    model = {"direction": {"query_ms": "down"}, "min_size": {"query_ms": 1_000}}
    assert paged(Run(events, events=BY_HOST, model=model, rules=rules)) == {"a": 605, "b": 600}


def test_a_ceiling_holds_for_anomalies_outages_limits_and_silences():
    faults = {"x-spike": (1, 1.3), "x-outage": (30, 0), "x-limit": (30, 9), "x-silent": (0, 1)}
    events = hosts(faults | {"live": (0, 1)})
    events = [e for e in events if e["host"] != "x-silent" or e["t"] < START + 60 * 600]
    model, rules = {"limits": {"query_ms": {"max": 500}}}, [{"keys": "x-*", "severity": "warning"}]
    run = Run(events, events=BY_HOST, model=model, rules=rules)
    assert {(c["key"], c["severity"]) for c in run.changes} == {(key, "warning") for key in faults}
    assert not run.alerts
    assert all(r["incident"] and r["explanation"] for r in run.results if r["severity"])


def test_a_limit_waits_too():
    sections = {"model": {"limits": {"v": {"max": 5}}}, "rules": [{"for": "3m"}]}
    run = Run(by_minute([1, 9, 9, 1, 9, 9, 9, 9, 9]), events={"time": "t"}, **sections)
    assert [minute(alert) for alert in run.alerts] == [7]


def test_a_field_stands_for_its_windows_measures():
    events = requests(420, slow=lambda at, _: 1 + 4 * (at >= 400))
    sections = {"events": {"key": "service", "time": "t"}, "window": "1m"}
    assert Run(events, **sections).alerts
    assert not Run(events, **sections, rules=[{"fields": "latency", "direction": "down"}]).alerts


def test_peers_and_library_models_obey_rules():
    events = fleet(100, lambda host, _: {3: 4, 4: 0.25}.get(host, 1))
    rules = [{"keys": "h4", "direction": "up"}]
    assert set(paged(Run(events, events=BY_HOST | {"peers": "role"}, rules=rules))) == {"h3"}
    events, model = hosts({"a": (5, 3), "b": (5, 3)}), {"type": "mle.Gaussian"}
    rules = [{"keys": "b", "fields": "query_*", "direction": "down"}]
    assert set(paged(Run(events, events=BY_HOST, model=model, rules=rules))) == {"a"}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"keys": "a"}, "a rule needs"),
        ({"min_size": "half"}, "min_size.*percentage"),
        ({"min_size": -1}, "min_size"),
        ({"for": "soon"}, "for.*duration"),
        ({"for": "5m"}, "needs the events' time"),
        ({"severity": "page"}, "severity"),
        ({"keys": [], "severity": "warning"}, "matches nothing"),
    ],
)
def test_a_wrong_rule_is_named(rule, words):
    with pytest.raises(ConfigError, match=words):
        build_config({"rules": [rule]})


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [("node_*", 2), (["go_?c", "x[1]"], 2), ({"not": "node_*"}, 3), ("*", 4), ([None, "go*"], 2)],
)
def test_where_takes_patterns(wanted, kept):
    events = [{"name": name, "v": 1} for name in ("node_a", "node_b", "go_gc", "x[1]", None)]
    driver = Run([], events={"where": {"name": wanted}}).driver
    assert sum(len(output.results) for output in driver.feed(events)) == kept


def test_a_warning_that_becomes_critical_is_worsened_and_keeps_its_strongest_moment():
    values = np.full(400, 7.0)
    values[300:306] = 30, 30, 30, 35, 30, 30
    run = Run(by_minute(values, 1 / 6), events={"time": "t"})
    steps = [(c["status"], c["severity"], c["alerts"]) for c in run.changes]
    assert steps[:2] == [("opened", "warning", 0), ("worsened", "critical", 1)]
    last, critical = run.changes[-1], [r for r in run.results if r["severity"] == "critical"]
    strongest = max(critical, key=lambda result: result["score"])
    assert (last["status"], last["severity"]) == ("resolved", "critical")
    assert (last["peak"], last["score"]) == (strongest["time"], strongest["score"])
    assert last["message"] == describe(strongest["explanation"][0])


def test_every_figure_lies_outside_the_range_beside_it_and_no_count_is_expected_below_zero():
    rng, hour = generator(), np.arange(80 * 24) % 24
    weather = np.exp(np.convolve(rng.normal(0, 0.04, len(hour) + 47), np.ones(48), "valid"))
    rates = weather * (4 + 400 * np.exp(-((hour - 8) ** 2) / 3))
    rates[70 * 24 : 72 * 24] *= 0.02
    results = Run(by_minute(rng.poisson(rates), 60), events={"time": "t"}).results
    assert min(r["ranges"]["v"][1] for r in results[20:]) == 0
    reasons = [reason for result in results for reason in result["explanation"]]
    ranged = [
        r for r in reasons if r["low"] is not None and r["aspect"] in ("level", "time of day")
    ]
    assert ranged
    for reason in ranged:
        assert reason["low"] >= 0
        assert not reason["low"] <= reason.get("average", reason["value"]) <= reason["high"]


def test_a_lasting_change_is_told_by_its_true_average():
    values = generator().normal(100, 2, 3_100)
    values[3_000:] += 4
    results = Run(by_minute(values, 5), events={"time": "t"}).results
    at, reason = next(
        (at, reason)
        for at in range(3_000, 3_100)
        for reason in results[at]["explanation"]
        if "average" in reason
    )
    weights = (1 - 300 / reason["seconds"]) ** np.arange(at + 1)
    assert reason["average"] == pytest.approx(np.average(values[at::-1], weights=weights))
    assert re.fullmatch(r"v averaged \S+ over \d+ (min|h), usually \S+ to \S+", describe(reason))


def test_a_running_total_is_quoted_as_a_rate():
    steps = generator().poisson(600, 1_000)
    steps[-1] = 1_800
    (change,) = Run(by_minute(steps.cumsum()), events={"time": "t"}).changes
    ends = re.fullmatch(r"v rate 30/s, expected (\S+) to (\S+)/s", change["message"])
    assert 5 < float(ends[1]) < 10 < float(ends[2]) < 15


def test_daily_data_has_no_time_of_day_and_a_constant_zero_no_range():
    values = generator().normal(1_000, 20, 200) * np.where(np.arange(200) % 7 > 4, 0.3, 1)
    values[198] = 300
    events = [event | {"idle": 0.0} for event in by_minute(values, 1_440)]
    run = Run(events, events={"time": "t"})
    assert run.changes[-1]["message"].endswith("on this day")
    assert {tuple(r["ranges"]["idle"]) for r in run.results[20:]} == {(0, 0, 0)}


def level(minutes, seed=0):
    return generator(seed).normal(100, 5, minutes)


def pages(columns, step=1, **sections):
    rows = zip(*columns.values(), strict=True)
    events = [
        {"t": START + 60 * step * at, **dict(zip(columns, map(float, row), strict=True))}
        for at, row in enumerate(rows)
    ]
    run = Run(events, events={"time": "t"}, **sections)
    return [round(minute(alert) / step) for alert in run.alerts]


def test_earlier_spikes_hide_no_outage():
    values = level(3_700)
    values[2_000:3_001:200] *= 20
    values[3_600:3_604] = 0
    assert sum(3_600 <= at < 3_603 for at in pages({"v": values})) == 1


def test_an_outage_pages_within_another_incident():
    values = level(2_400)
    values[2_000] *= 2
    values[2_020:] = 0
    first, second = pages({"v": values})
    assert (first, 2_020 <= second <= 2_022) == (2_000, True)


def test_a_counter_that_stalls_pages_once():
    steps = generator().poisson(600, 1_100)
    steps[1_000:1_060] = 0
    assert pages({"v": steps.cumsum()}) == [1_000]


def test_the_end_of_a_blip_is_no_page():
    up = np.ones(600)
    up[500:502] = 0
    assert pages({"up": up}, step=1 / 4) == []


@pytest.mark.parametrize("factor", [0, 10])
@pytest.mark.parametrize("rule", [{"severity": "warning"}, {"for": "2h"}])
def test_a_field_that_a_rule_holds_back_hides_no_other(factor, rule):
    a, b = level(1_100), level(1_100, 1)
    a[1_000:] *= factor
    b[1_050:1_070] *= 1.5
    assert pages({"a": a, "b": b}, rules=[{"fields": "a"} | rule]) == [1_050]


@pytest.mark.parametrize(("size", "alerts"), [(0.2, 1), (0.6, 0), ("1000%", 1), ("9000%", 0)])
def test_the_least_size_of_a_share_is_in_its_own_units(size, alerts):
    events = requests(420, rate=100, errors=lambda at, _: np.where(at < 400, 0.01, 0.4))
    sections = {"events": {"key": "service", "time": "t"}, "window": "1m"}
    rules = [{"fields": "status", "min_size": size}]
    assert len(Run(events, **sections, rules=rules).alerts) == alerts


def test_the_fifth_repeat_of_a_fault_is_still_an_incident():
    rates, starts = np.full(3_500, 40.0), (1_500, 1_911, 2_350, 2_790, 3_333)
    for start in starts:
        rates[start : start + 30] *= 0.4
    results = Run(by_minute(generator().poisson(rates)), events={"time": "t"}).results
    assert all(any(r["severity"] for r in results[start : start + 30]) for start in starts)
