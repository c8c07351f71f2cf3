"""The kinds of situation that operators meet, each in several forms and on several seeds."""

import numpy as np
import pandas as pd
import pytest

from tests.anomaly.streams import MONDAY, clock, series, wave
from tests.seeds import generator

MINUTE, HOUR, DAY, WEEK = 60, 3_600, 86_400, 604_800

pytestmark = pytest.mark.holds(0.9)


def span(seconds, step):
    return clock(int(seconds // step), step)


def pages(values, times, is_blip=False):
    """Return a function that counts the alerts in a stretch of time, in seconds from the start.

    What lasts mere seconds in a spiky field is only a warning, so then those are counted.
    """
    results = series(values, times)
    alerted = times[results.severity.notna() if is_blip else results.alert] - times[0]
    return lambda start, stop=np.inf: int(((alerted >= start) & (alerted < stop)).sum())


JOB = ("step", "period", "lasts", "periods", "swing")
JOBS = [
    (5, MINUTE, 5, 600, 0),
    (10, 5 * MINUTE, MINUTE, 300, 0),
    (MINUTE, 15 * MINUTE, MINUTE, 400, 0),
    (MINUTE, 20 * MINUTE, 3 * MINUTE, 500, 15),
    (5 * MINUTE, HOUR, 5 * MINUTE, 240, 15),
    (5 * MINUTE, 6 * HOUR, 10 * MINUTE, 60, 0),
    (5 * MINUTE, DAY, 5 * MINUTE, 21, 0),
    (MINUTE, DAY, 40 * MINUTE, 14, 15),
    (HOUR, WEEK, 2 * HOUR, 15, 15),
]


def with_job(rng, step, period, lasts, periods, swing):
    times = span(periods * period, step)
    runs = (times - MONDAY - period // 3 // lasts * lasts) % period < lasts
    quiet = 100 + swing * wave(times) + rng.normal(size=len(times))
    return times, quiet, runs * rng.normal(40, 2, len(times))


@pytest.mark.parametrize(
    JOB,
    [pytest.param(*job, marks=[pytest.mark.holds(0.4)] * (job[1] == HOUR)) for job in JOBS],
)
def test_a_job_is_ordinary_only_on_its_schedule(step, period, lasts, periods, swing):
    rng = generator()
    times, quiet, job = with_job(rng, step, period, lasts, periods, swing)
    odd = len(times) - period // step // 4
    job[odd] = 40
    count = pages(quiet + job, times, is_blip=step < MINUTE)
    assert count(odd * step / 2, odd * step) <= 2
    assert count(odd * step, (odd + 2) * step) == 1


@pytest.mark.parametrize(JOB, JOBS)
def test_a_job_that_stops_is_missed(step, period, lasts, periods, swing):
    rng = generator()
    times, quiet, job = with_job(rng, step, period, lasts, periods, swing)
    stop = (periods - 2) * period
    assert 1 <= pages(quiet + job * (times < MONDAY + stop), times, lasts < 10)(stop) <= 3


@pytest.mark.parametrize("step", [6 * HOUR, DAY])
@pytest.mark.parametrize("day", ["is_month_start", "is_month_end"])
def test_a_busy_day_each_month(step, day):
    rng = generator()
    times = span(1100 * DAY, step)
    dates = pd.to_datetime(times, unit="s")
    values = rng.normal(500, 10, len(times)) + 400 * getattr(dates, day)
    odd = np.flatnonzero(dates.day == 12)[-1]
    values[odd] += 400
    count = pages(values, times)
    assert count(365 * DAY, odd * step) <= 4
    assert count(odd * step, (odd + 1) * step) == 1


@pytest.mark.parametrize("step", [10 * MINUTE, 30 * MINUTE, HOUR])
def test_weekends_are_learned_and_a_holiday_is_one_incident(step):
    rng = generator()
    times = span(53 * DAY, step)
    day = (times - MONDAY) // DAY
    busy = np.where((day % 7 > 4) | (day == 36) | (day == 51), 0.25, 1)
    count = pages(rng.poisson(200 + 400 * busy * (1 + wave(times)) ** 2), times)
    assert 1 <= count(36 * DAY, 37 * DAY) <= 3
    assert count(37 * DAY, 51 * DAY) <= 2
    assert 1 <= count(51 * DAY, 52 * DAY) <= 3


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney"])
def test_times_with_offsets_keep_their_cycle_across_daylight_saving(zone):
    rng = generator()
    moments = pd.date_range("2025-02-10", "2025-04-14", freq="10min", tz=zone)
    values = np.where((moments.hour >= 7) & (moments.hour < 21), 90, 10)
    values = values + rng.normal(size=len(moments))
    results = series(values, [moment.isoformat() for moment in moments])
    assert results.anomalous[moments >= "2025-03-01"].sum() <= 5


@pytest.mark.parametrize("bright", [(6, 20), pytest.param((9, 17), marks=pytest.mark.holds(0.45))])
def test_the_spread_follows_the_day(bright):
    rng = generator()
    times = span(14 * DAY, 5 * MINUTE)
    hour = (times - MONDAY) % DAY / HOUR
    samples = np.where((hour >= bright[0]) & (hour < bright[1]), 1_000, 3)
    values = rng.gamma(samples, 80 / samples)
    start = 13 * DAY + 12 * HOUR
    values[(times >= MONDAY + start) & (times < MONDAY + start + HOUR)] *= 1.5
    count = pages(values, times)
    assert count(5 * DAY, start) <= 2
    assert count(start, start + HOUR) >= 1


@pytest.mark.parametrize(("step", "life", "factor"), [(MINUTE, 300, 4), (5 * MINUTE, 900, 0.2)])
def test_a_counter_may_restart_but_not_change_its_rate(step, life, factor):
    rng = generator()
    rises = rng.poisson(200, 6_000).astype(float)
    rises[-30:] = np.round(factor * rises[-30:])
    lives = np.split(rises, np.sort(rng.choice(np.arange(50, 5_900), 6_000 // life, False)))
    count = pages(np.concatenate([part.cumsum() for part in lives]), clock(6_000, step))
    assert count(1_000 * step, 5_970 * step) <= 2
    assert 1 <= count(5_970 * step) <= 2


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_rare_counts(rate):
    rng = generator()
    values = rng.poisson(rate, 6_000)
    values[5_000], values[-60:] = 12, rng.poisson(1.2, 60)
    results = series(values)
    assert results.alert[:5_000].sum() <= 3
    assert results.alert[5_000]
    assert results.alert[-60:].any()


@pytest.mark.parametrize("codes", [(200, 404, 500), (0, 1, 137)])
@pytest.mark.holds(0.85)
def test_status_codes_are_ordinary_until_errors_come_thick(codes):
    rng = generator()
    values = np.r_[rng.choice(codes, 6_000, p=[0.94, 0.05, 0.01]), rng.choice(codes, 80)]
    results = series(values, clock(len(values), MINUTE))
    assert results.alert[1_500:6_000].sum() <= 2
    assert results.alert[6_000:].any()


def machine(rng, n, levels, stays):
    states = np.concatenate([[k % len(levels)] * rng.integers(*stays) for k in range(n)])[:n]
    return np.array(levels)[states] * rng.normal(1, 0.02, n)


MACHINES = pytest.mark.parametrize("levels", [(3, 700), (10, 200, 1_500)])


@MACHINES
def test_a_machine_may_switch_but_not_stay(levels):
    rng = generator()
    values = np.r_[machine(rng, 3_000, levels, (5, 15)), machine(rng, 200, levels[-1:], (1, 2))]
    results = series(values)
    assert results.alert[400:3_000].sum() <= 2
    assert 1 <= results.alert[3_000:].sum() <= 3


@MACHINES
def test_a_machine_that_starts_to_flap(levels):
    rng = generator()
    values = np.r_[machine(rng, 3_000, levels, (8, 20)), machine(rng, 288, levels, (1, 4))]
    assert 1 <= series(values).alert[3_000:].sum() <= 3


def test_a_level_between_a_machines_two_states():
    rng = generator()
    values = machine(rng, 3_000, (3, 700), (5, 15))
    values[-1] = 400
    assert series(values).alert.iloc[-1]


def test_a_pump_that_runs_on_some_days_only():
    rng = generator()
    values = rng.normal(2, 0.1, (150, 48))
    for day in np.flatnonzero(rng.random(150) < 0.25):
        start, length = rng.integers(0, 36), rng.integers(3, 11)
        values[day, start : start + length] = rng.normal(800, 40, length)
    assert pages(values.ravel(), span(150 * DAY, 30 * MINUTE))(60 * DAY) <= 4


@pytest.mark.parametrize("sigmas_a_day", [5, -8])
@pytest.mark.parametrize("step", [MINUTE, 15 * MINUTE])
def test_a_slow_leak(sigmas_a_day, step):
    rng = generator()
    times = span(12 * DAY, step)
    leaked = np.maximum((times - MONDAY) / DAY - 9, 0) * sigmas_a_day
    count = pages(400 + leaked + rng.normal(size=len(times)), times)
    assert count(0, 9 * DAY) <= 2
    assert count(9 * DAY, 10 * DAY) >= 1
    assert count(9 * DAY) <= 5


@pytest.mark.parametrize(("sign", "step"), [(1, 20), (-1, 40)])
@pytest.mark.holds(0.75)
def test_a_sawtooth_whose_floor_climbs(sign, step):
    rng = generator()
    used, values = 200.0, []
    for i in range(3_600):
        used += rng.gamma(6, step / 6)
        if used > 1_000:
            used = 200 + 1.1 * max(i - 3_000, 0) + rng.normal(0, 8)
        values.append(used)
    results = series(2_000 + sign * np.array(values))
    assert results.alert[400:3_000].sum() <= 2
    assert 1 <= results.alert[3_000:].sum() <= 8


@pytest.mark.parametrize("step", [0.01, HOUR, DAY, WEEK])
def test_a_gross_outlier_alerts_after_a_few_dozen_events(step):
    rng = generator()
    values = rng.normal(50, 1, 70)
    values[-1] = 0 if step > 1 else 1_000
    results = series(values, clock(70, step))
    assert not results.warming_up[60:].any()
    assert results.alert.iloc[-1]


@pytest.mark.parametrize("absent", [7 * HOUR, 9.3 * DAY])
def test_a_gap_is_no_anomaly(absent):
    rng = generator()
    times = clock(4_000) + absent // 300 * 300 * (np.arange(4_000) >= 3_000)
    values = 50 + 20 * wave(times) + rng.normal(size=4_000)
    values[3_100] += 15
    results = series(values, times)
    assert not results.alert[3_000:3_100].any()
    assert results.alert[3_100]


@pytest.mark.parametrize("length", [5, 60, 200, 1_000])
@pytest.mark.parametrize("garbage", ["sentinel", "zero", "wild"])
def test_garbage_never_blinds(length, garbage):
    rng = generator()
    values = rng.normal(21, 0.3, 2_200 + length)
    bad = {"sentinel": 65_535, "zero": 0, "wild": 1e6 * rng.random(length)}
    values[2_000 : 2_000 + length], values[-1] = bad[garbage], 27
    results = series(values, clock(len(values), 2 * MINUTE))
    assert results.alert[2_000]
    assert not results.alert[2_000 + length : -1].any()
    assert results.alert.iloc[-1]


@pytest.mark.parametrize("later", [150, 500, 1_500])
def test_an_old_incident_never_blinds(later):
    rng = generator()
    values = 80 * rng.lognormal(0, 0.15, 600 + later)
    values[400:440] *= 4
    values[-20:] *= 50
    results = series(values, clock(len(values), MINUTE))
    assert results.alert.iloc[-20]
    assert (results.p_value[150:] < 1).mean() > 0.9


@pytest.mark.parametrize("factor", [1e-3, 1e3, 60])
def test_a_change_of_unit_is_one_incident(factor):
    rng = generator()
    times = span(14 * DAY, 5 * MINUTE)
    values = 60 + 25 * wave(times) + rng.normal(size=len(times))
    values[12 * 288] += 25
    values[10 * 288 + 50 :] *= factor
    count = pages(values, times)
    assert 1 <= count(10 * DAY, 12 * DAY) <= 2
    assert count(12 * DAY, 12 * DAY + 300) == 1


@pytest.mark.parametrize(
    ("step", "lasts"), [(1, 20 * MINUTE), (MINUTE, 5 * HOUR), (HOUR, 12 * HOUR)]
)
@pytest.mark.parametrize("factor", [3, 0.2])
def test_a_fault_is_anomalous_while_it_lasts_and_its_end_is_no_alert(step, lasts, factor):
    rng = generator()
    end = 2_500 + lasts // step
    values = 80 * rng.lognormal(0, 0.1, end + 300)
    values[2_500:end] *= factor
    results = series(values, clock(len(values), step))
    assert results.anomalous[2_500:end].mean() > 0.9
    assert results.alert[2_500:end].sum() == 1
    assert not results.alert[end : end + 50].any()
    assert results.anomalous[end + 2 :].sum() <= 3


def test_a_return_from_a_change_that_became_normal_is_no_alert():
    rng = generator()
    values = rng.normal(50, 2, 4_000)
    values[3_000:3_400] += 40
    results = series(values)
    assert not results.anomalous[3_150:3_400].any()
    assert not results.alert[3_400:3_500].any()


@pytest.mark.parametrize("step", [MINUTE, HOUR, DAY])
def test_a_gross_incident_pages_the_second_and_the_third_time(step):
    rng = generator()
    values, starts = rng.poisson(60, 1_200), [500, 700, 1_000]
    for start in starts:
        values[start : start + 3] *= 20
    assert series(values, clock(1_200, step)).alert[starts].all()


@pytest.mark.parametrize("step", [0.01, 1])
def test_a_fast_stream_pages_no_more_than_a_slow_one(step):
    rng = generator()
    times = MONDAY + rng.exponential(step, 100_000).cumsum()
    assert series(rng.gamma(2, 20, 100_000), times).alert.sum() <= 1


@pytest.mark.parametrize("step", [30, 5 * MINUTE, HOUR])
def test_an_incident_is_found_at_any_rate_of_sampling(step):
    rng = generator()
    times = span(10 * DAY, step)
    values = 100 + 30 * wave(times) + 2 * rng.normal(size=len(times))
    start = 9 * DAY + 10 * HOUR
    values[(times >= MONDAY + start) & (times < MONDAY + start + 3 * HOUR)] -= 30
    count = pages(values, times)
    assert count(4 * DAY, start) <= 1
    assert count(start, start + HOUR) == count(start) == 1


@pytest.mark.parametrize("skew", [0.3, 0.7])
def test_skewed_noise_sets_records_unremarked_and_a_gross_value_still_pages(skew):
    rng = generator()
    times, false_alerts = span(WEEK, MINUTE), 0
    for _ in range(8):
        values = rng.lognormal(3, skew, len(times))
        values[-1] = np.exp(3 + 8 * skew)
        alerts = series(values, times).alert
        false_alerts += alerts[500:-1].sum()
        assert alerts.iloc[-1]
    assert false_alerts <= 6  # about two are usual, of some forty records
