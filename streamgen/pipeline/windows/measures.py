"""From a window's summary to its measures, and to the signals that a model judges."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Self

from streamgen.core.limits import MAX_FIELDS, MAX_NAME_LENGTH
from streamgen.pipeline.config.window import MEASURED
from streamgen.pipeline.results import Judged
from streamgen.pipeline.windows.blame import learn_parts, mostly_for
from streamgen.pipeline.windows.shares import OTHER, Shares
from streamgen.pipeline.windows.summary import Numbers, Parts, Summary, drop_sums

USUAL_MEASURES = ("mean", "p95")
# A code has at most so many values. Whole numbers that fill their range are amounts.
_MOST_CODES, _DENSE = 16, 3
_WHOLE = re.compile(r"-?\d+", re.ASCII)
#: It takes so many events, and several for each value, to tell a code.
_EVENTS_TO_TELL, _EVENTS_A_CODE = 20, 4
_MOST_JUDGED_VALUES, _MOST_CATEGORIES, _MOST_SHOWN = 48, 32, 10
#: Until it has had so many windows, all that a key does is taken for normal.
_YOUTH = 24
#: The windows that the usual number of events rests on, and that a measure's recent level does.
_TYPICAL_MEMORY, _RECENT_MEMORY = 500, 8
#: A mean of very few events is skewed too, so it is doubted as if it had a few fewer.
_SKEW_EVENTS = 4.0
_HARDLY_EVER = 0.002
# Beyond the first number of fields, those that have gone are forgotten. Beyond the second, the
# rarest are too.
_MANY_FIELDS, _MOST_FIELDS = 256, 2 * MAX_FIELDS
#: A field has gone after `_YOUTH` windows without it, and so many for each that has had it.
_ABSENCE = 8


@dataclass(slots=True)
class Reading:
    """One window's `measures`, and the `signals` that stand for them before a model."""

    measures: dict[str, float]
    signals: dict[str, float]
    #: The signal of each field's commonest value, which the others imply but peers may not share.
    implied: dict[str, float] = field(default_factory=dict)
    #: The totals of a window that the key was there for only a part of.
    partial: list[str] = field(default_factory=list)
    #: For a signal that is not its measure, the way back.
    unscale: dict[str, Callable[[float], float]] = field(default_factory=dict)
    #: For the signal of a field's other values, the measure of the commonest of them.
    culprits: dict[str, str] = field(default_factory=dict)
    #: For each signal but the count: its field, and what is summed to tell who is to blame.
    terms: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    def shared(self, with_count: bool) -> dict[str, float]:
        """Return the signals that mean the same for every key, and so can be compared."""
        return {
            name: signal
            for name, signal in (self.signals | self.implied).items()
            if not name.endswith(f"={OTHER}") and (with_count or name != "count")
        }


@dataclass(slots=True)
class Measurer:
    """What one key has learned of its fields, whatever its model has."""

    age: int = 0
    #: The numbers that are known not to be codes.
    amounts: dict[str, None] = field(default_factory=dict)
    #: For a code, the windows in which it has lately not looked like one.
    doubts: dict[str, int] = field(default_factory=dict)
    shares: dict[str, Shares] = field(default_factory=dict)
    #: For each field, its usual events in a window, and the windows that have had any.
    typical: dict[str, list[float]] = field(default_factory=dict)
    recent: dict[str, float] = field(default_factory=dict)
    usual_parts: Parts = field(default_factory=dict)
    #: For each field, the key's age when it last came.
    last_seen: dict[str, int] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return 3_000 * len(self.shares) + 1_000 * len(self.usual_parts) + 500 * len(self.typical)

    def read(self, summary: Summary, wanted: Mapping[str, tuple[str, ...]], window: int) -> Reading:
        """Work out a window's measures. Nothing is learned."""
        reading = Reading({"count": summary.count}, {"count": float(summary.count)})
        for name, numbers in summary.numbers.items():
            if name in wanted:
                self._read_numbers(reading, name, numbers, wanted[name], is_judged=True)
            elif not self._is_code(name, summary):
                self._read_numbers(reading, name, numbers, USUAL_MEASURES, is_judged=True)
            elif len(self._values_of(name, summary)) == 1:  # a constant may be either
                self._read_numbers(reading, name, numbers, USUAL_MEASURES, is_judged=False)
        for name in summary.values:
            is_category = name not in summary.numbers or self._is_code(name, summary)
            if "shares" in wanted[name] if name in wanted else is_category:
                self._read_shares(reading, name, summary, window)
            if name in summary.sketches:
                distinct = f"{name}.distinct"
                reading.measures[distinct] = summary.distinct(name)
                reading.signals[distinct] = float(reading.measures[distinct])
        self._keep_within_limits(reading, summary)
        return reading

    def translate(self, judged: Judged, reading: Reading, summary: Summary) -> Judged:
        """Make what a model says of signals into what it says of measures."""
        evidence, further = judged
        further = {name: own for name, own in further.items() if name != "values"}
        if "ranges" in further:
            further["ranges"] = {
                name: [reading.measures[name], *map(reading.unscale[name], span[1:])]
                if name in reading.unscale
                else span
                for name, span in further["ranges"].items()
            }
        further["measures"] = reading.measures
        if not evidence.reasons:
            return evidence, further
        reasons = [self._explain({**reason}, reading, summary) for reason in evidence.reasons]
        # That no other value came explains nothing.
        reasons = [r for r in reasons if r["value"] or not r["field"].endswith(OTHER)] or reasons
        # All of a missing field's measures are missing, and that is one reason.
        by_field: dict[str, dict[str, Any]] = {}
        for reason in reasons:
            if (first := by_field.setdefault(reason["field"], reason)) is not reason:
                first["share"] += reason["share"]
        reasons = sorted(by_field.values(), key=lambda reason: -reason["share"])
        total = sum(reason["share"] for reason in reasons) or 1.0
        shared = tuple(reason | {"share": reason["share"] / total} for reason in reasons)
        return evidence._replace(reasons=shared), further

    def learn(
        self,
        summary: Summary,
        reading: Reading,
        wanted: Mapping[str, tuple[str, ...]],
        patience: int,
    ) -> list[str]:
        """Return the signals that have ended, as a code has turned out to be an amount.

        `patience` is the number of windows that a change must last, to be the new normal.
        """
        self.age += 1
        for name, (own, _) in reading.terms.items():
            if name in reading.signals and own in summary.numbers and "=" not in name[len(own) :]:
                value, level = reading.measures[name], self.recent.get(name)
                weight = (
                    min(summary.numbers[own].count / self._typical(own, 1), 1.0) / _RECENT_MEMORY
                )
                self.recent[name] = value if level is None else level + weight * (value - level)
        for name, events in summary.events_by_field().items():
            self.last_seen[name] = self.age
            typical = self.typical.setdefault(name, [0.0, 0.0])
            typical[1] = min(typical[1] + 1.0, _TYPICAL_MEMORY)
            typical[0] += (events - typical[0]) / typical[1]
        # There is room for only so many categories, and those that last have the first pick.
        for name in sorted(summary.values, key=lambda name: -self.typical[name][1]):
            if name in summary.numbers and name not in self.amounts:
                self._learn_kind(name, summary, patience)
            if name not in self.amounts or "shares" in wanted.get(name, ()):
                self._learn_shares(name, summary.values[name], summary.present[name], patience)
        if summary.parts:
            learn_parts(self.usual_parts, summary.parts, self.age)
        self._forget_fleeting_fields()
        ended = {name for name in summary.values if name in self.amounts} - self.shares.keys()
        return [n for n, (own, term) in reading.terms.items() if term == n and own in ended]

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        shares = {name: Shares(**own) for name, own in stored["shares"].items()}
        last_seen = stored.get("last_seen", dict.fromkeys(stored["typical"], stored["age"]))
        return replace(cls(**stored), shares=shares, last_seen=last_seen)

    def _keep_within_limits(self, reading: Reading, summary: Summary) -> None:
        """Leave out the signals that would make a model refuse the window, the rarest first."""
        signals = reading.signals
        for name in [name for name in signals if len(name) > MAX_NAME_LENGTH]:
            del signals[name]
        if len(signals) > MAX_FIELDS:
            events = summary.events_by_field()

            def standing(signal: str) -> tuple[float, int]:
                name = reading.terms[signal][0] if signal in reading.terms else None
                return (math.inf, 0) if name is None else (self._windows_with(name), events[name])

            for name in sorted(signals, key=standing, reverse=True)[MAX_FIELDS:]:
                del signals[name]

    def _forget_fleeting_fields(self) -> None:
        """Make room, if it is short, as it is when the names of fields keep changing."""
        is_full = len(self.shares) >= _MOST_CATEGORIES or self._room_for_values() <= 0
        if not is_full and len(self.typical) <= _MANY_FIELDS:
            return
        ranked = sorted(self.last_seen, key=lambda n: (self._windows_with(n), self.last_seen[n]))
        gone = {
            name
            for name, seen in self.last_seen.items()
            if self.age - seen > _YOUTH + _ABSENCE * self._windows_with(name)
        }
        gone.update([name for name in ranked if name not in gone][:-_MOST_FIELDS])
        if not gone:
            return
        for by_field in (self.amounts, self.doubts, self.shares, self.typical, self.last_seen):
            for name in gone:
                by_field.pop(name, None)
        self.recent = {n: at for n, at in self.recent.items() if _field_of(n) not in gone}
        drop_sums(self.usual_parts, gone)

    def _windows_with(self, name: str) -> float:
        return self.typical[name][1] if name in self.typical else 0.0

    def _room_for_values(self) -> int:
        return _MOST_JUDGED_VALUES - sum(len(shares.usual) for shares in self.shares.values())

    def _explain(
        self, reason: dict[str, Any], reading: Reading, summary: Summary
    ) -> dict[str, Any]:
        name = reason["field"]
        if reason["aspect"] == "missing":
            return reason | {"field": _field_of(name)}
        if unscale := reading.unscale.get(name):
            ends = {end: reason.get(end) for end in ("expected", "low", "high", "average")}
            reason = reason | {end: unscale(at) for end, at in ends.items() if at is not None}
        if name in reading.culprits and (reason["expected"] or 0.0) < _HARDLY_EVER:
            reason = reason | {"aspect": "new category"}
        reason = reason | {"field": (name := reading.culprits.get(name, name))}
        reason["value"] = reading.measures.get(name, reason["value"])
        own, term = ("", "") if name == "count" else reading.terms.get(name, ("", None))
        if term == name:
            reason["of"] = summary.present[own]
        if term is not None and isinstance(expected := reason["expected"], float):
            blamed = mostly_for(own, term, expected, summary.parts, self.usual_parts)
            reason |= {"mostly": blamed} if blamed else {}
        return reason

    def _read_numbers(
        self, reading: Reading, name: str, own: Numbers, kinds: tuple[str, ...], is_judged: bool
    ) -> None:
        # A measure of unusually few events is drawn toward the recent level, until it varies no
        # more than one of a typical window.
        events, typical = own.count, self._typical(name, own.count)
        sureness = events**1.5 / (events + _SKEW_EVENTS) / (typical**1.5 / (typical + _SKEW_EVENTS))
        for kind in kinds:
            measure = f"{name}.{kind}"
            if (value := _measure(own, kind)) is None:
                continue
            reading.measures[measure] = value
            if not is_judged:
                continue
            reading.terms[measure] = name, None if kind in ("min", "max") else name
            level = self.recent.get(measure)
            if sureness < 1.0 and level is not None and kind not in ("sum", "min", "max"):
                value = level + sureness * (value - level)
                reading.unscale[measure] = partial(_stretch, level, sureness, own.low >= 0.0)
            reading.signals[measure] = value

    def _read_shares(self, reading: Reading, name: str, summary: Summary, window: int) -> None:
        found, events = summary.values[name], summary.present[name]
        shares, typical = self.shares.get(name) or Shares(), self._typical(name, events)
        counts = shares.counts(found, events)
        others = {value: hits for value, hits in found.items() if value not in counts}
        if len(self._values_of(name, summary)) > _MOST_SHOWN:  # as an identifier's are
            others = dict(list(others.items())[: bool(counts)])
        for value, hits in (counts | others).items():
            reading.measures[f"{name}={value}"] = hits / events
            reading.terms[f"{name}={value}"] = name, f"{name}={value}"
        for rank, (value, hits) in enumerate(counts.items()):
            measure, signals = f"{name}={value}", reading.signals if rank else reading.implied
            signals[measure] = shares.signal(value, hits, events, typical, window)
            reading.unscale[measure] = partial(shares.share, value, events=events, typical=typical)
        if counts and others and 2 * next(iter(others.values())) > counts[OTHER]:
            reading.culprits[f"{name}={OTHER}"] = f"{name}={next(iter(others))}"

    def _typical(self, name: str, otherwise: int) -> float:
        return self.typical[name][0] if name in self.typical else float(otherwise)

    def _values_of(self, name: str, summary: Summary) -> set[str]:
        return {*summary.values[name], *(self.shares[name].seen if name in self.shares else ())}

    def _is_code(self, name: str, summary: Summary) -> bool:
        if name in self.amounts or name not in summary.values:
            return False
        shares = self.shares.get(name) or Shares()
        if shares.usual and self.age > _YOUTH:  # strange values are then a fault, for a while
            return True
        needed = max(_EVENTS_TO_TELL, _EVENTS_A_CODE * len(self._values_of(name, summary)))
        return shares.events + summary.present[name] >= needed and self._may_be_code(name, summary)

    def _may_be_code(self, name: str, summary: Summary) -> bool:
        is_few = (
            summary.numbers[name].is_whole and len(self._values_of(name, summary)) <= _MOST_CODES
        )
        return is_few and not self._is_dense(name, summary)

    def _is_dense(self, name: str, summary: Summary) -> bool:
        """Say whether a field's values fill their range, as a gauge's do."""
        numbers = [float(v) for v in self._values_of(name, summary) if _WHOLE.fullmatch(v)]
        return len(numbers) >= _DENSE and max(numbers) - min(numbers) < 1.5 * len(numbers)

    def _learn_kind(self, name: str, summary: Summary, patience: int) -> None:
        shares = self.shares.get(name)
        if shares and shares.usual and self.age > _YOUTH:
            others = shares.counts(summary.values[name], summary.present[name])[OTHER]
            is_strange = 2 * others > summary.present[name] and not self._may_be_code(name, summary)
            self.doubts[name] = max(self.doubts.get(name, 0) + (1 if is_strange else -1), 0)
            is_amount = self.doubts[name] > patience or self._is_dense(name, summary)
        else:
            is_amount = not self._may_be_code(name, summary)
        if is_amount:
            self.amounts[name] = None
            self.shares.pop(name, None)

    def _learn_shares(self, name: str, found: dict[str, int], events: int, patience: int) -> None:
        if name not in self.shares and len(self.shares) >= _MOST_CATEGORIES:
            return
        shares = self.shares.setdefault(name, Shares())
        shares.learn(found, events, self._typical(name, events), self.age)
        # A value that comes with an incident stays among the others, or it would look normal.
        known_by = max(self.age - patience, _YOUTH) if shares.usual else self.age
        shares.admit(known_by, self._room_for_values())


def _field_of(measure: str) -> str:
    return MEASURED.sub("", measure)


def _measure(own: Numbers, kind: str) -> float | None:
    if kind == "mean":
        return min(max(own.total / own.count, own.low), own.high)  # a constant's is exact
    if kind[0] == "p":
        return own.percentile(float(kind[1:]) / 100.0)
    return {"sum": own.total, "min": own.low, "max": own.high}.get(kind)


def _stretch(level: float, sureness: float, is_positive: bool, signal: float) -> float:
    value = level + (signal - level) / sureness if math.isfinite(signal) else signal
    return max(value, 0.0) if is_positive and signal >= 0.0 else value
