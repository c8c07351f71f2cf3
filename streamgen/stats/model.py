"""What all of the library's models have in common."""

import abc
import copy
import functools
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.storage.snapshot import Storable
from streamgen.stats.checks import settings
from streamgen.stats.checks.inputs import check_columns, read_event, read_table
from streamgen.stats.density import Density, Forecast

NOTHING_LEARNED = "the model has learned nothing yet"


class Seeded:
    """A model with a random generator, which is made on first use."""

    def __init__(self, seed: int | None) -> None:
        self.seed = None if seed is None else settings.whole("seed", seed, 0, 2**128)

    @functools.cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def _choose(self, weights: Any) -> int:
        """Draw an index, in proportion to `weights`."""
        if not np.sum(weights) > 0:
            raise BadInput(NOTHING_LEARNED)
        return int(self._random.choice(len(weights), p=np.divide(weights, np.sum(weights))))


class Model(Seeded, Storable):
    """A generative model whose state is one statistic and a random generator."""

    _statistic: Any

    @property
    @abc.abstractmethod
    def n_samples(self) -> float:
        """The total weight learned, less what was forgotten."""

    def merge(self, other: Self) -> None:
        """Add the data that `other` has learned, in place. Settings and priors stay as they are."""
        if type(other) is not type(self):
            raise BadInput(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        self._merge(copy.deepcopy(other) if other is self else other)

    def _merge(self, other: Self) -> None:
        self._statistic.merge(other._statistic)

    def _state(self) -> dict[str, Any]:
        random = self._random.bit_generator.state if "_random" in vars(self) else None
        return {"statistic": self._statistic._state(), "random": random}

    def _restore(self, state: dict[str, Any]) -> None:
        self._statistic._restore(state["statistic"])
        if state["random"] is not None:
            self._random.bit_generator.state = state["random"]


class NumericModel(Model):
    """A model of events with numeric fields, which answers every question from a `Density`."""

    @abc.abstractmethod
    def _density(self) -> Density:
        """Return the present density."""

    def log_pdf(self, x: Mapping[Any, Any]) -> float:
        """Return the log density of `x`. Missing and unknown fields are integrated out."""
        density = self._density()
        return density.log_pdf(density.fields.read(x)[1])

    def log_pdf_many(self, X: Any) -> Any:
        """Return `log_pdf` of each row, as a column of the same kind as `X`."""
        logs = self._density().evaluate_rows(self._read_rows(X))[0]
        return frames.series_like(X, "log_pdf", logs)

    def impute(self, x: Mapping[Any, Any]) -> dict[Any, Any]:
        """Return `x` with each missing field set to its mean given the others."""
        density = self._density()
        filled = density.impute(self._read_row(x), self._shares(x))
        return read_event(x) | density.fields.label(filled)

    def impute_many(self, X: Any) -> Any:
        """Return `impute` of each row, as a frame of the same kind as `X`."""
        density, rows = self._density(), self._read_rows(X)
        for i in np.flatnonzero(np.isnan(rows).any(axis=1)):
            rows[i] = density.impute(rows[i], density.shares(rows[i]))
        imputed = dict(zip(density.fields.names, rows.T, strict=True))
        return frames.frame_like(X, frames.read_columns(X) | imputed)

    def forecast(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Hashable, Forecast]:
        """Return the distribution of each of `x`'s first `limit` numeric fields, given the others.

        Of several classes or clusters, the likeliest speaks.
        """
        density = self._density()
        row = self._read_row(x)
        names = [name for name, value in density.fields.label(row).items() if value == value]
        component = int(self._shares(x).argmax()) if names else 0
        return {name: density.forecast(row, name, component) for name in names[:limit]}

    def sample(self) -> dict[Any, Any]:
        """Draw an event."""
        density = self._density()
        component = self._choose(density.weights() if density.fields.names else [])
        return density.fields.label(density.sample(self._random, component)[0])

    def _shares(self, x: Mapping[Any, Any]) -> Floats:
        return self._density().shares(self._read_row(x))

    def _read_row(self, x: Mapping[Any, Any]) -> Floats:
        return self._density().fields.read(x)[1]

    def _read_rows(self, X: Any) -> Floats:
        fields, columns = self._density().fields, read_table(X)
        check_columns(columns, fields.names)
        return fields.stack(columns, len(X))
