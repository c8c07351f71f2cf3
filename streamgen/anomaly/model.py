"""One detector's engine, driven from Python: events in, arrays kept, snapshots out."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamgen.anomaly.columns import Columns, Values
from streamgen.anomaly.engine.common import Record
from streamgen.anomaly.engine.state import FIRST_FIELD, Layout, State
from streamgen.anomaly.engine.step import advance
from streamgen.core.kernels import Floats

_IDENTIFIER_NOVELTY = 0.25  # a field is an identifier if this share of its values is new


class Model:
    """The likelihood and surprise of events, with no thresholds.

    `load` an event, `judge` it any number of times, and `learn` it as last judged.
    """

    def __init__(self, time: Hashable | None) -> None:
        self.timed = time is not None
        self.columns = Columns(time)
        self.values: Values = {}
        self._out = np.zeros((1, 2))
        self._judged: bytes | None = None
        self._state: State | None = None
        self._adopt(lambda layout: layout.new_block())

    def load(self, x: Mapping[Any, Any], time: float, local_time: float) -> None:
        """Make `x` the event at hand. If it is the one already judged, that work is kept."""
        row = self.columns.pack_plain(x, time, local_time)
        if row is None:
            self.values = self.columns.read(x, self.is_identifier)
            row, self._complete = self.columns.pack(self.values, time, local_time)
        else:
            self.values, self._complete = {}, True
        if row != self._judged:
            self._row_bytes[:], self._judged = row, None
        self._loaded = row

    def judge(self, muted: Iterable[int] = ()) -> tuple[float, float]:
        """Return the surprise and the log-likelihood, with some numeric fields left out."""
        if muted:
            flags = self.state.field_notes["muted"]
            flags[list(muted)] = True
            advance(self._block, self.row, self._out, False, -math.inf)
            flags[:], self._judged = False, None
        elif self._judged is None:
            advance(self._block, self.row, self._out, False, -math.inf)
            self._judged = self._loaded
        return self._out.item(0), self._out.item(1)

    def learn_ordinary(self, limit: float) -> tuple[float, float] | None:
        """Judge and learn in one call, if the event has no new field and is below `limit`."""
        if not self._complete:
            return None
        if not advance(self._block, self.row, self._out, self._judged is not None, limit):
            self._judged = self._loaded
            return None
        self._judged = None
        if self.values:
            self.columns.note_labels(self.values, self._codes)
        return self._out.item(0), self._out.item(1)

    def learn(self, muted: Iterable[int] = ()) -> None:
        if not self._complete:
            time, local_time = self.row[0, :FIRST_FIELD]
            self.columns.admit(self.values)
            self._adopt(lambda layout: layout.grow(self.state))
            self._loaded, _ = self.columns.pack(self.values, time, local_time)
            self._row_bytes[:] = self._loaded
        self.judge(muted)
        advance(self._block, self.row, self._out, True, math.inf)
        self._judged = None
        self.columns.note_labels(self.values, self._codes)

    def learn_ordinary_rows(self, rows: Floats, out: Floats, limit: float) -> int:
        """Judge and learn rows into `out` until one reaches `limit`, and count those learned."""
        self._judged = None
        return advance(self._block, rows, out, False, limit)

    def is_identifier(self, c: int) -> bool:
        category = self.state.categories[c]
        return bool(category["count"] >= 16 and category["novelty"] > _IDENTIFIER_NOVELTY)

    def field_kinds(self) -> dict[Hashable, str]:
        columns, kinds = self.columns, {}
        counts = dict(zip(columns.categories, self.state.categories["count"], strict=False))
        for c, name in enumerate(columns.categories):
            kinds[name] = "identifier" if self.is_identifier(c) else "category"
        for name, field in zip(columns.numbers, self.state.fields, strict=False):
            if field["is_ignored"]:
                kinds[name] = "identifier"
            elif field["count"] >= counts.get(name, 0.0) or kinds[name] == "category":
                kinds[name] = "running total" if field["is_total"] else "number"
        return kinds

    def dump(self) -> dict[str, Any]:
        columns = self.columns
        labels = [columns.labels_among(c, self._codes(c)) for c in range(len(columns.labels))]
        return {
            "numbers": columns.numbers,
            "categories": columns.categories,
            "labels": labels,
            "arrays": self._layout.dump(self._block),
        }

    def restore(self, stored: dict[str, Any]) -> None:
        columns = self.columns
        columns.place(stored["numbers"], stored["categories"])
        columns.labels = [
            {int(code): str(text) for code, text in labels.items()}
            for labels, _ in zip(stored["labels"], columns.categories, strict=True)
        ]
        for names in (columns.numbers, columns.categories):
            if len(set(names)) < len(names):
                raise ValueError("a field is named twice")
        self._adopt(lambda layout: layout.restore(stored["arrays"]))

    @property
    def state(self) -> State:
        """The engine's arrays. Most keys never need them in Python, so they are made on demand."""
        if self._state is None:
            self._state = self._layout.state(self._block)
        return self._state

    def _adopt(self, make_block: Callable[[Layout], Record]) -> None:
        """Move to a block with room for the present columns."""
        layout = Layout.of(*self.columns.room, self.timed)
        self._layout, self._block, self._state = layout, make_block(layout), None
        self.ranges: Floats = layout.array(self._block, "ranges")
        self.ranges[:] = math.nan
        self._row_bytes = bytearray(8 * self.columns.width)
        self.row = np.frombuffer(self._row_bytes).reshape(1, -1)
        self._loaded, self._complete = b"", True
        self._judged = None

    def _codes(self, c: int) -> set[float]:
        return set(self.state.categories[c]["codes"].tolist())
