"""One detector's engine, driven from Python: events in, arrays kept, snapshots out."""

import math
from collections import namedtuple
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from streamgen.anomaly.driver.admission import Admission, Places
from streamgen.anomaly.driver.columns import Columns, Names, code_of, is_context
from streamgen.anomaly.driver.holidays import holiday_table
from streamgen.anomaly.driver.layout import NOTES, Block
from streamgen.anomaly.driver.workspace import NO_VALUES, Workspace
from streamgen.anomaly.engine import step
from streamgen.anomaly.engine.ahead import forecast_signal
from streamgen.anomaly.engine.describe import Finding
from streamgen.anomaly.engine.evidence import TESTS
from streamgen.anomaly.engine.predictors.categories import SLOTS
from streamgen.anomaly.engine.predictors.predict import SEEDS
from streamgen.anomaly.engine.state import FIRST_FIELD, Head, Range
from streamgen.anomaly.importance import SHIPPED_WEIGHTS
from streamgen.core.kernels import Floats
from streamgen.core.structs import Struct
from streamgen.robust.discovery.instant import Instant
from streamgen.robust.discovery.revision import revise
from streamgen.robust.discovery.store import Bytes, Contents, Period, address_of, checked_store

_IDENTIFIER_NOVELTY = 0.25  # a field is an identifier if this share of its values is new
_LABEL_LENGTH, _LABELLED_FIELDS = 80, 256  # so that no snapshot can pass its limit
_COUNT = "count"  # the field in which an aggregate says how many events it sums up
_NO_BLOCK: Block = np.zeros(0, np.int64)
_NO_RANGES = np.zeros((0, 3))
# A block starts with its `Head`, and then come the addresses of its stores.
_WORKSPACE, _HOLIDAYS, _COUNT_AT, _FIRST_STORE = range(len(Head.dtype.names or ()) + 1)
_BYTES_AN_ARRAY = 150


def _tuple_type(record: type[Struct]) -> Any:
    """Return a named tuple with a record's members. Python reads those much faster."""
    return namedtuple(record.__name__, record.dtype.names or ())


_FindingTuple, _RangeTuple = _tuple_type(Finding), _tuple_type(Range)


class Engine:
    """The likelihood and surprise of events.

    `load` an event, `judge` it any number of times, and `learn` it. Its workspace's `verdict` then
    holds its surprise, its log-likelihood, the threshold that `rule` gives, and its importance by
    `weights`. No other engine may be used in between.
    """

    __slots__ = (
        "_address", "_block", "_holidays", "_resting", "_stores", "admission", "columns", "labels",
        "rule", "weights", "work",
    )  # fmt: skip

    def __init__(self, time: Hashable | None, rule: Floats) -> None:
        self.rule, self.weights = rule, SHIPPED_WEIGHTS
        self.admission = Admission()
        #: For each categorical field, the text behind its codes.
        self.labels: list[dict[int, str]] = []
        #: The cycles of each number that has any, which must live as long as the block names them.
        self._stores: tuple[Bytes | None, ...] = ()
        self.columns, self._holidays = Columns.of(time), ""
        self.work: Workspace = self.columns.layout.workspace()
        self._block, self._address, self._resting = _NO_BLOCK, 0, b""

    @property
    def is_plain(self) -> bool:
        """Whether the event at hand is a flat dict of the known numeric fields."""
        return self.work.values is NO_VALUES

    @property
    def is_judged(self) -> bool:
        """Whether the event at hand has been judged, and not yet learned."""
        work = self.columns.layout.workspace()
        return work.is_judged and work.owner is self and work is self.work

    @property
    def ranges(self) -> Floats:
        """`[value, low, high]` for each numeric field of the event last judged alone."""
        return self.array("ranges").view(np.float64).reshape(-1, 3) if self._address else _NO_RANGES

    @property
    def nbytes(self) -> int:
        stores = sum(_BYTES_AN_ARRAY + len(own) for own in self._stores if own is not None)
        return stores + self.admission.nbytes

    def rest(self) -> None:
        """Compress the block until it is next needed. A young key's is nearly all zeros."""
        if self._address:
            self._resting = zstandard.compress(self._block.data, 1)
            self._resting = bytes(memoryview(self._resting))  # without the compressor's spare room
            self._block, self._address = _NO_BLOCK, 0

    def set_holidays(self, name: str | None) -> None:
        if (name or "") != self._holidays:
            holiday_table(name or self._holidays)  # a wrong name changes nothing
            self._holidays = name or ""
            self._move(self.columns, self._wake())

    def set_context(self, context: Names) -> None:
        if context != (old := self.columns).context:
            block, columns = (
                self._wake(),
                Columns.of(old.time, old.numbers, old.categories, context),
            )
            self._move(columns, columns.layout.grow(old.layout, block))
            self.stop_expecting(
                [n for n in (*old.numbers, *old.categories) if is_context(n, context)]
            )

    def load(self, x: Mapping[Any, Any], time: float, offset: float) -> None:
        """Make `x` the event at hand. If it is the one already judged, that work is kept."""
        work = self.columns.layout.workspace()
        if work.owner is not self or work is not self.work or not self._address:
            self._take(work)
        row = self.columns.pack_plain(x, time, offset)
        if row is None:
            work.values = self.columns.read(x, self._identifiers)
            row, work.is_complete = self.columns.pack(work.values, time, offset)
        else:
            work.values, work.is_complete = NO_VALUES, True
        if row != work.loaded:
            work.row_bytes[:] = work.loaded = row
            work.is_judged = False

    def judge(self, muted: Collection[int] = ()) -> None:
        """Judge the event at hand, with some numeric fields left out."""
        work = self.work
        if muted:
            flags = self.array("findings")["is_muted"]
            flags[list(muted)] = True
            step.advance(
                work.blocks, work.row, work.out, self.rule, self.weights, False, step.JUDGE
            )
            flags[:], work.is_judged = False, False
        else:
            is_judged, work.is_judged = work.is_judged, True
            step.advance(
                work.blocks, work.row, work.out, self.rule, self.weights, is_judged, step.JUDGE
            )

    def learn_ordinary(self) -> bool:
        """Judge and learn in one call, unless the event has a new field or is not ordinary."""
        if not (work := self.work).is_complete:
            return False
        work.is_judged = not step.advance(
            work.blocks,
            work.row,
            work.out,
            self.rule,
            self.weights,
            work.is_judged,
            step.LEARN_ORDINARY,
        )
        if self.labels and not work.is_judged:
            self._learn_labels()
        return not work.is_judged

    def learn(self) -> None:
        """Learn any event."""
        if not self.work.is_complete:
            self._admit_fields()
        work, has_needs = self.work, self._block[self.columns.layout.needs_at]
        is_judged, work.is_judged = work.is_judged, False
        step.advance(
            work.blocks, work.row, work.out, self.rule, self.weights, is_judged, step.LEARN
        )
        self._learn_labels()
        if has_needs:  # only a need from before, which every way of learning stops for
            self.revise_cycles()

    def revise_cycles(self) -> None:
        """Give the fields' cycles what they need, after the event that was learned last."""
        each, stores = self.array("seasonalities"), self._live_stores()
        now = Instant.of(self.array("notes")[0]["tick"])
        for j in np.flatnonzero(each["needs"]).tolist():
            stores[j] = revise(each[j], stores[j], now)
        self._block[self.columns.layout.needs_at] = False
        self._keep_stores(stores)

    def learn_ordinary_rows(self, rows: Floats, out: Floats) -> int:
        """Judge and learn rows into `out` until one is not ordinary, and count those learned."""
        self.lend()
        # Only a row that has its own address gets ranges.
        blocks = self.work.blocks.repeat(len(rows) if out.shape[1] > step.VERDICT else 1)
        return step.advance(blocks, rows, out, self.rule, self.weights, False, step.LEARN_ORDINARY)

    def judge_with_bands(self) -> Floats:
        """Return the event at hand as a row of `advance`'s results, with every field's band."""
        work, out = self.work, np.empty((1, step.VERDICT + step.BAND * len(self.columns.numbers)))
        step.advance(work.blocks, work.row, out, self.rule, self.weights, False, step.JUDGE)
        return out

    def lend(self) -> int:
        """Return the block's address, for a kernel that spoils the notes. `learn` may move it."""
        self._take(self.columns.layout.workspace())
        return self._address

    def periods(self) -> dict[Hashable, list[Period]]:
        each = zip(self.columns.numbers, self._live_stores(), strict=False)
        return {name: own for name, store in each if (own := Contents.of(store).periods())}

    def stop_expecting(self, names: Collection[Hashable]) -> None:
        """Let fields be absent, until they next come."""
        self.work.is_judged &= self.work.owner is not self
        is_expected, columns = self.array("presences")["is_expected"], self.columns
        for first, own in ((0, columns.numbers), (columns.layout.numbers, columns.categories)):
            is_expected[[place for place, name in enumerate(own, first) if name in names]] = False

    def keep_label(self, name: Hashable, text: str) -> None:
        """Keep the text of a category that has been learned, for as long as it is counted."""
        if (c := self.columns.categories.index(name)) < _LABELLED_FIELDS:
            self.labels[c][code_of(text)] = text[:_LABEL_LENGTH]
            if len(self.labels[c]) > 2 * SLOTS:
                self.labels[c] = self._counted_labels(c)

    def findings(self, least: float, z: float) -> list[Finding]:
        """Describe the tests of the event just judged, as `describe.list_findings` does."""
        rows = np.empty(self.columns.layout.subjects * TESTS, Finding.dtype)
        filled = rows[: step.describe(self._address, rows, least, z)].tolist()
        return [_FindingTuple(*row[:-1], _RangeTuple(*row[-1])) for row in filled]

    def forecast(self, j: int, times: Floats, z: float) -> Floats:
        """Return field j's expected signal, low and high, for each row of a time and an offset."""
        spans = np.zeros(len(times), Range.dtype)
        forecast_signal(self.lend(), j, times, z, spans)
        return spans.view(np.float64).reshape(-1, 3)

    def value_at(self, place: int) -> float:
        """Return a number of the event at hand, or a category's code."""
        return float(self.work.row[0, FIRST_FIELD + place])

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
        context = self.columns.context
        return {
            name: "context" if is_context(name, context) else own for name, own in kinds.items()
        }

    def dump(self) -> dict[str, Any]:
        is_resting, columns = not self._address, self.columns
        stored: dict[str, Any] = {"numbers": columns.numbers, "categories": columns.categories}
        stored |= columns.layout.dump(self._wake())
        stored["labels"] = [self._counted_labels(c) for c in range(len(self.labels))]
        stored["cycles"] = [None if own is None else own.tobytes() for own in self._live_stores()]
        if self.admission.nbytes:
            stored["waiting"] = self.admission.dump()
        if is_resting:
            self.rest()
        return stored

    def restore(self, stored: dict[str, Any]) -> None:
        time, context = self.columns.time, self.columns.context
        columns = Columns.of(time, stored["numbers"], stored["categories"], context)
        self.labels = [
            {int(code): str(text) for code, text in labels.items()}
            for labels, _ in zip(stored["labels"], columns.categories, strict=True)
        ]
        self._move(columns, columns.layout.restore(stored))
        if len(stored["cycles"]) > columns.layout.numbers * (time is not None):
            raise ValueError("there are more cycles than fields")
        self._keep_stores([None if own is None else checked_store(own) for own in stored["cycles"]])
        if "waiting" in stored:
            self.admission.restore(stored["waiting"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle as a snapshot does, since a block holds addresses."""
        settings = self.weights, self._holidays, self.columns.context
        return Engine, (self.columns.time, self.rule), (settings, self.dump())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (self.weights, self._holidays, context), stored = state
        self.set_context(context)
        self.restore(stored)

    def array(self, name: str) -> NDArray[Any]:
        """Return one of the arrays of `engine.state.State`."""
        return self.columns.layout.array(self.work.memory if name in NOTES else self._wake(), name)

    def _take(self, work: Workspace) -> None:
        """Make the workspace this engine's."""
        self._wake()[_WORKSPACE] = work.address
        work.blocks[0] = self._address
        self.work, work.owner, work.is_judged = work, self, False

    def _wake(self) -> Block:
        if self._resting:
            self._move(
                self.columns, np.frombuffer(zstandard.decompress(self._resting), np.int64).copy()
            )
        elif not self._address:
            self._move(self.columns, self.columns.layout.new_block())
        return self._block

    def _move(self, columns: Columns, block: Block) -> None:
        self.columns, self._block, self._resting = columns, block, b""
        self._address = address_of(block)
        if self.work.owner is self:
            self.work.owner = None
        self.labels += [{} for _ in columns.categories[len(self.labels) :]]
        block[_HOLIDAYS] = address_of(holiday_table(self._holidays)) if self._holidays else 0
        block[_COUNT_AT] = columns.number_at.get(_COUNT, 0)
        self.array("ranges").view(np.float64)[:] = math.nan
        if columns.context:
            roles = self.array("roles")
            roles[:], roles[columns.context_places] = 0, 1

    def _live_stores(self) -> list[Bytes | None]:
        """Return each number's store. A field that starts again drops its address."""
        addresses = self.array("stores").tolist()
        return [self._stores[j] if address else None for j, address in enumerate(addresses)]

    def _keep_stores(self, stores: list[Bytes | None]) -> None:
        self._stores = tuple(stores) if any(own is not None for own in stores) else ()
        for j, own in enumerate(stores, _FIRST_STORE):
            self._block[j] = address_of(own)

    def _admit_fields(self) -> None:
        """Give places to those of the event's new fields that are due one."""
        old, values, event = self.columns, self.work.values, self.array("key")["events"].item()
        numbers, categories = (
            self.admission.admit(new, self._places(is_number), event) if new else {}
            for new, is_number in zip(old.new_fields(values), (True, False), strict=True)
        )
        if not (numbers or categories):
            return
        time, offset = self.work.row[0, :FIRST_FIELD]
        columns = Columns.of(
            old.time,
            _placed(old.numbers, numbers),
            _placed(old.categories, categories),
            old.context,
        )
        layout, same_layout = columns.layout, columns.layout is old.layout
        self._move(columns, self._block if same_layout else layout.grow(old.layout, self._block))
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
        self.lend()
        self.work.row_bytes[:] = self.work.loaded = columns.pack(values, time, offset)[0]
        self.work.values = values

    def _places(self, of_numbers: bool) -> Places:
        columns = self.columns
        if of_numbers:
            names, first, values = columns.numbers, 0, self.array("numbers")["field"]["events"]
        else:
            names, first = columns.categories, columns.layout.numbers
            values = self.array("categories")["count"]
        own = self.array("presences")[first : first + len(names)]
        lacks = ~np.isfinite(self.work.row[0, FIRST_FIELD + first :][: len(names)])
        values = np.maximum(values[: len(names)], own["events"])
        return Places(names, values, (own["gap"] + 1.0) * lacks, own["longest"][:, 0])

    def _identifiers(self) -> set[Hashable]:
        tallies = self.array("categories")
        novel = (tallies["count"] >= SEEDS) & (tallies["novelty"] > _IDENTIFIER_NOVELTY)
        return {name for name, new in zip(self.columns.categories, novel, strict=False) if new}

    def _learn_labels(self) -> None:
        for name in self.columns.categories:
            if isinstance(text := self.work.values.get(name), str):
                self.keep_label(name, text)

    def _counted_labels(self, c: int) -> dict[int, str]:
        codes = set(self.array("categories")[c]["codes"].tolist())
        return {code: text for code, text in sorted(self.labels[c].items()) if code in codes}


def _placed(names: Names, admitted: Mapping[int, tuple[Hashable, float]]) -> Names:
    by_place = dict(enumerate(names)) | {place: name for place, (name, _) in admitted.items()}
    return tuple(by_place.values())
