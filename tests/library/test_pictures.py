"""What the pictures and the notebook's tables show."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from streamgen import anomaly, bayes, mixture, mle, naive_bayes, plot
from streamgen.core.errors import BadInput
from tests.library.zoo import ALL
from tests.seeds import generator


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_curve_is_the_marginal_density(ax):
    rows = generator().normal(size=(200, 2)) @ [[1, 2], [0, 1]]
    (model := mle.MultivariateGaussian()).update_many(data := pl.DataFrame(rows, ["a", "b"]))
    x, y = plot.density(model, data, "b", ax).lines[0].get_data()
    assert_allclose(y, stats.norm.pdf(x, rows[:, 1].mean(), rows[:, 1].std()))


def test_counts_are_bars_under_their_probabilities(ax):
    (model := mle.Poisson()).update_many(values := [2, 0, 2, None, 4])
    plot.density(model, values, ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [0.25, 0.5, 0.25]
    assert_allclose(ax.lines[0].get_ydata(), stats.poisson.pmf(range(5), 2))


def test_a_posterior_is_scipy_s(ax):
    (model := bayes.BetaBernoulli()).update_many(flips := [True, True, False])
    x, y = plot.posterior(model, flips, ax).lines[0].get_data()
    assert_allclose(y, stats.beta.pdf(x, 3, 2))


def test_an_ellipse_lies_two_standard_deviations_out(ax):
    rows = generator().normal(size=(300, 2)) @ [[1, -2], [0, 1]]
    (shape,) = plot.components(mixture.GaussianMixture(1).fit(rows), rows, ax=ax).patches
    edge = shape.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]]) - rows.mean(axis=0)
    assert_allclose((edge @ np.linalg.inv(np.cov(rows.T, ddof=0)) * edge).sum(axis=1), 4, rtol=1e-3)


def test_regions_are_the_predictions(ax):
    rows = generator().normal(size=(100, 2))
    (model := naive_bayes.GaussianNB()).learn_many(rows, labels := rows[:, 0] > 0)
    mesh = plot.regions(model, rows, labels, ax=ax).collections[1]
    corners = mesh.get_coordinates()
    centres = np.asarray(corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    drawn = np.array(list(model.classes))[mesh.get_array().ravel()]
    assert (drawn == model.predict_many(centres)).all()


def test_a_band_marks_the_alert(ax):
    data = pd.DataFrame({"t": 60 * np.arange(301), "v": [*np.arange(300) * 37 % 11, 99]})
    results = anomaly.Detector(time="t").score_learn_many(data, details=True)
    assert plot.band(data, results, "v", "t", ax).lines[1].get_xydata().tolist() == [[18_000, 99]]
    with pytest.raises(BadInput, match="details=True"):
        plot.band(data, results[["alert"]], "v", ax=ax)


@pytest.mark.parametrize("case", ALL, ids=str)
def test_every_model_shows_a_small_table(case):
    for model in (case.new(), case.trained(case.rows())):
        html = model._repr_html_()
        table = ElementTree.fromstring(html.replace("<br>", "<br/>"))
        assert table.findtext("tr/td") == f"{model.n_samples:,.5g}"
        assert len(html) < 3_000
    assert len(table.findall("tr")) > 1


def test_names_stay_text_in_a_table():
    (model := mle.MultivariateGaussian()).update({"<b>": 1.5})
    assert "&lt;b&gt;: 1.5" in model._repr_html_()


@pytest.mark.parametrize("as_text", [False, True])
def test_a_band_shows_times_by_their_own_clock(ax, as_text):
    local = pd.date_range("2025-01-06 09:00", periods=40, freq="min")
    times = pd.Series(local.tz_localize("Asia/Tokyo"))
    data = pd.DataFrame({"t": times.astype(str) if as_text else times, "v": np.arange(40) % 7})
    data.loc[30, "t"] = None
    results = anomaly.Detector(time="t").score_learn_many(data, details=True)
    drawn = plot.band(data, results, "v", "t", ax).lines[0].get_xdata()
    np.testing.assert_array_equal(drawn, local.where(np.arange(40) != 30))
    ax.figure.draw_without_rendering()
    with pytest.raises(BadInput, match="no column 'when'"):
        plot.band(data, results, "v", "when", ax)


def test_names_stay_text_in_a_picture(ax):
    data = pd.DataFrame(generator().normal(size=(20, 2)), columns=["$a_{$", "b"])
    (model := naive_bayes.GaussianNB()).learn_many(data, ["_other", "$5^$"] * 10)
    assert len(plot.components(model, data, ax=ax).get_legend().get_texts()) == 2
    ax.figure.draw_without_rendering()
    with pytest.raises(BadInput, match="20 rows but 1 labels"):
        plot.regions(model, data, ["_other"], ax=ax)


def test_data_is_read_as_the_model_reads_it(ax):
    (model := bayes.GammaPoisson()).update_many(counts := [10, "2", 2.0, pd.NA])
    plot.density(model, pd.DataFrame({"n": counts, "other": 0}), "n", ax)
    assert [bar.get_center()[0] for bar in ax.patches] == [2, 10]
    assert_allclose([bar.get_height() for bar in ax.patches], [2 / 3, 1 / 3])
    marks = plot.posterior(model, counts, Figure().subplots()).lines[1]
    assert_allclose(marks.get_xdata(), [10, 2, 2, np.nan])


def test_a_curve_over_a_span_needs_no_data(ax):
    x, y = plot.density(bayes.NormalKnownVariance(), [], ax=ax, span=(-1, 1)).lines[0].get_data()
    assert_allclose(y, stats.norm.pdf(x, 0, 2**0.5))


def test_categories_are_bars_from_the_commonest_down(ax):
    (model := mle.Categorical()).update_many(values := ["b", "a", None, "a", "a"])
    x, y = plot.density(model, values, ax=ax).lines[0].get_data()
    assert (list(x), [bar.get_height() for bar in ax.patches]) == (["a", "b"], [0.75, 0.25])
    assert_allclose(y, [0.75, 0.25])
