import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

from streamgen import anomaly, bayes, mixture, mle, naive_bayes
from tests.library.zoo import ALL, SMALL

SHUTTLE = list(datasets.Shuttle().take(1_000))
ESTIMATORS = [
    naive_bayes.GaussianNB(),
    naive_bayes.GaussianClassifier(),
    naive_bayes.NaiveBayes(),
    naive_bayes.MultinomialNB(),
    bayes.LinearRegression(),
    bayes.HierarchicalRegression(refit_share=0.5),
    mixture.GaussianMixture(2, **SMALL),
    mixture.StudentMixture(max_components=2, **SMALL),
    anomaly.LikelihoodScorer(mle.MultivariateGaussian()),
]


@pytest.mark.parametrize("model", ESTIMATORS, ids=str)
def test_estimators_pass_every_river_check(model, monkeypatch):
    # For a detector, river would download CreditCard.
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)
    for check in checks.yield_checks(model):
        check(model.clone())


@pytest.mark.parametrize("model", [m for m in ESTIMATORS if hasattr(m, "centers")], ids=str)
@pytest.mark.parametrize(
    "name",
    [
        "learn_one",
        "pickling",
        "shuffle_features_no_impact",
        "emerging_features",
        "disappearing_features",
        "radically_disappearing_features",
        "no_state_aliasing_with_input",
        "clone_is_independent",
        "seeding_is_idempotent",
    ],
)
def test_mixtures_pass_the_checks_that_river_has_no_clustering_data_for(model, name):
    getattr(checks.common, f"check_{name}")(model.clone(), iter(SHUTTLE[:100]))


@pytest.mark.parametrize("case", ALL, ids=str)
def test_a_clone_has_the_settings_and_none_of_the_data(case):
    model = case.trained(case.rows())
    assert model.clone().to_bytes() == case.new().to_bytes()
    assert repr(model.clone()) == repr(model)


@pytest.mark.parametrize(
    ("model", "floor"), [(naive_bayes.GaussianNB(), 0.75), (naive_bayes.GaussianClassifier(), 0.8)]
)
def test_classifiers_learn_real_data_at_the_end_of_a_pipeline(model, floor):
    pipeline = preprocessing.PreviousImputer() | model
    score = evaluate.progressive_val_score(datasets.ImageSegments(), pipeline, metrics.Accuracy())
    assert score.get() > floor
