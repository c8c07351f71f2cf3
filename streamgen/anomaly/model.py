"""One detector's engine, driven from Python: events in, arrays kept, snapshots out."""

import array
import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from streamgen.anomaly.columns import Columns, Values, code_of
from streamgen.anomaly.engine.categories import SLOTS
from streamgen.anomaly.engine.common import Record
from streamgen.anomaly.engine.state import FIRST_FIELD, State
from streamgen.anomaly.engine.step import advance
from streamgen.core.kernels import Floats

_IDENTIFIER_NOVELTY = 0.25  # a field is an identifier if this share of its values is new
_LABEL_LENGTH, _LABELLED_FIELDS = 80, 256  # so that no snapshot can pass its limit
_NO_VALUES: Values = {}


class Model:
    """The likelihood and surprise of events, with no thresholds.

    `load` an event, `judge` it any number of times, and `learn` it.
    """

    def __init__(self, time: Hashable | None) -> None:
        self.timed = time is not None
        self.values = _NO_VALUES
        #: For each categorical field, the text behind its codes.
        self.labels: list[dict[int, str]] = []
        self._verdict = array.array("d", (0.0, 0.0))  # far quicker to read than its numpy view
        self._out: Floats = np.ndarray((1, 2), buffer=self._verdict)
        self._judged: bytes | None = None  # the row that the block's notes describe
        self._state: State | None = None
        columns = Columns.of(time)
        self._move(columns, columns.layout.new_block())

    @property
    def state(self) -> State:
        """The engine's arrays, made on demand as most keys never need them in Python."""
        if self._state is None:
            self._state = self.columns.layout.state(self._block)
        return self._state

    def release_state(self) -> None:
        """Drop those views, which together are a fifth of a small model's memory."""
        self._state = None

    @property
    def is_plain(self) -> bool:
        """Whether the event at hand is a flat dict of the known numeric fields."""
        return self.values is _NO_VALUES

    @property
    def is_judged(self) -> bool:
        """Whether the event at hand has been judged, and not yet learned."""
        return self._judged is not None

    @property
    def pace(self) -> float:
        """The usual seconds between events, or 0."""
        return float(self.array("key")["clock"]["pace"][0]) if self.timed else 0.0

    def load(self, x: Mapping[Any, Any], time: float, local_time: float) -> None:
        """Make `x` the event at hand. If it is the one already judged, that work is kept."""
        row = self.columns.pack_plain(x, time, local_time)
        if row is None:
            self.values = self.columns.read(x, self._identifiers)
            row, self._complete = self.columns.pack(self.values, time, local_time)
        else:
            self.values, self._complete = _NO_VALUES, True
        if row != self._judged:
            self._row_bytes[:], self._judged = row, None
        self._loaded = row

    def judge(self, muted: Collection[int] = ()) -> tuple[float, float]:
        """Return the surprise and the log-likelihood, with some numeric fields left out."""
        if muted:
            flags = self.array("field_notes")["muted"]
            flags[list(muted)] = True
            advance(self._block, self.row, self._out, False, -math.inf)
            flags[:], self._judged = False, None
        elif self._judged is None:
            advance(self._block, self.row, self._out, False, -math.inf)
            self._judged = self._loaded
        return self._verdict[0], self._verdict[1]

    def learn_ordinary(self, limit: float) -> tuple[float, float] | None:
        """Judge and learn in one call, if the event has no new field and is below `limit`."""
        if not self._complete:
            return None
        if not advance(self._block, self.row, self._out, self._judged is not None, limit):
            self._judged = self._loaded
            return None
        self._judged = None
        if self.labels:
            self._learn_labels()
        return self._verdict[0], self._verdict[1]

    def learn(self, muted: Collection[int] = ()) -> None:
        """Learn any event, with some numeric fields left out."""
        if not self._complete:
            time, local_time = self.row[0, :FIRST_FIELD]
            columns = self.columns.with_fields_of(self.values)
            same_room = columns.width == self.columns.width
            self._move(columns, self._block if same_room else columns.layout.grow(self.state))
            self._loaded, _ = columns.pack(self.values, time, local_time)
            self._row_bytes[:] = self._loaded
        self.judge(muted)
        advance(self._block, self.row, self._out, True, math.inf)
        self._judged = None
        self._learn_labels()

    def learn_ordinary_rows(self, rows: Floats, out: Floats, limit: float) -> int:
        """Judge and learn rows into `out` until one reaches `limit`, and count those learned."""
        self._judged = None
        return advance(self._block, rows, out, False, limit)

    def field_kinds(self) -> dict[Hashable, str]:
        identifiers = self._identifiers()
        kinds = {
            n: "identifier" if n in identifiers else "category" for n in self.columns.categories
        }
        for name, field in zip(self.columns.numbers, self.array("fields"), strict=False):
            if field["is_ignored"]:
                kinds[name] = "identifier"
            elif name not in identifiers:
                kinds[name] = "running total" if field["is_total"] else "number"
        return kinds

    def dump(self) -> dict[str, Any]:
        return {
            "numbers": self.columns.numbers,
            "categories": self.columns.categories,
            "labels": [self._counted_labels(c) for c in range(len(self.labels))],
            "arrays": self.columns.layout.dump(self._block),
        }

    def restore(self, stored: dict[str, Any]) -> None:
        columns = Columns.of(self.columns.time, stored["numbers"], stored["categories"])
        self.labels = [
            {int(code): str(text) for code, text in labels.items()}
            for labels, _ in zip(stored["labels"], columns.categories, strict=True)
        ]
        self._move(columns, columns.layout.restore(stored["arrays"]))

    def _move(self, columns: Columns, block: Record) -> None:
        self.columns, self._block, self._state, self._judged = columns, block, None, None
        self.labels += [{} for _ in columns.categories[len(self.labels) :]]
        self.ranges: Floats = self.array("ranges")
        self.ranges[:] = math.nan
        self._row_bytes = bytearray(8 * columns.width)
        self.row: Floats = np.ndarray((1, columns.width), buffer=self._row_bytes)
        self._loaded, self._complete = b"", True

    def array(self, name: str) -> Record:
        """Return one of the arrays of `state`, more cheaply."""
        return self.columns.layout.array(self._block, name)

    def _identifiers(self) -> set[Hashable]:
        tallies = self.array("categories")
        novel = (tallies["count"] >= 16) & (tallies["novelty"] > _IDENTIFIER_NOVELTY)
        return {name for name, new in zip(self.columns.categories, novel, strict=False) if new}

    def _learn_labels(self) -> None:
        """Keep the text of the event's categories, for as long as the engine counts their codes."""
        for c, name in enumerate(self.columns.categories[:_LABELLED_FIELDS]):
            if isinstance(text := self.values.get(name), str):
                self.labels[c][code_of(text)] = text[:_LABEL_LENGTH]
                if len(self.labels[c]) > 2 * SLOTS:
                    self.labels[c] = self._counted_labels(c)

    def _counted_labels(self, c: int) -> dict[int, str]:
        codes = set(self.array("categories")[c]["codes"].tolist())
        return {code: text for code, text in sorted(self.labels[c].items()) if code in codes}
