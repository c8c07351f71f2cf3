"""One detector's engine, driven from Python: events in, arrays kept, snapshots out."""

import array
import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from streamgen.anomaly.driver.admission import Admission, Places
from streamgen.anomaly.driver.columns import Columns, Names, Values, code_of
from streamgen.anomaly.engine import step
from streamgen.anomaly.engine.ahead import forecast_signal
from streamgen.anomaly.engine.describe import Finding
from streamgen.anomaly.engine.evidence import TESTS
from streamgen.anomaly.engine.predictors.categories import SLOTS
from streamgen.anomaly.engine.predictors.predict import SEEDS
from streamgen.anomaly.engine.state import FIRST_FIELD, Range
from streamgen.anomaly.importance import SHIPPED_WEIGHTS
from streamgen.core.kernels import Floats

_IDENTIFIER_NOVELTY = 0.25  # a field is an identifier if this share of its values is new
_LABEL_LENGTH, _LABELLED_FIELDS = 80, 256  # so that no snapshot can pass its limit
_COUNT = "count"  # the field in which an aggregate says how many events it sums up
_NO_VALUES: Values = {}
_NO_BLOCK: NDArray[np.int32] = np.zeros(0, np.int32)
_NO_RANGES = np.zeros((0, 3))


class Engine:
    """The likelihood and surprise of events.

    `load` an event, `judge` it any number of times, and `learn` it. `verdict` then holds its
    surprise, its log-likelihood, the threshold that `rule` gives, and its importance by `weights`.
    """

    def __init__(self, time: Hashable | None, rule: Floats) -> None:
        self.rule, self.weights = rule, SHIPPED_WEIGHTS
        self.values = _NO_VALUES
        self.admission = Admission()
        #: For each categorical field, the text behind its codes.
        self.labels: list[dict[int, str]] = []
        self.verdict = array.array("d", [0.0] * step.VERDICT)  # far quicker to read than its view
        self._out: Floats = np.ndarray((1, step.VERDICT), buffer=self.verdict)
        self._judged: bytes | None = None  # the row that the block's notes describe
        self._resting, self._row_bytes = b"", bytearray()
        self._block, self._address = _NO_BLOCK, np.zeros(1, np.int64)
        #: `[value, low, high]` for each numeric field of the event last judged alone.
        self.ranges: Floats = _NO_RANGES
        columns = Columns.of(time)
        self._move(columns, columns.layout.new_block())

    @property
    def is_plain(self) -> bool:
        """Whether the event at hand is a flat dict of the known numeric fields."""
        return self.values is _NO_VALUES

    @property
    def is_judged(self) -> bool:
        """Whether the event at hand has been judged, and not yet learned."""
        return self._judged is not None

    def rest(self) -> None:
        """Compress the block until it is next needed. A young key's is nearly all zeros."""
        if not self._resting:
            self._resting = zstandard.compress(self._block.data, 1)
            self._resting = bytes(memoryview(self._resting))  # without the compressor's spare room
            self._block, self.ranges, self._address[0] = _NO_BLOCK, _NO_RANGES, 0

    def load(self, x: Mapping[Any, Any], time: float, offset: float) -> None:
        """Make `x` the event at hand. If it is the one already judged, that work is kept."""
        if self._resting:
            self._wake()
        row = self.columns.pack_plain(x, time, offset)
        if row is None:
            self.values = self.columns.read(x, self._identifiers)
            row, self._complete = self.columns.pack(self.values, time, offset)
        else:
            self.values, self._complete = _NO_VALUES, True
        if row != self._judged:
            self._row_bytes[:], self._judged = row, None
        self._loaded = row

    def judge(self, muted: Collection[int] = ()) -> None:
        """Judge the event at hand, with some numeric fields left out."""
        if muted:
            flags = self.array("findings")["is_muted"]
            flags[list(muted)] = True
            step.advance(
                self._address, self.row, self._out, self.rule, self.weights, False, step.JUDGE
            )
            flags[:], self._judged = False, None
        else:
            is_judged, self._judged = self._judged is not None, self._loaded
            step.advance(
                self._address, self.row, self._out, self.rule, self.weights, is_judged, step.JUDGE
            )

    def learn_ordinary(self) -> bool:
        """Judge and learn in one call, unless the event has a new field or is not ordinary."""
        if not self._complete:
            return False
        is_judged = self._judged is not None
        if not step.advance(
            self._address,
            self.row,
            self._out,
            self.rule,
            self.weights,
            is_judged,
            step.LEARN_ORDINARY,
        ):
            self._judged = self._loaded
            return False
        self._judged = None
        if self.labels:
            self._learn_labels()
        return True

    def learn(self) -> None:
        """Learn any event."""
        if not self._complete:
            self._admit_fields()
        is_judged, self._judged = self._judged is not None, None
        step.advance(
            self._address, self.row, self._out, self.rule, self.weights, is_judged, step.LEARN
        )
        self._learn_labels()

    def learn_ordinary_rows(self, rows: Floats, out: Floats) -> int:
        """Judge and learn rows into `out` until one is not ordinary, and count those learned."""
        self._judged = None
        self._wake()
        return step.advance(
            self._address, rows, out, self.rule, self.weights, False, step.LEARN_ORDINARY
        )

    def lend(self) -> int:
        """Return the block's address, for a kernel that spoils its notes. `learn` may move it."""
        self._wake()
        self._judged = None
        return int(self._address[0])

    def stop_expecting(self, names: Collection[Hashable]) -> None:
        """Let fields be absent, until they next come."""
        self._judged = None
        is_expected, columns = self.array("presences")["is_expected"], self.columns
        for first, own in ((0, columns.numbers), (columns.layout.numbers, columns.categories)):
            is_expected[[place for place, name in enumerate(own, first) if name in names]] = False

    def note_judged(self, row: Floats) -> None:
        """Say that a kernel has judged `row` with the lent block, so that `load` keeps its work."""
        self._row_bytes[:] = self._judged = row[: self.columns.width].tobytes()

    def keep_label(self, name: Hashable, text: str) -> None:
        """Keep the text of a category that has been learned, for as long as it is counted."""
        if (c := self.columns.categories.index(name)) < _LABELLED_FIELDS:
            self.labels[c][code_of(text)] = text[:_LABEL_LENGTH]
            if len(self.labels[c]) > 2 * SLOTS:
                self.labels[c] = self._counted_labels(c)

    def findings(self, least: float, z: float) -> list[Any]:
        """Describe the tests of the event just judged, as `describe.list_findings` does."""
        rows = np.empty(self.columns.layout.subjects * TESTS, Finding.dtype)
        return list(rows[: step.describe(self._address.item(), rows, least, z)].tolist())

    def forecast(self, j: int, times: Floats, z: float) -> Floats:
        """Return field j's expected signal, low and high, for each row of a time and an offset."""
        spans = np.zeros(len(times), Range.dtype)
        forecast_signal(self.lend(), j, times, z, spans)
        return spans.view(np.float64).reshape(-1, 3)

    def value_at(self, place: int) -> float:
        """Return a number of the event at hand, or a category's code."""
        return float(self.row[0, FIRST_FIELD + place])

    @property
    def pace(self) -> float:
        """The usual seconds between events, or 0."""
        return float(self.array("key")["clock"]["pace"][0])

    @property
    def has_outage(self) -> bool:
        """Whether a field of the event just judged is in an outage."""
        return bool(self.array("notes")["has_outage"][0])

    def field_kinds(self) -> dict[Hashable, str]:
        identifiers = self._identifiers()
        kinds = {
            n: "identifier" if n in identifiers else "category" for n in self.columns.categories
        }
        for name, field in zip(self.columns.numbers, self.array("numbers")["field"], strict=False):
            if field["is_ignored"]:
                kinds[name] = "identifier"
            elif name not in identifiers:
                kinds[name] = "running total" if field["is_total"] else "number"
        return kinds

    def dump(self) -> dict[str, Any]:
        is_resting = bool(self._resting)
        stored = {
            "numbers": self.columns.numbers,
            "categories": self.columns.categories,
            "labels": [self._counted_labels(c) for c in range(len(self.labels))],
            "arrays": self.columns.layout.dump(self._wake()),
        }
        if self.admission.nbytes:
            stored["waiting"] = self.admission.dump()
        if is_resting:
            self.rest()
        return stored

    def restore(self, stored: dict[str, Any]) -> None:
        columns = Columns.of(self.columns.time, stored["numbers"], stored["categories"])
        self.labels = [
            {int(code): str(text) for code, text in labels.items()}
            for labels, _ in zip(stored["labels"], columns.categories, strict=True)
        ]
        self._move(columns, columns.layout.restore(stored["arrays"]))
        if "waiting" in stored:
            self.admission.restore(stored["waiting"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle as a snapshot does, since the arrays share their memory."""
        return Engine, (self.columns.time, self.rule), self.dump()

    __setstate__ = restore

    def array(self, name: str) -> NDArray[Any]:
        """Return one of the arrays of `engine.state.State`."""
        return self.columns.layout.array(self._wake(), name)

    def _wake(self) -> NDArray[np.int32]:
        if self._resting:
            self._hold(np.frombuffer(zstandard.decompress(self._resting), np.int32).copy())
        return self._block

    def _hold(self, block: NDArray[np.int32]) -> None:
        self._block, self._resting, self._address[0] = block, b"", block.ctypes.data
        self.ranges = self.array("ranges").view(np.float64).reshape(-1, 3)

    def _move(self, columns: Columns, block: NDArray[np.int32]) -> None:
        self.columns, self._judged = columns, None
        self._hold(block)
        self.labels += [{} for _ in columns.categories[len(self.labels) :]]
        self.ranges[:] = math.nan
        self.array("notes")["count_at"] = columns.number_at.get(_COUNT, 0)
        self._row_bytes = bytearray(8 * columns.width)
        self.row: Floats = np.ndarray((1, columns.width), buffer=self._row_bytes)
        self._loaded, self._complete = b"", True

    def _admit_fields(self) -> None:
        """Give places to those of the event's new fields that are due one."""
        old, event = self.columns, self.array("key")["events"].item()
        numbers, categories = (
            self.admission.admit(new, self._places(is_number), event) if new else {}
            for new, is_number in zip(old.new_fields(self.values), (True, False), strict=True)
        )
        if not (numbers or categories):
            return
        time, offset = self.row[0, :FIRST_FIELD]
        columns = Columns.of(
            old.time, _placed(old.numbers, numbers), _placed(old.categories, categories)
        )
        layout, same_room = columns.layout, columns.width == old.width
        self._move(columns, self._block if same_room else layout.grow(old.layout, self._block))
        longest = self.array("presences")["longest"]
        for first, admitted, held in (
            (0, numbers, len(old.numbers)),
            (layout.numbers, categories, len(old.categories)),
        ):
            for at, (_, waited) in admitted.items():
                if at < held:
                    layout.clear(self._block, first + at)
                # A spare place has counted a gap. And a field that comes seldom has not gone.
                self.array("presences")["gap"][first + at], longest[first + at, 0] = 0.0, waited
        for c in categories:
            self.labels[c] = {}
        self._loaded, _ = columns.pack(self.values, time, offset)
        self._row_bytes[:] = self._loaded

    def _places(self, of_numbers: bool) -> Places:
        columns = self.columns
        if of_numbers:
            names, first, values = columns.numbers, 0, self.array("numbers")["field"]["events"]
        else:
            names, first = columns.categories, columns.layout.numbers
            values = self.array("categories")["count"]
        own = self.array("presences")[first : first + len(names)]
        lacks = ~np.isfinite(self.row[0, FIRST_FIELD + first :][: len(names)])
        values = np.maximum(values[: len(names)], own["events"])
        return Places(names, values, (own["gap"] + 1.0) * lacks, own["longest"][:, 0])

    def _identifiers(self) -> set[Hashable]:
        tallies = self.array("categories")
        novel = (tallies["count"] >= SEEDS) & (tallies["novelty"] > _IDENTIFIER_NOVELTY)
        return {name for name, new in zip(self.columns.categories, novel, strict=False) if new}

    def _learn_labels(self) -> None:
        for name in self.columns.categories:
            if isinstance(text := self.values.get(name), str):
                self.keep_label(name, text)

    def _counted_labels(self, c: int) -> dict[int, str]:
        codes = set(self.array("categories")[c]["codes"].tolist())
        return {code: text for code, text in sorted(self.labels[c].items()) if code in codes}


def _placed(names: Names, admitted: Mapping[int, tuple[Hashable, float]]) -> Names:
    by_place = dict(enumerate(names)) | {place: name for place, (name, _) in admitted.items()}
    return tuple(by_place.values())
