"""What the default detector finds, and leaves alone, in time series."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.anomaly.streams import DAY, MONDAY, STEP, alerts, clock, noise, series, wave
from tests.seeds import generator

pytestmark = pytest.mark.holds(0.9)


def found(results, start, within=1, aspect="", false=1):
    """Check that a fault at `start` alerts in time, and that the time before it was quiet."""
    assert results.alert[:start].sum() <= false, alerts(results)
    hits = [at for at in alerts(results) if start <= at < start + within]
    assert hits, alerts(results)
    assert aspect in results.explanation[hits[0]]


@pytest.mark.parametrize("size", [6, -10, 1e5])
def test_a_level_shift_is_one_incident_and_then_normal(size):
    values = noise(5000)
    values[2000:] += size
    values[4000] += 8
    results = series(values)
    found(results, 2000, within=3)
    assert results.alert[2000:4000].sum() <= 2
    assert results.anomalous[2200:4000].sum() <= 3
    assert results.anomalous[4000]
    assert results.alert[4000] == (size < 1e5)  # 8 on a level of 100,000 is a trifle


@pytest.mark.holds(0.8)
def test_a_lasting_shift_in_a_young_series():
    found(series(noise(240) + 5.0 * (np.arange(240) >= 200)), 200, within=40, false=0)


@pytest.mark.holds(0.85)
def test_a_small_lasting_shift():
    values = noise(3300)
    values[3000:] += 1.5
    found(series(values), 3000, within=50)


@pytest.mark.parametrize(
    "background",
    [
        pytest.param(lambda: 0.5 * np.arange(4000), id="trend"),
        pytest.param(lambda: noise(4000, seed=1).cumsum(), id="random walk"),
        pytest.param(lambda: lfilter([1], [1, -0.95], noise(4000, seed=2)), id="wandering"),
        pytest.param(lambda: 40 * wave(clock(4000)), id="daily cycle"),
        pytest.param(
            lambda: 40 * wave(clock(4000), 7 * 3600),
            id="another cycle",
            marks=pytest.mark.holds(0.7),
        ),
        pytest.param(lambda: 30 * wave(clock(4000)) + 0.05 * np.arange(4000), id="cycle and trend"),
    ],
)
def test_a_spike_within_the_range_of_a_moving_series(background):
    values = background() + noise(4000)
    values[3800] += 25
    found(series(values), 3800, false=2)


@pytest.mark.parametrize(("rate", "within"), [(0, 12), (400, 1)])
def test_a_running_total_is_judged_by_its_rate(rate, within):
    steps = generator().poisson(100, 3100)
    steps[3000:] = rate
    found(series(steps.cumsum()), 3000, within)


def test_a_running_total_with_irregular_readings():
    gaps = generator().uniform(30, 600, 3000)
    amounts = gaps * (5 + 0.2 * noise(3000))
    amounts[2800] *= 2
    found(series(amounts.cumsum(), MONDAY + gaps.cumsum()), 2800)


def test_a_total_may_restart():
    steps = generator().poisson(100, (2, 2000))
    assert not series(steps.cumsum(axis=1).ravel()).anomalous[1900:2100].any()


@pytest.mark.parametrize(
    ("factor", "within"), [pytest.param(2.5, 40, marks=pytest.mark.holds(0.35)), (0.1, 100)]
)
def test_a_change_of_volatility(factor, within):
    values = noise(5000)
    values[3000:] *= factor
    results = series(values)
    found(results, 3000, within)
    assert results.alert[3000:].sum() <= 3


@pytest.mark.parametrize("decimals", [6, 0])
@pytest.mark.holds(0.8)
def test_a_frozen_sensor(decimals):
    values = (20 + noise(3400)).round(decimals)
    values[3000:] = 20
    results = series(values)
    found(results, 3000, within=50, aspect="stuck")
    assert results.alert[3000:].sum() == 1


@pytest.mark.holds(0.8)
def test_a_setpoint_that_rests_for_hours_is_learned_and_is_not_frozen():
    rng = generator()
    values = np.repeat(rng.choice([18.0, 20.0, 21.0, 22.0], 150), rng.integers(10, 80, 150))
    results = series(values)
    assert not results.explanation[results.alert].loc[1500:].str.contains("stuck").any()
    assert results.alert[14 * DAY :].sum() <= 1


def test_an_ordinary_value_at_the_wrong_hour():
    times = clock(10 * DAY)
    values = 50 + 20 * wave(times) + noise(10 * DAY)
    values[9 * DAY + 144] = 31
    found(series(values), 9 * DAY + 144, aspect="time of day")


@pytest.mark.parametrize("step", [STEP, 3600])
def test_weekends_become_normal_and_a_dead_weekday_does_not(step):
    day = 86_400 // step
    times = clock(45 * day, step)
    busy = ((times - MONDAY) // 86_400 % 7 < 5) & (np.arange(len(times)) < 44 * day)
    values = 50 + np.where(busy, 20, 2) * (1 + wave(times)) + noise(len(times))
    results = series(values, times)
    assert results.alert[16 * day : 44 * day].sum() <= 1, alerts(results)
    assert results.alert[44 * day : 44 * day + day // 2].any()


def test_office_hours_follow_daylight_saving():
    moments = pd.date_range("2025-03-03", "2025-04-06", freq="5min", tz="Europe/Paris")
    values = np.where((moments.hour >= 9) & (moments.hour < 17), 80, 20) + noise(len(moments))
    after = moments >= "2025-03-29"
    assert series(values, moments, timezone="Europe/Paris").alert[after].sum() == 0
    in_utc = moments.tz_convert("UTC")
    assert series(values, in_utc, timezone="Europe/Paris").alert[after].sum() == 0
    assert series(values, in_utc).alert[after].sum() > 0


@pytest.mark.parametrize("length", [1, 3, 9, 12, 24])
def test_a_nightly_job_becomes_normal_at_its_own_hour_only(length):
    values = noise(21 * DAY)
    for night in range(21):
        values[night * DAY + 24 : night * DAY + 24 + length] += 30
    values[20 * DAY + 170] += 30
    assert [at for at in alerts(series(values)) if at > 6 * DAY] == [20 * DAY + 170]


def test_noise_that_grows_with_the_daily_load():
    load = 205 + 200 * wave(clock(14 * DAY))
    values = generator().poisson(load).astype(float)
    values[13 * DAY + 2] += 45
    found(series(values), 13 * DAY + 2, false=2)


def test_irregular_spacing_and_long_gaps():
    gaps = generator().exponential(STEP, 5000)
    gaps[[2000, 3000, 4000]] = 9 * 3600, 2.5 * 86_400, 30.3 * 86_400
    times = MONDAY + gaps.cumsum()
    values = 20 * wave(times) + noise(5000, seed=1)
    values[4800] += 15
    found(series(values, times), 4800, false=2)


def test_a_random_walk_may_go_far_during_a_gap():
    gaps = np.full(3000, 60.0)
    gaps[[1500, 2000, 2500]] = 60 * 200
    values = (np.sqrt(gaps) * noise(3000)).cumsum()
    assert series(values, MONDAY + gaps.cumsum()).alert.sum() <= 1


@pytest.mark.parametrize("wrong", [0.0, 4e9, np.nan, MONDAY + 1400 * STEP])
def test_a_wrong_clock_harms_nothing(wrong):
    times = clock(3000)
    values = np.c_[20 * wave(times) + noise(3000), 0.3 * np.arange(3000) + noise(3000, seed=1)]
    values[2100, 0] += 15
    times[2000] = wrong
    results = series(values, times)
    assert results.anomalous[2000 + (wrong == wrong) : 2100].sum() == 0
    assert results.alert[2100]


def test_a_late_event_is_judged_at_its_own_time():
    times = clock(3000)
    values = 20 * wave(times) + noise(3000)
    order = [*range(2000), *range(2001, 2100), 2000, *range(2100, 3000)]
    assert series(values[order], times[order]).anomalous[1900:2200].sum() == 0


@pytest.mark.holds(0.5)
def test_a_slow_fault_spread_over_several_sensors():
    values = noise(4400, 12)
    values[4000:] += 0.5
    found(series(values), 4000, within=100)


def test_a_sensor_that_drifts_from_its_fellows():
    shared = lfilter([1], [1, -0.99], noise(4400, seed=1))
    values = shared[:, None] + 0.3 * noise(4400, 4)
    values[4000:, 2] += np.linspace(0, 2, 400)
    found(series(values), 4000, within=250, aspect="f2 (relation)")


def test_a_short_burst_does_not_poison():
    values = noise(5000)
    values[2000:2020] += 12
    values[3500:3520] += 12
    assert {2000, 3500} <= set(alerts(series(values)))


def test_a_much_worse_event_alerts_again():
    values = noise(1100)
    values[[1000, 1003, 1020]] = 8, -8, 1e4
    assert alerts(series(values)) == [1000, 1020]


def test_direction_hides_dips_and_the_recovery_from_them():
    values = noise(3000)
    values[1000:1020] -= 15
    values[2000] += 15
    assert alerts(series(values)) == [1000, 2000]
    results = series(values, direction={"f0": "up"})
    assert np.flatnonzero(results.anomalous).tolist() == [2000]
    assert (results.anomalous == (results.p_value < results.threshold)).all()


def test_minimum_size_hides_small_departures_of_that_field_only():
    values = 0.01 * noise(3000, 2)
    values[1000, 0], values[1500, 1], values[2000, 0] = 0.5, 0.5, 5
    plain, sized = series(values), series(values, min_size={"f0": 1})
    assert alerts(plain) == [1000, 1500, 2000]
    assert alerts(sized) == [1500, 2000]
    assert sized.log_likelihood.equals(plain.log_likelihood)


def test_direction_hides_the_return_from_a_dip_that_became_normal():
    values = noise(4000)
    values[2000:2100] -= 50
    values[3000] = 12
    assert alerts(series(values, direction={"f0": "up"})) == [3000]


def test_a_fault_in_another_field_alerts_during_an_incident():
    values = noise(1100, 2)
    values[1000:1015, 0] += 30
    values[1010, 1] += 30
    assert alerts(series(values)) == [1000, 1010]


@pytest.mark.parametrize("blip", [6.0, 5.0 + 1e-15])
def test_a_constant_is_normal_again_after_a_blip(blip):
    values = np.full(2000, 5.0)
    values[1000] = blip
    assert np.flatnonzero(series(values).anomalous[:1001]).tolist() == [1000] * (blip == 6)
    assert not series(values).anomalous[1002:].any()


def test_a_day_at_night_level_with_frequent_events():
    day = 1440
    times = clock(6 * day, 60)
    values = 20 * np.where(np.arange(6 * day) < 5 * day, wave(times), -1) + noise(6 * day)
    found(series(values, times), 5 * day, within=day // 3, aspect="time of day", false=2)


def test_a_trend_is_not_taken_for_a_weekly_cycle():
    results = series(0.01 * np.arange(20_000) + noise(20_000))
    assert not results.explanation.str.contains("time of day").any()
    assert (results.p_value <= 0.001).mean() < 0.002


def test_totals_and_serial_numbers_are_quiet_when_events_come_at_random():
    rng = generator()
    gaps = rng.exponential(60, 5000)
    values = np.c_[rng.poisson(0.2 * gaps).cumsum(), rng.integers(1, 50, 5000).cumsum()]
    assert series(values, MONDAY + gaps.cumsum()).alert.sum() <= 1


def test_every_later_event_has_a_likelihood():
    times, garbled = clock(4000), noise(4000)
    times[2000] = 4e9
    garbled[1000:1400] *= 1e9
    assert np.isfinite(series(garbled, times).log_likelihood[2:]).all()
    # A total has no rate at a wrong time, nor just after it has turned out to be one.
    totals = series(np.abs(noise(4000)).cumsum(), times).log_likelihood[20:]
    assert totals.index[totals.isna()].tolist() == [2000]


def test_a_weekday_job_is_known_after_its_second_monday():
    values = noise(20 * DAY)
    for day in (day for day in range(20) if day % 7 < 5):
        values[day * DAY + 200] += 30
    assert {0, 1} <= {at // DAY for at in alerts(series(values))} <= set(range(8))


def test_a_long_job_that_has_been_learned_is_missed_when_it_does_not_run():
    values = noise(20 * DAY)
    for night in range(19):
        values[night * DAY + 24 : night * DAY + 48] += 30
    found(series(values), 19 * DAY + 24, aspect="time of day", false=2)


@pytest.mark.parametrize("length", [40, 400])
def test_a_spell_of_garbage_is_soon_forgotten(length):
    values = noise(4000)
    values[3000 : 3000 + length] *= 1e6
    values[3400 + length] = 12
    assert series(values).alert[3400 + length]


@pytest.mark.parametrize("constant", [0.0, 5.0])
def test_a_constant_beside_other_fields_is_anomalous_only_while_it_is_away(constant):
    values = np.c_[noise(900, 2), np.full(900, constant)]
    values[350, 2] += 1
    assert np.flatnonzero(series(values).anomalous).tolist() == [350]


@pytest.mark.parametrize("reading", [0, 650])
def test_a_brief_job_does_not_excuse_a_long_or_opposite_fault(reading):
    minutes = np.arange(11 * 1440)
    values = 100 + 2 * noise(len(minutes)) + 300 * (minutes % 1440 == 120)
    start = 10 * 1440 + 105
    values[start : start + 45] = reading
    found(series(values, clock(len(minutes), 60)), start, within=10, false=6)


@pytest.mark.holds(0.6)
def test_a_job_of_varying_length_comes_to_alert_seldom():
    day, step = np.divmod(np.arange(70 * DAY), DAY)
    ends = generator(1).integers(36, 60, 70)[day]
    values = noise(len(day)) + 80 * ((step >= 24) & (step < ends))
    assert series(values).alert[28 * DAY :].sum() <= 12


@pytest.mark.holds(0.75)
def test_monday_is_no_surprise_after_a_long_quiet_weekend():
    day, minute = np.divmod(np.arange(56 * 1440), 1440)
    working = (minute >= 480) & (minute < 1080) & (day % 7 < 5)
    values = np.where(working, 100 + 5 * noise(len(day)), 2 * noise(len(day)))
    results = series(values, clock(len(day), 60))
    assert not results.alert[(day >= 21) & (day % 7 == 0)].any()


@pytest.mark.parametrize("hours", [2, 6, 24, 168])
def test_a_shift_in_slow_events_is_not_taken_for_a_habit(hours):
    values = noise(1000)
    values[400:] += 40
    values[-1] += 9
    assert series(values, clock(1000, 3600 * hours)).anomalous.iloc[-1]


def test_daily_outliers_do_not_excuse_one_another():
    values = noise(500)
    values[[400, 403, 406, 409, 412]] += 20
    assert series(values, clock(500, 86_400)).anomalous[[400, 403, 406, 409, 412]].all()


@pytest.mark.holds(0.5)
def test_a_weekly_cycle_once_learned_hides_no_small_shift():
    times = clock(40 * DAY)
    values = 20 * (1 + wave(times)) * (np.arange(40 * DAY) // DAY % 7 < 5) + noise(40 * DAY)
    values[38 * DAY :] += 3
    results = series(values)
    assert results.alert[21 * DAY : 38 * DAY].sum() <= 1
    found(results, 38 * DAY, within=40, false=6)
