"""The detector's interface: river's contract, one result on every path, snapshots, bad input."""

import copy
import dataclasses
import pickle
import random
import tracemalloc
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import anomaly as river_anomaly
from river import checks, compose, datasets, evaluate, metrics, preprocessing
from sklearn.metrics import roc_auc_score

import streamgen
from streamgen.anomaly import Calibrator, Detector
from streamgen.core.errors import BadInput, ConfigError, SnapshotError
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.storage.packing import pack, unpack
from tests.anomaly.streams import clock, noise, series
from tests.seeds import generator, shifted

SHUTTLE = list(datasets.Shuttle().take(3000))


def eventful(n=900, text=False):
    """A table with gaps, a late field, a running total, spikes and a level shift."""
    rng = generator()
    table = pd.DataFrame(noise(n, 3) @ noise(3, 3, seed=1), columns=["b", "a", "late"])
    table.loc[rng.random(n) < 0.1, "a"] = np.nan
    table.loc[:400, "late"] = np.nan
    table.loc[[300, 301, 500], "b"] = 40, 40, np.inf
    table.loc[700:, "a"] += 30
    table["total"] = rng.gamma(5, size=n).cumsum()
    if text:
        table["state"] = rng.choice(["on", "off", None], n)
        table["id"] = [f"id-{i}" for i in range(n)]
    return table.assign(t=clock(n))


def river_checks():
    with pytest.MonkeyPatch.context() as patch:  # river would download its own data for detectors
        patch.setattr(checks, "_yield_datasets", lambda model, scale=1: [SHUTTLE[: 300 * scale]])
        return list(checks.yield_checks(Detector()))


@pytest.mark.parametrize("check", river_checks(), ids=lambda check: check.__name__)
def test_rivers_checks(check):
    check(Detector())


def test_as_the_last_step_of_a_pipeline_under_progressive_validation():
    model = compose.Discard("f1") | preprocessing.MaxAbsScaler() | Detector()
    auc = evaluate.progressive_val_score(SHUTTLE, model, metrics.RollingROCAUC(2500))
    assert auc.get() > 0.9


@pytest.mark.holds(0.9)
def test_inside_a_quantile_filter():
    model = river_anomaly.QuantileFilter(Detector(), q=0.99)
    flagged = 0
    for value in noise(2000):
        flagged += model.classify(model.score_one({"v": value}))
        model.learn_one({"v": value})
    assert flagged < 250
    assert model.classify(model.score_one({"v": 9.0}))
    assert not model.classify(model.score_one({"v": 0.3}))


def test_real_anomalies_have_low_likelihoods_and_high_scores():
    events, labels = zip(*datasets.Shuttle(), strict=True)
    results = Detector().score_learn_many(pd.DataFrame(events))[150:]
    assert roc_auc_score(labels[150:], -results.log_likelihood) > 0.98
    assert roc_auc_score(labels[150:], results.score) > 0.98


@pytest.mark.parametrize("time", [None, "t"])
@pytest.mark.parametrize("text", [False, True])
def test_every_path_gives_the_same_results_and_state(time, text):
    table = eventful(text=text)
    joined, apart, restarted, batched = (Detector(time=time) for _ in range(4))
    results = []
    for i, event in enumerate(table.to_dict("records")):
        results.append(result := joined.score_learn_one(event))
        shuffled = dict(random.Random(i).sample(list(event.items()), len(event)))
        apart.score_one({"a": 1e3, "unknown": 1})
        assert apart.score_one(shuffled) == result.score
        assert apart.explain_one(event) == result
        apart.learn_one(event)
        if i % 37 == 0:
            restarted = streamgen.from_bytes(restarted.to_bytes())
        assert restarted.score_learn_one(event) == result
    pieces = [
        batched.score_learn_many(table[a:b]) for a, b in ((0, 1), (1, 1), (1, 333), (333, 900))
    ]
    expected = pd.DataFrame(map(dataclasses.asdict, results)).drop(columns="explanation")
    whole = pd.concat(pieces)[list(expected)].astype({"severity": expected.severity.dtype})
    pd.testing.assert_frame_equal(whole, expected, check_exact=True)
    assert expected.alert.sum() >= 2
    assert joined.to_bytes() == apart.to_bytes() == restarted.to_bytes() == batched.to_bytes()


def test_polars_and_numpy_come_back_as_they_came():
    table = eventful().drop(columns="t")[["a", "b", "late", "total"]]
    scores = Detector().score_learn_many(table).score.tolist()
    assert (
        Detector().score_learn_many(pl.DataFrame(table.to_dict("list")))["score"].to_list()
        == scores
    )
    assert Detector().score_learn_many(table.to_numpy())["score"].tolist() == scores


def test_scoring_changes_nothing_and_copies_are_independent():
    detector = Detector(time="t")
    detector.score_learn_many(eventful(text=True))
    before, event = detector.to_bytes(), {"t": 2e9, "a": 1e9, "state": "new", "other": 1}
    copies = copy.deepcopy(detector), pickle.loads(pickle.dumps(detector))
    result = detector.explain_one(event)
    assert [other.score_learn_one(event) for other in copies] == [result, result]
    assert detector.to_bytes() == before


def test_values_are_read_alike_however_they_are_spelled():
    plain, spelled = Detector(time="t"), Detector(time="at.time")
    for t, (a, b) in zip(clock(300), noise(300, 2), strict=True):
        moment = pd.Timestamp(t, unit="s").isoformat()
        event = {"at": {"time": moment}, "m": {"a": repr(float(a)), "b": b}, "no": None, "nil": ""}
        assert spelled.score_learn_one(event) == plain.score_learn_one({"t": t, "m.a": a, "m.b": b})


@pytest.mark.holds(0.9)
def test_warm_up_is_silent_and_an_empty_event_has_no_likelihood():
    detector = Detector()
    results = [detector.score_learn_one({"v": value}) for value in noise(60)]
    young = [r for r in results if r.warming_up]
    assert 20 < len(young) < 50
    assert results[: len(young)] == young
    assert {(r.p_value, r.score, r.anomalous) for r in young} == {(1.0, 0.0, False)}
    assert [r.log_likelihood is None for r in results[:4]] == [True, True, False, False]
    assert detector.explain_one({}).log_likelihood is None


@pytest.mark.parametrize("event", [{"v": 5.0}, {}])
def test_warm_up_ends_after_150_events_however_little_they_showed(event):
    detector = Detector()
    warming_up = [detector.score_learn_one(event).warming_up for _ in range(151)]
    assert warming_up == [True] * 150 + [False]


@pytest.mark.parametrize(
    ("step", "settings", "threshold"),
    [
        (0.01, {}, 0.01 / (90 * 86_400)),
        (300, {}, 300 / (90 * 86_400)),
        (300, {"false_alarm_interval": "7d"}, 300 / (7 * 86_400)),
        (300, {"false_alarm_interval": timedelta(days=7)}, 300 / (7 * 86_400)),
        (86_400, {}, 1e-3),
        (300, {"false_alarm_rate": 0.02}, 0.02),
        (0, {}, 1e-4),
    ],
)
def test_the_threshold_follows_the_interval_and_the_pace(step, settings, threshold):
    results = series(noise(400), clock(400, step), **settings)
    assert results.threshold.iloc[-1] == pytest.approx(threshold, rel=0.01)
    assert results.anomalous.equals(results.p_value < results.threshold)


def test_a_key_with_a_few_events_is_small():
    events = [dict(zip("abcdeft", row, strict=True)) for row in abs(noise(20, 7)).tolist()]
    Detector(time="t").learn_one(events[0])
    tracemalloc.start()
    detectors = [Detector(time="t") for _ in range(50)]
    for detector in detectors:
        for event in events[:3]:
            detector.learn_one(event)
    each = tracemalloc.get_traced_memory()[0] / len(detectors)
    tracemalloc.stop()
    assert each < 7_000
    assert each / 2 < detector.nbytes < 2 * each


def test_a_clone_with_its_attributes_goes_on_alike():
    detector = Detector(time="t", timezone="Europe/Paris")
    detector.score_learn_many(eventful(text=True)[:600])
    clone, rest = detector.clone(include_attributes=True), eventful(text=True)[600:]
    assert clone.score_learn_many(rest).equals(detector.score_learn_many(rest))


def test_memory_stays_the_same_however_long_the_stream():
    detector = Detector(time="t")
    table = pd.DataFrame({"v": noise(100_000), "t": clock(100_000)})
    detector.score_learn_many(table[:1000])
    young = len(detector.to_bytes())
    detector.score_learn_many(table[1000:])
    assert len(detector.to_bytes()) < young + 1000 < 22_000


def test_extreme_values_give_finite_results():
    rng, extremes = random.Random(shifted()), [0.0, 5e-324, 1e-300, 1.0, -1e308, 1e308, 10**400]
    for time in (None, "t"):
        detector = Detector(time=time)
        for i in range(1500):
            event = {name: rng.choice(extremes[: 1 + i // 100]) for name in "abc"}
            result = detector.score_learn_one({**event, "t": rng.choice([0, 1e-9, i, i, 2e11])})
            assert 0 <= result.score < 1
            assert i < 2 or result.log_likelihood is None or np.isfinite(result.log_likelihood)
            assert all(
                np.isfinite([r.value, r.expected, r.share]).all() for r in result.explanation
            )
        assert np.isfinite(detector.explain_one({"a": 1.0, "b": 1.0, "t": 0}).score)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"t": "yesterday", "v": 1}, "not an ISO 8601 time"),
        ([1, 2], "a dict of fields"),
        ({"t": 1, "x" * 2000: 1}, "name is longer"),
        ({f"f{j}": 1 for j in range(MAX_FIELDS + 1)}, "more than 2,000 fields"),
    ],
)
def test_a_bad_event_is_refused_and_changes_nothing(event, message):
    detector = Detector(time="t")
    detector.learn_one({"t": 0, "v": 1})
    before = detector.to_bytes()
    with pytest.raises(BadInput, match=message):
        detector.learn_one(event)
    assert detector.to_bytes() == before
    detector.learn_one({"t": 1, "v": 2})
    assert detector.field_kinds() == {"v": "number"}


@pytest.mark.parametrize(
    "settings",
    [
        {"false_alarm_rate": 0},
        {"false_alarm_rate": "rare"},
        {"false_alarm_interval": 0},
        {"timezone": "Mars/Olympus"},
        {"direction": "up"},
        {"direction": {"v": "left"}},
        {"min_size": {"v": -1}},
    ],
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings)).replace("timez", "time z")):
        Detector(**settings)


@pytest.mark.parametrize(
    "settings",
    [{"false_alarm_rate": 2}, {"false_alarm_interval": "soon"}, {"direction": {"v": "left"}}],
)
def test_a_wrong_setting_cannot_be_given_later_either(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Detector().mutate(settings)


def test_a_forged_snapshot_is_refused_or_harmless():
    """Arbitrary words in the arrays, behind a right checksum, must not crash the process."""
    detector, table = Detector(time="t", context=["load"]), eventful(text=True)
    steps = np.arange(len(table))
    table = table.assign(wave=np.sin(steps / 3), job=9.0 * (steps % 53 < 2), load=steps % 7)
    detector.score_learn_many(table)
    tree, rng = unpack(detector.to_bytes()), generator()
    state = tree["state"]
    block, stores = state["block"], state["cycles"]
    assert any(stores)
    poison = [np.nan, np.inf, -np.inf, -1.0, 0.0, 1e18, -1e18, 1e300, 5e-324, 4e-320]
    events, scored = table[-40:].to_dict("records"), 0

    def poisoned(data, share):
        words = np.frombuffer(data, np.float64, len(data) // 8)
        forged = np.where(rng.random(len(words)) < share, rng.choice(poison, len(words)), words)
        return forged.tobytes() + data[forged.nbytes :]

    for _ in range(150):
        share = rng.choice([0.003, 0.3])
        state["block"] = poisoned(block, share)
        state["cycles"] = [own and own[:16] + poisoned(own[16:], share) for own in stores]
        restored = streamgen.from_bytes(pack(tree))
        with np.errstate(all="ignore"):
            scored += len([restored.score_learn_one(event) for event in events])
    assert scored == 150 * len(events)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (Detector(), "block", b"short"),
        (Detector(), "members", 1),
        (Detector(), "cycles", [b"more than there are fields"]),
        (Detector(), "numbers", ["more", "fields"]),
        (Detector(), "numbers", list(range(10**5))),
        (Detector(), "pager", "text"),
        (Detector(), "version", 4),
        (Calibrator(), "history", b"\x7f" * 8),
    ],
)
def test_a_snapshot_whose_parts_disagree_is_refused(model, name, value):
    tree = unpack(model.to_bytes())
    tree["state"][name] = value
    with pytest.raises(SnapshotError):
        streamgen.from_bytes(pack(tree))
