"""Bayes' rule over classes that may arrive at any time."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from river import base

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats, Ints
from streamgen.core.limits import MAX_CLASSES
from streamgen.stats import Moments, estimate
from streamgen.stats.checks import inputs
from streamgen.stats.density import Density
from streamgen.stats.fields import Fields
from streamgen.stats.kernels.logs import log_sum_exp
from streamgen.stats.model import NumericModel
from streamgen.stats.moments import NEVER_LEARNED
from streamgen.stats.sampling import drawn, from_each

# An unlabelled row does not teach the classes that it almost surely is not in.
_NEGLIGIBLE = 1e-9


class Classifier(NumericModel, base.MiniBatchClassifier):
    """A classifier with one group of moments for each class, and so Gaussian numeric fields.

    A subclass adds other kinds of field by overriding the methods that take a `reading`, which is
    whatever `_read` makes of an event.
    """

    _statistic: Moments

    def __init__(self, full: bool, rule: Floats, half_life: float | None, seed: int | None) -> None:
        super().__init__(seed)
        self._statistic, self.half_life = Moments(full, half_life), half_life
        self._rule = rule
        self._groups: dict[Any, int] = {}

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def n_samples(self) -> float:
        return float(self._statistic.totals.sum())

    @property
    def classes(self) -> dict[Any, float]:
        """The weight of each class."""
        return dict(zip(self._groups, self._statistic.totals.tolist(), strict=False))

    def learn_one(self, x: Mapping[Any, Any], y: Any = None, w: float = 1.0) -> None:
        """Learn a row with weight `w`. With no label, it teaches each class by its probability."""
        reading, y, w = self._read(x, True), inputs.read_category(y, "y"), inputs.read_weight(w)
        if not w:
            return
        if y is not None:
            if y not in self._groups:
                self._set_classes([*self._groups, y], reading[0])
            self._add(reading, self._groups[y], w, self._statistic.keep)
        elif self._groups:
            shares, keep = self._shares(x), self._statistic.keep
            for group in np.flatnonzero(shares > _NEGLIGIBLE).tolist():
                self._add(reading, group, w * float(shares[group]), keep)
                keep = 1.0

    def revert(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Undo `learn_one(x, y, w)` of a labelled row."""
        reading, y, w = self._read(x, True), inputs.read_category(y, "y"), inputs.read_weight(w)
        if not w:
            return
        if y not in self._groups:
            raise BadInput("cannot revert an unlabelled row" if y is None else NEVER_LEARNED)
        self._remove(reading, self._groups[y], w)
        if not self._statistic.totals[self._groups[y]]:
            self._set_classes([label for label in self._groups if label != y])

    def learn_many(self, X: Any, y: Any = None, w: Any = None) -> None:
        """Learn the rows of a frame or array, exactly as `learn_one` would."""
        size = frames.count_rows(X)
        labels = [None] * size if y is None else frames.read_list(y)
        labels = [inputs.read_category(label, "y") for label in labels]
        if len(labels) != size:
            raise BadInput(f"there are {size:,} rows but {len(labels):,} labels")
        weights = inputs.read_weights(w, size)
        used = (label for label, w in zip(labels, weights, strict=True) if w and label is not None)
        self._learn_batch(X, labels, weights, _numbered([*self._groups, *used]))

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Return p(y | x) for each class seen so far."""
        # Before the first class there is one unnamed group. `strict=False` would be slower.
        return dict(zip(self._groups, self._shares(x).tolist()))  # noqa: B905

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each class, in the order of `classes`."""
        return frames.frame_like(X, dict(zip(self._groups, self._shares_many(X).T, strict=False)))

    def predict_many(self, X: Any) -> Any:
        """Return each row's likeliest class, as a column of the same kind as `X`."""
        labels = frames.as_column(list(self._groups) or [None])
        return frames.series_like(X, "prediction", labels[self._shares_many(X).argmax(axis=1)])

    def log_pdf(self, x: Mapping[Any, Any], y: Any = None) -> float:
        """Return log p(x), or with a label log p(x, y). Missing fields are integrated out."""
        logs, y = self._log_joint(x, False), inputs.read_category(y, "y")
        if y is None:
            return log_sum_exp(logs)
        return float(logs[self._groups[y]]) if y in self._groups else -math.inf

    def joint_log_likelihood(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Return log p(x, y) for each class."""
        return dict(zip(self._groups, self._log_joint(x, False).tolist(), strict=False))

    def sample(self, y: Any = None, n: int | None = None) -> Any:  # type: ignore[override]
        """Draw an event from the class `y`, or from all classes; or a list of `n`."""
        return drawn(n, lambda size: from_each(self._groups_of(y, size), self._draw))

    def debug_one(self, x: Mapping[Any, Any], decimals: int = 3) -> str:
        """Return a table of what the prior and each field add to each class's log probability.

        A field's row is its log-likelihood given the other fields.
        """
        x, whole = inputs.read_event(x), self._log_joint(x, False)
        terms = [("log prior", np.log(self._density().weights()))]
        for name, value in x.items():
            others = {other: v for other, v in x.items() if other != name}
            terms.append((f"{name} = {value}", whole - self._log_joint(others, False)))
        terms += [("log p(x, y)", whole), ("p(y | x)", self._shares(x))]
        table = [["class", *map(str, self._groups)]]
        for title, row in terms:
            table.append([title, *(f"{v:.{decimals}f}" for v in row[: len(self._groups)])])
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        return "\n".join(
            "  ".join([title.ljust(first), *map(str.rjust, cells, widths)])
            for title, *cells in table
        )

    def _read(self, x: Mapping[Any, Any], grow: bool) -> tuple[Any, ...]:
        """Check an event. The reading starts with its numeric fields and row."""
        return self._statistic.fields.read(x, grow)

    def _add(self, reading: tuple[Any, ...], group: int, w: float, keep: float) -> None:
        if reading[0] is not self._statistic.fields:
            self._statistic.arrange(reading[0])
        self._statistic.add(reading[1], group, w, keep)

    def _remove(self, reading: tuple[Any, ...], group: int, w: float) -> None:
        self._statistic.remove(reading[0], reading[1], group, w)

    def _regroup(self, fields: Fields, groups: Sequence[int]) -> None:
        self._statistic.arrange(fields, groups)

    def _log_joint(self, x: Mapping[Any, Any], discriminate: bool) -> Floats:
        return self._density().log_joint(self._read_row(x), discriminate)

    def _shares(self, x: Mapping[Any, Any]) -> Floats:
        moments = self._statistic
        return estimate.evaluate_row(moments, self._rule, moments.fields.read(x)[1], True)[1]

    def _shares_many(self, X: Any) -> Floats:
        return self._density().evaluate_rows(self._read_rows(X), discriminate=True)[1]

    def _learn_batch(
        self, X: Any, labels: list[Any], weights: Floats, groups: dict[Any, int]
    ) -> None:
        if None in labels:
            self._learn_each(frames.read_rows(X), labels, weights)
            return
        numbers = np.array([groups.get(label, 0) for label in labels], np.int64)
        self._statistic.add_columns(inputs.read_table(X), weights, numbers)
        self._groups = groups

    def _learn_each(self, events: list[dict[Any, Any]], labels: list[Any], weights: Floats) -> None:
        for x in events:
            self._read(x, True)  # a bad row must be found before any is learned
        for x, y, w in zip(events, labels, weights.tolist(), strict=True):
            self.learn_one(x, y, w)

    def _density(self) -> Density:
        return estimate.density_of(self._statistic, self._rule)

    def _is_new(self, y: Any) -> bool:
        return y is not None and y not in self._groups

    def _groups_of(self, y: Any, n: int) -> Ints:
        if y is None:
            return self._choose(self._statistic.totals, n)
        if y not in self._groups:
            raise BadInput(f"the model has not seen the class {y!r:.60}; n= asks for many draws")
        return np.full(n, self._groups[y])

    def _set_classes(self, labels: list[Any], fields: Fields | None = None) -> None:
        groups = _numbered(labels)
        order = [self._groups.get(label, MAX_CLASSES) for label in groups] or [MAX_CLASSES]
        self._regroup(self._statistic.fields if fields is None else fields, order)
        self._groups = groups

    def _merge(self, other: Any) -> None:
        labels, other = [*self._groups, *other._groups], copy.deepcopy(other)
        other._set_classes(labels)
        self._set_classes(labels, self._statistic.fields.union(other._statistic.fields.names))
        self._merge_aligned(other)

    def _merge_aligned(self, other: Any) -> None:
        self._statistic.merge(other._statistic)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"classes": list(self._groups)}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._groups = _numbered(state["classes"])
        if len(self._statistic.totals) != max(len(self._groups), 1):
            raise ValueError("the classes do not match their moments")


def _numbered(labels: list[Any]) -> dict[Any, int]:
    groups = {label: group for group, label in enumerate(dict.fromkeys(labels))}
    if len(groups) > MAX_CLASSES:
        raise BadInput(f"a classifier is limited to {MAX_CLASSES:,} classes")
    return groups
