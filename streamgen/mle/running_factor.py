"""Keeps a wide Gaussian's Cholesky factor current in O(d²) an event, where refitting is O(d³)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamgen.core.kernels import Floats
from streamgen.stats import Moments, estimate
from streamgen.stats.density import Density
from streamgen.stats.density_kernels import FACTOR, LOCATION, LOG_DET
from streamgen.stats.inputs import read_table, read_weight, read_weights
from streamgen.stats.linalg import rank_one_update
from streamgen.stats.moment_kernels import PIVOT_FLOOR, ROWS
from streamgen.stats.stored import checked_numbers

# With fewer fields, refitting costs less than the bookkeeping.
_WIDE = 48


class RunningFactor:
    """Updates `moments`, and with them the density that they keep.

    A complete row changes the plain covariance by rank one. Every d rows the factor is refitted,
    which sheds rounding error. After any other change, or while the covariance is singular, there
    is no running factor, and the model refits when it is asked. The schedule counts only what is
    learned, so scoring never changes a later result.
    """

    def __init__(self, moments: Moments, rule: Floats, enabled: bool) -> None:
        self._moments, self._rule, self._enabled = moments, rule, enabled
        self._density: Density | None = None
        self._rows_since_fit = 0

    def update(self, x: Mapping[Any, Any], w: float) -> None:
        """Learn an event."""
        moments = self._moments
        if len(moments.fields.names) < _WIDE or not self._enabled:
            moments.update(x, w)
            return
        fields, row = moments.fields.read(x, True)
        if not (w := read_weight(w)):
            return
        density = self._current() if fields is moments.fields and not np.isnan(row).any() else None
        moments.arrange(fields)
        moments.add(row, 0, w, moments.keep)
        self._rows_since_fit += 1
        if self._rows_since_fit >= len(fields):
            self._density, self._rows_since_fit = self._refit(), 0
        elif density is not None:
            step, part = w / moments.totals[0], density.body[0]
            shift = np.sqrt(step * (1 - step)) * (row - part[LOCATION])
            density.head[0, LOG_DET] = rank_one_update(part[FACTOR:], 1 - step, shift)
            part[LOCATION] = moments.means()[0]
            if step < 0.5 and self._is_regular(density):
                moments.derived = density

    def update_many(self, X: Any, w: Any) -> None:
        """Learn a frame, exactly as `update` would."""
        columns, weights = read_table(X), read_weights(w, len(X))
        if len(columns.keys() | self._moments.fields.names) < _WIDE or not self._enabled:
            self._moments.add_columns(columns, weights)
            return
        fields, rows, used = self._moments.fields.gather(columns, weights)
        for row, weight in zip(rows, weights[used], strict=True):
            self.update(fields.label(row), weight)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_density": self._current()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._moments.derived = self._density  # copies of moments come without it

    def state(self) -> dict[str, Any]:
        """Return what a snapshot needs to continue bit for bit."""
        density = self._current()
        arrays = None if density is None else [density.log_det(), density.body]
        return {"rows": self._rows_since_fit, "density": arrays}

    def restore(self, state: dict[str, Any]) -> None:
        """Undo `state`."""
        self._rows_since_fit = int(state["rows"])
        if state["density"] is not None:
            density = self._density = estimate.density_of(self._moments, self._rule)
            density.head[0, LOG_DET], body = state["density"]
            density.body = checked_numbers(body, density.body.shape)

    def _current(self) -> Density | None:
        return self._density if self._density is self._moments.derived else None

    def _refit(self) -> Density | None:
        moments = self._moments
        enough = moments.table[0, ROWS].real.min() > len(moments.fields)
        if not (enough and np.allclose(moments.weights(), moments.totals[0], rtol=1e-10, atol=0)):
            return None
        density = estimate.density_of(moments, self._rule)
        return density if self._is_regular(density) else None

    def _is_regular(self, density: Density) -> bool:
        """Say whether the factor is clear of every floor, which rank-one updates would not keep."""
        variances = self._moments.variances()[0]
        pivots = np.square(density.scales(0))
        return bool((variances > 0).all() and (pivots > 100 * PIVOT_FLOOR * variances).all())
