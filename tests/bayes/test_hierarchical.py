"""The shared prior, against closed forms and real data."""

import collections

import numpy as np
import pytest
from numpy.testing import assert_allclose
from river import datasets

import streamgen
from streamgen import bayes
from streamgen.core.errors import BadInput, ConfigError
from tests.seeds import generator


def lines(sizes, seed=0, noise=0.5):
    """Return each row's group, feature and target. Slopes are about 2, and intercepts about 10."""
    rng = generator(seed)
    groups = np.repeat(range(len(sizes)), sizes)
    slopes, intercepts = rng.normal([2, 10], [1, 3], (len(sizes), 2)).T
    x = rng.normal(1, 2, len(groups))
    return groups, x, slopes[groups] * x + intercepts[groups] + rng.normal(0, noise, len(x))


def trained(groups, x, y, **settings):
    model = bayes.HierarchicalRegression(**{"refit_share": 0} | settings)
    for group, value, target in zip(groups, x, y, strict=True):
        model.learn_one({"group": group, "x": value}, target)
    return model


@pytest.mark.holds(0.9)
def test_with_equal_groups_and_no_features_it_is_the_analysis_of_variance():
    rng, (count, n) = generator(), (12, 6)
    y = rng.normal(rng.normal(50, 3, (count, 1)), 2, (count, n))
    model = trained(np.repeat(range(count), n), [None] * y.size, y.ravel())
    within, means = y.var(axis=1, ddof=1).mean(), y.mean(axis=1)
    between = means.var(ddof=1) - within / n
    assert_allclose(model.noise_variance, within, rtol=1e-5)
    assert_allclose([model.prior.mean[0], model.prior.cov[0, 0]], [y.mean(), between], rtol=1e-5)
    shrunk = y.mean() + between / (between + within / n) * (means - y.mean())
    assert_allclose([model.predict_one({"group": g}) for g in range(count)], shrunk, rtol=1e-6)
    new = model.forecast({"group": "new"})[model.target]
    variance = within + between + means.var(ddof=1) / count
    assert_allclose([new.location, new.scale**2], [y.mean(), variance], rtol=1e-5)


@pytest.mark.holds(0.9)
def test_a_posterior_is_that_of_one_gaussian_over_all_rows():
    groups, x, y = lines([1, 2, 3, 5, 8, 8, 13, 20])
    model = trained(groups, x, y)
    X, spread, vague = np.column_stack([x, np.ones(len(x))]), model.prior.cov, 1e7 * np.eye(2)
    joint = X @ vague @ X.T + np.equal.outer(groups, groups) * (X @ spread @ X.T)
    joint += model.noise_variance * np.eye(len(x))
    for group in (0, 1, 7, 99):
        cross = vague @ X.T + spread @ X.T * (groups == group)
        gain, posterior = np.linalg.solve(joint, cross.T).T, model.posterior(group)
        assert_allclose(posterior.mean, gain @ y, rtol=1e-4)
        assert_allclose(posterior.cov, vague + spread - gain @ cross.T, atol=1e-4, rtol=1e-4)


def test_one_group_is_least_squares():
    groups, x, y = lines([30])
    plain = bayes.LinearRegression(prior_weight=1e-9)
    plain.learn_many(x[:, None], y)
    (ours,) = trained(groups, x, y).forecast({"group": 0, "x": 7.0}).values()
    assert_allclose(ours, plain.forecast({0: 7.0})[plain.target], rtol=1e-5)


@pytest.mark.holds(0.9)
def test_intervals_hold_from_a_groups_first_event():
    groups, x, y = lines([4] * 600)
    model, inside = bayes.HierarchicalRegression(), []
    for group, value, target in zip(groups, x, y, strict=True):
        event = {"group": group, "x": value}
        location, scale, _ = model.forecast(event)[model.target]
        inside.append(abs(target - location) < 1.645 * scale)
        model.learn_one(event, target)
    assert_allclose(np.reshape(inside, (-1, 4))[50:].mean(axis=0), 0.9, atol=0.04)
    assert_allclose(model.prior.mean, [2, 10], rtol=0.1)
    assert_allclose([*np.diag(model.prior.cov), model.noise_variance], [1, 9, 0.25], rtol=0.2)


def test_it_predicts_chicks_weights_better_than_separate_or_pooled_models():
    shared, pooled = bayes.HierarchicalRegression(by="chick"), bayes.LinearRegression()
    separate, errors, weighings = collections.defaultdict(bayes.LinearRegression), [], []
    for row, weight in datasets.ChickWeights():
        x, own = {"day": row["time"], "day²": row["time"] ** 2}, separate[row["chick"]]
        models = [(shared, x | {"chick": row["chick"]}), (own, x), (pooled, x)]
        errors.append([abs(model.predict_one(event) - weight) for model, event in models])
        weighings.append(own.n_samples)
        for model, event in models:
            model.learn_one(event, weight)
    # The first weighing alone would be unfair to separate models.
    expected = {0: [6.8, 10.7, 24.6], 1: [7.3, 7.8, 26.7], 3: [8.2, 8.2, 32.1]}
    for earlier, means in expected.items():
        found = np.mean(errors, axis=0, where=np.array(weighings)[:, None] >= earlier)
        assert_allclose(found, means, atol=0.06)


@pytest.mark.holds(0.9)
def test_offsets_and_units_change_nothing():
    groups, x, y = lines([6] * 8)
    plain = trained(groups, x, y).log_pdf({"group": 3, "x": 2.0}, 14.0)
    moved = trained(groups, 1.7e9 + 60 * x, 1e-8 * y)
    assert_allclose(moved.log_pdf({"group": 3, "x": 1.7e9 + 120}, 14e-8), plain - np.log(1e-8))


@pytest.mark.parametrize("refit_share", [0, 0.5])
@pytest.mark.parametrize("trouble", ["exact", "constant", "copied", "gaps", "huge", "tiny"])
@pytest.mark.holds(0.9)
def test_hard_data_stays_finite(trouble, refit_share):
    groups, x, y = lines([4] * 5, noise=0.5 * (trouble != "exact"))
    other = {
        "constant": 0 * x + 7.1,
        "copied": 2 * x,
        "gaps": np.where(groups % 2 | (x < 1), np.nan, x**2),
        "huge": np.where(np.arange(len(x)) == 11, 1e100, 1e-160 * x**2),
        "tiny": 1e-160 * x**2,
    }.get(trouble, x**2)
    model = bayes.HierarchicalRegression(refit_share=refit_share)
    for group, a, b, target in zip(groups, x, other, y, strict=True):
        event = {"group": group, "a": a, "b": b}
        assert np.isfinite(model.log_pdf(event, target))
        model.learn_one(event, target)
    assert model.predict_one(event) == pytest.approx(target, abs=2)


def test_light_groups_are_forgotten_with_their_fields_and_start_again_from_the_prior():
    model = trained(*lines([10] * 3), max_groups=8, refit_share=0.05)
    for i in range(100):
        model.learn_one({"group": f"card-{i}", "x": 1.0, "rare": None if i else 1.0}, 12.0)
        assert f"card-{i}" in model.groups
        assert len(model.groups) <= 8
        model = streamgen.from_bytes(model.to_bytes())
    assert ([model.groups[g] for g in range(3)], model.features) == ([10] * 3, ("x",))
    assert model.predict_one({"group": "card-0"}) == model.predict_one({"group": "never seen"})


def test_mistakes_are_named():
    model = bayes.HierarchicalRegression()
    with pytest.raises(BadInput, match="learned nothing"):
        model.posterior("a")
    with pytest.raises(BadInput, match="not learned"):
        model.revert({"group": "a"}, 1.0)
    with pytest.raises(BadInput, match="`by` or `target`"):
        model.merge(bayes.HierarchicalRegression(by="other"))
    with pytest.raises(ConfigError, match="by must be"):
        bayes.HierarchicalRegression(by=["a", "b"])
