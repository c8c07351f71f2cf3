import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import mixture as peer
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from streamgen import mixture
from streamgen.core.errors import BadInput
from tests.seeds import generator, shifted

pytestmark = pytest.mark.holds(0.9)


def clusters(seed, size, count=5, fields=4, reach=3.0):
    rng = generator(seed)
    centres, labels = rng.normal(0, reach, (count, fields)), rng.integers(count, size=size)
    shapes = np.eye(fields) + rng.normal(0, 0.3, (count, fields, fields))
    return centres[labels] + np.einsum(
        "ni,nij->nj", rng.normal(size=(size, fields)), shapes[labels]
    )


def two_modes(rng, size, left=0.6):
    return np.where(rng.random(size) < left, rng.normal(-2, 0.7, size), rng.normal(3, 1.2, size))


def learned(model, rows):
    model.learn_many(rows.reshape(len(rows), -1))
    return model


def summary(model):
    """Return (mean, deviation, weight) of each component of one field, left to right."""
    rows = [
        (model.centers[k][0], model.covariances[k][0][0] ** 0.5, w)
        for k, w in model.weights.items()
    ]
    return np.array(sorted(rows))


@threadpool_limits.wrap(limits=1)
def test_one_pass_comes_close_to_batch_em_with_restarts():
    train, fresh = np.split(clusters(0, 25_000), [20_000])
    best = peer.GaussianMixture(5, n_init=5, random_state=shifted()).fit(train).score(fresh)
    for count in (5, None):
        model = learned(mixture.GaussianMixture(count, seed=shifted()), train)
        assert best - model.log_pdf_many(fresh).mean() < 0.05


@pytest.mark.parametrize("count", [2, None])
@pytest.mark.parametrize("alone", [0, 300, 5_000])
@pytest.mark.parametrize("first", [0, 1])
def test_two_modes_are_recovered_even_if_one_comes_late(count, alone, first):
    rng = generator(alone)
    values = np.concatenate([two_modes(rng, alone, left=first), two_modes(rng, 15_000)])
    model = learned(mixture.GaussianMixture(count, seed=shifted()), values)
    assert_allclose(summary(model), [[-2, 0.7, 0.6], [3, 1.2, 0.4]], atol=0.08)


@pytest.mark.parametrize("count", [4, None])
def test_clusters_that_arrive_one_after_another_each_get_a_component(count):
    values = generator().normal(np.repeat([0, 10, 20, 30], 1_500))
    model = learned(mixture.GaussianMixture(count, step_decay=1, seed=shifted()), values)
    assert_allclose(summary(model), [[m, 1, 0.25] for m in (0, 10, 20, 30)], atol=0.12)


def test_a_constant_step_follows_drift_and_revives_a_dead_component():
    rng, model = generator(), mixture.GaussianMixture(2, half_life=200, seed=shifted())
    learned(model, rng.normal(rng.choice([0, 1], 8_000) * np.linspace(10, 20, 8_000)))
    assert_allclose(summary(model)[:, 0], [0, 19.6], atol=0.3)
    learned(model, rng.normal(0, 1, 8_000))
    learned(model, rng.normal(rng.choice([0, -50], 3_000)))
    assert_allclose(summary(model), [[-50, 1, 0.5], [0, 1, 0.5]], atol=0.2)


def test_components_merge_when_their_clusters_do_and_never_pass_the_cap():
    rng = generator()
    model = mixture.GaussianMixture(max_components=3, half_life=300, seed=shifted())
    assert len(learned(model, rng.normal(10 * rng.integers(6, size=3_000))).weights) == 3
    assert len(learned(model, rng.normal(size=15_000)).weights) == 1


@pytest.mark.holds(0.8)
def test_a_student_mixture_ignores_outliers():
    rng = generator()
    values = np.where(
        rng.random(10_000) < 0.03, rng.uniform(-500, 500, 10_000), two_modes(rng, 10_000)
    )
    values[[3, 7_000]] = 1e12
    found = summary(learned(mixture.StudentMixture(2, seed=shifted()), values))
    assert_allclose(found[:, [0, 2]], [[-2, 0.6], [3, 0.4]], atol=0.12)


def test_a_gaussian_mixture_recovers_from_a_spike():
    values = two_modes(generator(), 20_000)
    values[[3, 2_000]] = 1e12
    found = summary(learned(mixture.GaussianMixture(2, seed=shifted()), values))
    assert_allclose(found, [[-2, 0.7, 0.6], [3, 1.2, 0.4]], atol=0.1)


def test_a_student_component_is_the_maximum_likelihood_t():
    values = stats.t(4, 5, 2).rvs(2_000, random_state=shifted())
    model = mixture.StudentMixture(1)
    model.fit(values[:, None], tolerance=1e-12)
    _, location, scale = stats.t.fit(values, fdf=4)
    assert_allclose(summary(model)[0, :2], [location, scale], rtol=1e-4)
    assert_allclose(model.log_pdf({0: 1.0}), stats.t.logpdf(1, 4, *summary(model)[0, :2]))


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
@threadpool_limits.wrap(limits=1)
def test_batch_em_never_falls_and_equals_scikit_learn(covariance_type):
    rows = clusters(1, 1_000, count=3)
    model = mixture.GaussianMixture(3, covariance_type, seed=shifted())
    fit = model.fit(rows, tolerance=1e-10).report
    theirs = peer.GaussianMixture(
        3,
        covariance_type=covariance_type,
        tol=1e-10,
        max_iter=999,
        reg_covar=0,
        n_init=3,
        random_state=shifted(),
    ).fit(rows)
    assert fit.converged
    assert len(fit.log_likelihoods) > 3
    assert (np.diff(fit.log_likelihoods) >= 0).all()
    assert_allclose([fit.bic, model.bic(rows)], theirs.bic(rows), rtol=1e-7)
    assert not model.fit(rows, max_iterations=1).report.converged


@pytest.mark.holds(0.8)
def test_bic_chooses_the_number_and_online_learning_goes_on_from_there():
    rows, model = clusters(2, 6_000, count=3), mixture.GaussianMixture(seed=shifted())
    model.fit(rows[:1_000])
    before = pd.DataFrame(model.centers)
    assert before.shape == (4, 3)
    assert_allclose(pd.DataFrame(learned(model, rows[1_000:]).centers), before, atol=0.25)
    assert model.n_samples == 6_000


def test_fit_never_takes_labels_for_weights():
    rows, labels = np.array([[0.0], [1.0], [5.0], [9.0]]), np.array([0, 0, 1, 3])
    model = mixture.GaussianMixture(1)
    for fit in model.fit, make_pipeline(model).fit:
        with pytest.raises(BadInput, match="takes no labels; pass weights as w="):
            fit(rows, labels)
    make_pipeline(model).fit(rows)
    assert model.centers == {0: {0: pytest.approx(3.75)}}
    assert model.fit(rows, w=labels).centers == {0: {0: pytest.approx(8.0)}}


def test_a_weight_counts_as_repetition_on_average():
    rng = generator()
    values, model = two_modes(rng, 10_000, left=0.5), mixture.GaussianMixture(2, seed=shifted())
    model.learn_many(values[:, None], np.where(values < 0.2, 3e-6, 1e-6))
    assert_allclose(summary(model)[:, 2], [0.75, 0.25], atol=0.03)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.holds(0.8)
def test_missing_and_late_fields_cost_little(covariance_type):
    rows = clusters(3, 20_000, count=3) * [1, 1, 1, 1e-3] + [0, 0, 0, 1e6]
    gappy = np.where(generator().random(rows.shape) < 0.2, np.nan, rows)
    gappy[:3_000, 3] = np.nan
    whole, partial = (
        learned(mixture.GaussianMixture(3, covariance_type, seed=shifted()), X)
        for X in (rows, gappy)
    )
    assert partial.log_pdf_many(rows).mean() > whole.log_pdf_many(rows).mean() - 0.03


@pytest.mark.parametrize("count", [2, None])
def test_merging_shards_is_close_to_learning_all(count):
    values = two_modes(generator(), 12_000)
    for shards in (np.split(values, [4_000]), [values[values < 0.2], values[values >= 0.2]]):
        total = mixture.GaussianMixture(count, seed=shifted())
        for shard in shards:
            total.merge(learned(mixture.GaussianMixture(count, seed=shifted()), shard))
        assert_allclose(summary(total), [[-2, 0.7, 0.6], [3, 1.2, 0.4]], atol=0.08)
        assert total.n_samples == 12_000


@pytest.mark.parametrize("count", [1, 3])
def test_the_number_of_clusters_is_found_among_many_fields(count):
    rng = generator()
    rows = rng.normal(rng.normal(0, 2, (count, 40))[rng.integers(count, size=4_000)])
    assert len(learned(mixture.GaussianMixture(seed=shifted()), rows).weights) == count


def test_too_many_fields_are_refused_before_any_row_is_learned():
    model, rows = mixture.GaussianMixture(256, seed=shifted()), np.ones((2, 300))
    rows[0, 1:] = np.nan
    with pytest.raises(BadInput, match="300 fields in 256 components"):
        model.learn_many(rows)
    assert model.n_samples == 0


def test_clusters_that_overlap_are_told_apart():
    rows = clusters(0, 25_000, reach=1.5)
    told, untold = (
        learned(mixture.GaussianMixture(count, seed=shifted()), rows[:20_000])
        for count in (5, None)
    )
    assert (told.log_pdf_many(rows[20_000:]) - untold.log_pdf_many(rows[20_000:])).mean() < 0.03


@pytest.mark.holds(0.7)
def test_clusters_in_a_line_are_told_apart():
    rng = generator()
    grid = 6.0 * np.array(list(np.ndindex(4, 3)))
    rows = rng.normal(grid[rng.integers(12, size=20_000)])
    assert len(learned(mixture.GaussianMixture(seed=shifted()), rows).weights) == 12


def test_a_student_mixture_spends_no_component_on_scattered_outliers():
    rng, centres = generator(), np.array([[0, 0], [8, 0], [0, -8]])
    rows = rng.normal(centres[rng.integers(3, size=4_000)])
    rows[::10] = rng.uniform(-50, 50, (400, 2))
    found = (
        pd.DataFrame(learned(mixture.StudentMixture(3, seed=shifted()), rows).centers).to_numpy().T
    )
    assert np.linalg.norm(centres[:, None] - found, axis=2).min(axis=1).max() < 0.3
