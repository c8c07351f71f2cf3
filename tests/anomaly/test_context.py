"""Holidays, and fields that explain the others."""

import holidays
import numpy as np
import pandas as pd
import pytest

import streamgen
from streamgen import bayes
from streamgen.anomaly import Detector
from streamgen.core.errors import ConfigError
from tests.anomaly.streams import noise, wave
from tests.anomaly.test_cycles import times
from tests.pipeline.streams import Run
from tests.seeds import generator


def visitors(on_holidays):
    """A Bavarian office's first half of 2025 by the hour, and which hours are of holidays."""
    dates = pd.to_datetime(at := times(170 * 24, 60), unit="s")
    is_holiday = np.isin(dates.date, [*holidays.country_holidays("DE", "BY", years=2025)])
    peak = np.where(is_holiday, on_holidays, np.where(dates.day_of_week > 4, 60, 900))
    counts = generator().poisson(40 + peak * np.exp(-(((dates.hour - 13) / 3.5) ** 2)))
    return pd.DataFrame({"t": at, "v": counts}), is_holiday & (dates.month > 1)


@pytest.mark.holds(0.85)
def test_a_holiday_is_like_a_weekend_only_where_it_is_one():
    table, is_holiday = visitors(60)
    known, unknown = (
        Detector(time="t", holidays=name).score_learn_many(table).alert for name in ("de-by", "US")
    )
    assert known[is_holiday].sum() <= 1
    assert unknown[is_holiday].sum() >= 3


@pytest.mark.holds(0.85)
def test_a_holiday_is_like_earlier_ones():
    table, is_holiday = visitors(2_000)
    results = Detector(time="t", holidays="DE-BY").score_learn_many(table)[is_holiday]
    assert results.alert.iloc[:24].any()
    assert not results.alert.iloc[-48:].any()


@pytest.mark.parametrize(
    ("name", "words"),
    [("XX", "no country has the code XX"), ("DE-XX", "its regions are"), ("Germany", "such as US")],
)
def test_an_unknown_place_is_refused(name, words):
    with pytest.raises(ConfigError, match=words):
        Detector(time="t", holidays=name)


def weather(days=40):
    at, rng = times(24 * days, 60), generator()
    heat = np.repeat(rng.normal(18, 4, days), 24) + 3 * wave(at) + rng.normal(0, 0.5, len(at))
    table = pd.DataFrame({"t": at, "heat": heat, "wind": rng.gamma(2, 2, len(at))})
    return table.assign(power=100 + 5 * heat - 2 * table.wind + 3 * noise(len(at), seed=1))


@pytest.mark.holds(0.85)
def test_context_explains_and_is_never_blamed():
    table = weather()
    table.loc[700:747, ["heat", "power"]] += np.array([20, 100])
    table.loc[800, "heat"] = np.nan
    table.loc[900:905, "power"] += 100
    detector = Detector(time="t", context=["heat", "wind"])
    results = detector.score_learn_many(table)
    assert not results.alert[700:820].any()
    assert (results.alert[900], results.explanation[900].split()[0]) == (True, "power")
    assert detector.field_kinds() == {"heat": "context", "wind": "context", "power": "number"}


@pytest.mark.holds(0.9)
def test_what_is_expected_is_near_the_librarys_regression():
    table, library = weather(), bayes.LinearRegression()
    for row in table.to_dict("records"):
        library.learn_one({"heat": row["heat"], "wind": row["wind"]}, row["power"])
    detector = Detector(time="t", context=["heat", "wind"])
    detector.score_learn_many(table)
    for given in {"heat": 10.0, "wind": 9.0}, {"heat": 27.0, "wind": 1.0}:
        (reason,) = detector.explain_one(
            given | {"t": table.t.max() + 3_600, "power": 0}
        ).explanation
        assert reason.expected == pytest.approx(library.predict_one(given), abs=4)


@pytest.mark.holds(0.85)
def test_a_category_may_be_the_context_in_a_pipeline():
    at, is_on = times(50 * 24, 60), np.repeat(np.arange(50) % 9 == 4, 24)
    sales = 200 + 80 * wave(at) + 70 * is_on + 5 * noise(len(at))
    sales[-100:-95] += 70
    table = pd.DataFrame({"t": at, "offer": np.where(is_on, "sale", "none"), "sales": sales})
    run = Run(table.to_dict("records"), events={"time": "t", "context": ["offer"]})
    paged = [row for row, result in enumerate(run.results) if result["alert"] and row > 20 * 24]
    assert len(at) - 100 in paged
    assert len(paged) <= 2


@pytest.mark.parametrize("row", [0, 3, 50, 600])
@pytest.mark.holds(0.85)
def test_a_sensors_error_in_the_context_does_no_harm(row):
    table = weather()
    table.loc[row, "heat"] = -99_999
    table.loc[900, "power"] += 40
    results = Detector(time="t", context=["heat", "wind"]).score_learn_many(table)
    assert results.index[results.alert & (results.index > 300)].tolist() == [900]


def test_both_are_stored():
    table, detector = weather(20), Detector(time="t", holidays="US", context=["heat"])
    detector.score_learn_many(table[:300])
    restored = streamgen.from_bytes(detector.to_bytes())
    assert restored.score_learn_many(table[300:]).equals(detector.score_learn_many(table[300:]))
