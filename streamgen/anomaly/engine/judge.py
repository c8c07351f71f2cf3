"""Judging an event: its density, and its surprise. Only the notes are written."""

import math

from streamgen.anomaly.engine import examples, joint
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.categories import judge_category, judge_context, judge_pairs
from streamgen.anomaly.engine.clock import read_clock
from streamgen.anomaly.engine.common import WARM_UP, Record, standardise
from streamgen.anomaly.engine.fields import SEEDS, read_signal
from streamgen.anomaly.engine.forecast import predict
from streamgen.anomaly.engine.ranks import rank_surprise
from streamgen.anomaly.engine.watch import watch
from streamgen.core.kernels import Floats, subkernel
from streamgen.stats.logs import log_density, log_sum_exp

VIEW_WEIGHTS = (1.0, 0.35, 1.5)
_NATS_PER_SPREAD = 2.0  # about how steep a Gaussian tail is where it matters
# Beyond this surprise the ranks count half, which leaves the watches their share of false alarms.
_ORDINARY = 7.0
_TRIFLING = 6.0  # squared z-scores
# Equal events score a little differently as the estimates move. Within this, they rank as ties.
_TIE = 0.12


@subkernel
def judge(state: s.State, row: Floats) -> None:
    key, notes = state.key[0], state.notes[0]
    read_clock(key.clock, notes.tick, row[s.TIME])
    log_probability, rarity, categories = _judge_categories(state, row)
    log_apart, squares, numbers = _judge_each_number(state, row)
    log_together = _judge_together(state, squares)
    notes.log_likelihood = notes.combined = math.nan
    if categories + numbers:
        notes.log_likelihood = log_probability + log_apart + log_together
    surprise = 0.0
    if categories or notes.size:
        notes.combined = _combine_views(key, notes) + rarity / _NATS_PER_SPREAD
        surprise = rank_surprise(key.ranks, notes.combined - _TIE * _coarseness(state))
    surprise = min(surprise, 0.5 * (surprise + _ORDINARY))
    # After a past of exact ties, the least trifle ranks as extreme. It is still no outlier, and a
    # rare category is no more than rare, unless it comes on the heels of an outlier.
    if max(squares, state.fits[len(state.fits) - 1].distance) < _TRIFLING:
        most = rarity * (2.0 if key.episode.outliers else 1.0) + 0.5 * squares
        surprise = min(surprise, max(most, _ORDINARY + 1.0))
    fired = watch(state, row)
    surprise = max(min(surprise, _ORDINARY + 1.0) if notes.is_foreseen else surprise, fired)
    notes.surprise = surprise if key.events >= WARM_UP else 0.0


@subkernel
def _judge_categories(state: s.State, row: Floats) -> tuple[float, float, int]:
    """Return the categories' log probability, their summed surprise and their number."""
    log_probability, rarity, scored = 0.0, 0.0, 0
    first = s.FIRST_FIELD + len(state.fields)
    for c in range(len(state.categories)):
        category, choice = state.categories[c], state.choices[c]
        log_probability += judge_category(category, choice, row[first + c])
        scored += bool(choice.present) and category.count > 0.0
    judge_pairs(state.categories, state.choices, state.pairs)
    for c in range(len(state.categories)):
        rarity += max(state.choices[c].alone, state.choices[c].beside)
    return log_probability, rarity, scored


@subkernel
def _judge_each_number(state: s.State, row: Floats) -> tuple[float, float, int]:
    """Note each numeric field's signal and z-score, and hand it to the joint models.

    Returns the log density of the fields outside them, all fields' summed squared z-scores, and
    how many fields have a density at all.
    """
    notes, pace = state.notes[0], state.key[0].clock.pace or 1.0
    timed, width = s.is_series(state), state.joint_models.shape[2]
    log_apart, log_tails, tails, scored = 0.0, 0.0, 1.0, 0
    notes.size = 0.0
    for j in range(len(state.fields)):
        field, note, value = state.fields[j], state.field_notes[j], row[s.FIRST_FIELD + j]
        note.signal = note.z = note.related = note.context = math.nan
        state.ranges[j, 0], state.ranges[j, 1] = value, math.nan
        for model in range(len(state.joints) if j < width else 0):
            state.joint_events[model, joint.VALUE, j] = math.nan
        if not math.isfinite(value) or note.muted or field.is_ignored:
            continue
        read_signal(field, note, value, notes.tick, pace)
        if math.isnan(note.signal) or not field.scale:
            continue
        scored += 1
        if field.is_total:
            log_apart -= math.log(note.unit)
        centre, scale, forecast = field.centre, field.scale, note.forecast
        if timed and field.count >= SEEDS:
            predict(state.forecasters[j], forecast, row[s.LOCAL_TIME], notes.tick.steps, scale)
            centre, scale = forecast.value, forecast.scale
        z = standardise(note.signal - centre, scale)
        if timed and note.signal == field.previous and field.change_rate < 0.5:
            z = 0.0  # in a field that mostly rests, resting is the forecast
        if field.is_total and not notes.tick.believed:  # a wrong clock gives no rate to judge
            note.signal = math.nan
        elif field.count >= SEEDS:
            note.z = z
            notes.size += 1.0
            # As in a product of Student-t densities, no single field can outweigh the rest.
            log_tails, tails = _multiply(log_tails, tails, 1.0 + z * z / joint.FREEDOM)
        if j < width and state.joint_models[s.VALUES, joint.UNIT, j] and not math.isnan(note.z):
            state.joint_events[s.VALUES, joint.VALUE, j] = note.signal
            if timed:
                state.joint_events[s.ERRORS, joint.VALUE, j] = z
        else:
            log_apart += log_density(z * z, 2.0 * math.log(scale), 1.0, joint.FREEDOM)
    return log_apart, joint.FREEDOM * (log_tails + math.log(tails)), scored


@subkernel
def _judge_together(state: s.State, squares: float) -> float:
    """Note the views' distances, and return the log density of the joint models' fields."""
    notes, last = state.notes[0], len(state.joints) - 1
    for m in range(last + 1):
        model, event = state.joint_models[m], state.joint_events[m]
        joint.judge_joint(state.joints[m], model, event, state.fits[m])
    log_units, log_error_units = _relate_fields(state)
    fit = state.fits[last]
    # Cube roots make squared distances nearly Gaussian (Wilson and Hilferty, 1931).
    notes.views[s.SEPARATE] = (squares / notes.size) ** (1 / 3)
    notes.views[s.TOGETHER] = (fit.distance / fit.size) ** (1 / 3)
    notes.views[s.NEIGHBOURLY] = math.nan
    if not notes.neighbours.size:
        return 0.0
    examples.finish_neighbours(notes.neighbours)
    logs = notes.responsibilities
    examples.log_kernel_densities(notes.neighbours, logs)
    logs[s.VALUES_DENSITY] = state.fits[s.VALUES].log_density
    logs[s.ERRORS_DENSITY] = fit.log_density
    if last == s.ERRORS:
        logs[s.ERRORS_DENSITY] += log_units - log_error_units
    else:
        notes.views[s.NEIGHBOURLY] = notes.neighbours.typical ** (2 / 3)
    for k in range(s.DENSITIES):
        logs[k] += math.log(state.key[0].density_weights[k])
    return log_sum_exp(logs) - log_units


@subkernel
def _relate_fields(state: s.State) -> tuple[float, float]:
    """Note what the other fields and the examples expect of each joint field.

    Returns the log volumes of the units in which the values, and the errors, were measured.
    """
    model, event = state.joint_models[s.VALUES], state.joint_events[s.VALUES]
    fit, neighbours = state.fits[s.VALUES], state.notes[0].neighbours
    knows_relations = fit.size > 1.0 and joint.is_mature(state.joints[s.VALUES])
    log_units, units, log_error_units = 0.0, 1.0, 0.0
    examples.start_neighbours(neighbours)
    for j in range(model.shape[1]):
        if math.isnan(event[joint.VALUE, j]):
            continue
        field, note, unit = state.fields[j], state.field_notes[j], model[joint.UNIT, j]
        examples.add_field(neighbours, field, note.signal, unit)
        log_units, units = _multiply(log_units, units, unit)
        if s.is_series(state):
            log_error_units += math.log(note.forecast.scale)
        if knows_relations:
            gap, note.related_scale = joint.conditional(model, event, fit, j)
            note.related = note.signal - gap
        if len(state.contexts):
            note.context, note.context_scale = judge_context(
                state.contexts, state.choices, j, field
            )
    return log_units + math.log(units), log_error_units


@subkernel
def _multiply(log_part: float, part: float, factor: float) -> tuple[float, float]:
    """Multiply exp(log_part) * part by `factor`, taking a logarithm only to avoid overflow."""
    part *= factor
    return (log_part, part) if 1e-100 < part < 1e100 else (log_part + math.log(part), 1.0)


@subkernel
def _coarseness(state: s.State) -> float:
    """Return 1 if each of the event's fields takes few values, down to 0 if any is continuous."""
    least = 1.0
    for j in range(len(state.fields)):
        field = state.fields[j]
        if (
            field.step < least * field.scale
            and field.step
            and not math.isnan(state.field_notes[j].z)
        ):
            least = field.step / field.scale
    return least * least


@subkernel
def _combine_views(key: Record, notes: Record) -> float:
    """Average the views' distances, each in units of its own usual spread."""
    total = weights = 0.0
    for view in range(s.VIEWS):
        if not math.isnan(notes.views[view]):
            deviation = (notes.views[view] - key.view_centre[view]) * math.sqrt(notes.size)
            total += VIEW_WEIGHTS[view] * standardise(deviation, key.view_spread[view] + 0.05)
            weights += VIEW_WEIGHTS[view]
    return total / weights if weights else 0.0
