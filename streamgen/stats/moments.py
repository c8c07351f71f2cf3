"""Weights, means and scatters of named fields."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats, Ints
from streamgen.core.limits import MAX_CELLS
from streamgen.core.storage.snapshot import Storable
from streamgen.stats.checks import settings
from streamgen.stats.checks.inputs import read_table, read_weight, read_weights
from streamgen.stats.checks.stored import checked_numbers, restore_fields
from streamgen.stats.fields import Fields
from streamgen.stats.kernels import moments as kernels
from streamgen.stats.kernels.moments import IMPUTED, MEAN, SCATTER, WEIGHT, MomentTable

NEVER_LEARNED = "cannot revert what was not learned, or with more than its weight"
NO_REVERT_WITH_FORGETTING = "cannot revert with a half_life: the row's present weight is unknown"
_USE_A_WINDOW = "stats.Window forgets rows without reverting them"


class Moments(Storable):
    """Weighted, centred moments: each field's variance, or with `full` their covariances too.

    They have about 32 digits, so `revert` can take a huge value back out. A classifier keeps one
    group of moments for each class; everything else has a single group.

    >>> moments = Moments()
    >>> for x in (1.0, 1e12, 3.0):
    ...     moments.update({"a": x})
    >>> moments.revert({"a": 1e12})
    >>> moments.means().item(), round(moments.variances().item(), 6)
    (2.0, 1.0)
    """

    def __init__(self, full: bool = False, half_life: float | None = None) -> None:
        self.full = bool(settings.choice("full", full, False, True))
        self.half_life = half_life
        self.keep = settings.fading(half_life)
        self.fields = Fields()
        self.totals = np.zeros(1)
        self.table: MomentTable = np.zeros(self._shape(1, 0), complex)
        #: A place for whatever a model derives from the moments. Every change empties it.
        self.derived: Any = None

    def update(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Learn the event `x` with weight `w`."""
        fields, row = self.fields.read(x, True)
        if w := read_weight(w):
            if fields is not self.fields:
                self.arrange(fields)
            self.add(row, 0, w, self.keep)

    def update_many(self, X: Any, w: Any = None) -> None:
        """Learn the rows of a frame or array, exactly as `update` would."""
        self.add_columns(read_table(X), read_weights(w, len(X)))

    def revert(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Undo `update(x, w)`."""
        fields, row = self.fields.read(x, True)
        if w := read_weight(w):
            self.remove(fields, row, 0, w)

    def forget(self, keep: float) -> None:
        """Multiply the weight of everything learned by `keep`."""
        kernels.fade(self.table, self.totals, settings.number("keep", keep, 1e-9, 1))
        self.derived = None

    def merge(self, other: "Moments") -> None:
        """Add what `other` has learned."""
        if other.full != self.full:
            raise BadInput("cannot merge a full covariance with a diagonal one")
        self.arrange(self.fields.union(other.fields.names))
        theirs = other._arranged(self.fields, range(len(self.totals)))
        for block, their_block in zip(self.table, theirs, strict=True):
            kernels.merge(block, their_block)
        self.totals += other.totals
        self.derived = None

    def weights(self) -> Floats:
        """Return the weight behind each field, as (groups, d)."""
        return self.table[:, WEIGHT].real.copy()

    def observed(self) -> Floats:
        """Return `weights` less what was imputed."""
        return self.weights() - self.table[:, IMPUTED].real

    def means(self) -> Floats:
        """Return the means, as (groups, d)."""
        return self.table[:, MEAN].real.copy()

    def variances(self) -> Floats:
        """Return the variances, as (groups, d)."""
        scatter = self.table[:, SCATTER:].real
        own = scatter.diagonal(axis1=1, axis2=2) if self.full else scatter[:, 0]
        return np.asarray(own / np.maximum(self.weights(), 1e-300))

    def covariance(self, ddof: float = 0.0) -> Floats:
        """Return the first group's scatter over weight less `ddof`, or 0 where that is none."""
        scatter, weights = self.table[0, SCATTER:].real, self.weights()[0] - ddof
        matrix = scatter + np.tril(scatter, -1).T if self.full else np.diag(scatter[0])
        weights[weights <= 0] = math.inf
        return np.asarray(matrix / np.sqrt(np.outer(weights, weights)))

    def of_field(self, j: int) -> tuple[float, float, float]:
        """Return the weight, mean and scatter of one field of the first group, if it exists."""
        if j >= len(self.fields.names):
            return 0.0, 0.0, 0.0
        entry = self.table.item
        line = SCATTER + j if self.full else SCATTER
        return entry(0, WEIGHT, j).real, entry(0, MEAN, j).real, entry(0, line, j).real

    # Models read and check all of an event first, then `arrange`, which may refuse, then `add`.

    def arrange(self, fields: Fields, groups: Sequence[int] | None = None) -> None:
        """Change the fields, and reorder the groups. A group that does not exist starts empty."""
        if groups is not None:
            totals = np.array([self.totals[g] if g < len(self.totals) else 0.0 for g in groups])
            self.table, self.totals = self._arranged(fields, groups), totals
        elif fields is not self.fields:
            self.table = self._arranged(fields, range(len(self.totals)))
        self.fields, self.derived = fields, None

    def add(self, row: Floats, group: int, w: float, keep: float) -> None:
        """Fade every group by `keep`, then add a row to one of them."""
        if not kernels.add(self.table, self.totals, row, group, w, keep, False):
            kernels.fade(self.table, self.totals, keep)
            filled = kernels.impute(self.table[group], row, w)
            kernels.add(self.table, self.totals, filled, group, w, 1.0, True)
        self.derived = None

    def add_columns(
        self, columns: Mapping[Hashable, Floats], weights: Floats, groups: Ints | None = None
    ) -> None:
        """Call `add` for each row, with one kernel call for each run of complete rows."""
        fields, rows, used = self.fields.gather(columns, weights)
        weights = weights[used]
        groups = np.zeros(len(rows), np.int64) if groups is None else groups[used]
        self.arrange(fields, range(max(groups.max(initial=0) + 1, len(self.totals))))
        i = 0
        while i < len(rows):
            rest = rows[i:], groups[i:], weights[i:]
            i += kernels.add_rows(self.table, self.totals, *rest, self.keep)
            if i < len(rows):
                self.add(rows[i], int(groups[i]), float(weights[i]), self.keep)
                i += 1

    def remove(self, fields: Fields, row: Floats, group: int, w: float) -> None:
        """Take a row back out, or raise `BadInput` and change nothing."""
        if self.keep < 1:
            raise BadInput(NO_REVERT_WITH_FORGETTING)
        left = self.totals[group] - w
        if fields is not self.fields or left < -1e-9 * w:
            raise BadInput(NEVER_LEARNED)
        block = self.table[group].copy()
        if self.full and block[WEIGHT, np.isnan(row)].any():
            raise BadInput(f"a full covariance cannot revert a partial row; {_USE_A_WINDOW}")
        outcome = kernels.remove(block, row, w)
        if outcome == kernels.NEVER_ADDED:
            raise BadInput(NEVER_LEARNED)
        if outcome == kernels.CANCELLED:
            raise BadInput(f"this value is too large to revert accurately; {_USE_A_WINDOW}")
        if left <= 1e-9 * w:
            # A plain sum has lost any weight that was far smaller than `w`; the block has not.
            left = block[WEIGHT].real.max(initial=0.0)
            if left <= 1e-12 * w:
                block[:], left = 0, 0.0
        self.table[group], self.totals[group], self.derived = block, left, None
        if not block[WEIGHT].all():
            self.arrange(Fields(n for n, w in fields.label(self.weights().sum(0)).items() if w))

    def _shape(self, groups: int, size: int) -> tuple[int, int, int]:
        shape = groups, SCATTER + (size if self.full else 1), size
        if 2 * math.prod(shape) > MAX_CELLS:
            raise BadInput(
                f"{size:,} fields in {groups:,} classes need more than {MAX_CELLS:,} numbers"
            )
        return shape

    def _arranged(self, fields: Fields, groups: Sequence[int]) -> MomentTable:
        table = np.zeros(self._shape(len(groups), len(fields)), complex)
        common = Fields(name for name in fields.names if name in self.fields.index)
        new, old = fields.positions(common), self.fields.positions(common)
        new_lines, old_lines = (
            [*range(SCATTER), *(SCATTER + j for j in (columns if self.full else [0]))]
            for columns in (new, old)
        )
        for block, group in zip(table, groups, strict=True):
            if group < len(self.table):
                block[np.ix_(new_lines, new)] = self.table[group][np.ix_(old_lines, old)]
        return table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"derived": None}

    def _state(self) -> dict[str, Any]:
        return {"fields": self.fields.names, "totals": self.totals, "table": self.table.view(float)}

    def _restore(self, state: dict[str, Any]) -> None:
        self.fields = restore_fields(state["fields"])
        self.totals = checked_numbers(state["totals"], (max(len(state["totals"]), 1),), low=0)
        groups, lines, size = self._shape(len(self.totals), len(self.fields))
        self.table = checked_numbers(state["table"], (groups, lines, 2 * size)).view(complex)
        if (self.weights() < 0).any() or not self.weights().any(axis=0).all():
            raise ValueError("a field has no weight")
