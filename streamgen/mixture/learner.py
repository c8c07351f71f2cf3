"""The schedule of online EM: seed from the first rows, then step, and review now and then."""

from typing import Any

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_CELLS
from streamgen.core.storage.snapshot import checked_array
from streamgen.mixture import batch, moves
from streamgen.mixture.components import Components, Rows, check_size
from streamgen.mixture.kernels import KEEP
from streamgen.stats.checks import settings
from streamgen.stats.checks.stored import checked_numbers
from streamgen.stats.fields import Fields

# While reviews change nothing, the buffers between them double: up to fewer, if drift is expected.
_LONGEST_WAIT, _LONGEST_WAIT_IN_DRIFT = 64, 8
_COUNTERS = ("seen", "filled", "novel", "wait", "patience")


class Learner:
    """Learns rows into `components`, through a buffer that is emptied each time it fills.

    Until the first time, the components are refitted to the buffer whenever it has doubled. After
    that a full buffer is the evidence for `moves`. Everything happens at a fixed count of rows, so
    no result depends on how they were batched.
    """

    def __init__(self, components: Components, count: int | None, size: int, restarts: int) -> None:
        self.components = components
        self.total = 0.0
        self.seeded = False
        self.seen = self.filled = self.novel = self.wait = self.patience = 0
        self._count, self._restarts = count, restarts
        self._buffer = Rows(np.zeros((size, 0)), np.zeros(size))
        self._before = components.copy()
        self._fresh: list[Any] = []  # fields that first appeared in this buffer

    @property
    def fields(self) -> Fields:
        """The fields of the rows that `learn` takes."""
        return self.components.density.fields

    def buffered(self) -> Rows:
        """Return the rows since the buffer was last emptied."""
        return self._buffer.take(slice(self.filled))

    def learn(self, fields: Fields, rows: Rows, rng: np.random.Generator) -> None:
        """Learn rows over `fields`, which may include new ones. Each has an observed field."""
        if fields is self.fields:
            self._advance(rows, rng)
            return
        self._allocate(fields)  # a refusal comes before any change
        # Each field is added at the row where it first appears.
        firsts = np.zeros(len(fields), int)
        for j in np.flatnonzero(np.isnan(rows.values[0])):
            firsts[j] = np.isnan(rows.values[:, j]).argmin()
        firsts[fields.positions(self.fields)] = -1
        starts = sorted({0, *firsts[firsts >= 0].tolist()})
        for start, end in zip(starts, [*starts[1:], len(rows.weights)], strict=True):
            known = np.flatnonzero(firsts <= start)
            values = rows.values[start:end]
            values = values if len(known) == len(fields) else values.take(known, axis=1)
            widened = len(known) > len(self.fields)
            if widened:
                self._widen(Fields(fields.names[j] for j in known), values[0])
            part = Rows(values, rows.weights[start:end])
            self._advance(part.take(slice(1)), rng, reseed=widened)
            self._advance(part.take(slice(1, None)), rng)

    def adopt(self, components: Components, seen: int, total: float) -> None:
        """Continue from components that were fitted elsewhere, to `seen` rows."""
        buffer = self._allocate(components.density.fields)
        self.components = components.select(components.alive(), len(self.components))
        self._buffer, self.seen, self.total, self.wait, self.patience = buffer, seen, total, 0, 0
        self._start_buffer()

    def _advance(self, rows: Rows, rng: np.random.Generator, reseed: bool = False) -> None:
        size, start = len(self._buffer.weights), 0
        while start < len(rows.weights):
            # The next stop is a full buffer or, while seeding, the next power of two.
            stop = size if self.seeded else min(size, 1 << self.filled.bit_length())
            count = min(stop - self.filled, len(rows.weights) - start)
            part = rows.take(slice(start, start + count))
            self._buffer.values[self.filled : self.filled + count] = part.values
            self._buffer.weights[self.filled : self.filled + count] = part.weights
            if self.seen:
                self.novel += self.components.step(part, self.seen)
            self.seen, self.filled, start = self.seen + count, self.filled + count, start + count
            if not self.seeded and (self.filled == stop or reseed):
                self._seed(rng, self._restarts if self.filled == size else min(self._restarts, 2))
            elif self.filled == size:
                self._review(rng)
            if self.filled == size:
                self.total += float(self._buffer.weights.sum())
                self._start_buffer()

    def _start_buffer(self) -> None:
        self.seeded, self.filled, self.novel, self._fresh = True, 0, 0, []
        self._before = self.components.copy()

    def _seed(self, rng: np.random.Generator, restarts: int) -> None:
        rows = self.buffered()
        self.components.calibrate(rows)
        fitted = batch.fit(self.components, rows, self._count, batch.Effort(restarts), rng)[0]
        # Numbered in order of first appearance, clusters mostly keep their numbers when refitted.
        owners = fitted.density.evaluate_rows(rows.values)[1].argmax(axis=1)
        order = list(dict.fromkeys([*owners.tolist(), *fitted.alive().tolist()]))
        self.components = fitted.select(order, len(self.components))

    def _review(self, rng: np.random.Generator) -> None:
        rows, changed = self._buffer, None
        if self._fresh:
            changed = self._settle_fresh_fields(rows)
        elif self.novel >= moves.FOUNDERS:
            changed = moves.give_birth(
                self.components, self._before, rows, self.seen - self.filled, rng
            )
        if changed is not None:
            self.components, self.wait, self.patience = changed, 0, 0
        if self.wait:
            self.wait -= 1
            return
        self.components.calibrate(rows)
        moved = moves.bury(self.components)
        if self._count is None:
            moved |= moves.merge_redundant(self.components, self.filled, rng)
        for _ in range(len(self.components)):
            if (changed := moves.split(self.components, rows, bool(self._count), rng)) is None:
                break
            self.components, moved = changed, True
        longest = _LONGEST_WAIT_IN_DRIFT if self.components.rule[KEEP] else _LONGEST_WAIT
        self.wait = self.patience = 0 if moved else min(2 * self.patience + 1, longest)

    def _widen(self, fields: Fields, row: Floats) -> None:
        """Add fields, with a wide guess at each until there are rows to learn it from."""
        old = fields.positions(self.fields)
        guesses = np.where(row == 0, 1.0, np.maximum(row * row, 1e-290))
        guesses[old] = np.nan
        buffer = self._allocate(fields)
        buffer.values[:, old], buffer.weights[:] = self._buffer
        self._fresh += [name for name in fields.names if name not in self.fields.index]
        self._buffer = buffer
        self.components = self.components.with_fields(fields, row, guesses)
        self._before = self.components.copy()

    def _settle_fresh_fields(self, rows: Rows) -> Components:
        medians, variances = rows.spread()
        variances[[name not in self._fresh for name in self.fields.names]] = np.nan
        start = self.components.with_fields(self.fields, medians, variances)
        return batch.refine(start, rows, batch.Effort(1))[0]

    def _allocate(self, fields: Fields) -> Rows:
        check_size(len(fields), len(self.components), self.components.full)
        size = len(self._buffer.weights)
        if size * len(fields) > MAX_CELLS:
            raise BadInput(f"{len(fields):,} fields need a smaller buffer_size than {size:,}")
        return Rows(np.full((size, len(fields)), np.nan), np.zeros(size))

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_COUNTERS, "total", "seeded")} | {
            "components": self.components._state(),
            "before": self._before._state(),
            "buffer": tuple(self.buffered()),
            "fresh": self._fresh,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        for name in _COUNTERS:
            setattr(self, name, settings.whole(name, state[name], 0, 2**62))
        self.total, self.seeded = settings.number("total", state["total"], 0), bool(state["seeded"])
        self.components._restore(state["components"])
        self._before._restore(state["before"])
        self._buffer, self._fresh = self._allocate(self.fields), list(state["fresh"])
        values, weights = state["buffer"]
        if self._before.density.fields.names != self.fields.names:
            raise ValueError("the fields do not match")
        if self.filled >= len(self._buffer.weights):
            raise ValueError("the buffer is overfull")
        self.buffered().values[:] = checked_array(values, (self.filled, len(self.fields)))
        self.buffered().weights[:] = checked_numbers(weights, (self.filled,), low=1e-300)
