"""What all of the library's models have in common."""

import abc
import copy
import functools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats, Ints
from streamgen.core.storage.snapshot import Storable
from streamgen.stats.checks import settings
from streamgen.stats.checks.inputs import check_columns, read_event, read_table
from streamgen.stats.density import Density, Forecast
from streamgen.stats.sampling import drawn, from_each
from streamgen.stats.tables import as_html

NOTHING_LEARNED = "the model has learned nothing yet"


class Blame(NamedTuple):
    """A field's value, what was expected, and how much likelier the event would be with that."""

    field: Hashable
    value: Any
    expected: Any
    nats: float


def teach(model: Any, *arguments: Any, **options: Any) -> None:
    """Let any model learn: river's estimators have `learn_one`, and its distributions `update`."""
    (getattr(model, "learn_one", None) or model.update)(*arguments, **options)


def not_a_step(model: Any) -> str:
    """Say which wrappers would let `model` into a river pipeline."""
    name = type(model).__name__
    ways = f"anomaly.LikelihoodScorer({name}()) scores events"
    if model.reads in ("numbers", "mixed"):
        ways = (
            f"preprocessing.Imputer({name}()) fills missing fields, "
            f"preprocessing.LikelihoodFeatures adds features, and {ways}"
        )
    return f"{name} cannot be a step of a pipeline by itself. Wrap it: streamgen.{ways}"


class Seeded:
    """A model with a random generator, which is made on first use."""

    _has_prior = False

    def __init__(self, seed: int | None) -> None:
        self.seed = None if seed is None else settings.whole("seed", seed, 0, 2**128)

    @functools.cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def _choose(self, weights: Any, n: int) -> Ints:
        """Draw indices, in proportion to `weights`."""
        if not np.sum(weights) > 0:
            raise BadInput(NOTHING_LEARNED)
        return self._random.choice(len(weights), n, p=np.divide(weights, np.sum(weights)))


class Model(Seeded, Storable):
    """A generative model whose state is one statistic and a random generator.

    A pipeline drives every model through the members from `reads` to `shrink`. Their `x` is an
    event of the values that `reads` names, none of them missing.
    """

    #: One "number" or "category", or fields that are "numbers", "mixed" or counts of "words".
    reads = "numbers"
    _statistic: Any

    @property
    @abc.abstractmethod
    def n_samples(self) -> float:
        """The total weight learned, less what was forgotten."""

    def from_event(self, x: Mapping[Any, Any]) -> Any:
        """Return the event as `log_pdf` and `teach` take it."""
        return x

    def knows(self, x: Mapping[Any, Any]) -> bool:
        """Say whether the model has learned anything about `x`."""
        return bool(x and self.n_samples)

    def surprise(self, x: Mapping[Any, Any], log_pdf: float) -> float:
        """Return -`log_pdf`, made comparable between events that have different fields."""
        return -log_pdf

    def expect(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Hashable, Forecast]:
        """Return the distributions of up to `limit` continuous fields of `x`."""
        return {}

    def blame(self, x: Mapping[Any, Any], name: Hashable) -> Blame | None:
        """Return the part in the surprise of a field that `expect` leaves out, if it has one."""
        return None

    def field_kinds(self) -> dict[Hashable, str]:
        """Say how each field that is known by name is modelled: "number" or "category"."""
        return {}

    def bytes_after(self, x: Mapping[Any, Any], y: Any = None) -> int:
        """Return a bound on what the fields would take in a snapshot, once `x` was learned."""
        return 0

    def shrink(self, most_bytes: int) -> None:
        """Drop the rarest categories or words, until the rest can be stored in this room."""

    def merge(self, other: Self) -> None:
        """Add the data that `other` has learned, in place. Settings and priors stay as they are."""
        if type(other) is not type(self):
            raise BadInput(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        self._merge(copy.deepcopy(other) if other is self else other)

    def __or__(self, other: Any) -> NoReturn:
        raise TypeError(not_a_step(self))

    def _repr_html_(self) -> str:
        return as_html(self)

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
        return frames.with_columns(X, imputed)

    def forecast(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Hashable, Forecast]:
        """Return the distribution of each of `x`'s first `limit` numeric fields, given the others.

        Of several classes or clusters, the likeliest speaks.
        """
        density = self._density()
        row = self._read_row(x)
        names = [name for name, value in density.fields.label(row).items() if value == value]
        component = int(self._shares(x).argmax()) if names else 0
        return {name: density.forecast(row, name, component) for name in names[:limit]}

    def expect(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Hashable, Forecast]:
        return self.forecast(x, limit)

    def knows(self, x: Mapping[Any, Any]) -> bool:
        return bool(self.n_samples) and not self._density().fields.index.keys().isdisjoint(x)

    def surprise(self, x: Mapping[Any, Any], log_pdf: float) -> float:
        return -log_pdf - self._density().usual_surprise(self._read_row(x))

    def field_kinds(self) -> dict[Hashable, str]:
        return dict.fromkeys(self._density().fields.names, "number")

    def bytes_after(self, x: Mapping[Any, Any], y: Any = None) -> int:
        return self._density().stored_bytes(len(x.keys() | self.field_kinds()), self._is_new(y))

    def sample(self, n: int | None = None) -> Any:
        """Draw an event, or a list of `n`."""
        weights: Any = self._density().weights() if self._density().fields.names else []
        return drawn(n, lambda size: from_each(self._choose(weights, size), self._draw))

    def _draw(self, component: int, n: int) -> list[dict[Any, Any]]:
        density = self._density()
        return list(map(density.fields.label, density.sample(self._random, component, n)))

    def _is_new(self, y: Any) -> bool:
        """Say whether learning the label `y` would add a component."""
        return False

    def _shares(self, x: Mapping[Any, Any]) -> Floats:
        return self._density().shares(self._read_row(x))

    def _read_row(self, x: Mapping[Any, Any]) -> Floats:
        return self._density().fields.read(x)[1]

    def _read_rows(self, X: Any) -> Floats:
        fields, columns = self._density().fields, read_table(X)
        check_columns(columns, fields.names)
        return fields.stack(columns, len(X))
