"""Keeps wide Gaussians' Cholesky factors current in O(d²) an event, where refitting is O(d³)."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from streamgen.core.kernels import Floats
from streamgen.stats import estimate
from streamgen.stats.checks.stored import checked_numbers
from streamgen.stats.density import Density
from streamgen.stats.estimate import BAYES, DDOF, RIDGE, SHARED, SHRINKAGE
from streamgen.stats.fields import Fields
from streamgen.stats.kernels.densities import FACTOR, FREEDOM, LOCATION, LOG_DET, LOG_WEIGHT
from streamgen.stats.kernels.linalg import rank_one_update
from streamgen.stats.kernels.moments import PIVOT_FLOOR, ROWS
from streamgen.stats.moments import Moments

# With fewer fields, refitting costs less than the bookkeeping.
_WIDE = 48


class RunningFactor:
    """Adds rows to `moments`, and updates the density that they keep.

    A complete row changes a plain covariance by rank one. Every d rows the factors are refitted,
    which sheds rounding error. After any other change, or while a covariance is singular, there
    are no running factors, and the model refits when it is asked. The schedule counts only what is
    learned, so scoring never changes a later result.
    """

    def __init__(self, moments: Moments, rule: Floats) -> None:
        self._moments, self._rule = moments, rule
        # With any of these, a row changes a covariance by more than rank one and a scale.
        regularised = rule[[RIDGE, SHRINKAGE, BAYES]].any() or (rule[DDOF] and moments.keep < 1)
        self._enabled = moments.full and not regularised
        self._density: Density | None = None
        self._rows_since_fit = 0

    def serves(self, names: Iterable[Hashable]) -> bool:
        """Say whether a batch with these columns must go through `add`, row by row."""
        return self._enabled and len({*names, *self._moments.fields.names}) >= _WIDE

    def add(self, fields: Fields, row: Floats, group: int, w: float, keep: float) -> None:
        """Do as `Moments.add`, for a row over `fields`."""
        moments = self._moments
        density = self._current() if fields is moments.fields else None
        if fields is not moments.fields:
            moments.arrange(fields)
        moments.add(row, group, w, keep)
        if len(row) < _WIDE or not self._enabled:
            return
        self._rows_since_fit += 1
        if self._rows_since_fit >= len(row):
            self._density, self._rows_since_fit = self._refit(), 0
        elif density is not None and not np.isnan(row).any():
            self._advance(density, row, group, w)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_density": self._current()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._moments.derived = self._density  # copies of moments come without it

    def state(self) -> dict[str, Any]:
        """Return what a snapshot needs to continue bit for bit."""
        density = self._current()
        arrays = None if density is None else [density.head[:, :FREEDOM], density.body]
        return {"rows": self._rows_since_fit, "density": arrays}

    def restore(self, state: dict[str, Any]) -> None:
        """Undo `state`."""
        self._rows_since_fit = int(state["rows"])
        if state["density"] is not None:
            density = self._density = estimate.density_of(self._moments, self._rule)
            head, body = state["density"]
            density.head[:, :FREEDOM] = checked_numbers(head, (len(density.head), FREEDOM))
            density.body = checked_numbers(body, density.body.shape)

    def _current(self) -> Density | None:
        return self._density if self._density is self._moments.derived else None

    def _advance(self, density: Density, row: Floats, group: int, w: float) -> None:
        """Bring `density` up to date with the row just added, unless that needs a refit."""
        totals, part = self._moments.totals, density.body[group]
        sharers = slice(None) if self._rule[SHARED] else slice(group, group + 1)
        divisor = (totals[sharers] - self._rule[DDOF]).sum()
        if 2 * w >= divisor:
            return
        shift = np.sqrt(w * (1 - w / totals[group]) / divisor) * (row - part[LOCATION])
        density.head[sharers, LOG_DET] = rank_one_update(part[FACTOR:], 1 - w / divisor, shift)
        density.body[sharers, FACTOR:] = part[FACTOR:]
        density.head[:, LOG_WEIGHT] = np.log(totals / totals.sum())
        part[LOCATION] = self._moments.means()[group]
        if self._is_regular(density):
            self._moments.derived = density

    def _refit(self) -> Density | None:
        moments = self._moments
        rows, means = moments.table[:, ROWS].real, 1
        if self._rule[SHARED]:
            rows, means = rows.sum(axis=0), len(rows)
        complete = np.allclose(moments.weights().T, moments.totals, rtol=1e-10, atol=0)
        if not (complete and rows.min() >= len(moments.fields) + means and moments.totals.all()):
            return None
        density = estimate.density_of(moments, self._rule)
        return density if self._is_regular(density) else None

    def _is_regular(self, density: Density) -> bool:
        """Say whether factors are clear of every floor, which rank-one updates would not keep."""
        variances = self._moments.variances()
        if self._rule[SHARED]:
            variances = np.average(variances, 0, self._moments.totals)
        pivots = np.square(density.body[:, FACTOR:].diagonal(axis1=1, axis2=2))
        return bool((variances > 0).all() and (pivots > 100 * PIVOT_FLOOR * variances).all())
