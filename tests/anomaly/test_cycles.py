"""The cycles and the jobs that a series is found to have, and those that it is not."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from streamgen.anomaly import Detector
from tests.anomaly.streams import DAY, MONDAY, clock, noise, wave
from tests.seeds import generator

pytestmark = pytest.mark.holds(0.85)
HOUR = 3_600


def times(count, minutes=5):
    return clock(count, 60 * minutes)


def check(at, values, quiet, fault, false=1, **settings):
    """From `quiet` on there are few alerts, and from `fault` on some. Return the cycles' words."""
    detector, table = Detector(time="t", **settings), pd.DataFrame({"t": at, "v": values})
    before = detector.score_learn_many(table[:fault])
    found = [str(period) for period in detector.cycles().get("v", ())]
    assert before.alert[quiet:].sum() <= false
    assert 1 <= detector.score_learn_many(table[fault:]).alert.sum() <= 4
    return found


@pytest.mark.parametrize("hours", [3, 7, 11, 36])
def test_a_cycle_of_any_length(hours):
    at = times(16 * DAY)
    values = 40 * wave(at, hours * HOUR) + noise(len(at))
    values[-1] += 12
    words = f"a cycle every {hours} hours"
    assert words in check(at, values, 10 * DAY, len(at) - 1)


def test_a_cycle_of_a_few_events():
    values = np.tile([10, 40, 20], 500) + noise(1_500)
    values[-2] = 20
    assert check(times(1_500), values, 300, 1_498) == ["a cycle every 15 minutes"]


def test_a_machines_rhythm_is_no_whole_number_of_events():
    at = times(5_000, 1 / 6)
    values = 50 + 10 * wave(at, 412.9) * (np.arange(5_000) < 4_950) + noise(5_000)
    assert check(at, values, 1_000, 4_950) == ["a cycle every 6.88 minutes"]


@pytest.mark.parametrize("idle", [0, 5])
@pytest.mark.holds(0.7)
def test_a_machine_that_is_mostly_off_misses_a_turn(idle):
    is_on = (np.arange(2_000) % 47 < 11) & (np.arange(2_000) < 1_974)
    watts = np.where(is_on, 900, idle) * (1 + 0.02 * noise(2_000))
    check(times(2_000), watts, 300, 1_974)


def test_pay_every_third_thursday():
    days = np.arange(3 + 21 * 30 + 2)
    is_payday = (days % 21 == 3) & (days < 21 * 30)
    values = (1_000 + 30 * noise(len(days))) * (1 + is_payday)
    assert any("3 weeks" in own for own in check(times(len(days), 1_440), values, 250, 21 * 30, 2))


def test_a_job_every_five_hours_is_missed():
    steps = np.arange(15 * DAY)
    values = 10 + noise(len(steps)) + 50 * ((steps % 60 < 6) & (steps < 14 * DAY))
    assert check(times(len(steps)), values, 4 * DAY, 14 * DAY) == ["a job every 5 hours"]


def test_a_quiet_august_that_does_not_come():
    dates = pd.to_datetime(at := times(6 * 52, 7 * 1_440), unit="s")
    values = (1_000 + 20 * noise(len(at))) * np.where(
        (dates.month == 8) & (dates.year < 2030), 0.5, 1
    )
    fourth, sixth = (np.flatnonzero(dates > day)[0] for day in ("2028-07", "2030-07"))
    assert check(at, values, fourth, sixth) == ["a job every year"]


@pytest.mark.parametrize("last_start", [None, 200], ids=["absent", "at the wrong time"])
def test_a_job_whose_start_wanders_is_one_job(last_start):
    rng = generator()
    values, starts = rng.poisson(5, 26 * DAY), np.arange(25) * DAY + rng.integers(30, 43, 25)
    for start in [*starts, *([25 * DAY + 36, 25 * DAY + last_start] if last_start else [])]:
        values[start : start + 3] += rng.poisson(300, 3)
    assert check(times(len(values)), values, 10 * DAY, 25 * DAY) == ["a job every day"]


def test_the_cycle_and_the_noise_grow_with_the_level():
    at = times(80 * 24, 60)
    values = 1.02 ** (np.arange(len(at)) / 24) * (1 + 0.6 * wave(at)) * (1 + 0.03 * noise(len(at)))
    values[-11:-7] *= 0.7
    check(at, 500 * values, 20 * 24, len(at) - 11, false=3)


def test_a_nightly_rest_that_stops_coming():
    at = times(17 * DAY)
    is_resting = ((at - MONDAY) % (24 * HOUR) < 5 * HOUR) & (np.arange(len(at)) < 16 * DAY)
    check(at, (50 + 3 * noise(len(at))) * ~is_resting, 7 * DAY, 16 * DAY)


def test_a_nightly_zero_is_not_stuck():
    at = times(14 * 144, 10)
    clouds = np.exp(lfilter([1], [1, -0.9], 0.1 * noise(len(at))))
    table = pd.DataFrame({"t": at, "v": 100 * np.maximum(wave(at), 0).round(6) * clouds})
    results = Detector(time="t").score_learn_many(table)[4 * 144 :]
    assert "v (stuck)" not in results.explanation[results.alert].tolist()


@pytest.mark.parametrize(("old", "new"), [(5, 1), (1, 15)])
def test_a_series_keeps_its_cycle_when_its_pace_and_so_its_noise_change(old, new):
    at = np.append(before := times(10 * 1_440 // old, old), times(2 * 1_440 // new, new) + 864_000)
    sigmas = 2 / np.sqrt(np.where(at > before[-1], new, old))
    values, fault = 50 + 20 * wave(at) + sigmas * noise(len(at)), len(at) - 720 // new
    values[fault : fault + 5] -= 20
    assert check(at, values, len(before) // 2, fault) == ["a cycle every day"]


@pytest.mark.parametrize(
    "make",
    [
        lambda white: white,
        np.cumsum,
        lambda white: lfilter([1], [1, -0.95], white),
        lambda white: white + 30 * (white > 2.6),
        lambda white: np.floor(np.exp(white)),
    ],
    ids=["white", "a random walk", "wandering", "spiky", "counts"],
)
@pytest.mark.holds(0.95)
def test_noise_gains_no_cycle(make):
    detector = Detector(time="t")
    detector.score_learn_many(pd.DataFrame({"t": times(40 * DAY), "v": make(noise(40 * DAY))}))
    assert detector.cycles() == {}


def test_the_first_day_is_a_guess_at_the_second():
    at = times(1_440 + 900, 1)
    counts = generator().poisson(70 + 40 * wave(at, 24 * HOUR))
    counts[-60:] //= 2
    check(at, counts, 0, len(at) - 60)


@pytest.mark.holds(0.75)
def test_collections_that_come_about_as_often_are_no_cycle():
    sizes, used = [], 200.0
    for gain in generator().gamma(9, 3, 8 * DAY):
        sizes.append(used := used + gain if used < 850 else 200.0)
    detector = Detector(time="t")
    detector.score_learn_many(pd.DataFrame({"t": times(len(sizes)), "v": sizes}))
    assert detector.cycles() == {}


def test_a_cycle_that_has_gone_does_not_come_back_at_the_weekend():
    at = times(28 * 24, 60)
    values = 60 + 150 * (1 + wave(at)) * (np.arange(len(at)) < 8 * 24) + 2 * noise(len(at))
    results = Detector(time="t").score_learn_many(pd.DataFrame({"t": at, "v": values}))
    assert not results.alert[15 * 24 :].any()


def test_only_the_cycles_that_a_field_has_take_memory():
    at, sizes = times(10 * DAY), []
    for swing in (0, 20):
        detector = Detector(time="t")
        values = 50 + swing * wave(at) + noise(len(at))
        detector.score_learn_many(pd.DataFrame({"t": at, "v": values}))
        sizes.append(detector.nbytes)
    assert 500 < sizes[1] - sizes[0] < 2_000
