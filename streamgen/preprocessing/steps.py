"""Transformers that learn a density of the events that pass through them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from river import base

from streamgen import mle
from streamgen.anomaly.likelihood import IMPOSSIBLE, LikelihoodScorer
from streamgen.core import frames
from streamgen.core.errors import ConfigError
from streamgen.core.storage.snapshot import Storable
from streamgen.core.values import FLAGS, SCALARS, flatten, read_column, read_value
from streamgen.mixture import GaussianMixture
from streamgen.stats.checks.inputs import checked_mapping
from streamgen.stats.model import NumericModel

_PLAIN = {float, int, type(None)}


class _Step(base.MiniBatchTransformer, Storable):
    """A model of numbers is shown only those, nested ones too. Other fields pass through."""

    def __init__(self, model: Any) -> None:
        if not isinstance(model, NumericModel) or model.reads not in ("numbers", "mixed"):
            raise ConfigError(
                "expected a model of whole events, such as mle.MultivariateGaussian(), not "
                f"{model!s:.60}. To model each field alone, give that one covariance_type='diag'"
            )
        self.model: Any = model
        self._scorer = LikelihoodScorer(model)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": mle.MultivariateGaussian()}

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        self._scorer.learn_one(self._shown(x))

    def learn_many(self, X: Any) -> None:
        model = self.model
        if isinstance(model, base.Classifier):  # the scorer gives its first row a class
            for x in frames.read_rows(X):
                self.learn_one(x)
        elif len(table := self._shown_many(X)):
            (model.learn_many if isinstance(model, GaussianMixture) else model.update_many)(table)

    def _shown(self, x: Mapping[Any, Any]) -> Mapping[Any, Any]:
        if self.model.reads == "mixed" or _PLAIN.issuperset(map(type, checked_mapping(x).values())):
            return x
        return {name: own for name, own in flatten(x).items() if _is_number(own)}

    def _shown_many(self, X: Any) -> Any:
        columns = frames.read_columns(X)
        if self.model.reads == "mixed" or all(own.dtype == float for own in columns.values()):
            return X
        if (flat := frames.flattened(X)) is not X:
            columns = frames.read_columns(flat)
        return frames.events_like(X, {name: _numbers(own) for name, own in columns.items()})

    def _state(self) -> dict[str, Any]:
        return {}

    def _restore(self, state: dict[str, Any]) -> None:
        """Its model holds all that was learned."""


class Imputer(_Step):
    """Fills each missing field with what `model` expects of it, given the event's other fields.

    `model` may be any model of whole events, and is a multivariate Gaussian by default. With
    `naive_bayes.NaiveBayes()`, categories are filled too. A field that has never had a value is
    left out, so the next step never meets a hole. Nested fields come out under dotted names.

    >>> from streamgen import preprocessing
    >>> imputer = preprocessing.Imputer()
    >>> for load in range(100):
    ...     imputer.learn_one({"load": load, "heat": 2 * load + load % 3 - 1})
    >>> round(imputer.transform_one({"load": 70, "heat": None})["heat"])
    140
    """

    def __init__(self, model: Any = None) -> None:
        super().__init__(mle.MultivariateGaussian() if model is None else model)

    def transform_one(self, x: Mapping[Any, Any]) -> dict[Any, Any]:
        if not SCALARS.issuperset(map(type, checked_mapping(x).values())):
            x = flatten(x)
        present = {name: own for name, own in x.items() if not _is_missing(own)}
        if present.keys() >= self.model.field_kinds().keys():
            return present
        filled = self.model.impute(self._shown(present))
        return {name: FLAGS.get(own, own) for name, own in filled.items() if own == own} | present

    def transform_many(self, X: Any) -> Any:
        X = frames.flattened(X)
        columns, known = frames.read_columns(X), self.model.field_kinds()
        filled = frames.read_columns(self.model.impute_many(self._shown_many(X))) if known else {}
        return frames.with_columns(
            X, {name: _patched(columns.get(name), filled[name]) for name in known}
        )


class LikelihoodFeatures(_Step):
    """Adds the field `log_likelihood`, and for a mixture each cluster's share as `cluster_K`.

    The log-likelihood is finite, and is 0 until the model has three more events than fields.

    >>> from streamgen import mixture, preprocessing
    >>> step = preprocessing.LikelihoodFeatures(mixture.GaussianMixture(2, seed=0))
    >>> for n in range(200):
    ...     step.learn_one({"x": 50 * (n % 2) + n % 7})
    >>> sorted(step.transform_one({"x": 53}))
    ['cluster_0', 'cluster_1', 'log_likelihood', 'x']
    """

    def __init__(self, model: Any = None, prefix: str = "") -> None:
        super().__init__(mle.MultivariateGaussian() if model is None else model)
        self.prefix = prefix

    def transform_one(self, x: Mapping[Any, Any]) -> dict[Any, Any]:
        shown = self._shown(x)
        log_pdf = max(self.model.log_pdf(shown), IMPOSSIBLE) if self._is_warm() else 0.0
        is_mixture = isinstance(self.model, GaussianMixture)
        return {
            **x,
            **self._named(log_pdf, self.model.predict_proba_one(shown) if is_mixture else {}),
        }

    def transform_many(self, X: Any) -> Any:
        shown, logs, shares = self._shown_many(X), np.zeros(len(X)), {}
        if self._is_warm():
            logs = np.maximum(frames.read_column(self.model.log_pdf_many(shown)), IMPOSSIBLE)
        if isinstance(self.model, GaussianMixture) and self.model.weights:
            each = frames.read_columns(self.model.predict_proba_many(shown)).values()
            shares = dict(zip(self.model.weights, each, strict=True))
        return frames.with_columns(X, self._named(logs, shares))

    def _is_warm(self) -> bool:
        return bool(self.model.n_samples >= len(self.model.field_kinds()) + 3)

    def _named(self, log_pdf: Any, shares: Mapping[int, Any]) -> dict[Any, Any]:
        clusters = {f"{self.prefix}cluster_{k}": share for k, share in shares.items()}
        return {f"{self.prefix}log_likelihood": log_pdf, **clusters}


def _is_missing(value: Any) -> bool:
    return read_value(value) is None


def _is_number(value: Any) -> bool:
    return isinstance(read_value(value), float)


def _numbers(column: Any) -> Any:
    if column.dtype == float:
        return column
    return np.array([own if isinstance(own, float) else np.nan for own in read_column(column)])


def _patched(column: Any, filled: Any) -> Any:
    """Return `column`, with the values of `filled` where it has none."""
    if filled.dtype == object and (column is None or str not in map(type, column)):
        filled = frames.as_column([FLAGS.get(own, own) for own in filled])
    if column is None or column.dtype == float:
        return filled
    return frames.as_column(
        [b if _is_missing(a) else a for a, b in zip(column, filled.tolist(), strict=True)]
    )
