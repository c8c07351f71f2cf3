import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from river import feature_extraction
from scipy import sparse, special, stats
from sklearn import datasets, discriminant_analysis
from sklearn import naive_bayes as peer

from streamgen import bayes, naive_bayes
from streamgen.core.errors import BadInput
from tests.library import zoo
from tests.seeds import generator

X, Y = datasets.load_wine(return_X_y=True)
RNG = generator()
WEIGHTS = RNG.uniform(0.1, 3, len(Y))
CLASSIFIERS = [case for case in zoo.ALL if hasattr(case.kind, "debug_one")]
every_classifier = pytest.mark.parametrize("case", CLASSIFIERS, ids=str)


def learned(model, rows, labels, w=None):
    model.learn_many(rows, labels, w)
    return model


def test_gaussian_nb_equals_scikit_learn():
    ours = learned(naive_bayes.GaussianNB(), X, Y, WEIGHTS)
    theirs = peer.GaussianNB(var_smoothing=0).fit(X, Y, WEIGHTS)
    joint = theirs.predict_joint_log_proba(X)
    assert_allclose(ours.predict_proba_many(X), theirs.predict_proba(X), rtol=1e-9, atol=1e-200)
    assert_allclose(ours.log_pdf_many(X), special.logsumexp(joint, axis=1), rtol=1e-9)
    assert_allclose(ours.log_pdf(dict(enumerate(X[0])), 2), joint[0, 2], rtol=1e-9)
    assert ours.predict_many(X).tolist() == theirs.predict(X).tolist()


def test_linear_and_quadratic_classifiers_equal_scikit_learn():
    linear = discriminant_analysis.LinearDiscriminantAnalysis("lsqr").fit(X, Y)
    quadratic = discriminant_analysis.QuadraticDiscriminantAnalysis(tol=0).fit(X, Y)
    for shared, theirs in ((True, linear), (False, quadratic)):
        ours = learned(naive_bayes.GaussianClassifier(shared), X, Y)
        assert_allclose(ours.predict_proba_many(X), theirs.predict_proba(X), atol=1e-9)


def test_bayesian_densities_are_the_posterior_predictives():
    within = sum(X[k == Y].var(axis=0) * np.mean(k == Y) for k in range(3))
    own, x, prior = X[Y == 1], dict(enumerate(X[0])), math.log(np.mean(Y == 1))
    joint = bayes.NormalInverseWishart(prior_scale=dict(enumerate(2 * within)))
    joint.update_many(own)
    ours = learned(naive_bayes.GaussianClassifier(estimate="bayes"), X, Y)
    assert_allclose(ours.log_pdf(x, 1), prior + joint.log_pdf(x), rtol=1e-9)
    naive = learned(naive_bayes.GaussianNB("bayes"), X, Y)
    fields = sum(joint.log_pdf({name: value}) for name, value in x.items())
    assert_allclose(naive.log_pdf(x, 1), prior + fields, rtol=1e-9)


def test_multinomial_equals_scikit_learn_on_sparse_counts():
    counts = sparse.csr_array(RNG.poisson(0.3 * (1 + Y[:, None] * (np.arange(40) % 2))))
    ours = learned(naive_bayes.MultinomialNB(alpha=0.5), counts, Y, WEIGHTS)
    theirs = peer.MultinomialNB(alpha=0.5).fit(counts, Y, WEIGHTS)
    assert_allclose(ours.predict_proba_many(counts), theirs.predict_proba(counts), rtol=1e-9)


def test_multinomial_takes_bag_of_words_frames():
    texts, labels = pd.Series(["cheap pills cheap", "team meeting", "pills now"]), ["s", "h", "s"]
    words, loop = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB()
    for text, label in zip(texts, labels, strict=True):
        loop.learn_one(words.transform_one(text), label)
    batch = words | naive_bayes.MultinomialNB()
    batch.learn_many(texts, pd.Series(labels))
    expected = loop.predict_proba_one(words.transform_one(texts[2]))
    assert batch.predict_proba_many(texts).loc[2].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("estimate", ["mle", "bayes"])
def test_texts_of_one_length_have_probabilities_that_sum_to_one(estimate):
    model = naive_bayes.MultinomialNB(estimate=estimate)
    model.learn_one({"a": 3, "b": 1}, "x")
    model.learn_one({"b": 2}, "y")
    amounts = (n for n in itertools.product(range(5), repeat=3) if sum(n) == 4)
    texts = [dict(zip(("a", "b", "unseen"), n, strict=True)) for n in amounts]
    assert_allclose(sum(math.exp(model.log_pdf(text)) for text in texts), 1)
    odds = model.log_pdf({"a": 1, "b": 2}, "x") - model.log_pdf({"a": 1, "b": 2}, "y")
    x, y = (stats.dirichlet_multinomial.pmf([1, 2], alpha, 3) for alpha in ([4, 2], [1, 3]))
    assert_allclose(math.exp(odds), x / y if estimate == "bayes" else (2 / 27) / (9 / 64))


def test_mixed_fields_add_up_to_their_separate_models():
    zones, clicks = RNG.integers(0, 2 + Y), RNG.poisson(2 + 3 * Y)
    frame = pd.DataFrame({"size": X[:, 0], "zone": zones, "clicks": clicks})
    ours = learned(naive_bayes.NaiveBayes({"zone": "category", "clicks": "count"}), frame, Y)
    logs = peer.CategoricalNB().fit(zones[:, None], Y).predict_joint_log_proba(zones[:, None])
    numeric = learned(naive_bayes.GaussianNB("bayes"), frame[["size"]], Y)
    for k in range(3):
        n = np.sum(k == Y)
        logs[:, k] += stats.nbinom.logpmf(clicks, clicks[k == Y].sum() + 0.5, n / (n + 1))
        logs[:, k] += [numeric.log_pdf({"size": v}, k) - math.log(n / len(Y)) for v in X[:, 0]]
    assert_allclose(ours.predict_proba_many(frame), special.softmax(logs, axis=1), rtol=1e-9)
    assert ours.log_pdf({"zone": "1"}) == ours.log_pdf({"zone": 1.0}) == ours.log_pdf({"zone": 1})
    filled = ours.impute({"clicks": 30, "zone": None})
    assert (filled["clicks"], filled["zone"]) == (30, str(np.bincount(zones[Y == 2]).argmax()))


def test_an_identifier_changes_no_prediction_and_takes_bounded_memory():
    plain, noisy = naive_bayes.NaiveBayes(), naive_bayes.NaiveBayes(max_categories=20)
    for i, (row, y) in enumerate(zip(X, Y, strict=True)):
        x = {"size": row[0], "id": f"order-{i}"}
        assert noisy.predict_proba_one(x) == pytest.approx(plain.predict_proba_one(x))
        plain.learn_one({"size": row[0]}, y)
        noisy.learn_one(x, y)
    assert len(noisy.to_bytes()) < len(plain.to_bytes()) + 1_500


@every_classifier
def test_probabilities_are_valid_from_the_first_row_as_classes_and_fields_arrive(case):
    model = case.new()
    assert (model.predict_proba_one({"a": 1}), model.predict_one({"a": 1})) == ({}, None)
    assert model.debug_one({"a": 1}).startswith("class")
    for i, (x, y) in enumerate(case.rows()):
        model.learn_one(x | {f"new{i // 20}": i}, (y, i // 25))
        shares = model.predict_proba_one(x | {"new1": 3, "unknown": 1})
        assert list(shares) == list(model.classes)
        assert sum(shares.values()) == pytest.approx(1)
        joint = list(model.joint_log_likelihood(x).values())
        assert special.logsumexp(joint) == pytest.approx(model.log_pdf(x))


@every_classifier
def test_an_unlabelled_row_teaches_by_its_responsibilities(case):
    ours, by_hand, (x, _) = case.trained(case.rows()), case.trained(case.rows()), case.rows(5)[0]
    ours.learn_one(x, None, w=2.0)
    for label, share in by_hand.predict_proba_one(x).items():
        by_hand.learn_one(x, label, 2.0 * share)
    assert_allclose(case.answers(ours), case.answers(by_hand), rtol=1e-7)
    with pytest.raises(BadInput, match="unlabelled"):
        ours.revert(x, None)


@pytest.mark.holds(0.9)
def test_unlabelled_rows_improve_on_a_few_labels():
    labels = np.arange(3_000) % 2
    rows = generator(1).normal(1.5 * labels[:, None], 1, (3_000, 6))
    few = learned(naive_bayes.GaussianNB("bayes"), rows[:6], labels[:6])
    semi = learned(naive_bayes.GaussianNB("bayes"), rows, [*labels[:6], *[None] * 2_994])
    alone, taught = (np.mean(model.predict_many(rows) == labels) for model in (few, semi))
    assert alone < 0.955 < taught


@every_classifier
@pytest.mark.holds(0.9)
def test_samples_come_from_their_class(case):
    model = case.trained(case.rows(n=300))
    for label in model.classes:
        assert np.mean([model.predict_one(x) == label for x in model.sample(label, n=50)]) > 0.85
    with pytest.raises(BadInput, match="has not seen the class"):
        model.sample("other")


def test_too_many_classes_are_refused():
    model = naive_bayes.GaussianNB()
    with pytest.raises(BadInput, match="1,000 classes"):
        model.learn_many(np.zeros((1_001, 1)), range(1_001))
    assert model.n_samples == 0


@pytest.mark.parametrize("settings", [{}, {"ddof": 1}, {"half_life": 300}], ids=str)
@pytest.mark.parametrize("shared", [False, True])
def test_a_wide_classifier_is_exact_between_refits(shared, settings):
    rng = generator(1)
    labels, weights = rng.integers(3, size=430), rng.uniform(0.5, 2, 430)
    rows = rng.normal(labels[:, None], 1, (430, 50)).cumsum(axis=1)
    model = learned(naive_bayes.GaussianClassifier(shared, **settings), rows, labels, weights)
    assert model._statistic.derived  # the factors were updated, and await no refit
    weights *= 0.5 ** (np.arange(430)[::-1] / settings.get("half_life", math.inf))
    own = [(rows[labels == y], weights[labels == y]) for y in range(3)]
    scatters = [np.cov(x.T, aweights=w, ddof=0) * w.sum() for x, w in own]
    divisors = [w.sum() - settings.get("ddof", 0) for _, w in own]
    for y, (x, w) in enumerate(own):
        covariance = sum(scatters) / sum(divisors) if shared else scatters[y] / divisors[y]
        expected = stats.multivariate_normal.logpdf(rows[0], np.average(x, 0, w), covariance)
        expected += math.log(w.sum() / weights.sum())
        assert_allclose(model.log_pdf(dict(enumerate(rows[0])), y), expected, rtol=1e-9)


def test_a_guessed_category_has_the_type_of_its_column():
    model = naive_bayes.NaiveBayes(kinds={"status": "category"})
    model.learn_one({"status": 404, "cached": True}, "a")
    filled = model.impute_many(pl.DataFrame({"status": [200, None], "cached": [False, None]}))
    assert filled.rows() == [(200, False), (404, True)]
    assert filled.dtypes == [pl.Int64, pl.Boolean]
