"""Learning the event that was just judged."""

import math

from streamgen.anomaly.engine import joint
from streamgen.anomaly.engine.categories import (
    forget_level,
    learn_category,
    learn_context,
    learn_pairs,
)
from streamgen.anomaly.engine.common import MEMORY, Record, clip
from streamgen.anomaly.engine.episodes import follow_episode, rank_weight, record_patience
from streamgen.anomaly.engine.examples import choose_example
from streamgen.anomaly.engine.fields import SEEDS, learn_field, learn_kind, learn_seed
from streamgen.anomaly.engine.forecast import (
    learn_levels,
    learn_profiles,
    shift_levels,
    start_forecaster,
)
from streamgen.anomaly.engine.peaks import (
    BLOCK,
    adopt_peak,
    close_block,
    forget_peaks,
    is_ready,
    learn_peak,
    usual_range,
)
from streamgen.anomaly.engine.ranks import learn_rank
from streamgen.anomaly.engine.state import (
    DENSITIES,
    DEVIATION,
    ERRORS,
    EVENT_WATCHES,
    FIRST_FIELD,
    LASTING_DEVIATION,
    LEVEL,
    LOCAL_TIME,
    RECENT_DEVIATION,
    RECENT_LEVEL,
    TIME,
    VALUES,
    VIEWS,
    VOLATILITY,
    State,
)
from streamgen.core.kernels import Floats, subkernel

# While a change is adopted, models look back this far, and yield this much more to far events.
_ADOPTING_MEMORY = 256.0
_ADOPTING_LIMIT = 1e3
_VIEW_SETTLING = 24.0


@subkernel
def learn(state: State, row: Floats) -> None:
    key, notes = state.key[0], state.notes[0]
    episode, timed = key.episode, len(state.forecasters) > 0
    follow_episode(episode, notes.surprise, key.tune[19] if timed else record_patience(key.events))
    key.events += 1.0
    memory = _ADOPTING_MEMORY if episode.adopting else MEMORY
    limit = _ADOPTING_LIMIT if episode.adopting else 1.0
    _learn_surprise(key, notes, memory)
    _learn_event_peaks(state)
    _learn_categories(state, row)
    for m in range(len(state.joints)):
        model, event = state.joint_models[m], state.joint_events[m]
        joint.learn_joint(
            state.joints[m], model, event, state.fits[m], episode.weight, memory, limit
        )
    example = -1
    if notes.neighbours.size:
        _learn_density_weights(key, notes)
        if episode.weight == 1.0:
            example = choose_example(key.offered, memory)
            key.offered += 1.0
    for j in range(len(state.fields)):
        _learn_number(state, row, j, example, memory, limit)
    _update_joints(state, memory)
    _learn_clock(key, row[TIME])


@subkernel
def _learn_surprise(key: Record, notes: Record, memory: float) -> None:
    if math.isnan(notes.combined):
        return
    key.settled += 1.0
    weight = key.episode.weight
    gain = weight * min(max(3.0 / key.settled, 1.0 / memory), 1.0)
    for view in range(VIEWS):
        if not math.isnan(notes.views[view]):
            root = math.sqrt(notes.view_size)
            limit = 4.0 * key.view_spread[view] + 0.2 if key.settled > 8.0 else 2.0 * root
            deviation = clip((notes.views[view] - key.view_centre[view]) * root, -limit, limit)
            key.view_centre[view] += gain * deviation / root
            key.view_spread[view] += gain * (abs(deviation) - key.view_spread[view])
    if key.settled > _VIEW_SETTLING:
        learn_rank(key.ranks, notes.combined, rank_weight(key.episode))


@subkernel
def _learn_event_peaks(state: State) -> None:
    key, notes = state.key[0], state.notes[0]
    for w in range(EVENT_WATCHES):
        peaks = state.event_peaks[w]
        _learn_statistic(peaks, notes.statistics[w], notes.surprises[w], key.episode)
        if peaks.filled >= BLOCK:
            close_block(peaks, key.episode.outliers > 0.0, key.tune)


@subkernel
def _learn_statistic(peaks: Record, value: float, surprise: float, episode: Record) -> None:
    if math.isnan(value):
        return
    if episode.adopting and surprise:
        adopt_peak(peaks, value)
    learn_peak(peaks, value, episode.outlier and not episode.adopting)


@subkernel
def _learn_categories(state: State, row: Floats) -> None:
    key = state.key[0]
    for c in range(len(state.categories)):
        category, choice = state.categories[c], state.choices[c]
        if choice.present:
            code = row[FIRST_FIELD + len(state.fields) + c]
            if learn_category(category, choice, code, key.episode.weight):
                forget_level(state.contexts, state.pairs, c, choice.slot)
    learn_pairs(state.choices, state.pairs, key.episode.weight)


@subkernel
def _learn_density_weights(key: Record, notes: Record) -> None:
    """Take a step of online EM, keeping every density a small share to come back from."""
    gain = key.episode.weight * max(2.0 / (key.offered + 10.0), 0.002)
    for k in range(DENSITIES):
        share = 0.999 * notes.responsibilities[k] + 0.001 / DENSITIES
        key.density_weights[k] += gain * (share - key.density_weights[k])


@subkernel
def _learn_number(
    state: State, row: Floats, j: int, example: int, memory: float, limit: float
) -> None:
    key, field, note = state.key[0], state.fields[j], state.field_notes[j]
    episode, peaks, present = key.episode, state.field_peaks[j], not math.isnan(note.signal)
    field.presence += (present - field.presence) / min(key.events, 500.0)
    if not math.isfinite(row[FIRST_FIELD + j]):
        return
    if learn_kind(
        field,
        row[FIRST_FIELD + j],
        row[TIME],
        len(state.forecasters) > 0,
        len(row) == FIRST_FIELD + 1,
    ):
        field.count = 0.0
    elif present and field.count < SEEDS:
        learn_seed(field, note.signal)
        if field.count == SEEDS:
            _start_field(state, j)
    elif present:
        # No learner sees more than twice the usual reach, so a spike leaves no long echo.
        low, high = field.centre - 12.0 * field.scale, field.centre + 12.0 * field.scale
        if is_ready(peaks[LEVEL]):
            low, high = usual_range(peaks[LEVEL], key.tune[34])
        if len(state.forecasters):
            low = min(low, note.forecast.value - 5.0 * note.forecast.scale)
            high = max(high, note.forecast.value + 5.0 * note.forecast.scale)
        tamed = note.signal if episode.adopting else clip(note.signal, low, high)
        shifted = len(state.forecasters) > 0 and _learn_series(state, row, j, tamed)
        for w in range(len(peaks)):
            if not shifted or w == LEVEL:
                _learn_statistic(peaks[w], note.statistics[w], note.surprises[w], episode)
        if j < state.contexts.shape[2]:
            learn_context(
                state.contexts, state.choices, j, tamed, episode.weight, 0.02 * field.scale
            )
        if example >= 0:
            field.examples[example] = note.signal
        learn_field(field, note.signal, episode.weight, memory, limit)
        field.block_events += 1.0
        # A stretch of one repeated value says no more than one event does.
        if field.block_events >= BLOCK and (field.block_changed or key.tune[35]):
            field.block_events, field.block_changed = 0.0, False
            for w in range(len(peaks)):
                close_block(peaks[w], episode.outliers > 0.0, key.tune)


@subkernel
def _start_field(state: State, j: int) -> None:
    field = state.fields[j]
    for w in range(state.field_peaks.shape[1]):
        forget_peaks(state.field_peaks[j, w])
    if len(state.forecasters):
        start_forecaster(state.forecasters[j], field.centre, field.spread)
        _reset_smoothed(state.smoothed[j], field.centre)
        state.smoothed[j].value[VOLATILITY] = math.sqrt(field.spread)
        state.smoothed[j].lasting_spread = 0.2 * field.spread


@subkernel
def _reset_smoothed(smoothed: Record, level: float) -> None:
    smoothed.value[RECENT_LEVEL] = level
    smoothed.value[RECENT_DEVIATION] = smoothed.value[LASTING_DEVIATION] = 0.0


@subkernel
def _learn_series(state: State, row: Floats, j: int, tamed: float) -> bool:
    """Learn a field's forecaster and smoothers, and say whether it has moved to a new level."""
    key, steps, note = state.key[0], state.notes[0].steps, state.field_notes[j]
    field, forecaster, smoothed = state.fields[j], state.forecasters[j], state.smoothed[j]
    episode, forecast = key.episode, note.forecast
    astray = (
        note.surprises[DEVIATION]
        + note.surprises[RECENT_DEVIATION]
        + note.surprises[LASTING_DEVIATION]
    )
    if not forecaster.usual_error:  # the field has been constant
        forecaster.usual_error = forecaster.recent_error = field.spread
    if episode.adopting and episode.outliers == episode.patience + 1.0 and astray:
        shift_levels(forecaster, forecast, tamed)
        _reset_smoothed(smoothed, tamed)
        adopt_peak(state.field_peaks[j, RECENT_LEVEL], tamed)
        return True
    if steps < -1.5:  # a late event says nothing about the present
        return False
    seconds = key.pace * clip(steps, 0.0, 4.0) * (row[TIME] != key.time)
    learn_profiles(
        forecaster,
        forecast,
        tamed,
        row[LOCAL_TIME],
        seconds * (episode.weight if key.tune[36] else 1.0),
    )
    learn_levels(
        forecaster, forecast, tamed, max(steps, 0.0), note.signal != field.previous, field.spread
    )
    for w in range(RECENT_LEVEL, VOLATILITY + 1):
        if not math.isnan(note.statistics[w]) and (
            is_ready(state.field_peaks[j, LEVEL]) or tamed == note.signal
        ):
            smoothed.value[w] = note.statistics[w]
    stray = abs(smoothed.value[LASTING_DEVIATION] - state.field_peaks[j, LASTING_DEVIATION].centre)
    gain = episode.weight * max(2.0 / field.count, 1.0 / MEMORY)
    smoothed.lasting_spread += gain * (stray - smoothed.lasting_spread)
    return False


@subkernel
def _update_joints(state: State, memory: float) -> None:
    """Let fields join and leave the joint models, and renew those that are stale."""
    key, changed = state.key[0], False
    for j in range(state.joint_models.shape[2]):
        field = state.fields[j]
        usable = field.count >= SEEDS and not field.is_ignored
        is_member = usable and field.presence > (0.02 if field.is_member else 0.1)
        if is_member != field.is_member:
            field.is_member, changed = is_member, True
            joint.set_member(
                state.joints[VALUES],
                state.joint_models[VALUES],
                j,
                field.centre,
                field.scale * is_member,
            )
            if len(state.joints) > 1:
                joint.set_member(
                    state.joints[ERRORS], state.joint_models[ERRORS], j, 0.0, 1.0 * is_member
                )
            if is_member:
                _restart_calibration(state)
    for m in range(len(state.joints)):
        model = state.joint_models[m]
        if changed or joint.is_stale(state.joints[m], model, memory):
            for j in range(model.shape[1] if m == VALUES else 0):
                if state.fields[j].is_member:
                    joint.rescale(model, j, state.fields[j].scale)
            joint.refresh(state.joints[m], model, state.joint_events[m])
    if key.offered == 0.0:
        for k in range(DENSITIES):
            key.density_weights[k] = 1.0 / DENSITIES


@subkernel
def _restart_calibration(state: State) -> None:
    """Forget how large the joint distances were, as they now span another field."""
    key = state.key[0]
    key.settled = key.ranks.count = key.offered = 0.0
    key.ranks.size = 0
    for w in range(EVENT_WATCHES):
        forget_peaks(state.event_peaks[w])


@subkernel
def _learn_clock(key: Record, time: float) -> None:
    """Follow the usual gap between events. One wrong clock is forgotten at the next event."""
    if math.isnan(time):
        return
    gap = time - key.time
    if key.gaps and gap > 0.0:
        limited = clip(gap, 0.0, 8.0 * key.pace) if key.gaps > 4.0 else min(gap, key.pace or gap)
        key.pace += (limited - key.pace) * (max(2.0 / key.gaps, 0.01) if key.gaps > 4.0 else 1.0)
    key.gaps += key.gaps == 0.0 or gap > 0.0
    key.time = time
