"""Which fields made an event surprising, in what way, and what was expected of them."""

import heapq
import math

import numpy as np

from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.common import Record
from streamgen.anomaly.engine.examples import FARTHEST_PART
from streamgen.anomaly.engine.joint import UNIT
from streamgen.anomaly.engine.peaks import widen
from streamgen.anomaly.engine.streaks import FREQUENCY
from streamgen.anomaly.engine.watch import RANGE_WIDENING
from streamgen.anomaly.model import Model
from streamgen.anomaly.result import Reason

_MOST_REASONS = 5
_LEAST_SHARE = 0.05
_ASPECTS: dict[int | None, str] = {
    s.STUCK: "stuck",
    s.CHANGE: "change",
    s.VOLATILITY: "volatility",
    **dict.fromkeys((s.RELATION, s.LASTING_RELATION, s.IN_CONTEXT, None), "relation"),
}
# When several watches fire, the one that is plainest to a reader explains the field.
_PLAINEST_FIRST = (
    s.STUCK, s.LEVEL, s.GAP, s.IN_CONTEXT, s.DEVIATION, s.RELATION, s.CHANGE,
    s.RECENT_DEVIATION, s.LASTING_DEVIATION, s.LASTING_RELATION, s.VOLATILITY,
)  # fmt: skip


def blame(model: Model) -> dict[int, float]:
    """Return the shares of blame for the event just judged, largest first.

    Fields go by their place: the numbers, and then the categories.
    """
    notes, choices = model.array("field_notes"), model.array("choices")
    numbers, categories = len(model.columns.numbers), len(model.columns.categories)
    # Roughly in nats. `fmax` turns the NaN of a missing field into no evidence.
    squares = notes["z"] ** 2 + np.fmax(notes["statistics"][:, s.RELATION] ** 2, 0.0)
    if model.timed and model.array("notes")["surprises"][0, s.DRIFT]:
        squares += 2.0 * notes["drift"] ** 2
    evidence = np.fmax(notes["surprises"].max(axis=1) + squares / 4.0, 0.0)[:numbers].tolist()
    if categories:
        rarity = np.maximum(choices["alone"], choices["beside"])
        evidence += (rarity + choices["surprises"].max(axis=1))[:categories].tolist()
    if not sum(evidence) > 0.0:  # exactly as expected can itself be rare
        evidence = (notes["z"][:numbers] == 0.0).tolist()
    worst = heapq.nlargest(_MOST_REASONS, enumerate(evidence), key=lambda item: item[1])
    least = _LEAST_SHARE * sum(size for _, size in worst)
    total = sum(size for _, size in worst if size > least)
    return {place: size / total for place, size in worst if size > least}


def explain(model: Model, place: int, share: float) -> Reason:
    """Say what was odd about a blamed field of the event just judged."""
    numbers = len(model.columns.numbers)
    if place < numbers:
        return _number_reason(model, place, share)
    return _category_reason(model, place - numbers, share)


def departure(model: Model, j: int) -> float:
    """Return how far field j of a series lies above its baseline."""
    note = model.array("field_notes")[j]
    return float(note["signal"] - note["forecast"]["baseline"])


def signed_size(model: Model, j: int, reason: Reason) -> float:
    """Return how far above or below what was expected field j is, in the way that is odd."""
    state, watch = model.state, _telling_watch(model, j)
    field, note = state.fields[j], state.field_notes[j]
    statistics, unit = note["statistics"], note["unit"]
    low, high = _usual(state.field_peaks[j, s.LEVEL])
    # Soon after another anomaly the forecast is astray, and only the usual range can be trusted.
    if state.key[0]["episode"]["outliers"] or field["renewal"]["doubts"]:
        inside = low <= note["signal"] <= high
        return 0.0 if inside else float((note["signal"] - field["centre"]) * unit)
    if watch in (s.RECENT_DEVIATION, s.LASTING_DEVIATION):
        return float(statistics[watch] * note["forecast"]["leeway"] * unit)
    if watch == s.LASTING_RELATION:
        return float(statistics[watch] * note["related_scale"] * unit)
    if watch == s.VOLATILITY:
        return math.copysign(statistics[watch] ** 2 * unit, statistics[s.LASTING_DEVIATION])
    return float(reason.value) - float(reason.expected or 0.0)


def _number_reason(model: Model, j: int, share: float) -> Reason:
    state, watch = model.state, _telling_watch(model, j)
    note, peaks = state.field_notes[j], state.field_peaks[j]
    value, low, high = state.ranges[j].tolist()
    reason = Reason(
        model.columns.numbers[j], value, None, share, aspect=_ASPECTS.get(watch, "level")
    )
    if watch in (s.RELATION, s.LASTING_RELATION):
        centre, scale = note["related"], note["related_scale"]
    elif watch == s.IN_CONTEXT:
        centre, scale = note["context"], note["context_scale"]
    elif watch in (s.DEVIATION, s.RECENT_DEVIATION, s.LASTING_DEVIATION):
        centre, scale = note["forecast"]["baseline"], note["forecast"]["leeway"]
        least, most = _usual(peaks[s.LEVEL])
        if note["forecast"]["profile"] and least <= note["signal"] <= most:
            reason.aspect = "time of day"
    elif watch == s.LEVEL and model.timed and low <= value <= high:  # the forecast has followed it
        centre, scale = 0.0, 1.0
    else:
        reason.expected = _in_units(note, _likeliest(model, j, watch))
        if watch not in (s.GAP, None):
            reason.low, reason.high = low, high
        return reason
    reason.low, reason.high = (
        _in_units(note, centre + scale * end) for end in _usual(peaks[watch])
    )
    reason.expected = _in_units(note, centre + scale * peaks[watch]["centre"])
    return reason


def _likeliest(model: Model, j: int, watch: int | None) -> float:
    """Return the signal that was expected of field j, which never lies between its modes."""
    state = model.state
    field, note = state.fields[j], state.field_notes[j]
    examples, holes = field["examples"], field["holes"]
    if watch is None:  # that of the example which is nearest in the other fields
        unit = state.joint_models[s.VALUES, UNIT, j] if j < s.JOINT_FIELDS else 0.0
        own = (
            np.minimum(abs(examples - note["signal"]) / (unit or math.inf), FARTHEST_PART**0.5) ** 2
        )
        return float(examples[np.argmin(state.notes[0]["neighbours"]["distances"] - own)])
    if model.timed and watch != s.GAP:
        return float(note["forecast"]["value"])
    low, high = _usual(state.field_peaks[j, s.LEVEL])
    for guess in (note["context"], note["related"], field["centre"]):
        if low <= guess <= high and not ((holes["start"] < guess) & (guess < holes["end"])).any():
            return float(guess)
    return float(examples[np.argmin(abs(examples - note["signal"]))])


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


def _usual(peaks: Record) -> tuple[float, float]:
    high, negated_low = peaks["anchor"].tolist()
    return widen(-negated_low, peaks["centre"], high, RANGE_WIDENING)


def _in_units(note: Record, signal: float) -> float:
    """Turn a running total's rate back into the total."""
    return float(note["base"] + signal * note["unit"])


def _category_reason(model: Model, c: int, share: float) -> Reason:
    state, name = model.state, model.columns.categories[c]
    category, choice = state.categories[c], state.choices[c]
    weights, aspect = category["weights"], "rare category"
    if choice["slot"] < 0:
        aspect = "new category"
    elif choice["surprises"].any():
        aspect = "frequency" if choice["surprises"][FREQUENCY] else "stuck"
    elif choice["beside"] > choice["alone"]:
        other = choice["other"]
        weights, aspect = state.pairs[other, c, state.choices[other]["slot"]], "relation"
    code = category["codes"][np.argmax(weights)]
    expected = model.labels[c].get(int(code)) if math.isfinite(code) else None
    return Reason(name, str(model.values[name]), expected, share, aspect=aspect)
