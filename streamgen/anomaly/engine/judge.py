"""Judging an event: predict each field, make the tests, and calibrate. Only notes are written."""

import math

from streamgen.anomaly.engine import context, departures, evidence, presence, trends
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.adapt import OUTLIER
from streamgen.anomaly.engine.evidence import Findings, Subject, measure, note
from streamgen.anomaly.engine.predictors.categories import (
    LEVELS,
    context_scale,
    predict_category,
    predict_pairs,
)
from streamgen.anomaly.engine.predictors.fields import extreme_surprise, read_signal, unit_of
from streamgen.anomaly.engine.predictors.fit import habit_memory, stride, thinning
from streamgen.anomaly.engine.predictors.predict import (
    SEEDS,
    USUAL_Z,
    WHITE,
    is_plain_noise,
    least_scale,
    persistence,
    predict,
    state_floor,
)
from streamgen.anomaly.result import FALSE_ALARM_RATE, LOOSEST_RATE
from streamgen.core.durations import FALSE_ALARM_INTERVAL
from streamgen.core.kernels import Floats, stage, subkernel
from streamgen.robust.kernels import joint, neighbours, student
from streamgen.robust.kernels.calendar import HOLIDAY, day_number
from streamgen.robust.kernels.clock import Tick, read_clock
from streamgen.robust.kernels.cycles import RANGE
from streamgen.robust.kernels.seasons import read_season
from streamgen.robust.kernels.states import MAIN, blend, log_multiply, share
from streamgen.robust.kernels.student import HUGE, WINSOR, chi_score, clip, score_as_noise
from streamgen.robust.kernels.tail import calibrated

#: Of the distances field by field, jointly and to sampled events.
VIEW_WEIGHTS = (1.0, 0.35, 1.5)
#: A relation is tested if it leaves less than this share of a field's scale unexplained.
_TELLING = 0.8
# Among independent records an event's distance finds the most, so fields get this share of theirs.
_RECORD_SHARE = 0.03
#: A context is unusual if the doubt about its effect widens the noise so many times.
_WIDE = 1.5
#: With this share of repeated values, the surprises of the others are no sample of a smooth tail.
_MANY_TIES = 0.25


@stage
def judge(state: s.State, row: Floats, is_series: bool) -> None:
    key, notes = state.key[0], state.notes[0]
    read_time(state, row[s.TIME], row[s.OFFSET])
    if len(state.inputs):
        context.read_context(state)
    notes.usual_threshold = paced_threshold(notes.tick, FALSE_ALARM_INTERVAL)
    notes.usual_nats = -math.log(notes.usual_threshold)
    for place in range(len(state.findings)):
        evidence.clear(state.findings[place])
    for j in range(len(state.numbers)):
        number, own, value = state.numbers[j], state.number_notes[j], row[s.FIRST_FIELD + j]
        own.signal.size, own.is_predicted = math.nan, False
        own.related = own.context = math.nan
        own.jump, own.departure.is_outage = 0.0, False
        if math.isfinite(value) and not (number.field.is_ignored or state.findings[j].is_muted):
            read_signal(number.field, own.signal, value, notes.tick)
            own.is_predicted = number.predictor.seeded > 1 and not math.isnan(own.signal.size)
        if own.is_predicted:
            own.thinning = thinning(number.predictor.regimes[0], key.events, notes.tick)
            widening = context.take_out_context(state, j) if len(state.inputs) else 1.0
            own.season.effect, own.season.factor, own.season.is_job = 0.0, 1.0, False
            own.season.log_chance = 0.0
            if is_series:
                read_seasonality(state, j, own.signal.size)
            own.season.factor *= widening
            own.is_wide = own.season.is_job or widening > _WIDE
            _judge_number(number, own, state.findings[j], notes.tick)
            departures.measure(
                state.plains[j],
                own.departure,
                number.field,
                own.signal,
                own.prediction,
                notes.usual_threshold * is_series,
            )
            if is_series and notes.tick.is_believed and state.findings[j].made:
                _judge_history(number, own, state.subjects[j], state.findings[j], notes.tick)
    log_chance = _judge_categories(state, row, is_series)
    log_density = _judge_together(state, is_series)
    notes.log_likelihood = log_chance + log_density
    if math.isnan(notes.log_likelihood):
        notes.log_likelihood = log_density if math.isnan(log_chance) else log_chance
    _judge_gaps(state, row)
    _calibrate(state, is_series)


@subkernel
def paced_threshold(tick: Tick, interval: float) -> float:
    """Return the p-value that events at this pace fall below once in `interval` seconds."""
    return min(tick.pace / interval, LOOSEST_RATE) if tick.pace > 1e-100 else FALSE_ALARM_RATE


@subkernel
def read_time(state: s.State, time: float, offset: float) -> None:
    """Fill in the notes' tick."""
    key, tick, holidays = state.key[0], state.notes[0].tick, state.head[0].holidays
    local_time = time if math.isnan(key.home_offset) else time + offset - key.home_offset
    read_clock(key.clock, tick, time, local_time)
    if holidays and s.is_holiday(holidays, day_number(time + offset)):
        tick.day = HOLIDAY


@subkernel
def read_seasonality(state: s.State, j: int, size: float) -> None:
    season, regime = state.number_notes[j].season, state.numbers[j].predictor.regimes[0]
    season.level, season.amplitude = regime.level + regime.trend, regime.amplitude
    read_season(state.seasonalities[j], state.stores[j], season, state.notes[0].tick, size)


@subkernel
def _judge_gaps(state: s.State, row: Floats) -> None:
    """Test the fields that the event lacks.

    An aggregate of unusually few events says less of them, and an empty or partial one nothing.
    """
    notes, count_at, step = state.notes[0], state.head[0].count_at, 1.0
    if state.key[0].is_aggregated and count_at:
        count, usual = row[count_at], state.numbers[count_at - s.FIRST_FIELD].field
        step = min(count / max(usual.centre, 1.0), 1.0) if count > 0.0 else 0.0
    notes.gap_step = step
    for place in range(len(state.findings) - 1):
        if not math.isfinite(row[s.FIRST_FIELD + place]):
            presence.test_gap(
                state.presences[place], state.findings[place], evidence.MISSING, step, notes.tick
            )


@subkernel
def _judge_number(number: s.Number, own: s.NumberNotes, findings: Findings, tick: Tick) -> None:
    predictor, out, value = number.predictor, own.prediction, own.signal.size
    effect, factor = own.season.effect, own.season.factor
    predict(predictor, out, value, tick, effect, factor, own.thinning > 0.0, own.is_wide != 0)
    out.log_density += own.season.log_chance
    if predictor.seeded < SEEDS:
        return
    note(findings, evidence.LEVEL, out.surprise)
    note(findings, evidence.CHANGE, out.step_surprise)
    regime, least = predictor.regimes[0], out.baseline.least * max(factor / RANGE, 1.0)
    is_coarse = 2.0 * least > regime.sides[out.baseline.side].scale  # now, or at calmer times
    is_tied = is_coarse or regime.repeats > _MANY_TIES
    findings.is_discrete = out.is_count or is_tied or out.state != MAIN


@subkernel
def _judge_history(
    number: s.Number, own: s.NumberNotes, subject: Subject, findings: Findings, tick: Tick
) -> None:
    predictor, out, value = number.predictor, own.prediction, own.signal.size
    regime, old, new = predictor.regimes[0], number.averages, own.averages
    margin = 2.0 if is_plain_noise(predictor) else 1.0  # whose tail keeps setting small records
    margin *= own.season.factor if own.is_wide else tick.widening
    beyond = extreme_surprise(number.field, value, habit_memory(tick), margin)
    if not (math.isnan(beyond) or out.is_former):
        note(findings, evidence.EXTREME, beyond)
    short = trends.short_span(tick, number.field.count)
    long = trends.long_span(tick, number.field.count)
    # Averages gain by the residual's full size, which a normal score compresses.
    size = out.baseline.t if out.z == out.baseline.z else out.z
    trends.test_averages(subject, findings, old, new, size, short, long, stride(regime))
    if persistence(regime) < WHITE:
        for test in (evidence.SHORT, evidence.LONG):
            made, count = findings.measures[test], trends.noise_count(test, number.field.count)
            z = score_as_noise(subject.pasts[test], made.statistic, count)
            if z > abs(made.z):
                note(findings, test, student.surprise_of(z))
    new.size, new.repeats = old.size, old.repeats + 1.0 if value == predictor.previous else 0.0
    # Zero is how a field says that nothing happened.
    if not (value == 0.0 and presence.is_usual_rest(number.rests, new.repeats)):
        trends.test_repeats(subject, findings, new.repeats, regime.repeats * (value == 0.0))
    has_spread = regime.repeats < trends.USUAL if out.is_count else value != predictor.previous
    if has_spread and abs(out.z) < WINSOR:
        z = out.z if math.isnan(out.step_z) else out.step_z
        trends.test_spread(subject, findings, old, new, z, long)
    if not is_at_rest(number, own):
        presence.test_gap(number.rests, findings, evidence.NO_REST, 1.0, tick)
    if predictor.states.established:
        chance = share(predictor.states, out.state)
        rarity = 0.0 if out.state == MAIN else -math.log(chance)
        own.average_rarity = trends.test_sequence(
            subject, findings, number.sequence, float(out.state), chance, rarity, long
        )


@subkernel
def is_at_rest(number: s.Number, own: s.NumberNotes) -> bool:
    """Say whether a value is zero, or as usual at a small share of the field's level."""
    value, state = own.signal.size + own.signal.shift, own.prediction.state
    is_low = abs(value) < departures.NEAR_NOTHING * number.predictor.regimes[0].level
    is_due = own.prediction.baseline.centre < 0.5 * number.predictor.regimes[0].level
    return value == 0.0 or (is_low and (state != MAIN or is_due))


@subkernel
def _judge_categories(state: s.State, row: Floats, is_series: bool) -> float:
    """Test each category, and return their log probability, or NaN if none has one."""
    first, tick, log_chance, scored = len(state.numbers), state.notes[0].tick, 0.0, 0
    for c in range(len(state.categories)):
        predict_category(state.categories[c], state.choices[c], row[s.FIRST_FIELD + first + c])
    predict_pairs(state.categories, state.choices, state.pairs)
    for c in range(len(state.categories)):
        category, choice = state.categories[c], state.choices[c]
        findings = state.findings[first + c]
        if not (choice.is_present and category.count):
            continue
        log_chance, scored = log_chance + math.log(choice.chance), scored + 1
        if category.count < 3 * SEEDS:
            continue
        findings.is_discrete = True
        note(findings, evidence.RARITY, choice.alone)
        note(findings, evidence.PAIRING, choice.beside)
        if is_series:
            code, span = row[s.FIRST_FIELD + first + c], trends.long_span(tick, category.count)
            subject = state.subjects[first + c]
            choice.average_rarity = trends.test_sequence(
                subject, findings, category.sequence, code, choice.chance, choice.alone, span
            )
    return log_chance if scored else math.nan


@stage
def _judge_together(state: s.State, is_series: bool) -> float:
    """Test the numbers beside each other, and return their log density, or NaN if none has one."""
    key, notes, model, event = state.key[0], state.notes[0], state.joint, state.joint_event
    log_members, log_others, units, log_units, scored = 0.0, 0.0, 1.0, 0.0, 0
    for j in range(len(state.numbers)):
        own, is_member = state.number_notes[j], False
        if j < model.shape[1]:
            is_member = own.is_predicted and model[joint.UNIT, j] > 0.0
            event[joint.VALUE, j] = own.signal.size if is_member else math.nan
        if own.is_predicted:
            scored += 1
            log_others -= math.log(own.signal.unit) if own.signal.unit != 1.0 else 0.0
            if is_member:
                log_members += own.prediction.log_density
                log_units, units = log_multiply(log_units, units, model[joint.UNIT, j])
            else:
                log_others += own.prediction.log_density
            if len(state.contexts) and j < model.shape[1]:
                _test_context(state, j)
    notes.fit.size, notes.joint_share = 0.0, math.nan
    if key.joint.members > 1.0:
        joint.judge_joint(key.joint, model, event, notes.fit)
    if notes.fit.size:
        log_joint = notes.fit.log_density - log_units - math.log(units)
        log_members, notes.joint_share = blend(log_joint, log_members, key.joint_share, 1e-3)
        _test_event(state, is_series)
    return log_members + log_others if scored else math.nan


@subkernel
def _test_context(state: s.State, j: int) -> None:
    """Test field j under the category that tells most about it. Any other would hide its faults."""
    number, own, best = state.numbers[j], state.number_notes[j], 0
    for a in range(len(state.contexts)):
        if number.narrowing[a] < number.narrowing[best]:
            best = a
    if 0 <= state.choices[best].slot < LEVELS and number.narrowing[best] < math.log(_TELLING):
        context = state.contexts[best][state.choices[best].slot][j]
        scale = context_scale(context, unit_of(number.field))
        if not math.isnan(scale):
            scale = max(scale, state_floor(number.predictor))  # whole numbers differ by whole steps
            own.context, own.context_scale = context.centre, scale
            t = clip((own.signal.size - context.centre) / scale, -HUGE, HUGE)
            measure(state.subjects[j], state.findings[j], evidence.CONTEXT, t, 0.5, 1.0)


@subkernel
def _test_event(state: s.State, is_series: bool) -> None:
    """Test each field of the joint model against the others, and then all of them at once."""
    key, notes, model, event = state.key[0], state.notes[0], state.joint, state.joint_event
    subject, findings, fit = state.subjects[-1], state.findings[-1], notes.fit
    log_tails, tails, drift, habits, own_surprises = 0.0, 1.0, 0.0, 0, 0.0
    long = trends.long_span(notes.tick, key.events)
    knows_relations = fit.size > 1.0 and joint.is_mature(key.joint)
    if not is_series:
        neighbours.start_neighbours(state.neighbours[0])
    for j in range(model.shape[1]):
        if math.isnan(event[joint.VALUE, j]):
            continue
        number, own, unit = state.numbers[j], state.number_notes[j], model[joint.UNIT, j]
        z, own_findings = own.prediction.z, state.findings[j]
        if is_series:
            if own_findings.made >> evidence.LONG & 1:
                own_findings.part = own_findings.measures[evidence.LONG].z ** 2
                drift += own_findings.part
            log_tails += z * z / joint.FREEDOM
        else:
            # As in a product of Student-t densities, no single field can outweigh the rest.
            z = clip((own.signal.size - number.field.centre) / unit, -1e50, 1e50)
            log_tails, tails = log_multiply(log_tails, tails, 1.0 + z * z / joint.FREEDOM)
            neighbours.add_field(state.neighbours[0], state.examples[j], own.signal.size, unit)
        own_findings.part += min(z * z, neighbours.FARTHEST_PART)
        habits += (
            own.prediction.state != MAIN or own.prediction.is_count or own.prediction.is_former
        )
        own_surprises += own.prediction.surprise
        is_tested = knows_relations and (own.thinning or not joint.is_as_expected(model, event, j))
        if is_tested and joint.is_explained(model, j, _TELLING):
            gap, scale = joint.conditional(model, event, fit, j)
            own.related, own.related_scale = own.signal.size - gap, scale
            _test_relation(number, own, state.subjects[j], own_findings, long * is_series)
    # Cube roots make squared distances nearly Gaussian (Wilson and Hilferty, 1931).
    notes.views[s.APART] = (joint.FREEDOM * (log_tails + math.log(tails)) / fit.size) ** (1 / 3)
    notes.views[s.TOGETHER] = notes.views[s.SAMPLED] = math.nan
    if is_series:
        measure(subject, findings, evidence.DRIFT, chi_score(drift, fit.size), 1.0, long)
    else:
        sample = state.neighbours[0]
        neighbours.finish_neighbours(sample, fit.size)
        notes.views[s.TOGETHER] = (fit.distance / fit.size) ** (1 / 3)
        notes.views[s.SAMPLED] = sample.typical ** (2 / 3)
        if key.offered > neighbours.EXAMPLES:
            measure(subject, findings, evidence.ISOLATION, sample.nearest, 0.05, 1.0)
    measure(subject, findings, evidence.DISTANCE, _combine_views(key, notes), 0.5, 1.0)
    if habits:  # those are far from the centre, and yet ordinary
        evidence.cap(findings, evidence.DISTANCE, own_surprises)
        evidence.cap(findings, evidence.ISOLATION, own_surprises + WINSOR**2 * (habits > 1))


@subkernel
def _test_relation(
    number: s.Number, own: s.NumberNotes, subject: Subject, findings: Findings, span: float
) -> None:
    regime = number.predictor.regimes[0]
    own.related_scale = max(own.related_scale, least_scale(regime))
    t = clip((own.signal.size - own.related) / own.related_scale, -HUGE, HUGE)
    past = subject.pasts[evidence.RELATION]
    is_usual = abs(t - past.centre) < USUAL_Z * past.sides[int(t < past.centre)].scale
    if is_usual and not own.thinning:
        return
    measure(subject, findings, evidence.RELATION, t, 0.5, 1.0)
    findings.measures[evidence.RELATION].weight = own.thinning if is_usual else 1.0
    z = findings.measures[evidence.RELATION].z
    findings.part += z * z
    if span and findings.made >> evidence.LONG & 1:
        trends.advance(number.averages.relation, own.averages.relation, z, span)
        statistic = own.averages.relation.mean * trends.sigmas(span)
        measure(subject, findings, evidence.LASTING_RELATION, statistic, 1.0, span)


@subkernel
def _combine_views(key: s.Key, notes: s.Notes) -> float:
    """Average the views' distances, each in units of its own usual spread."""
    total = weights = 0.0
    for view in range(s.VIEWS):
        if not math.isnan(notes.views[view]):
            deviation = (notes.views[view] - key.view_centres[view]) * math.sqrt(notes.fit.size)
            total += VIEW_WEIGHTS[view] * deviation / (key.view_spreads[view] + 0.05)
            weights += VIEW_WEIGHTS[view]
    return total / weights if key.views_seen else 0.0


@subkernel
def _calibrate(state: s.State, is_series: bool) -> None:
    """Take the strongest test, and ask how often a past event had one as strong."""
    notes, whole, fields = state.notes[0], state.findings[-1], 0
    strongest, is_discrete = -math.inf, False
    for place in range(len(state.findings) - 1):
        findings = state.findings[place]
        fields += findings.made != 0
        if findings.surprise > strongest:
            strongest, is_discrete = findings.surprise, findings.is_discrete
    notes.log_fields = math.log(
        max(fields, 1) / (_RECORD_SHARE if whole.made and not is_series else 1.0)
    )
    notes.raw_surprise = max(strongest - notes.log_fields, whole.surprise, 0.0)
    notes.surprise = calibrated(state.key[0].tail, notes.raw_surprise)
    if is_discrete and strongest - notes.log_fields >= whole.surprise:
        notes.surprise = min(notes.surprise, max(strongest, 0.0))
    if not fields:
        notes.raw_surprise = math.nan


@subkernel
def is_own_outlier(key: s.Key, notes: s.Notes, findings: Findings) -> bool:
    """Say whether a field's own tests make it an outlier, given the number of fields."""
    return calibrated(key.tail, max(findings.surprise - notes.log_fields, 0.0)) > OUTLIER
