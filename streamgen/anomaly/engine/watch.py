"""The watches: statistics that each look for one kind of fault, against their own past peaks."""

import math

from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.common import HUGE, Record, clip, standardise
from streamgen.anomaly.engine.examples import local_spread
from streamgen.anomaly.engine.fields import resolution, trifle
from streamgen.anomaly.engine.forecast import WEEKLY
from streamgen.anomaly.engine.holes import depth
from streamgen.anomaly.engine.peaks import (
    is_beyond,
    is_ready,
    peak_surprise,
    stretch_low_side,
    usual_range,
)
from streamgen.anomaly.engine.streaks import (
    LEAST_REPEATS,
    STREAK_WATCHES,
    measure_streak,
    run_stride,
    streak_surprise,
)
from streamgen.core.kernels import Floats, subkernel

RANGE_WIDENING = 1.2  # an expected range reaches this much further than the anchors
# Each watch gets a share of the false alarms: it gives up this many nats, in the order of `state`.
# An average gives up least: its exceedances come in runs, and one run is one alert.
DISCOUNTS = (2.0, 4.0, 2.0, 2.0, 2.0, 2.0, 4.0, 1.0, -0.5, 1.0, 2.0)
EVENT_DISCOUNTS = (3.0, 3.0)
STREAK_DISCOUNTS = (-0.5, 4.0)
_FIRING = 8.5  # a watch speaks only from this surprise on; the ranks judge ordinary events
_FORESEEN = 0.2  # the share of a departure that a profile may leave unexplained
_RECENT_GAIN, _LASTING_GAIN = 0.125, 0.05
_RECENT_STRIDE, _LASTING_STRIDE = 0.4 / _RECENT_GAIN, 0.4 / _LASTING_GAIN


@subkernel
def watch(state: s.State, row: Floats) -> float:
    """Note every statistic and its surprise, and return the greatest surprise that fires."""
    notes, timed = state.notes[0], s.is_series(state)
    worst = drift = 0.0
    notes.is_foreseen = False
    for j in range(len(state.fields)):
        field, note, peaks = state.fields[j], state.field_notes[j], state.field_peaks[j]
        if math.isnan(note.z):
            continue
        _measure(notes.neighbours, field, note)
        if timed:
            _measure_series(field, note, state.smoothed[j], peaks)
            drift += note.drift**2
            notes.is_foreseen |= abs(note.z) > 4.0 and _is_foreseen(field, note, s.CHANGE)
        for w in range(len(peaks)):
            note.surprises[w] = 0.0
            if is_beyond(peaks[w], note.statistics[w]):
                note.surprises[w] = _field_surprise(field, note, peaks[w], w, timed, notes.size)
                worst = max(worst, note.surprises[w])
        state.ranges[j, 1], state.ranges[j, 2] = _expected_range(field, note, peaks, timed)
    worst = max(worst, _watch_categories(state, row))
    return max(worst, _watch_event(notes, state.event_peaks, drift if timed else math.nan))


@subkernel
def _watch_categories(state: s.State, row: Floats) -> float:
    worst, first = 0.0, s.FIRST_FIELD + len(state.fields)
    for c in range(len(state.choices)):
        streak, choice = state.categories[c].streak, state.choices[c]
        chances, watched = math.log(len(state.choices)), s.is_series(state) and bool(choice.present)
        worst = max(worst, _fire(max(choice.alone, choice.beside) - chances))
        if watched:
            measure_streak(streak, choice, row[first + c])
        for w in range(STREAK_WATCHES):
            surprise = streak_surprise(streak, choice, w) if watched else 0.0
            choice.surprises[w] = _fire(surprise - chances - STREAK_DISCOUNTS[w])
            worst = max(worst, choice.surprises[w])
    return worst


@subkernel
def _measure(neighbours: Record, field: Record, note: Record) -> None:
    statistics = note.statistics
    statistics[s.LEVEL] = note.signal
    statistics[s.GAP] = depth(field.holes, note.signal)
    if statistics[s.GAP]:
        spread = local_spread(neighbours, field, note.signal)
        statistics[s.GAP] = standardise(statistics[s.GAP], spread)
    statistics[s.RELATION] = statistics[s.IN_CONTEXT] = math.nan
    if not math.isnan(note.related):
        statistics[s.RELATION] = standardise(note.signal - note.related, note.related_scale)
    if not math.isnan(note.context):
        statistics[s.IN_CONTEXT] = standardise(note.signal - note.context, note.context_scale)


@subkernel
def _measure_series(field: Record, note: Record, smoothed: Record, peaks: Record) -> None:
    statistics, forecast = note.statistics, note.forecast
    # After a quiet weekend no profile leads, but Monday is no surprise to the weekly one.
    miss = abs(note.signal - forecast.weekly) + 2.0 * forecast.weekly_error
    if miss < _FORESEEN * abs(note.signal - forecast.baseline):
        forecast.baseline, forecast.baseline_error = forecast.weekly, forecast.weekly_error
        forecast.profile = WEEKLY
    statistics[s.CHANGE] = (note.signal - forecast.value) / (forecast.widening * forecast.leeway)
    statistics[s.DEVIATION] = (note.signal - forecast.baseline) / forecast.leeway
    # Run lengths have a geometric tail, which the root makes Gaussian.
    repeats = field.run + 1.0 if note.signal == field.previous else 0.0
    statistics[s.STUCK] = math.sqrt(max(repeats, 0.0))
    # Averages take values in only as far as the anchors, so that no single event can fire them.
    deviation = _within(peaks[s.DEVIATION], statistics[s.DEVIATION])
    relation = _within(peaks[s.RELATION], statistics[s.RELATION])
    error = abs(_within(peaks[s.CHANGE], statistics[s.CHANGE]))
    lasting = _blend(smoothed.lasting, deviation, _LASTING_GAIN)
    statistics[s.RECENT_DEVIATION] = _blend(smoothed.recent, deviation, _RECENT_GAIN)
    statistics[s.LASTING_DEVIATION] = lasting
    statistics[s.LASTING_RELATION] = _blend(smoothed.relation, relation, _LASTING_GAIN)
    statistics[s.VOLATILITY] = math.sqrt(_blend(smoothed.error, error, _LASTING_GAIN))
    note.drift = standardise(
        lasting - peaks[s.LASTING_DEVIATION].centre, smoothed.lasting_spread + resolution(field)
    )


@subkernel
def _field_surprise(
    field: Record, note: Record, peaks: Record, w: int, timed: bool, fields: float
) -> float:
    if timed and w in (s.LEVEL, s.GAP, s.CHANGE) and _is_foreseen(field, note, w):
        return 0.0
    is_average = w >= s.RECENT_DEVIATION
    # Repeated values, averages and series that wander all have fewer independent values.
    stride = run_stride(field.change_rate) if w == s.STUCK else 1.0 / max(field.change_rate, 1e-4)
    if is_average:
        stride = max(stride, _RECENT_STRIDE if w == s.RECENT_DEVIATION else _LASTING_STRIDE)
    if timed and w in (s.LEVEL, s.GAP):
        stride = max(stride, note.forecast.level_persistence)
    elif w in (s.DEVIATION, s.RECENT_DEVIATION, s.LASTING_DEVIATION):
        stride += 0.5 * (max(note.forecast.persistence, 1.0) ** 2 - 1.0)
    value = stretch_low_side(peaks, note.signal, field.step) if w == s.LEVEL else note.statistics[w]
    surprise = peak_surprise(peaks, value, _floor(field, w), stride, is_average or w == s.GAP)
    if is_average:  # with age, the events in those runs count too
        surprise -= math.log1p(peaks.blocks / 400.0)
    # Among many fields, some have a heavier tail than their few peaks have shown.
    chances = math.log(fields)
    return _fire(surprise / (1.0 + min(0.3 * chances, 1.0)) - 0.5 * chances - DISCOUNTS[w])


@subkernel
def _is_foreseen(field: Record, note: Record, w: int) -> bool:
    """Say whether what is usual at this time explains most of an odd level or change."""
    forecast = note.forecast
    miss, size = abs(note.signal - forecast.baseline), abs(note.signal - forecast.value)
    if w != s.CHANGE:  # by the profile alone too, as the baseline would follow a drift
        miss = max(miss, abs(note.signal - forecast.seasons[forecast.profile]))
        size = abs(note.signal - field.centre)
    # A poor baseline may be near by chance.
    return bool(forecast.profile and max(miss, 2.0 * forecast.baseline_error) < _FORESEEN * size)


@subkernel
def _watch_event(notes: Record, peaks: Record, drift: float) -> float:
    """Watch for an event far from every example, and for several fields drifting at once."""
    notes.statistics[s.ISOLATION] = notes.statistics[s.DRIFT] = math.nan
    if notes.neighbours.size > 1.0:
        notes.statistics[s.ISOLATION] = notes.neighbours.nearest ** (2 / 3)
    if notes.size > 1.0 and drift >= 0.0:
        notes.statistics[s.DRIFT] = min(drift / notes.size, HUGE) ** (1 / 3)
    worst = 0.0
    for w in range(len(peaks)):
        notes.surprises[w] = 0.0
        if notes.statistics[w] > peaks[w].anchor[0]:
            stride = _LASTING_STRIDE if w == s.DRIFT else 1.0
            surprise = peak_surprise(peaks[w], notes.statistics[w], 0.1, stride, w == s.DRIFT)
            notes.surprises[w] = _fire(surprise - EVENT_DISCOUNTS[w])
            worst = max(worst, notes.surprises[w])
    return worst


@subkernel
def _floor(field: Record, w: int) -> float:
    """Return the least reach of statistic w, so that exact data does not make trifles loud."""
    if w in (s.STUCK, s.GAP):
        return LEAST_REPEATS if w == s.STUCK else 0.7
    if w in (s.RELATION, s.IN_CONTEXT, s.LASTING_RELATION):
        return 0.2
    if w == s.CHANGE:
        return resolution(field)
    return math.sqrt(trifle(field)) if w == s.VOLATILITY else trifle(field)


@subkernel
def _expected_range(field: Record, note: Record, peaks: Record, timed: bool) -> tuple[float, float]:
    """Return the values that would have been ordinary, in the field's own units."""
    centre, scale = field.centre, field.scale
    if timed:
        centre, scale = note.forecast.value, note.forecast.scale
    reach = 4.0 * scale if field.spread else 0.0
    low, high = centre - reach, centre + reach
    if timed and is_ready(peaks[s.CHANGE]):
        low, high = _around(peaks[s.CHANGE], centre, note.forecast.widening * note.forecast.leeway)
    elif is_ready(peaks[s.LEVEL]):
        low, high = usual_range(peaks[s.LEVEL], RANGE_WIDENING)
    if not math.isnan(note.related) and is_ready(peaks[s.RELATION]):
        least, most = _around(peaks[s.RELATION], note.related, note.related_scale)
        if least < high and most > low:
            low, high = max(low, least), min(high, most)
    return note.base + low * note.unit, note.base + high * note.unit


@subkernel
def _around(peaks: Record, centre: float, scale: float) -> tuple[float, float]:
    low, high = usual_range(peaks, RANGE_WIDENING)
    return centre + scale * low, centre + scale * high


@subkernel
def _within(peaks: Record, value: float) -> float:
    low, high = -peaks.anchor[1], peaks.anchor[0]
    return clip(value, low, high) if is_ready(peaks) and high > low and value == value else value


@subkernel
def _blend(past: float, value: float, gain: float) -> float:
    return past + gain * (value - past)


@subkernel
def _fire(surprise: float) -> float:
    return surprise if surprise > _FIRING else 0.0
