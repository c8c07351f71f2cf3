"""Which departures matter: the importance model, and the two severities."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import streamgen
from streamgen.anomaly import Detector, Importance
from streamgen.anomaly.engine.features import FEATURES
from streamgen.core.errors import BadInput, ConfigError
from tests.anomaly.streams import DAY, alerts, clock, frame, noise, series, wave
from tests.seeds import generator

pytestmark = pytest.mark.holds(0.9)
BLIP = {"surprise": 1.0, "jump": 1.5, "range": 3.0, "calm": 0.5}


def traffic(days, fields=1):
    return (50 + 20 * wave(clock(days * DAY)))[:, None] + noise(days * DAY, fields)


@pytest.mark.parametrize("verdict", [False, True])
def test_a_verdict_gives_the_mean_and_covariance_of_bayes_rule(verdict):
    model, x = Importance(), np.array([{"base": 1.0, **BLIP}.get(name, 0.0) for name in FEATURES])
    draws = generator().multivariate_normal(model.mean, model.covariance, 400_000)
    likelihoods = expit(draws @ x * (1 if verdict else -1))
    model.learn_one(BLIP, verdict)
    np.testing.assert_allclose(model.mean, np.average(draws, 0, likelihoods), atol=0.01)
    np.testing.assert_allclose(model.covariance, np.cov(draws.T, aweights=likelihoods), atol=0.02)


def test_many_verdicts_lead_to_the_operators_own_odds():
    model, rng = Importance(), generator()
    for verdict in rng.random(2_000) < 0.9:
        model.learn_one(BLIP, verdict)
    assert model.predict_proba_one(BLIP)[True] == pytest.approx(0.9, abs=0.025)
    assert np.linalg.eigvalsh(model.covariance).min() > 0


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ({"size": 1}, True),
        ({"jump": np.nan}, True),
        ({"jump": 1e9}, True),
        ([1], True),
        (BLIP, "no"),
    ],
)
def test_a_bad_verdict_teaches_nothing(x, y):
    model = Importance()
    with pytest.raises(BadInput):
        model.learn_one(x, y)
    assert model.to_bytes() == Importance().to_bytes()


def test_a_detector_follows_its_importance_model_and_stores_it():
    model, values = Importance(), 50 + noise(1_001)
    detector = Detector(time="t", importance=model)
    detector.score_learn_many(frame(values[:-1]).assign(t=clock(1_000)))
    spike = {"f0": 62.0, "t": clock(1_001)[-1]}
    before, features = detector.explain_one(spike), detector.features_one(spike)
    assert (before.alert, before.severity) == (True, "critical")
    assert before.importance == pytest.approx(model.predict_proba_one(features)[True])
    for _ in range(30):
        model.learn_one(features, False)
    after = streamgen.from_bytes(detector.to_bytes()).explain_one(spike)
    assert after == detector.explain_one(spike)
    assert (after.p_value, after.anomalous, after.alert) == (before.p_value, True, False)
    with pytest.raises(ConfigError, match="importance"):
        Detector(importance=0.5)


def test_a_trifle_is_anomalous_and_no_incident():
    steps = np.arange(1_500)
    memory = 8e9 + 4096 * (steps >= 900) + 8e8 * (steps >= 1_400)
    results = series(np.c_[5_000 + (steps >= 600), memory, 30 + noise(1_500)], clock(1_500, 15))
    assert results.anomalous[[600, 900]].all()
    assert results.severity[:1_400].isna().all()
    assert alerts(results) == [1_402]


def test_a_trifle_hides_no_fault_of_another_field():
    values = np.c_[np.full(1_001, 8e9), 30 + noise(1_001)]
    values[-1] += 4096, 12
    last = series(values).iloc[-1]
    assert last.alert
    assert last.explanation == "f1 (level)"


@pytest.mark.parametrize("whole", [1, 100])
def test_a_share_that_is_nearly_whole_is_measured_by_what_it_lacks(whole):
    values = whole * (0.9999 + 1e-5 * noise(1_001))
    values[-1] = whole * 0.999
    assert series(values).alert.iloc[-1]


def test_an_outage_pages_however_often_it_comes():
    values, starts = traffic(25), 10 * DAY + np.cumsum(generator().integers(200, 400, 10))
    for start in starts:
        values[start : start + 4] = 0
    results = series(values)
    assert [results.alert[start : start + 4].sum() for start in starts] == [1] * 10


def test_a_nightly_rest_is_no_outage():
    values = traffic(30)
    values[np.arange(len(values)) % DAY < 24] = 0
    assert series(values).severity[15 * DAY :].isna().all()


def test_zeros_that_chance_explains_are_no_outage():
    values = (50 + noise(20_000)) * (generator(1).random(20_000) > 0.08)
    assert series(values).alert[2_000:].sum() <= 3


def test_a_spike_that_keeps_coming_is_still_an_incident():
    values, starts = traffic(40), 10 * DAY + np.cumsum(generator().integers(500, 700, 12))
    values[starts] += 25
    results = series(values).loc[starts]
    assert results.severity.notna().all()
    assert (results.explanation != "").all()
    assert results.alert.iloc[0]


def test_many_fields_together_outweigh_one_that_twitches():
    values, rng = traffic(15, 20), generator(1)
    values[:, 0] = 0.5 + np.cumsum(
        rng.normal(0, 1e-4, len(values)) * (rng.random(len(values)) < 0.004)
    )
    one, many = values.copy(), values.copy()
    one[-1, 1] -= 4
    many[-1, 1:13] -= 4
    alone, together = series(one), series(many)
    assert alone.alert[5 * DAY :].sum() <= 1
    assert together.alert.iloc[-1]
    assert together.importance.iloc[-1] > 0.9 > alone.importance.iloc[-1]


def test_a_first_failure_is_an_incident():
    table = pd.DataFrame({"t": clock(901, 60), "status": ["ok"] * 900 + ["FAIL"], "v": noise(901)})
    last = Detector(time="t").score_learn_many(table).iloc[-1]
    assert last.severity in ("warning", "critical")
    assert last.explanation == "status (new category)"


@pytest.mark.parametrize(("step", "events", "paged"), [(10, 1, []), (10, 6, [302]), (60, 1, [300])])
def test_a_constant_field_must_depart_for_a_minute_or_three_events(step, events, paged):
    values = np.full(400, 7.0)
    values[300 : 300 + events] = 30
    results = series(values, clock(400, step))
    assert results.severity[300] in ("warning", "critical")
    assert alerts(results) == paged


def test_batches_with_and_without_a_severity_can_be_joined():
    values, detector = noise(1_001), Detector()
    values[-1] = 20
    table = pl.DataFrame({"v": values})
    both = pl.concat(detector.score_learn_many(part) for part in (table[:20], table[20:]))
    assert both["severity"][-1] == "critical"
