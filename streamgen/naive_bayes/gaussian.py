"""Classifiers of numeric events."""

from typing import Any

from streamgen.core import frames
from streamgen.core.kernels import Floats
from streamgen.naive_bayes.classifier import Classifier
from streamgen.stats.estimate import rule
from streamgen.stats.running_factor import RunningFactor


class GaussianNB(Classifier):
    """Naive Bayes with a normal distribution for each field in each class.

    With `estimate="bayes"` each is a Student-t posterior predictive instead, whose prior is the
    field's variance within all classes. That is much less rash about a class with few rows.

    >>> from streamgen import naive_bayes
    >>> model = naive_bayes.GaussianNB()
    >>> for value, label in [(-1, "low"), (1, "low"), (9, "high"), (11, "high")]:
    ...     model.learn_one({"x": value}, label)
    >>> model.predict_one({"x": 30})
    'high'
    >>> print(model.debug_one({"x": 4.9}))
    class            low     high
    log prior     -0.693   -0.693
    x = 4.9      -12.924  -13.924
    log p(x, y)  -13.617  -14.617
    p(y | x)       0.731    0.269
    """

    def __init__(
        self, estimate: str = "mle", half_life: float | None = None, seed: int | None = None
    ) -> None:
        super().__init__(False, rule(estimate=estimate), half_life, seed)
        self.estimate = estimate


class GaussianClassifier(Classifier):
    """A multivariate normal for each class: quadratic boundaries, or linear with `shared`.

    `shared` gives all classes one covariance. `ridge`, `shrinkage` and `ddof` are as in
    `mle.MultivariateGaussian`. With `estimate="bayes"` densities are Student-t predictives.

    >>> from streamgen import naive_bayes
    >>> model = naive_bayes.GaussianClassifier()
    >>> for a, noise in [(-2, 0.1), (-1, -0.2), (1, 0.2), (2, 0.1)]:
    ...     model.learn_one({"a": a, "b": a + noise}, "rising")
    ...     model.learn_one({"a": a, "b": noise - a}, "falling")
    >>> model.predict_one({"a": 3, "b": -3})
    'falling'
    """

    def __init__(
        self,
        shared: bool = False,
        estimate: str = "mle",
        ridge: float = 0.0,
        shrinkage: float = 0.0,
        ddof: float = 0,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(True, rule(ddof, ridge, shrinkage, estimate, shared), half_life, seed)
        self.shared = shared
        self.estimate = estimate
        self.ridge = ridge
        self.shrinkage = shrinkage
        self.ddof = ddof
        self._running = RunningFactor(self._statistic, self._rule)

    def _add(self, reading: tuple[Any, ...], group: int, w: float, keep: float) -> None:
        self._running.add(reading[0], reading[1], group, w, keep)

    def _learn_batch(
        self, X: Any, labels: list[Any], weights: Floats, groups: dict[Any, int]
    ) -> None:
        if self._running.serves(frames.read_columns(X)):
            self._learn_each(frames.read_rows(X), labels, weights)
        else:
            super()._learn_batch(X, labels, weights, groups)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"running": self._running.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._running.restore(state["running"])
