"""A mixture's statistics, and the density that they give."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats, Ints
from streamgen.core.limits import MAX_CELLS
from streamgen.core.storage.snapshot import checked_array
from streamgen.mixture import kernels
from streamgen.mixture.kernels import MASS, MEAN, PULL, REFERENCE, ROW_WEIGHT, SCATTER, SPHERICAL
from streamgen.stats.checks.stored import checked_numbers, restore_fields
from streamgen.stats.density import Density
from streamgen.stats.estimate import usable_variance
from streamgen.stats.fields import Fields
from streamgen.stats.kernels.densities import FREEDOM, LOG_WEIGHT
from streamgen.stats.kernels.welford import add_row


class Rows(NamedTuple):
    """Rows of numbers, with their weights."""

    values: Floats
    weights: Floats

    def take(self, which: Any) -> "Rows":
        """Return some of the rows."""
        return Rows(self.values[which], self.weights[which])

    def spread(self) -> tuple[Floats, Floats]:
        """Return each field's median, and a variance that outliers do not move; NaN if unseen."""
        medians, variances = np.full((2, self.values.shape[1]), math.nan)
        for j, column in enumerate(self.values.T):
            if len(seen := np.sort(column[~np.isnan(column)])):
                medians[j] = seen[len(seen) // 2]
                gaps = np.sort(abs(seen - medians[j]))
                gaps = gaps[gaps > 0]  # a field that is mostly one value still has a scale
                gap = 1.5 * float(gaps[len(gaps) // 2]) if len(gaps) else 0.0
                variances[j] = usable_variance(gap * gap, medians[j])
        return medians, variances


class Components:
    """Slots for components. A slot with no mass is free, and a component keeps its slot for life.

    `rule` holds the settings that `kernels` name, and gains the fields' reference variances.
    """

    def __init__(self, fields: Fields, slots: int, full: bool, rule: Floats) -> None:
        size = len(fields)
        check_size(size, slots, full)
        self.full = full
        self.rule = rule.copy() if len(rule) == REFERENCE + size else _with_size(rule, size)
        self.masses = np.zeros((slots, 2))
        self.moments = np.zeros((slots, SCATTER + (size if full else 1), size))
        self.density = Density(fields, slots, full)
        self.density.head[:, FREEDOM] = math.inf
        self.density.head[1:, LOG_WEIGHT] = -math.inf

    def __len__(self) -> int:
        return len(self.masses)

    def blank(self, slots: int) -> "Components":
        """Return free slots with the same fields and rule."""
        return Components(self.density.fields, slots, self.full, self.rule)

    def copy(self) -> "Components":
        """Return an independent copy."""
        twin = self.blank(len(self))
        twin.masses[:], twin.moments[:] = self.masses, self.moments
        twin.density.head[:], twin.density.body[:] = self.density.head, self.density.body
        return twin

    def select(self, slots: Any, size: int | None = None) -> "Components":
        """Return some of the components, at the start of `size` slots."""
        chosen = self.blank(size or len(slots))
        chosen.put(range(len(slots)), self, slots)
        return chosen

    def put(self, slots: Any, source: "Components", source_slots: Any, scale: float = 1.0) -> None:
        """Copy components in, with their mass multiplied by `scale`."""
        masses, moments = source.masses[source_slots], source.moments[source_slots]
        kernels.fade(masses, moments, scale)
        self.masses[slots], self.moments[slots] = masses, moments
        self.maximise()

    def place(self, slot: int, mean: Floats, variances: Floats, mass: float) -> None:
        """Put a component with no correlations in a slot."""
        self.masses[slot] = mass
        self.moments[slot, MEAN] = mean
        self.moments[slot, SCATTER:] = mass * (np.diag(variances) if self.full else variances)

    def free(self, slots: Any) -> None:
        """Empty slots."""
        self.masses[slots], self.moments[slots] = 0.0, 0.0
        self.maximise()

    def merge(self, kept: int, freed: int) -> None:
        """Replace two components by one with their joint moments."""
        block, other = self.moments[kept], self.moments[freed]
        pulls = self.masses[[kept, freed], PULL].tolist()
        add_row(pulls[0], block[MEAN], block[SCATTER:], other[MEAN], pulls[1], 1.0)
        block[SCATTER:] += other[SCATTER:]
        self.masses[kept] += self.masses[freed]
        self.free(freed)

    def tied(self) -> "Components":
        """Return a copy in which all components have their pooled covariance."""
        twin, shares = self.copy(), self.masses[:, MASS] / self.mass()
        twin.moments[:, SCATTER:] = shares[:, None, None] * self.moments[:, SCATTER:].sum(axis=0)
        twin.maximise()
        return twin

    def alive(self) -> Ints:
        """Return the slots that hold a component."""
        return np.flatnonzero((self.density.head[:, LOG_WEIGHT] > -math.inf) & (self.rows() > 0))

    def mass(self) -> float:
        """Return the weight that is remembered."""
        return float(self.masses[:, MASS].sum())

    def rows(self) -> Floats:
        """Return each slot's mass, counted in rows of average weight."""
        return np.asarray(self.masses[:, MASS] / self.rule[ROW_WEIGHT])

    def parameters_each(self) -> int:
        """Return the number of free parameters that one more component brings."""
        size = len(self.density.fields)
        spread = size * (size + 1) // 2 if self.full else 1 if self.rule[SPHERICAL] else size
        return 1 + size + spread

    def calibrate(self, rows: Rows) -> None:
        """Take the scales that floors are relative to from `rows`."""
        variances, reference = rows.spread()[1], self.rule[REFERENCE:]
        reference[:] = np.where(np.isnan(variances), reference, variances)
        self.rule[ROW_WEIGHT] = rows.weights.mean()

    def expect(self, rows: Rows) -> tuple[float, Floats]:
        """Add `rows` to the statistics; return their log-likelihood, and which are novel."""
        novel = np.empty(len(rows.weights))
        return kernels.expect(*self._arrays(), *rows, novel), novel

    def maximise(self) -> None:
        """Bring the density up to date with the statistics."""
        kernels.maximise(*self._arrays(), self.rule)

    def step(self, rows: Rows, seen: int) -> int:
        """Learn `rows` by stepwise EM, after `seen` others. Returns how many were novel."""
        return int(kernels.step(*self._arrays(), self.rule, *rows, seen))

    def log_likelihood(self, rows: Rows) -> float:
        """Return the weighted log-likelihood of `rows`."""
        return float((self.density.evaluate_rows(rows.values)[0] * rows.weights).sum())

    def with_fields(self, fields: Fields, means: Floats, variances: Floats) -> "Components":
        """Return these components over `fields`, started afresh where `variances` is not NaN."""
        wider = Components(fields, len(self), self.full, self.rule[:REFERENCE])
        kept = Fields(name for name, v in fields.label(variances).items() if math.isnan(v))
        new, old = fields.positions(kept), self.density.fields.positions(kept)
        wider.rule[REFERENCE:] = variances
        wider.rule[REFERENCE:][new] = self.rule[REFERENCE:][old]
        for slot in self.alive().tolist():
            wider.place(slot, means, variances, self.masses[slot, MASS])
            block, source = wider.moments[slot], self.moments[slot]
            block[MEAN, new] = source[MEAN, old]
            lines = (new, old) if self.full else ([0], [0])
            block[SCATTER:][np.ix_(lines[0], new)] = source[SCATTER:][np.ix_(lines[1], old)]
            wider.masses[slot] = self.masses[slot]
        if wider.mass():
            wider.maximise()
        return wider

    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.masses, self.moments, self.density.head, self.density.body

    def _state(self) -> dict[str, Any]:
        scales = self.rule[[ROW_WEIGHT, *range(REFERENCE, len(self.rule))]]
        return {"fields": self.density.fields.names, "arrays": self._arrays(), "scales": scales}

    def _restore(self, state: dict[str, Any]) -> None:
        fields = restore_fields(state["fields"])
        vars(self).update(vars(Components(fields, len(self), self.full, self.rule[:REFERENCE])))
        masses, moments, head, body = state["arrays"]
        self.masses = checked_numbers(masses, self.masses.shape, low=0)
        self.moments = checked_numbers(moments, self.moments.shape)
        self.density.head = checked_array(head, self.density.head.shape)
        self.density.body = checked_numbers(body, self.density.body.shape)
        scales = checked_numbers(state["scales"], (1 + len(fields),), low=1e-300)
        self.rule[ROW_WEIGHT], self.rule[REFERENCE:] = scales[0], scales[1:]
        if np.isnan(head).any() or not (head[:, FREEDOM] > 0).all():
            raise ValueError("a component is impossible")


def check_size(size: int, slots: int, full: bool) -> None:
    """Refuse components that would take too much memory."""
    if slots * size * (size if full else 1) > MAX_CELLS:
        raise BadInput(f"{size:,} fields in {slots} components need over {MAX_CELLS:,} numbers")


def _with_size(rule: Floats, size: int) -> Floats:
    return np.concatenate([rule[:REFERENCE], np.ones(size)])
