"""The library's speed, against river and scikit-learn."""

import numpy as np
from river import datasets, proba
from river import naive_bayes as river_naive_bayes
from sklearn import mixture as sklearn_mixture
from threadpoolctl import threadpool_limits

from benchmarks.timing import compare
from streamgen import mixture, mle, naive_bayes


def classifier(events: list) -> str:
    """Predict, then learn, each Shuttle event."""

    def run(model) -> None:
        for x, y in events:
            model.predict_proba_one(x)
            model.learn_one(x, y)

    result = compare(
        lambda: run(naive_bayes.GaussianNB()),
        lambda: run(river_naive_bayes.GaussianNB()),
        len(events),
        pairs=15,  # our side takes milliseconds, so a few pairs would mostly measure noise
    )
    return result.line("GaussianNB, predict + learn", "river")


def gaussian(events: list) -> str:
    """Take the density of each Shuttle event, then learn it."""
    start, rest = events[:100], events[100:]

    def run(model) -> None:
        for x, _ in start:  # river has no density until its covariance has full rank
            model.update(x)
        for x, _ in rest:
            model(x)
            model.update(x)

    result = compare(
        lambda: run(mle.MultivariateGaussian()),
        lambda: run(proba.MultivariateGaussian()),
        len(events),
    )
    return result.line("MultivariateGaussian, density + update", "river")


def clusters(size: int = 1_000_000, fields: int = 8, count: int = 5) -> str:
    """Fit a mixture in one pass, and compare log-likelihoods on fresh rows."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 3, (count, fields))
    shapes = np.eye(fields) + rng.normal(0, 0.3, (count, fields, fields))
    labels = rng.integers(count, size=size + 50_000)
    rows = rng.normal(size=(len(labels), fields))
    for k in range(count):
        rows[labels == k] = centres[k] + rows[labels == k] @ shapes[k]
    train, fresh = rows[:size], rows[size:]
    models = {}

    def ours() -> None:
        models["ours"] = mixture.GaussianMixture(count, seed=0)
        models["ours"].learn_many(train)

    def peer() -> None:
        models["peer"] = sklearn_mixture.GaussianMixture(count, random_state=0).fit(train)

    result = compare(ours, peer, size, pairs=3)
    gap = models["peer"].score(fresh) - models["ours"].log_pdf_many(fresh).mean()
    line = result.line(f"GaussianMixture, one pass, {size:,} x {fields}", "scikit-learn")
    return f"{line}; {gap:+.4f} nats an event behind it"


def main() -> None:
    """Print each figure beside its peer's."""
    events = list(datasets.Shuttle().take(5_000))
    print(classifier(events))
    print(gaussian(events))
    with threadpool_limits(1):  # threads that spin would count against scikit-learn
        print(clusters())


if __name__ == "__main__":
    main()
