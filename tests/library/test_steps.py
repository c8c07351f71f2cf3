"""Densities as steps of a river pipeline."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from river import checks, compose, datasets, evaluate, metrics, stats
from river.preprocessing import StandardScaler, StatImputer
from scipy.stats import multivariate_normal

import streamgen
from streamgen import anomaly, mixture, mle, naive_bayes
from streamgen.core import frames
from streamgen.core.errors import BadInput, ConfigError
from streamgen.preprocessing import Imputer, LikelihoodFeatures
from tests.library.zoo import SMALL, vectors
from tests.seeds import generator

MODELS = [
    mle.MultivariateGaussian(),
    mixture.GaussianMixture(2, seed=0, **SMALL),
    naive_bayes.NaiveBayes(),
]
STEPS = [kind(model) for kind in (Imputer, LikelihoodFeatures) for model in MODELS]
each_step = pytest.mark.parametrize("step", STEPS, ids=lambda own: f"{own}-{own.model}")


def with_holes(rows, rng, share=0.2):
    return [{name: None if rng.random() < share else v for name, v in x.items()} for x in rows]


def events(count=80):
    rng = generator()
    rows = [x | {"zone": "ab"[x["a"] > 3]} for (x,) in vectors(rng, count)]
    return rows[:5] + with_holes(rows[5:], rng)


@each_step
def test_a_step_passes_river_s_checks(step):
    for check in checks.yield_checks(step):
        check(step.clone())


@each_step
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_batch_and_a_snapshot_equal_a_loop(step, frame):
    rows, one, many = events(), step.clone(), step.clone()
    assert len(many.transform_many(frame(rows))) == len(rows)  # it has learned nothing yet
    for x in rows:
        one.learn_one(x)
    many.learn_many(frame(rows))
    found = streamgen.from_bytes(many.to_bytes()).transform_many(frame(rows))
    assert type(found) is frame
    expected = pd.DataFrame(list(map(one.transform_one, rows)))
    assert sorted(found.columns) == sorted(expected.columns)
    for name in expected.columns.drop("zone"):
        assert_allclose(found[name].to_numpy(), expected[name].astype(float), rtol=1e-9)
    assert pd.Series(found["zone"].to_list()).fillna("").equals(expected.zone.fillna(""))


ARRAYS = {
    "numbers": lambda table: table.drop(columns="zone").to_numpy(),
    "objects": lambda table: table.iloc[:, ::-1].to_numpy(),
    "empty column": lambda table: table.assign(a=None).to_numpy(),
    "named numbers": lambda table: table.drop(columns="zone").to_records(index=False),
    "named objects": lambda table: table.to_records(index=False),
    "nested": lambda table: table.assign(c=[{"c": c} for c in table.c]).to_records(index=False),
}


@each_step
@pytest.mark.parametrize("array", ARRAYS)
def test_any_kind_of_array_equals_a_loop(step, array):
    data, one, many = ARRAYS[array](pd.DataFrame(events())), step.clone(), step.clone()
    rows = pd.DataFrame(data).to_dict("records")
    for x in rows:
        one.learn_one(x)
    many.learn_many(data)
    found = pd.DataFrame(many.transform_many(data))
    expected = pd.DataFrame(list(map(one.transform_one, rows)))
    if not data.dtype.names:  # each column keeps its place, and new ones come last
        found.columns = list(dict.fromkeys([*rows[0], *expected.columns]))
        expected = expected.reindex(columns=found.columns)
    assert_same_frame(found, expected)
    assert len(many.transform_many(data[:0])) == 0


def assert_same_frame(found, expected):
    assert set(found.columns) == set(expected.columns)
    found, expected = (own.where(own.notna()) for own in (found[expected.columns], expected))
    pd.testing.assert_frame_equal(
        found, expected, check_dtype=False, check_column_type=False, rtol=1e-6, atol=1e-12
    )


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("array", ARRAYS)
def test_the_next_step_learns_an_array_s_fields_under_their_own_names(model, array):
    data = ARRAYS[array](pd.DataFrame(events()))
    table = pd.DataFrame(data)
    found, expected = (Imputer(model.clone()) | LikelihoodFeatures() for _ in range(2))
    found.learn_many(data)
    expected.learn_many(table)
    x = table.to_dict("records")[0]
    likelihood = expected.transform_one(x)["log_likelihood"]
    assert likelihood != 0
    assert found.transform_one(x)["log_likelihood"] == pytest.approx(likelihood)


@each_step
def test_a_structured_array_s_records_vectors_times_and_mask_read_as_a_frame_s(step):
    table = pd.DataFrame(events()).set_axis(["p.x", "v.0", "v.1", "zone"], axis=1)
    table["t"] = pd.Timestamp("2025-01-01").as_unit("ns")
    layout = [("p", [("x", float)]), ("v", float, 2), ("zone", "U1"), ("t", "M8[ns]")]
    data = np.ma.zeros(len(table), layout)
    data["p"]["x"], data["v"], data["t"] = table["p.x"], table[["v.0", "v.1"]], table.t
    data["zone"] = np.ma.array(table.zone.fillna("?").to_list(), mask=table.zone.isna())
    found, expected = step.clone(), step.clone()
    found.learn_many(data)
    expected.learn_many(table)
    assert found.model.field_kinds() == expected.model.field_kinds()
    assert_same_frame(pd.DataFrame(found.transform_many(data)), expected.transform_many(table))


def test_nested_values_in_an_array_without_names_are_refused():
    with pytest.raises(BadInput, match="column 1 holds nested values"):
        Imputer().transform_many(np.array([[1.0, {"cpu": 2.0}]]))


@each_step
@pytest.mark.parametrize("array", ["numbers", "objects"])
def test_an_array_without_the_model_s_names_is_refused(step, array):
    (step := step.clone()).learn_many(table := pd.DataFrame(events()))
    with pytest.raises(BadInput, match="named 0, 1, 2"):
        step.transform_many(ARRAYS[array](table))


def test_the_values_are_those_of_the_closed_forms():
    rows = pd.DataFrame([x for (x,) in vectors(generator(), 200)])
    mean, covariance = rows.mean().to_numpy(), rows.cov(ddof=0).to_numpy()
    (imputer := Imputer()).learn_many(rows)
    (features := LikelihoodFeatures(prefix="p_")).learn_many(rows)
    given = mean[2] + covariance[2, :2] @ np.linalg.solve(covariance[:2, :2], [1, 2] - mean[:2])
    found = imputer.transform_one({"a": 1, "b": 2, "note": "x", "new": None})
    assert found == {"a": 1, "b": 2, "c": pytest.approx(given), "note": "x"}
    log_pdf = multivariate_normal(mean, covariance).logpdf([1, 2, 3])
    found = features.transform_one({"a": 1, "b": 2, "c": 3})
    assert found["p_log_likelihood"] == pytest.approx(log_pdf)


def test_naive_bayes_fills_a_category():
    (imputer := Imputer(naive_bayes.NaiveBayes())).learn_many(pd.DataFrame({"zone": [*"aab"]}))
    assert imputer.transform_one({"zone": None}) == {"zone": "a"}


def test_on_real_data_with_holes_it_beats_the_mean():
    whole, labels = zip(*datasets.ImageSegments(), strict=True)
    holed, spread = with_holes(whole, generator()), pd.DataFrame(whole).std()

    def scores(imputer):
        errors = []
        for at, (x, truth) in enumerate(zip(holed, whole, strict=True)):
            filled, gaps = imputer.transform_one(x), [n for n in x if x[n] is None and at > 100]
            errors += [abs(filled[name] - truth[name]) / spread[name] for name in gaps]
            imputer.learn_one(x)
        model = imputer.clone() | naive_bayes.GaussianClassifier(shared=True)
        stream = zip(holed, labels, strict=True)
        return np.mean(errors), evaluate.progressive_val_score(
            stream, model, metrics.Accuracy()
        ).get()

    ours, theirs = scores(Imputer()), scores(StatImputer(*((n, stats.Mean()) for n in whole[0])))
    print(ours, theirs)
    assert ours[0] < 0.6 * theirs[0]
    assert ours[1] > theirs[1]


@pytest.mark.parametrize(
    "build",
    [
        lambda: mle.MultivariateGaussian() | naive_bayes.GaussianNB(),
        lambda: mixture.GaussianMixture() | naive_bayes.GaussianNB(),
        lambda: StandardScaler() | mle.MultivariateGaussian() | naive_bayes.GaussianNB(),
        lambda: compose.Pipeline(mle.MultivariateGaussian(), naive_bayes.GaussianNB()),
    ],
)
def test_a_bare_density_in_a_pipeline_says_what_to_use(build):
    with pytest.raises((TypeError, AttributeError), match=r"preprocessing\.Imputer"):
        build().learn_one({"a": 1.0}, True)


def test_a_model_of_one_value_is_told_the_way():
    with pytest.raises(ConfigError, match="covariance_type='diag'"):
        Imputer(mle.Gaussian())


@pytest.mark.parametrize("kind", [mle.Gaussian, naive_bayes.MultinomialNB])
def test_the_advice_names_only_a_wrapper_that_takes_the_model(kind):
    with pytest.raises(TypeError, match=r"Wrap it: streamgen\.anomaly\.LikelihoodScorer"):
        kind() | naive_bayes.GaussianNB()
    anomaly.LikelihoodScorer(kind()).learn_one({"a": 1.0})


@pytest.mark.parametrize("kind", [Imputer, LikelihoodFeatures])
def test_columns_that_the_model_does_not_know_pass_unchanged(kind):
    (step := kind()).learn_many(pd.DataFrame({"a": [1.0, 3.0]}))
    columns = {"a": [None, 5.0], "id": [2**60 + 1, 2], "flag": [True, False], "zone": ["x", "y"]}
    data = pd.DataFrame(columns, index=[7, 7]).astype({"zone": "category"})
    pd.testing.assert_frame_equal(step.transform_many(data).iloc[:, 1:4], data.iloc[:, 1:])
    data = pl.DataFrame(columns | {"id": [2**60 + 1, None]})
    assert step.transform_many(data)[:, 1:4].equals(data[:, 1:])
    assert step.model.impute_many(data["a", "id"]).rows() == [(2.0, 2**60 + 1), (5.0, None)]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_flag_is_filled_with_a_boolean(frame):
    (imputer := Imputer(naive_bayes.NaiveBayes())).learn_many(frame({"on": [True, True, False]}))
    assert imputer.transform_one({"on": None})["on"] is True
    for given, filled in ([False, None], [False, True]), (["false", None], ["false", "true"]):
        assert imputer.transform_many(frame({"on": given}))["on"].to_list() == filled
    assert len(imputer.transform_many(pd.DataFrame({"other": []}))) == 0


@pytest.mark.parametrize("model", [mle.MultivariateGaussian(), naive_bayes.NaiveBayes()], ids=str)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_nested_fields_are_filled_and_come_out_once(model, frame):
    rows = [{"m": {"a": a, "b": b}} for a, b in ((1.0, 4.0), (1.0, 8.0), (3.0, 4.0), (3.0, 8.0))]
    one, many = Imputer(model.clone()), Imputer(model.clone())
    for x in rows:
        one.learn_one(x)
    many.learn_many(frame(rows))
    holed = [{"id": 7, "m": m} for m in ({"a": 3.0, "b": None}, {"a": 1.0, "b": 5.0}, None)]
    filled = [{"id": 7, "m.a": a, "m.b": b} for a, b in ((3.0, 6.0), (1.0, 5.0), (2.0, 6.0))]
    assert list(map(one.transform_one, holed)) == list(map(pytest.approx, filled))
    found = frames.read_rows(many.transform_many(frame(holed)))
    assert found == list(map(pytest.approx, filled))


def test_a_likelihood_counts_nested_numbers():
    rows = [x for (x,) in vectors(generator(), 20)]
    flat, nested = LikelihoodFeatures(), LikelihoodFeatures()
    flat.learn_many(pd.DataFrame(rows))
    nested.learn_many(pd.DataFrame({"m": rows}))
    log_pdf = pytest.approx(flat.transform_one(rows[0])["log_likelihood"])
    assert nested.transform_one({"m": rows[0]}) == {"m": rows[0], "log_likelihood": log_pdf}
    assert nested.transform_many(pd.DataFrame({"m": rows})).log_likelihood[0] == log_pdf


def test_nested_rows_may_differ_in_their_fields_beside_a_numbered_column():
    data = pd.DataFrame({0: [1.0, 2.0], "m": [{"b": 5.0}, {"c": 6.0}]}, index=[7, 7])
    flat = pd.DataFrame({0: [1.0, 2.0], "m.b": [5.0, None], "m.c": [None, 6.0]}, index=[7, 7])
    for fill in Imputer().transform_many, naive_bayes.NaiveBayes().impute_many:
        pd.testing.assert_frame_equal(fill(data).astype(float), flat)
