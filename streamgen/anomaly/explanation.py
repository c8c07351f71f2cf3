"""Which fields made an event surprising, in what way, and what was expected of them."""

import math

import numpy as np

from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.common import Record
from streamgen.anomaly.engine.joint import UNIT
from streamgen.anomaly.engine.watch import RANGE_WIDENING
from streamgen.anomaly.model import Model
from streamgen.anomaly.result import Reason

_MOST_REASONS = 5
_LEAST_SHARE = 0.05
_ASPECTS: dict[int | None, str] = {s.STUCK: "stuck", s.CHANGE: "change", s.VOLATILITY: "volatility"}
# When several watches fire, the one that is plainest to a reader explains the field.
_PLAINEST_FIRST = (
    s.STUCK, s.LEVEL, s.GAP, s.IN_CONTEXT, s.DEVIATION, s.RELATION, s.CHANGE,
    s.RECENT_DEVIATION, s.LASTING_DEVIATION, s.LASTING_RELATION, s.VOLATILITY,
)  # fmt: skip


def explain(model: Model) -> dict[int, Reason]:
    """Explain the event just judged, largest share first, by place: numbers, then categories."""
    state, columns = model.state, model.columns
    choices = state.choices[: len(columns.categories)]
    numbers = len(columns.numbers)
    evidence = np.concatenate(
        [_numeric_evidence(state)[:numbers], np.maximum(choices["alone"], choices["beside"])]
    )
    if not evidence.sum() > 0.0:  # exactly as expected can itself be rare
        evidence[:numbers] = ~np.isnan(state.field_notes["z"][:numbers])
    ranked = np.argsort(-evidence, kind="stable")[:_MOST_REASONS].tolist()
    ranked = [i for i in ranked if evidence[i] > _LEAST_SHARE * evidence[ranked].sum()]
    total = evidence[ranked].sum()
    return {
        i: _number_reason(model, i, float(evidence[i] / total))
        if i < numbers
        else _category_reason(model, i - numbers, float(evidence[i] / total))
        for i in ranked
    }


def departure(model: Model, j: int) -> float:
    """Return how far field j of a series lies above its baseline."""
    return float(model.state.field_notes[j]["statistics"][s.DEVIATION])


def signed_size(model: Model, j: int, reason: Reason) -> float:
    """Return how far above or below what was expected field j is, in the way that is odd."""
    state, watch = model.state, _telling_watch(model, j)
    field, note = state.fields[j], state.field_notes[j]
    statistics, unit = note["statistics"], note["unit"] if field["is_total"] else 1.0
    if watch in (s.RECENT_DEVIATION, s.LASTING_DEVIATION):
        return float(statistics[watch] * unit)
    if watch == s.LASTING_RELATION:
        return float(statistics[watch] * note["related_scale"] * unit)
    if watch == s.VOLATILITY:
        return math.copysign(statistics[watch] ** 2 * unit, statistics[s.LASTING_DEVIATION])
    if watch == s.CHANGE and state.key[0]["episode"]["outliers"]:
        low, high = _usual(state.field_peaks[j, s.DEVIATION])
        if low <= statistics[s.DEVIATION] <= high:  # only a return to normal
            return 0.0
    return float(reason.value) - float(reason.expected or 0.0)


def _numeric_evidence(state: s.State) -> Record:
    """Return each numeric field's surprise, roughly in nats: from its watches and its sizes."""
    notes, event = state.field_notes, state.notes[0]
    related = np.nan_to_num(notes["statistics"][:, s.RELATION])
    squares = notes["z"] ** 2 + related**2
    if event["surprises"][s.DRIFT]:
        squares += 2.0 * notes["drift"] ** 2
    return np.nan_to_num(notes["surprises"].max(axis=1, initial=0.0) + squares / 4.0)


def _number_reason(model: Model, j: int, share: float) -> Reason:
    state = model.state
    field, note, peaks = state.fields[j], state.field_notes[j], state.field_peaks[j]
    value, low, high = state.ranges[j].tolist()
    watch, forecast = _telling_watch(model, j), note["forecast"]
    reason = Reason(model.columns.numbers[j], value, None, share, low, high)

    if watch in (s.RELATION, s.LASTING_RELATION):
        reason.aspect, centre, scale = "relation", note["related"], note["related_scale"]
    elif watch == s.IN_CONTEXT:
        reason.aspect, centre, scale = "relation", note["context"], note["context_scale"]
    elif watch in (s.DEVIATION, s.RECENT_DEVIATION, s.LASTING_DEVIATION):
        usual = _usual(peaks[s.LEVEL])
        if forecast["is_seasonal"] and usual[0] <= note["signal"] <= usual[1]:
            reason.aspect = "time of day"
        centre, scale = forecast["baseline"], 1.0
    elif watch == s.LEVEL and model.timed:
        centre, scale = 0.0, 1.0
    else:
        reason.aspect = _ASPECTS.get(watch, "level")
        expected = forecast["value"] if model.timed else field["centre"]
        if watch in (s.GAP, None):
            expected = field["examples"][_nearest_example(state, j, watch)]
            reason.aspect = "level" if watch == s.GAP else "relation"
            reason.low = reason.high = None
        elif watch == s.LEVEL and low <= _in_units(field, note, note["related"]) <= high:
            expected = note["related"]
        reason.expected = _in_units(field, note, expected)
        return reason

    ends = [_in_units(field, note, centre + scale * end) for end in _usual(peaks[watch])]
    reason.low, reason.high = min(ends), max(ends)
    reason.expected = _in_units(field, note, centre + scale * peaks[watch]["centre"])
    if watch == s.LEVEL and not low <= value <= high:  # the forecast says more than the range
        reason.expected, reason.low, reason.high = (
            _in_units(field, note, forecast["value"]),
            low,
            high,
        )
    return reason


def _telling_watch(model: Model, j: int) -> int | None:
    """Return the watch that best describes field j, or None for a combination never seen."""
    note, event = model.state.field_notes[j], model.state.notes[0]
    fired = [watch for watch in _PLAINEST_FIRST if note["surprises"][watch]]
    # A sensor that froze soon breaks relations too, but its repeats are the plainer fault.
    repeats = note["statistics"][s.STUCK] ** 2
    if repeats >= 3 and (1.0 - model.state.fields[j]["change_rate"]) ** repeats < 1e-4:
        return s.STUCK
    if fired:
        return fired[0]
    if event["surprises"][s.DRIFT] and abs(note["drift"]) > abs(note["z"]):
        return s.LASTING_DEVIATION
    if abs(note["statistics"][s.RELATION]) > max(1.2 * abs(note["z"]), 2.5):
        return s.RELATION
    if event["surprises"][s.ISOLATION] and abs(note["z"]) < 3.0:
        return None
    return s.CHANGE if model.timed else s.LEVEL


def _nearest_example(state: s.State, j: int, watch: int | None) -> int:
    """Return the example nearest in field j, or for a combination, nearest in the other fields."""
    field = state.fields[j]
    own = (field["examples"] - state.field_notes[j]["signal"]) ** 2
    unit = state.joint_models[s.VALUES, UNIT, j] if j < s.JOINT_FIELDS else 0.0
    others = state.notes[0]["neighbours"]["distances"] - (own / unit**2 if unit else 0.0)
    return int(np.argmin(own if watch == s.GAP else others))


def _usual(peaks: Record) -> tuple[float, float]:
    centre, (high, low) = peaks["centre"], peaks["anchor"]
    return centre - RANGE_WIDENING * (low + centre), centre + RANGE_WIDENING * (high - centre)


def _in_units(field: Record, note: Record, signal: float) -> float:
    """Turn a running total's rate back into the total."""
    return float(field["last_value"] + signal * note["unit"] if field["is_total"] else signal)


def _category_reason(model: Model, c: int, share: float) -> Reason:
    state, name = model.state, model.columns.categories[c]
    category, choice = state.categories[c], state.choices[c]
    weights, aspect = category["weights"], "rare category"
    if choice["slot"] < 0:
        aspect = "new category"
    elif choice["beside"] > choice["alone"]:
        other = choice["other"]
        weights, aspect = state.pairs[other, c, state.choices[other]["slot"]], "relation"
    code = category["codes"][np.argmax(weights)]
    expected = model.labels[c].get(int(code)) if math.isfinite(code) else None
    return Reason(name, str(model.values[name]), expected, share, aspect=aspect)
