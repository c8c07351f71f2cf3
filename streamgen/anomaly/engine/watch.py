"""The watches: statistics that each look for one kind of fault, against their own past peaks."""

import math

from streamgen.anomaly.engine.common import HUGE, Record, clip, standardise
from streamgen.anomaly.engine.examples import gap
from streamgen.anomaly.engine.fields import resolution
from streamgen.anomaly.engine.peaks import is_ready, peak_surprise, usual_range
from streamgen.anomaly.engine.state import (
    CHANGE,
    DEVIATION,
    DRIFT,
    EVENT_WATCHES,
    GAP,
    IN_CONTEXT,
    ISOLATION,
    LASTING_DEVIATION,
    LASTING_RELATION,
    LEVEL,
    RECENT_DEVIATION,
    RECENT_LEVEL,
    RELATION,
    STUCK,
    VOLATILITY,
    State,
)
from streamgen.core.kernels import subkernel

FIRING = 8.5  # a watch speaks only from this surprise on; the ranks judge ordinary events
RANGE_WIDENING = 1.2


@subkernel
def watch(state: State) -> float:
    """Note every statistic and its surprise, and return the greatest surprise that fires."""
    key, notes = state.key[0], state.notes[0]
    timed, tune = len(state.forecasters) > 0, key.tune
    # Many watches have many chances of a false alarm.
    discount = tune[12] + tune[13] * math.log(max(notes.view_size, 1.0))
    worst, drift = 0.0, 0.0
    for j in range(len(state.fields)):
        note = state.field_notes[j]
        if math.isnan(note.z):
            continue
        field, peaks = state.fields[j], state.field_peaks[j]
        _measure(notes.neighbours, field, note, peaks[LEVEL])
        if timed:
            _measure_series(field, note, state.smoothed[j], peaks, tune)
            note.drift = standardise(
                note.statistics[LASTING_DEVIATION] - peaks[LASTING_DEVIATION].centre,
                state.smoothed[j].lasting_spread + resolution(field),
            )
            drift += note.drift**2
        for w in range(len(peaks)):
            note.surprises[w] = 0.0
            value = note.statistics[w]
            if value > peaks[w].anchor[0] or -value > peaks[w].anchor[1]:
                stride = max(
                    _stride(w, tune),
                    field.change_rate ** -tune[38]
                    if w != STUCK
                    else 1.0 / max(field.change_rate, 0.01),
                )
                if timed and w in (LEVEL, GAP, RECENT_LEVEL):
                    stride = max(stride, note.forecast.level_persistence ** tune[37] * tune[39])
                elif timed and w in (DEVIATION, RECENT_DEVIATION, LASTING_DEVIATION):
                    stride = max(stride, note.forecast.persistence ** tune[37] * tune[39])
                surprise = peak_surprise(
                    peaks[w],
                    value,
                    _floor(field, w),
                    min(stride, 1e4),
                    tune[43] if w < RECENT_LEVEL else tune[44],
                    tune,
                )
                note.surprises[w] = _fire(surprise - discount - tune[20 + w])
                worst = max(worst, note.surprises[w])
        state.ranges[j, 1], state.ranges[j, 2] = _expected_range(field, note, peaks, timed)
    several = notes.neighbours.size > 1.0
    notes.statistics[ISOLATION] = notes.neighbours.nearest ** (2 / 3) if several else math.nan
    notes.statistics[DRIFT] = math.nan
    if timed and notes.view_size > 1.0:
        notes.statistics[DRIFT] = min(drift / notes.view_size, HUGE) ** (1 / 3)
    for w in range(EVENT_WATCHES):
        peaks, value = state.event_peaks[w], notes.statistics[w]
        notes.surprises[w] = 0.0
        if value > peaks.anchor[0]:
            surprise = peak_surprise(
                peaks,
                value,
                0.1,
                _stride(LASTING_DEVIATION, tune) if w == DRIFT else 1.0,
                1.0,
                tune,
            )
            notes.surprises[w] = _fire(surprise - tune[12] - tune[32 + w])
            worst = max(worst, notes.surprises[w])
    for c in range(len(state.choices)):
        choice = state.choices[c]
        worst = max(worst, _fire(max(choice.alone, choice.beside) - math.log(len(state.choices))))
    return worst


@subkernel
def _fire(surprise: float) -> float:
    return surprise if surprise > FIRING else 0.0


@subkernel
def _measure(neighbours: Record, field: Record, note: Record, level: Record) -> None:
    note.statistics[LEVEL] = note.signal
    note.statistics[GAP] = note.statistics[RELATION] = note.statistics[IN_CONTEXT] = math.nan
    if -level.typical[1] <= note.signal <= level.typical[0]:
        note.statistics[GAP] = math.sqrt(gap(neighbours, field, note.signal))
    if not math.isnan(note.related):
        note.statistics[RELATION] = standardise(note.signal - note.related, note.related_scale)
    if not math.isnan(note.context):
        note.statistics[IN_CONTEXT] = standardise(note.signal - note.context, note.context_scale)


@subkernel
def _measure_series(
    field: Record, note: Record, smoothed: Record, peaks: Record, tune: Record
) -> None:
    statistics = note.statistics
    statistics[CHANGE] = (note.signal - note.forecast.value) / note.forecast.widening
    statistics[DEVIATION] = note.signal - note.forecast.baseline
    # Run lengths have a geometric tail, which the root makes Gaussian.
    run = field.run + 1.0 if note.signal == field.previous else 0.0
    statistics[STUCK] = math.sqrt(run)
    for w in range(RECENT_LEVEL, VOLATILITY + 1):
        value, source = statistics[source_of(w)], peaks[source_of(w)]
        if is_ready(source):
            low, high = usual_range(source, tune[41])
            value = clip(value, low, high) if high > low else value
        statistics[w] = smooth(smoothed, w, value, tune)


@subkernel
def source_of(w: int) -> int:
    return (LEVEL, DEVIATION, DEVIATION, RELATION, CHANGE)[w - RECENT_LEVEL]


@subkernel
def smooth(smoothed: Record, w: int, value: float, tune: Record) -> float:
    """Return smoothed statistic w with `value` taken in."""
    past: float = smoothed.value[w]
    if w == VOLATILITY:
        return math.sqrt(past * past + _gain(w, tune) * (abs(value) - past * past))
    return past + _gain(w, tune) * (value - past)


@subkernel
def _gain(w: int, tune: Record) -> float:
    return float((tune[14], tune[15], tune[16], tune[16], tune[17])[w - RECENT_LEVEL])


@subkernel
def _stride(w: int, tune: Record) -> float:
    """Return the number of events over which statistic w takes one independent peak."""
    return 1.0 if w < RECENT_LEVEL else max(tune[18] / _gain(w, tune), 1.0)


@subkernel
def _floor(field: Record, w: int) -> float:
    """Return the least reach of statistic w, so that exact data does not make trifles loud."""
    if w == STUCK:
        return 2.0
    if w in (RELATION, IN_CONTEXT, LASTING_RELATION):
        return 0.2
    least = max(resolution(field), 0.02 * field.scale if w != CHANGE else 0.0)
    if w == GAP:
        least = max(resolution(field), min(field.step, field.scale))
    return math.sqrt(least) if w in (VOLATILITY, GAP) else least


@subkernel
def _expected_range(field: Record, note: Record, peaks: Record, timed: bool) -> tuple[float, float]:
    """Return the values that would have been ordinary, in the field's own units."""
    low, high = field.centre - 4.0 * field.scale, field.centre + 4.0 * field.scale
    if timed and is_ready(peaks[CHANGE]):
        low, high = _around(peaks[CHANGE], note.forecast.value, note.forecast.widening)
    elif timed:
        low, high = (
            note.forecast.value - 4.0 * note.forecast.scale,
            note.forecast.value + 4.0 * note.forecast.scale,
        )
    elif is_ready(peaks[LEVEL]):
        low, high = usual_range(peaks[LEVEL], RANGE_WIDENING)
    if not math.isnan(note.related) and is_ready(peaks[RELATION]):
        least, most = _around(peaks[RELATION], note.related, note.related_scale)
        if least < high and most > low:
            low, high = max(low, least), min(high, most)
    if field.is_total:
        low, high = field.last_value + low * note.unit, field.last_value + high * note.unit
    return min(low, high), max(low, high)


@subkernel
def _around(peaks: Record, centre: float, scale: float) -> tuple[float, float]:
    low, high = usual_range(peaks, RANGE_WIDENING)
    return centre + scale * low, centre + scale * high
