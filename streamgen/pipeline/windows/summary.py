"""What a window keeps of its events, in bounded memory, however many they are."""

import math
from collections.abc import Collection, Container, Mapping
from dataclasses import asdict, dataclass, field, replace
from operator import sub
from typing import Any, NamedTuple, Self, TypeAlias

import datasketches
import numpy as np

from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_FIELDS, MAX_MAGNITUDE

#: A field's name, and whether the column holds its text or its numbers.
Column: TypeAlias = tuple[str, bool]
#: For the events with each value, such as route=/pay, and for all under "": their number under
#: "", the sum of each numeric field, and how many had each other value.
Parts: TypeAlias = dict[str, dict[str, float]]

MOST_VALUES = 64
_DIGEST_SIZE, _DISTINCT_BITS = 400, 11  # errors of under 1% in rank, and 2% in number
# Blame can fall on the commonest values of the few commonest categories, and for a few sums.
_BLAMED_FIELDS, _BLAMED_VALUES, _BLAMED_SUMS = 8, 8, 16


class Wishes(NamedTuple):
    """The measures that the settings name, and the numbers that are known not to be codes."""

    measures: Mapping[str, tuple[str, ...]]
    amounts: Container[str]


@dataclass(slots=True)
class Numbers:
    """One field's numbers. Percentiles are exact in a window that fits one block."""

    count: int = 0
    total: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    is_whole: bool = True
    digest: bytes | None = None
    ordered: Floats | None = None

    def percentile(self, share: float) -> float:
        if self.ordered is None:
            return float(datasketches.tdigest_double.deserialize(self.digest).get_quantile(share))
        place = share * (self.count - 1)
        below, above = self.ordered.item(int(place)), self.ordered.item(math.ceil(place))
        return below + (above - below) * (place - int(place))


@dataclass(slots=True)
class Summary:
    """Sketches are kept as bytes between blocks, so that storing one changes nothing."""

    count: int = 0
    numbers: dict[str, Numbers] = field(default_factory=dict)
    #: For each field that may be a category or a code: its events, and its commonest values'.
    present: dict[str, int] = field(default_factory=dict)
    values: dict[str, dict[str, int]] = field(default_factory=dict)
    sketches: dict[str, bytes] = field(default_factory=dict)
    parts: Parts = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        digests = sum(len(own.digest or b"") for own in self.numbers.values())
        return 20_000 + digests + 500 * (len(self.numbers) + len(self.values))

    def events_by_field(self) -> dict[str, int]:
        return {name: numbers.count for name, numbers in self.numbers.items()} | self.present

    def distinct(self, name: str) -> int:
        return round(float(datasketches.hll_sketch.deserialize(self.sketches[name]).get_estimate()))

    def fold(
        self,
        block: Floats,
        columns: tuple[Column, ...],
        texts: Mapping[float, str],
        wishes: Wishes,
        is_last: bool,
    ) -> None:
        """Take in a block of rows, in which NaN is a missing value."""
        is_only = is_last and not self.count
        self.count += len(block)
        if not block.size:
            return
        by_column = block.T.copy()
        is_present = np.isfinite(by_column)
        if not is_present.all():
            by_column[~is_present] = np.nan
        by_column.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=by_column)
        filled, ordered = np.where(is_present, by_column, 0.0), np.sort(by_column)
        counts, totals = is_present.sum(axis=1).tolist(), filled.sum(axis=1).tolist()
        telling: dict[int, dict[str, float]] = {}
        for j, (name, is_text) in enumerate(columns):
            if not counts[j]:
                continue
            own, wanted = ordered[j, : counts[j]], wishes.measures.get(name, ())
            if not is_text:
                self._add_numbers(name, own, totals[j], is_only)
            if is_text or name not in wishes.amounts or "shares" in wanted or "distinct" in wanted:
                telling[j] = self._add_values(name, own, texts if is_text else None, wanted)
        members: dict[str, Any] = {}
        commonest_first = sorted(range(len(columns)), key=lambda j: -counts[j])
        for j in commonest_first if telling else ():
            if len(members) <= (_BLAMED_FIELDS - 1) * _BLAMED_VALUES:
                members |= {label: by_column[j] == at for label, at in telling.get(j, {}).items()}
        if members:
            summed = [j for j in commonest_first if not columns[j][1]][:_BLAMED_SUMS]
            self._add_parts(members, {columns[j][0]: filled[j] for j in summed})
        if len(self.numbers) + len(self.values) > MAX_FIELDS:
            self._keep_commonest_fields()

    def add_counts(self, name: str, counts: dict[str, int]) -> None:
        """Take a category whose values have been counted elsewhere."""
        if counts and name not in self.numbers:
            self.present[name] = self.present.get(name, 0) + sum(counts.values())
            self.values[name] = commonest(self.values.get(name, {}) | counts, MOST_VALUES)

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        numbers = {name: Numbers(**own) for name, own in stored["numbers"].items()}
        return replace(cls(**stored), numbers=numbers)

    def _keep_commonest_fields(self) -> None:
        """Of equally rare fields the newer stay, as they may have only just begun."""
        events = self.events_by_field()
        gone = set(sorted(events, key=events.__getitem__)[:-MAX_FIELDS])
        for by_field in (self.numbers, self.present, self.values, self.sketches):
            for name in gone:
                by_field.pop(name, None)
        drop_sums(self.parts, gone)

    def _add_numbers(self, name: str, ordered: Floats, total: float, is_only: bool) -> None:
        low, high = ordered.item(0), ordered.item(-1)
        if is_only:
            self.numbers[name] = Numbers(len(ordered), total, low, high, ordered=ordered)
            return
        own = self.numbers.setdefault(name, Numbers())
        own.count, own.total = own.count + len(ordered), own.total + total
        own.low, own.high = min(own.low, low), max(own.high, high)
        kind = datasketches.tdigest_double
        digest = kind.deserialize(own.digest) if own.digest else kind(_DIGEST_SIZE)
        digest.update(ordered)
        own.digest = digest.serialize()

    def _add_values(
        self, name: str, column: Floats, texts: Mapping[float, str] | None, wanted: tuple[str, ...]
    ) -> dict[str, float]:
        """Count a sorted column's values. Return the code of each that could take the blame."""
        ends = [*(column[1:] != column[:-1]).nonzero()[0].tolist(), len(column) - 1]
        codes, counts = column.take(ends).tolist(), list(map(sub, ends, [-1, *ends]))

        def spell(code: float) -> str:
            return repr(code).removesuffix(".0") if texts is None else texts[code]

        is_whole = texts is not None or all(map(float.is_integer, codes))
        if not is_whole:
            self.numbers[name].is_whole = False
        if "distinct" in wanted:
            kind, earlier = datasketches.hll_sketch, self.sketches.get(name)
            sketch = kind.deserialize(earlier) if earlier else kind(_DISTINCT_BITS)
            for code in codes:
                sketch.update(ascii(spell(code)))
            self.sketches[name] = sketch.serialize_compact()
        # Ties go by the text, as codes depend on the order of an event's fields.
        top = sorted(range(len(codes)), key=counts.__getitem__, reverse=True)[:MOST_VALUES]
        found = sorted([(-counts[k], spell(codes[k]), codes[k]) for k in top])
        self.present[name] = self.present.get(name, 0) + len(column)
        tally = self.values.setdefault(name, {})
        for minus_count, value, _ in found:
            tally[value] = tally.get(value, 0) - minus_count
        self.values[name] = commonest(tally, MOST_VALUES)
        is_telling = texts is not None or (is_whole and len(codes) <= MOST_VALUES // 4)
        return {f"{name}={value}": code for _, value, code in found[: _BLAMED_VALUES * is_telling]}

    def _add_parts(self, members: dict[str, Any], sums: dict[str, Floats]) -> None:
        everyone = np.ones(len(next(iter(members.values()))))
        terms = np.array([everyone, *members.values(), *sums.values()])
        names, totals = ["", *members, *sums], terms[: 1 + len(members)] @ terms.T
        for label, own in zip(names, totals.tolist(), strict=False):
            add_part(self.parts, label, dict(zip(names, own, strict=True)))
        prune_parts(self.parts)


def commonest(tally: dict[str, Any], most: int) -> dict[str, Any]:
    """Return the `most` largest entries, largest first."""
    return dict(sorted(tally.items(), key=lambda item: (-item[1], item[0]))[:most])


def add_part(parts: Parts, label: str, terms: Mapping[str, float]) -> None:
    own = parts.setdefault(label, {})
    for term, amount in terms.items():
        if amount:
            own[term] = own.get(term, 0.0) + amount


def drop_sums(parts: Parts, fields: Collection[str]) -> None:
    for terms in parts.values():
        for name in terms.keys() & fields:
            del terms[name]


def prune_parts(parts: Parts) -> None:
    """Keep the commonest values only, once there are too many."""
    if len(parts) > 2 * MOST_VALUES:
        kept = commonest({label: terms.get("", 0.0) for label, terms in parts.items()}, MOST_VALUES)
        gone = parts.keys() - kept.keys()
        for label in gone:
            del parts[label]
        for terms in parts.values():
            for label in gone & terms.keys():
                del terms[label]
