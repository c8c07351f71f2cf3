"""A regression for each group, under a prior that all groups teach."""

import copy
import math
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np

from streamgen.bayes import shared_prior
from streamgen.bayes.posterior import normal
from streamgen.bayes.regressor import Regressor
from streamgen.core import frames
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_COUNTED_VALUES
from streamgen.stats import Moments
from streamgen.stats.checks import inputs, settings
from streamgen.stats.density import Density, Forecast
from streamgen.stats.fields import Fields
from streamgen.stats.model import NOTHING_LEARNED
from streamgen.stats.moments import NEVER_LEARNED

# A row this many standard deviations out has made the prior's units useless.
_FAR = 100.0


class HierarchicalRegression(Regressor):
    """A line for each group, drawn toward what all the groups have in common.

    The field `by` names an event's group, and events without it form a group of their own. A new
    group starts from the shared prior, and its own data takes over as it arrives. With no features,
    each group has only a mean. A missing feature stands at its group's mean.

    The prior is fitted again once `refit_share` of the weight is new; at 0, after every event. Past
    `max_groups`, the lighter half of the groups is forgotten.

    >>> from streamgen import bayes
    >>> model = bayes.HierarchicalRegression(by="pump")
    >>> for pump, idle in [("a", 10.0), ("b", 20.0), ("c", 30.0)]:
    ...     for load, noise in enumerate([0.1, -0.1, -0.1, 0.1]):
    ...         model.learn_one({"pump": pump, "load": load}, idle + 2 * load + noise)
    >>> round(model.predict_one({"pump": "new", "load": 5}))
    30
    >>> model.learn_one({"pump": "new", "load": 0}, 12.0)  # one value, and its peers' slope
    >>> round(model.predict_one({"pump": "new", "load": 5}))
    22
    """

    def __init__(
        self,
        by: str | int = "group",
        refit_share: float = 0.05,
        max_groups: int = 10_000,
        target: str = "(target)",
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(target, half_life, seed)
        if not isinstance(by, str | int) or by == target:
            raise ConfigError(f"by must be the name of the groups' field, not {by!r:.60}")
        self.by = by
        self.refit_share: float = settings.number("refit_share", refit_share, 0, 0.5)
        self.max_groups = settings.whole("max_groups", max_groups, 2, MAX_COUNTED_VALUES)
        self._slots: dict[Any, int] = {}
        # The statistic as it was at the last refit, and the weight that has changed since.
        self._basis, self._changed = Moments(True), 0.0

    @property
    def kinds(self) -> dict[Hashable, str]:
        """The one field that is read as a category."""
        return {self.by: "category"}

    @property
    def groups(self) -> dict[Any, float]:
        """The weight of each group."""
        totals = self._statistic.totals.tolist()
        return {group: totals[slot] for group, slot in self._slots.items() if totals[slot]}

    @property
    def features(self) -> tuple[Any, ...]:
        """The features, in the order that `prior` and `posterior` have them."""
        return tuple(name for name in self._statistic.fields.names if name != self.target)

    @property
    def prior(self) -> Any:
        """How (coefficients, intercept) vary between groups: a frozen `multivariate_normal`."""
        prior = self._prior()
        return self._in_own_units(prior.mean, prior.spread)

    @property
    def noise_variance(self) -> float:
        """The variance of y about its group's line."""
        prior = self._prior()
        return float(prior.noise * prior.units.scales[-1] ** 2)

    def posterior(self, group: Any) -> Any:
        """Return a group's (coefficients, intercept), as a frozen `multivariate_normal`."""
        return self._in_own_units(*self._belief(inputs.read_category(group, self.by))[:2])

    def learn_one(self, x: Mapping[Any, Any], y: Any = None, w: float = 1.0) -> None:
        """Learn a row with weight `w`. One with no y teaches nothing."""
        group, fields, row, w = self._read(x, y, w)
        if w:
            self._admit(fields, [group])
            self._statistic.add(row, self._slots[group], w, self._statistic.keep)
            self._forget_light_groups(spared=self._slots[group])
            self._note_change(w, row)

    def revert(self, x: Mapping[Any, Any], y: Any = None, w: float = 1.0) -> None:
        """Undo `learn_one(x, y, w)`."""
        group, fields, row, w = self._read(x, y, w)
        if w:
            if group not in self._slots:
                raise BadInput(NEVER_LEARNED)
            self._statistic.remove(fields, row, self._slots[group], w)
            self._note_change(w, row)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a frame or array, exactly as `learn_one` would."""
        events, targets = frames.read_rows(X), frames.read_list(y)
        if len(targets) != len(events):
            raise BadInput(f"there are {len(events):,} rows but {len(targets):,} targets")
        rows = list(zip(events, targets, inputs.read_weights(w, len(events)).tolist(), strict=True))
        for row in rows:
            self._read(*row)  # a bad row must be found before any is learned
        for row in rows:
            self.learn_one(*row)

    def forecast(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Any, Forecast]:
        group, event = self._split(self._join(x, math.nan)[0])
        row = self._statistic.fields.read(event)[1]
        if not self._is_taught():
            return {self.target: Forecast(0.0, 1.0, 1.0)}
        prior, (weights, covariance, means) = self._prior(), self._belief(group)
        order, centres, scales = prior.units
        point = np.clip((row[order] - centres) / scales, -1e50, 1e50)
        point = np.append(np.where(np.isnan(point), means, point)[:-1], 1.0)
        location = centres[-1] + scales[-1] * (point @ weights)
        scale = scales[-1] * math.sqrt(prior.noise + max(float(point @ covariance @ point), 0.0))
        freedom = max(self.n_samples - len(point), 1.0)
        return {self.target: Forecast(float(location), float(scale), freedom)}

    def field_kinds(self) -> dict[Hashable, str]:
        return dict.fromkeys(self._statistic.fields.names, "number") | self.kinds

    def bytes_after(self, x: Mapping[Any, Any], y: Any = None) -> int:
        size = len(x.keys() | self.field_kinds())
        groups = len(self._slots) + (x.get(self.by) not in self._slots)
        # Two tables of complex numbers, which may be half empty, and each group's name.
        return groups * (64 * size * (size + 4) + 400)

    def _split(self, event: dict[Any, Any]) -> tuple[Any, dict[Any, Any]]:
        event = inputs.read_event(event)
        return inputs.read_category(event.pop(self.by, None), self.by), event

    def _read(self, x: Mapping[Any, Any], y: Any, w: float) -> tuple[Any, Fields, Floats, float]:
        event, y = self._join(x, y)
        group, event = self._split(event)
        return group, *self._statistic.fields.read(event, True), inputs.read_weight(w) * (y == y)

    def _admit(self, fields: Fields, groups: list[Any]) -> None:
        """Widen the statistic to `fields`, and give each of `groups` a slot."""
        new = [group for group in groups if group not in self._slots]
        size, capacity = len(self._slots) + len(new), len(self._statistic.totals)
        # The capacity is doubled, as growing copies every group.
        slots = (
            range(max(size, min(2 * capacity, self.max_groups + 1))) if size > capacity else None
        )
        self._statistic.arrange(fields, slots)
        self._slots |= {group: slot for slot, group in enumerate(new, len(self._slots))}

    def _forget_light_groups(self, spared: int | None = None) -> None:
        if len(self._slots) <= self.max_groups:
            return
        moments, names = self._statistic, list(self._slots)
        ranked = sorted(self._slots.values(), key=lambda at: (at == spared, moments.totals[at]))
        kept = ranked[-(self.max_groups // 2 + 1) :]
        seen = moments.fields.label(moments.weights()[kept].sum(axis=0))
        moments.arrange(Fields(name for name, weight in seen.items() if weight), kept)
        self._slots, self._changed = {names[old]: new for new, old in enumerate(kept)}, math.inf

    def _note_change(self, w: float, row: Floats) -> None:
        self._changed += w
        if (
            self._changed >= self.refit_share * self.n_samples
            or self._basis.fields.names != self._statistic.fields.names
            or self._is_far(row)
        ):
            self._rebase()

    def _rebase(self) -> None:
        self._basis, self._changed = copy.copy(self._statistic), 0.0
        self._basis.table, self._basis.totals = self._basis.table.copy(), self._basis.totals.copy()

    def _is_far(self, row: Floats) -> bool:
        order, centres, scales = self._prior().units
        return bool((abs(row[order] - centres) > _FAR * scales).any())

    def _is_taught(self) -> bool:
        return self.target in self._basis.fields.index and bool(self._basis.totals.any())

    def _prior(self) -> shared_prior.Prior:
        if not self._is_taught():
            raise BadInput(NOTHING_LEARNED)
        prior: shared_prior.Prior = self._basis.derived or shared_prior.fit(
            self._basis, self.target
        )
        self._basis.derived = prior
        return prior

    def _belief(self, group: Any) -> tuple[Floats, Floats, Floats]:
        """Return the mean and covariance of a group's weights, and its fields' means."""
        prior = self._prior()
        if group not in self._slots:
            return prior.mean, prior.spread + prior.doubt, 0 * prior.mean
        own = shared_prior.summarise(self._statistic, [self._slots[group]], prior.units)
        weights, covariances, _ = shared_prior.posteriors(own, prior)
        return weights[0], covariances[0], own.means[0]

    def _in_own_units(self, weights: Floats, covariance: Floats) -> Any:
        _, centres, scales = self._prior().units
        change = np.diag(np.append(1 / scales[:-1], 1.0))
        change[-1, :-1] = -centres[:-1] / scales[:-1]
        change *= scales[-1]
        mean, matrix = change @ weights, change @ covariance @ change.T
        mean[-1] += centres[-1]
        return normal(Density.single(Fields(range(len(mean))), mean, matrix, math.inf))

    def _merge(self, other: Self) -> None:
        if (other.by, other.target) != (self.by, self.target):
            raise BadInput("cannot merge models whose `by` or `target` differ")
        mine, theirs = self._statistic, copy.copy(other._statistic)
        self._admit(mine.fields.union(theirs.fields.names), list(other._slots))
        groups = [other._slots.get(group, len(theirs.totals)) for group in self._slots]
        groups += [len(theirs.totals)] * (len(mine.totals) - len(groups))
        theirs.arrange(theirs.fields, groups)
        mine.merge(theirs)
        self._forget_light_groups()
        self._rebase()

    def _state(self) -> dict[str, Any]:
        basis = {"basis": self._basis._state(), "changed": self._changed}
        return super()._state() | basis | {"groups": list(self._slots)}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._basis._restore(state["basis"])
        self._changed = settings.number("changed", state["changed"], 0)
        self._slots = {group: slot for slot, group in enumerate(dict.fromkeys(state["groups"]))}
        totals, names = self._statistic.totals, self._statistic.fields.names
        if len(self._slots) > min(len(totals), self.max_groups) or totals[len(self._slots) :].any():
            raise ValueError("the groups do not match their moments")
        if self._basis.fields.names != names or (names and not self._is_taught()):
            raise ValueError("the prior does not match the groups")
