"""Mixtures as river clusterers."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from river import base

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_COMPONENTS
from streamgen.mixture import batch, kernels, moves
from streamgen.mixture.components import Components, Rows
from streamgen.mixture.learner import Learner
from streamgen.stats.checks import inputs, settings
from streamgen.stats.density import Density
from streamgen.stats.fields import Fields
from streamgen.stats.model import NumericModel


class GaussianMixture(NumericModel, base.Clusterer):
    """A mixture of Gaussians, learned in one pass by stepwise EM.

    With `n_components=None`, components are born and merged as the data demands, up to
    `max_components`. `covariance_type` is "full", "diag" or "spherical".

    The model changes after every `batch_size` events, by a step that shrinks as
    batches^-`step_decay`, or with a `half_life` by a constant step, which follows drift. The first
    `buffer_size` events seed it, by batch EM with `restarts`. Later ones are reviewed in runs of
    that size, to revive dead components where they are needed. No variance falls below
    `variance_floor` times its field's own. `merge` is approximate, and there is no `revert`.

    >>> import numpy as np
    >>> from streamgen import mixture
    >>> rng = np.random.default_rng(0)
    >>> model = mixture.GaussianMixture(seed=0)
    >>> for value in rng.normal(rng.choice([0, 10, 20], 3_000)):
    ...     model.learn_one({"x": value})
    >>> sorted(round(centre["x"]) for centre in model.centers.values())
    [0, 10, 20]
    """

    _statistic: Learner
    #: How the last `fit` went. A snapshot leaves it out.
    report: batch.Fit | None = None

    def __init__(
        self,
        n_components: int | None = None,
        covariance_type: str = "full",
        max_components: int = 16,
        step_decay: float = 0.7,
        half_life: float | None = None,
        batch_size: int = 32,
        buffer_size: int = 512,
        restarts: int = 6,
        variance_floor: float = 1e-9,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        if n_components is not None:
            n_components = settings.whole("n_components", n_components, 1, MAX_COMPONENTS)
        self.n_components = n_components
        self.covariance_type = settings.choice(
            "covariance_type", covariance_type, "full", "diag", "diagonal", "spherical"
        )
        self.max_components = settings.whole("max_components", max_components, 1, MAX_COMPONENTS)
        self.step_decay = settings.number("step_decay", step_decay, 0.5, 1)
        self.half_life = half_life
        self.batch_size = settings.whole("batch_size", batch_size, 1, 1_000_000)
        self.buffer_size = settings.whole("buffer_size", buffer_size, 16, 100_000)
        self.restarts = settings.whole("restarts", restarts, 1, 100)
        self.variance_floor = settings.number("variance_floor", variance_floor, 0, 1)
        rule = np.zeros(kernels.REFERENCE)
        rule[kernels.RULE_FREEDOM] = self._freedom()
        rule[kernels.SPHERICAL] = covariance_type == "spherical"
        rule[kernels.FLOOR], rule[kernels.ROW_WEIGHT] = max(variance_floor, 1e-30), 1.0
        rule[kernels.BATCH], rule[kernels.DECAY] = batch_size, step_decay
        if half_life is not None:
            rule[kernels.KEEP] = max(settings.fading(half_life) ** batch_size, 1e-9)
        empty = Components(
            Fields(), n_components or max_components, covariance_type == "full", rule
        )
        self._statistic = Learner(empty, n_components, self.buffer_size, self.restarts)

    @property
    def n_samples(self) -> float:
        """The total weight of all events learned."""
        return self._statistic.total + float(self._statistic.buffered().weights.sum())

    @property
    def weights(self) -> dict[int, float]:
        """Each cluster's share of events."""
        return {k: float(self._density().weights()[k]) for k in self._clusters()}

    @property
    def centers(self) -> dict[int, dict[Any, float]]:
        """Each cluster's mean."""
        density = self._density()
        return {k: density.fields.label(density.locations()[k]) for k in self._clusters()}

    @property
    def covariances(self) -> dict[int, dict[Any, dict[Any, float]]]:
        """Each cluster's covariance, or for a Student-t its scale matrix."""
        density = self._density()
        return {k: density.fields.label_matrix(density.matrix(k)) for k in self._clusters()}

    def learn_one(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Learn the event `x` with weight `w`."""
        fields, row = self._statistic.fields.read(x, True)
        if (w := inputs.read_weight(w)) and not np.isnan(row).all():
            self._statistic.learn(fields, Rows(row[None], np.array([w])), self._random)

    def learn_many(self, X: Any, w: Any = None) -> None:
        """Learn the rows of a frame or array in one pass, exactly as `learn_one` would."""
        fields, rows = _read_batch(self._statistic.fields, X, w)
        if len(rows.weights):
            self._statistic.learn(fields, rows, self._random)

    def fit(
        self,
        X: Any,
        y: None = None,
        *,
        w: Any = None,
        max_iterations: int = 200,
        tolerance: float = 1e-5,
    ) -> Self:
        """Start afresh from batch EM on `X`, with `restarts`. Online learning goes on from there.

        With `n_components=None`, BIC chooses their number. EM has converged when an iteration
        gains less than `tolerance` nats a row. The model is returned, with a `report`.
        `y` holds the place that scikit-learn gives to labels, and must be None.
        """
        if y is not None:
            raise BadInput(f"{type(self).__name__} takes no labels; pass weights as w=")
        effort = batch.Effort(
            self.restarts,
            settings.whole("max_iterations", max_iterations, 1, 1_000_000) + 1,
            settings.number("tolerance", tolerance, 0),
        )
        fields, rows = _read_batch(Fields(), X, w)
        if not len(rows.weights):
            raise BadInput("there are no rows with numbers to fit")
        present = self._statistic.components
        like = Components(fields, len(present), present.full, present.rule)
        like.calibrate(rows)
        fitted, self.report = batch.fit(like, rows, self.n_components, effort, self._random)
        self._statistic.adopt(fitted, len(rows.weights), float(rows.weights.sum()))
        return self

    def bic(self, X: Any) -> float:
        """Return the Bayesian information criterion on `X`. Lower is better."""
        logs = self._density().evaluate_rows(self._read_rows(X))[0]
        if not (self._clusters() and len(logs)):
            raise BadInput("BIC needs rows, and a model that has learned some")
        return batch.bic(self._statistic.components, float(logs.mean()), len(logs))

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        """Return the likeliest cluster, which is 0 before any data."""
        return int(self._shares(x).argmax())

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[int, float]:
        """Return each cluster's responsibility for `x`."""
        shares = self._shares(x).tolist()
        return {k: shares[k] for k in self._clusters()}

    def predict_many(self, X: Any) -> Any:
        """Return each row's likeliest cluster, as a column of the same kind as `X`."""
        shares = self._density().evaluate_rows(self._read_rows(X))[1]
        return frames.series_like(X, "cluster", shares.argmax(axis=1))

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of responsibilities for each cluster, in the order of `weights`."""
        shares = self._density().evaluate_rows(self._read_rows(X))[1]
        return frames.frame_like(X, {k: shares[:, k] for k in self._clusters()})

    def _freedom(self) -> float:
        return math.inf

    def _clusters(self) -> list[int]:
        return list(self._statistic.components.alive().tolist())

    def _density(self) -> Density:
        return self._statistic.components.density

    def _merge(self, other: Self) -> None:
        """Pool both models' components, then merge the closest. That is only approximate."""
        mine, theirs = self._statistic, other._statistic
        if not theirs.seen:
            return
        if mine.components.full != theirs.components.full:
            raise BadInput("cannot merge a full covariance with a diagonal one")
        if mine.seen and mine.fields.names != theirs.fields.names:
            raise BadInput("cannot merge mixtures that have different fields")
        slots, total = len(mine.components), self.n_samples + other.n_samples
        rule = theirs.components.rule.copy()
        rule[: kernels.REFERENCE] = mine.components.rule[: kernels.REFERENCE]
        rule[kernels.ROW_WEIGHT] = total / (mine.seen + theirs.seen)
        pool = Components(theirs.fields, slots + len(theirs.components), mine.components.full, rule)
        remembered = mine.components.mass() + theirs.components.mass()
        for model, offset in ((self, 0), (other, slots)):
            source = model._statistic.components
            if source.mass():
                scale = remembered * model.n_samples / total / source.mass()
                pool.put(offset + source.alive(), source, source.alive(), scale)
        while len(pool.alive()) > slots:
            pool.merge(*moves.closest_pair(pool))
        if self.n_components is None:
            moves.merge_redundant(pool, self.buffer_size, self._random)
        mine.adopt(pool, mine.seen + theirs.seen, total)


class StudentMixture(GaussianMixture):
    """A mixture of Student-t components, each with `freedom` (Peel and McLachlan, 2000).

    A far event pulls a component less the farther it is, so outliers do not distort the clusters.
    The other settings are those of `GaussianMixture`.

    >>> import numpy as np
    >>> from streamgen import mixture
    >>> rng = np.random.default_rng(0)
    >>> values = rng.normal(rng.choice([0, 10], 3_000))
    >>> values[::100] = rng.uniform(-1e6, 1e6, 30)
    >>> model = mixture.StudentMixture(n_components=2, seed=0)
    >>> model.learn_many(values[:, None])
    >>> sorted(round(centre[0]) for centre in model.centers.values())
    [0, 10]
    """

    def __init__(
        self,
        n_components: int | None = None,
        covariance_type: str = "full",
        freedom: float = 4.0,
        max_components: int = 16,
        step_decay: float = 0.7,
        half_life: float | None = None,
        batch_size: int = 32,
        buffer_size: int = 512,
        restarts: int = 6,
        variance_floor: float = 1e-9,
        seed: int | None = None,
    ) -> None:
        self.freedom: float = settings.number("freedom", freedom, 0.5)
        super().__init__(
            n_components,
            covariance_type,
            max_components,
            step_decay,
            half_life,
            batch_size,
            buffer_size,
            restarts,
            variance_floor,
            seed,
        )

    def _freedom(self) -> float:
        return self.freedom


def _read_batch(known: Fields, X: Any, w: Any) -> tuple[Fields, Rows]:
    columns, weights = inputs.read_table(X), inputs.read_weights(w, len(X))
    fields, values, used = known.gather(columns, weights)
    rows = Rows(values, weights[used])
    missing = np.isnan(values)
    return fields, rows.take(~missing.all(axis=1)) if missing.any() or not missing.size else rows
