"""Judging an event: its density, and its surprise. Only the notes are written."""

import math

from streamgen.anomaly.engine import examples
from streamgen.anomaly.engine.categories import judge_category, judge_context, judge_pairs
from streamgen.anomaly.engine.common import WARM_UP, Record, clip, standardise
from streamgen.anomaly.engine.fields import SEEDS, signal_of
from streamgen.anomaly.engine.forecast import predict
from streamgen.anomaly.engine.joint import (
    FREEDOM,
    UNIT,
    VALUE,
    conditional,
    judge_joint,
    separate_distance,
)
from streamgen.anomaly.engine.ranks import rank_surprise
from streamgen.anomaly.engine.state import (
    DENSITIES,
    ERRORS,
    ERRORS_DENSITY,
    FIRST_FIELD,
    LOCAL_TIME,
    NEIGHBOURLY,
    SEPARATE,
    TIME,
    TOGETHER,
    VALUES,
    VALUES_DENSITY,
    VIEWS,
    State,
)
from streamgen.anomaly.engine.watch import watch
from streamgen.core.kernels import Floats, subkernel
from streamgen.stats.logs import log_density, log_sum_exp

_NATS_PER_SPREAD = 2.0  # about how steep a Gaussian tail is where it matters
_ORDINARY = 7.0  # beyond this surprise, the ranks share the threshold with the watches


@subkernel
def judge(state: State, row: Floats) -> None:
    key, notes = state.key[0], state.notes[0]
    notes.steps = 1.0
    if key.pace > 0.0 and abs(row[TIME] - key.time) > 0.0:
        notes.steps = clip((row[TIME] - key.time) / key.pace, -1e4, 1e4)
    log_probability, rarity, scored = _judge_categories(state, row)
    log_likelihood, numbers = _judge_numbers(state, row)
    notes.log_likelihood = log_likelihood + log_probability if scored + numbers else math.nan
    notes.combined = math.nan
    if scored or notes.view_size:
        notes.combined = _combine_views(key, notes) + rarity / _NATS_PER_SPREAD
    surprise = 0.0 if math.isnan(notes.combined) else rank_surprise(key.ranks, notes.combined)
    surprise -= key.tune[7] * max(surprise - _ORDINARY, 0.0)
    surprise = max(surprise, watch(state))
    notes.surprise = surprise if key.events >= WARM_UP else 0.0


@subkernel
def _judge_categories(state: State, row: Floats) -> tuple[float, float, int]:
    """Return the categories' log probability, their summed surprise and their number."""
    log_probability, rarity, scored = 0.0, 0.0, 0
    for c in range(len(state.categories)):
        category, choice = state.categories[c], state.choices[c]
        log_probability += judge_category(
            category, choice, row[FIRST_FIELD + len(state.fields) + c]
        )
        scored += choice.present and category.count > 0.0
    judge_pairs(state.categories, state.choices, state.pairs)
    for c in range(len(state.categories)):
        rarity += max(state.choices[c].alone, state.choices[c].beside)
    return log_probability, rarity, scored


@subkernel
def _judge_numbers(state: State, row: Floats) -> tuple[float, int]:
    """Return the numeric fields' log density in their own units, and how many it covers."""
    key, notes = state.key[0], state.notes[0]
    timed, width = len(state.forecasters) > 0, state.joint_models.shape[2]
    log_apart, log_units, log_error_units, squares, sized, scored = 0.0, 0.0, 0.0, 0.0, 0, 0
    examples.start_neighbours(notes.neighbours)
    for j in range(len(state.fields)):
        field, note = state.fields[j], state.field_notes[j]
        value, note.signal, note.z = row[FIRST_FIELD + j], math.nan, math.nan
        state.ranges[j, 0], state.ranges[j, 1] = value, math.nan
        note.related = note.context = math.nan
        if j < width:
            for model in range(len(state.joints)):
                state.joint_events[model, VALUE, j] = math.nan
        if not math.isfinite(value) or note.muted or field.is_ignored:
            continue
        note.signal, note.unit = signal_of(field, value, row[TIME], key.pace if key.pace else 1.0)
        if math.isnan(note.signal) or field.count < 2.0:
            continue
        scored += 1
        centre, scale = field.centre, field.scale
        if timed and field.count >= SEEDS:
            predict(
                state.forecasters[j],
                note.forecast,
                row[LOCAL_TIME],
                notes.steps,
                1e-3 * scale,
                key.tune,
            )
            centre, scale = note.forecast.value, note.forecast.scale
        z = standardise(note.signal - centre, scale)
        if field.count >= SEEDS:
            note.z = z
            squares += z * z
            sized += 1
        if field.is_total:
            log_apart -= math.log(abs(note.unit))
        if not field.is_member or j >= width:
            log_apart += log_density(z * z, 2.0 * math.log(scale), 1.0, FREEDOM)
            continue
        examples.add_field(notes.neighbours, field, note.signal)
        state.joint_events[VALUES, VALUE, j] = note.signal
        log_units += math.log(field.scale)
        if timed:
            state.joint_events[ERRORS, VALUE, j] = z
            log_error_units += math.log(scale)
    notes.view_size = sized
    notes.views[SEPARATE] = notes.views[TOGETHER] = notes.views[NEIGHBOURLY] = math.nan
    if sized:
        notes.views[SEPARATE] = math.sqrt(squares / sized)
    return log_apart + _judge_together(state, log_units, log_error_units), scored


@subkernel
def _judge_together(state: State, log_units: float, log_error_units: float) -> float:
    """Return the log density of the fields in the joint models: a mixture of several densities."""
    key, notes = state.key[0], state.notes[0]
    for m in range(len(state.joints)):
        judge_joint(state.joints[m], state.joint_models[m], state.joint_events[m], state.fits[m])
    if notes.neighbours.size == 0.0:
        return 0.0
    examples.finish_neighbours(notes.neighbours)
    model, event = state.joint_models[VALUES], state.joint_events[VALUES]
    log_joint_units = 0.0
    for j in range(model.shape[1]):
        if not math.isnan(event[VALUE, j]):
            note, floor = state.field_notes[j], 0.02 * state.fields[j].scale
            log_joint_units += math.log(model[UNIT, j])
            if notes.neighbours.size > 1.0:
                gap, note.related_scale = conditional(model, event, state.fits[VALUES], j)
                note.related = note.signal - gap
            note.context, note.context_scale = judge_context(
                state.contexts, state.choices, j, note.signal, floor
            )
    logs, fit = notes.responsibilities, state.fits[len(state.joints) - 1]
    notes.views[TOGETHER] = math.sqrt(fit.distance / fit.size)
    if key.tune[45]:
        m = len(state.joints) - 1
        notes.views[SEPARATE] = math.sqrt(
            separate_distance(state.joint_models[m], state.joint_events[m]) / fit.size
        )
    examples.log_kernel_densities(notes.neighbours, logs)
    for k in range(examples.BANDWIDTHS):
        logs[k] -= log_units
    logs[VALUES_DENSITY] = state.fits[VALUES].log_density - log_joint_units
    if len(state.joints) > 1:
        logs[ERRORS_DENSITY] = fit.log_density - log_error_units
    else:
        logs[ERRORS_DENSITY] = logs[VALUES_DENSITY]
        notes.views[NEIGHBOURLY] = notes.neighbours.typical
    for k in range(DENSITIES):
        logs[k] += math.log(key.density_weights[k])
    return log_sum_exp(logs)


@subkernel
def _combine_views(key: Record, notes: Record) -> float:
    """Average the views' distances, each in units of its own usual spread."""
    total = weights = 0.0
    for view in range(VIEWS):
        if not math.isnan(notes.views[view]):
            notes.views[view] **= key.tune[8]
            deviation = (notes.views[view] - key.view_centre[view]) * math.sqrt(notes.view_size)
            total += key.tune[9 + view] * standardise(deviation, key.view_spread[view] + 0.05)
            weights += key.tune[9 + view]
    return total / weights if weights else 0.0
