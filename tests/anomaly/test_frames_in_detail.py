"""A batch's bands and messages, and frames of many entities."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import streamgen
from streamgen.anomaly import Detector, Importance, KeyedDetector
from streamgen.cli import app
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.wording import explain
from tests.seeds import generator

BIG = 2**60  # as floats, these keys would be one


def hosts(count=1_500):
    rng, at = generator(), np.arange(count)
    ms = 100.0 * (1 + at % 3) + rng.normal(size=count) + 50 * (at == count - 7)
    ms[rng.random(count) < 0.02] *= np.nan
    ms[count - 7] = 900
    sent = 1e6 + 500.0 * (at // 3) + rng.normal(0, 20, count)
    return pd.DataFrame({"host": BIG + at % 3, "t": 1.7e9 + 60 * (at // 3), "ms": ms, "sent": sent})


def keyed():
    return KeyedDetector("host", Detector(time="t"))


@pytest.mark.parametrize("has_category", [False, True])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_gives_what_the_command_gives(tmp_path, frame, has_category):
    data = hosts().assign(**{"mode": "on"} if has_category else {})
    data.to_csv(path := tmp_path / "hosts.csv", index=False)
    lines = CliRunner().invoke(app, ["score", str(path), "--key", "host", "--time", "t"]).stdout
    expected = list(map(json.loads, lines.splitlines()))
    found = keyed().score_learn_many(frame(data.to_dict("list")), details=True)
    assert type(found) is frame
    for name in ("p_value", "score", "alert", "importance"):
        assert found[name].to_list() == [result[name] for result in expected]
    assert found["message"].to_list() == list(map(explain, expected))
    assert found["message"][len(data) - 7].startswith("ms 900, expected")
    for field in ("ms", "sent"):
        ranges = np.array([own["ranges"].get(field, [np.nan] * 3) for own in expected])
        low, centre, high = (
            found[f"{field}_{end}"].to_numpy() for end in ("low", "expected", "high")
        )
        np.testing.assert_array_equal([low, high], ranges.T[1:])
        assert ((low <= centre) & (centre <= high) == ~np.isnan(low)).all()
        assert np.nanmedian(abs(centre - data[field])) < {"ms": 1.5, "sent": 40}[field]


def test_details_a_snapshot_and_single_events_change_no_verdict():
    data, whole, parts, single = hosts(), keyed(), keyed(), keyed()
    expected = whole.score_learn_many(data)
    first = parts.score_learn_many(data[:700], details=True)
    second = streamgen.from_bytes(parts.to_bytes()).score_learn_many(data[700:], details=True)
    assert pd.concat([first, second]).p_value.equals(expected.p_value)
    results = map(single.score_learn_one, data.to_dict("records"))
    assert [result.p_value for result in results] == expected.p_value.tolist()


def test_missing_keys_share_a_model_and_a_bad_time_teaches_nothing():
    data = pd.DataFrame({"host": ["a", None, np.nan, pd.NA], "t": [1, 2, 3, "soon"], "v": 1.0})
    with pytest.raises(BadInput, match="soon"):
        (model := keyed()).score_learn_many(data)
    assert (len(model.score_learn_many(data[:0])), model.detectors) == (0, {})
    model.score_learn_many(data.assign(t=4))
    assert list(model.detectors) == ["a", None]


def test_an_empty_batch_joins_the_others():
    data, model = pl.DataFrame({"v": [1.0, 2.0]}), Detector()
    assert model.score_learn_many(data[:0]).schema == model.score_learn_many(data).schema


def test_a_key_may_be_nested_and_empty_text_is_no_key():
    model = KeyedDetector("tags.host")
    for host in ("a", "", None):
        model.learn_one({"tags": {"host": host}, "v": 1.0})
    assert list(model.detectors) == ["a", None]
    assert model.detectors["a"].field_kinds() == {"v": "number"}


def test_what_cannot_be_a_key_is_refused_by_name():
    with pytest.raises(ConfigError, match="one field"):
        KeyedDetector(["host", "port"])
    with pytest.raises(BadInput, match="a key must be one category"):
        keyed().score_learn_many(pd.DataFrame({"host": [["a"]], "t": 1}))
    with pytest.raises(BadInput, match="dict of fields"):
        keyed().learn_one([1, 2])


def test_every_key_follows_later_verdicts_and_expects_aggregates():
    (template := Detector(time="t", importance=Importance())).expect_aggregates()
    (model := KeyedDetector("host", template)).score_learn_many(data := hosts(600))
    spike = {"t": data.t.max() + 60, "ms": 106.0}
    for own in (streamgen.from_bytes(model.to_bytes()), model):
        detector, importance = own.detectors[BIG], own.detector.importance
        importance.learn_one(features := detector.features_one(spike), False)
        expected = importance.predict_proba_one(features)[True]
        assert detector.explain_one(spike).importance == pytest.approx(expected)
        assert detector.expects_aggregates
