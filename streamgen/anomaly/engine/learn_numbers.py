"""Learning each numeric field of the event that was just judged."""

import math

from streamgen.anomaly.engine import fields, forecast
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.categories import learn_context
from streamgen.anomaly.engine.clock import seconds_covered
from streamgen.anomaly.engine.common import MEMORY, Record, clip
from streamgen.anomaly.engine.peaks import (
    BLOCK,
    close_block,
    forget_peaks,
    is_ready,
    learn_peak,
    retire_older,
    usual_range,
)
from streamgen.anomaly.engine.renewal import doubt, is_obsolete
from streamgen.core.kernels import Floats, subkernel

_PRESENCE_MEMORY = 500.0


@subkernel
def learn_numbers(state: s.State, row: Floats, example: int) -> None:
    """Learn every numeric field, and keep its value as example number `example`, unless -1."""
    key, tick, timed = state.key[0], state.notes[0].tick, s.is_series(state)
    episode, alone = key.episode, len(row) == s.FIRST_FIELD + 1
    gain = 1.0 / min(key.events, _PRESENCE_MEMORY)
    for j in range(len(state.fields)):
        field, note, peaks = state.fields[j], state.field_notes[j], state.field_peaks[j]
        value, present = row[s.FIRST_FIELD + j], not math.isnan(note.signal)
        field.presence += gain * (present - field.presence)
        if not math.isfinite(value):
            continue
        if tick.believed and fields.learn_kind(field, value, tick.time, timed, alone):
            field.count = 0.0
            if timed:
                state.forecasters[j].is_started = False
        elif present and field.count < fields.SEEDS:
            fields.learn_seed(field, note.signal)
            for w in range(len(peaks)):
                forget_peaks(peaks[w])
            if timed and field.count == fields.SEEDS:
                _start_series(field, state.forecasters[j], state.smoothed[j])
        elif present:
            tamed = _tame(field, note, peaks[s.LEVEL], timed, episode)
            shifted = timed and _learn_series(state, j, tamed, row[s.LOCAL_TIME])
            # After a shift, the statistics that were measured from the old level are void.
            for w in range(s.LEVEL + 1 if shifted else len(peaks)):
                learn_peak(peaks[w], note.statistics[w], note.surprises[w] > 0.0, episode)
            if len(state.contexts) and j < state.contexts.shape[2]:
                learn_context(state.contexts, state.choices, j, field, tamed, episode.weight)
            if example >= 0:
                field.examples[example] = note.signal
            fields.learn_field(field, note.signal, episode)
            if not episode.suspect and _needs_renewal(field, note, peaks, timed, episode):
                field.count = 0.0
            # A stretch of one repeated value says no more than one event does.
            has_news = field.block_changed or (peaks[s.LEVEL].holding and not episode.outliers)
            if field.block_events >= BLOCK and has_news:
                field.block_events, field.block_changed = 0.0, False
                for w in range(len(peaks)):
                    close_block(peaks[w], episode)


@subkernel
def _needs_renewal(
    field: Record, note: Record, peaks: Record, timed: bool, episode: Record
) -> bool:
    for w in range(len(peaks) if episode.adopting else 0):
        if note.surprises[w]:
            doubt(field.renewal)
    # A series' forecast follows any clean shift, and its bursts may come back after a long lull.
    sharpest, window = (peaks[s.CHANGE], 1_024.0) if timed else (peaks[s.LEVEL], 256.0)
    return is_obsolete(field, note.signal, peaks[s.LEVEL], sharpest, window)


@subkernel
def _tame(field: Record, note: Record, level: Record, timed: bool, episode: Record) -> float:
    """Return the signal, cut to twice its usual reach, so that a spike leaves no long echo."""
    if episode.adopting:
        return float(note.signal)
    if not (field.spread or field.changes):  # a constant has no reach, and any echo would be loud
        return float(field.centre)
    low, high = field.centre - 12.0 * field.scale, field.centre + 12.0 * field.scale
    if is_ready(level):
        low, high = usual_range(level, 2.0)
    if timed:
        low = min(low, note.forecast.value - 5.0 * note.forecast.scale)
        high = max(high, note.forecast.value + 5.0 * note.forecast.scale)
    return clip(note.signal, low, high)


@subkernel
def _start_series(field: Record, forecaster: Record, smoothed: Record) -> None:
    forecast.start_forecaster(forecaster, field.centre, field.spread)
    smoothed.recent = smoothed.lasting = smoothed.relation = 0.0
    smoothed.error, smoothed.lasting_spread = field.spread, 0.2 * field.spread


@subkernel
def _learn_series(state: s.State, j: int, tamed: float, local_time: float) -> bool:
    """Learn a field's forecaster and averages, and say whether it has moved to a new level."""
    key, tick, note = state.key[0], state.notes[0].tick, state.field_notes[j]
    field, forecaster, smoothed = state.fields[j], state.forecasters[j], state.smoothed[j]
    episode, peaks, fired = key.episode, state.field_peaks[j], note.surprises
    if fired[s.STUCK] and episode.adopting:  # this run is accepted, but not the next
        field.run, fired[s.STUCK], note.statistics[s.STUCK] = -math.inf, 0.0, 0.0
    astray = fired[s.DEVIATION] + fired[s.RECENT_DEVIATION] + fired[s.LASTING_DEVIATION]
    if forecaster.count == 0.0:  # just started, or renewed
        forecast.shift_levels(
            forecaster, note.forecast, tamed if field.renewal.count else field.centre
        )
    if astray and episode.adopting and episode.outliers == episode.patience + 1.0:
        forecast.shift_levels(forecaster, note.forecast, tamed)
        smoothed.recent = smoothed.lasting = 0.0
        return True
    if not tick.believed:  # a late event says nothing about the present
        return False
    seconds = seconds_covered(key.clock, tick)
    if forecast.completes_cycle(forecaster, note.forecast, seconds):
        # What was a deviation before the profile was known would hide real ones.
        for w in (s.DEVIATION, s.RECENT_DEVIATION, s.LASTING_DEVIATION):
            retire_older(peaks[w])
    seconds *= episode.weight
    forecast.learn_profiles(forecaster, note.forecast, tamed, local_time, seconds)
    forecast.learn_levels(forecaster, note.forecast, tamed, max(tick.steps, 0.0), key.clock.pace)
    if note.signal != field.previous:
        forecast.learn_scale(forecaster, note.forecast, tamed, field.spread, seconds)
    if is_ready(peaks[s.LEVEL]) or tamed == note.signal:  # or nothing has bounded a spike
        _learn_averages(smoothed, note.statistics)
    stray = abs(smoothed.lasting - peaks[s.LASTING_DEVIATION].centre)
    gain = episode.weight * max(2.0 / field.count, 1.0 / MEMORY)
    smoothed.lasting_spread += gain * (stray - smoothed.lasting_spread)
    return False


@subkernel
def _learn_averages(smoothed: Record, statistics: Record) -> None:
    smoothed.recent = statistics[s.RECENT_DEVIATION]
    smoothed.lasting = statistics[s.LASTING_DEVIATION]
    smoothed.error = statistics[s.VOLATILITY] ** 2
    if not math.isnan(statistics[s.LASTING_RELATION]):
        smoothed.relation = clip(statistics[s.LASTING_RELATION], -10.0, 10.0)
