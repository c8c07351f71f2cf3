"""Peers are compared at the same moment, and at the same age."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.pipeline.streams import START, Run, minute
from tests.seeds import generator

PEERS = {"key": "unit", "time": "t", "peers": True}
DAY = 1_440


def events_of(table, step=1, jitter=0.0):
    """A row for each moment and a column for each unit, with NaN while that is absent."""
    times = START + 60.0 * step * (np.arange(len(table))[:, None] + jitter)
    events = [
        {"t": time, "unit": f"u{unit}", "v": value}
        for row, own in zip(
            table.tolist(), np.broadcast_to(times, table.shape).tolist(), strict=True
        )
        for unit, (value, time) in enumerate(zip(row, own, strict=True))
        if value == value
    ]
    return sorted(events, key=lambda event: event["t"])


def alerts_in(table, step=1, jitter=0.0, since=0):
    run = Run(events_of(table, step, jitter), events=PEERS)
    return [(own["key"], minute(own)) for own in run.alerts if minute(own) >= since]


def turbines(steps, units=10):
    """Their power follows one gusty wind, and each has a size and a little noise of its own."""
    rng = generator()
    wind = np.exp(lfilter([1.0], [1.0, -0.9], rng.normal(0, 0.15, steps)))
    return 500 * wind[:, None] * rng.normal(1, 0.1, units) * rng.normal(1, 0.02, (steps, units))


def panels(days, units=12):
    rng, hours = generator(), np.arange(96 * days) / 4
    clouds = 0.2 + 0.8 / (1 + np.exp(lfilter([1.0], [1.0, -0.95], rng.normal(0, 0.4, len(hours)))))
    sun = 300 * np.maximum(-np.cos(2 * np.pi * hours / 24), 0) * clouds
    return (
        sun[:, None] * rng.normal(1, 0.03, units) * rng.normal(1, 0.02, (len(sun), units))
    ).round(1)


def sharing(minutes):
    """From four to nine hosts share a load evenly. Their number changes about every three hours."""
    rng, table, hosts = generator(), np.full((minutes, 9), np.nan), 6
    for at in range(minutes):
        hosts = np.clip(hosts + rng.choice([-2, -1, 1, 2]) * (at % 170 == 169), 4, 9)
        table[at, :hosts] = 6_000 / hosts * rng.normal(1, 0.02, hosts)
    return table


@pytest.mark.holds(0.75)
def test_clouds_are_quiet_and_a_weak_panel_is_not():
    watts = panels(16)
    watts[15 * 96 :, 5] *= 0.5
    alerts = alerts_in(watts, step=15, since=7 * DAY)
    weak = [at for unit, at in alerts if unit == "u5" and at > 15 * DAY]
    assert 1 <= len(weak) <= 2
    assert len(alerts) - len(weak) <= 2


@pytest.mark.parametrize("unit", [0, 7], ids=["first to report", "later"])
@pytest.mark.parametrize("units", [10, 40], ids=["in order", "many, in any order"])
@pytest.mark.holds(0.8)
def test_a_loss_that_the_wind_would_hide_pages_once_and_quotes_the_peers(unit, units):
    power = turbines(500, units)
    power[450:, unit] *= 0.8
    jitter = generator(1).random(power.shape) * 0.01 * (units > 10)
    run = Run(events_of(power, 10, jitter), events=PEERS)
    alerts = [own for own in run.alerts if minute(own) > 4_000]
    assert len(alerts) == 1
    (alert,) = alerts
    (reason,) = alert["explanation"]
    assert (alert["key"], reason["aspect"]) == (f"u{unit}", "peers")
    assert 4_500 < minute(alert) < 4_530
    assert reason["average"] < reason["low"] < reason["expected"] < reason["high"]


@pytest.mark.parametrize("unit", [0, 7], ids=["first to report", "later"])
@pytest.mark.holds(0.8)
def test_one_members_spike_is_not_taken_for_the_weather(unit):
    power = turbines(500)
    power[450, unit] *= 20
    ((key, at),) = alerts_in(power, since=300)
    assert (key, at) in [(f"u{unit}", 450), (f"u{unit}", 451)]


@pytest.mark.holds(0.8)
def test_a_member_that_seldom_reports_gets_no_endless_grace():
    power = turbines(500)
    power[450:, 1] *= 20
    power[np.arange(500) % 3 > 0, 1] = np.nan
    assert ("u1", 450) in alerts_in(power, since=450)


@pytest.mark.holds(0.8)
def test_the_first_to_report_do_not_speak_for_a_large_group():
    power = turbines(260, units=90)
    power[250:, :20] *= 0.5
    paged = {int(unit[1:]) for unit, _ in alerts_in(power, since=250)}
    assert paged >= set(range(20))
    assert len(paged) < 30


def test_extreme_values_stop_nothing():
    power = turbines(120)
    power[3], power[60], power[61], power[70:90:2] = 5e-324, 1e308, 1e-320, -1e308
    assert len(Run(events_of(power), events=PEERS).results) == power.size


@pytest.mark.holds(0.9)
def test_context_is_not_compared_with_peers():
    events = [event | {"heat": 20.0 + at % 3} for at, event in enumerate(events_of(turbines(60)))]
    events[-1]["heat"] = 500.0
    assert not Run(events, events=PEERS | {"context": ["heat"]}).results[-1]["anomalous"]


@pytest.mark.parametrize("factor", [0.0, 30.0])
@pytest.mark.holds(0.8)
def test_a_change_beyond_any_weather_is_one_group_of_incidents(factor):
    power = turbines(520)
    power[500:] *= factor
    changes = Run(events_of(power), events=PEERS).changes
    paged = [
        own for own in changes if own["severity"] == "critical" and minute(own, "start") >= 500
    ]
    assert len({own["key"] for own in paged}) == 10
    assert len({own["group"] for own in paged}) <= 2


@pytest.mark.holds(0.8)
def test_hosts_that_share_a_load_are_quiet_as_they_come_and_go():
    loads = sharing(3 * DAY)
    assert len(alerts_in(loads, since=DAY)) <= 2


@pytest.mark.parametrize("hosts", [slice(1, 2), slice(None)], ids=["one", "all"])
@pytest.mark.holds(0.8)
def test_more_load_than_sharing_explains_pages(hosts):
    loads, onset = sharing(2 * DAY), 2 * DAY - 60
    loads[onset:, hosts] *= 3
    assert "u1" in {unit for unit, at in alerts_in(loads, since=onset) if at <= onset + 2}


def rollouts(count, is_hot):
    """Eight pods are replaced every two hours, one a minute."""
    rng, table = generator(), np.full((120 * count + 8, 8 * count), np.nan)
    for pod in range(8 * count):
        ages, born = np.arange(120), 120 * (pod // 8) + pod % 8
        table[born + ages, pod] = np.where(is_hot(pod, ages), 90, 15) * rng.lognormal(0, 0.1, 120)
    return table[: 120 * count]


@pytest.mark.holds(0.8)
def test_pods_that_all_start_hot_are_quiet_and_one_that_stays_hot_is_not():
    cpu = rollouts(9, lambda pod, ages: (ages < 3 + pod % 3) | (pod == 66))
    alerts = alerts_in(cpu, since=5 * 120)
    assert [unit for unit, _ in alerts].count("u66") == 1
    assert len(alerts) <= 3


@pytest.mark.parametrize("since", [0, 20])
@pytest.mark.holds(0.8)
def test_a_fault_that_many_pods_have_at_one_age_is_no_habit(since):
    cpu = rollouts(8, lambda pod, ages: (ages >= since) & (pod >= 32) & (pod % 4 == 0))
    assert {unit for unit, _ in alerts_in(cpu)} >= {f"u{pod}" for pod in range(32, 64, 4)}


@pytest.mark.holds(0.8)
def test_a_pod_need_not_start_hot():
    cpu = rollouts(8, lambda pod, ages: (ages < 3) & (pod < 56))
    assert len(alerts_in(cpu, since=7 * 120)) == 0


@pytest.mark.parametrize(
    "table", [lambda: turbines(400), lambda: sharing(800), lambda: rollouts(4, lambda _, a: a < 3)]
)
def test_results_are_the_same_in_any_batches_and_after_a_restore(table):
    events = events_of(table())
    events[-40]["v"] *= 3
    cut = len(events) - 333
    first = Run(events[:cut], batch=37, finish=False, events=PEERS)
    rest = Run(events[cut:], batch=1, state=first.driver.to_bytes(), events=PEERS)
    assert first.results + rest.results == Run(events, events=PEERS).results
