"""Learning the event that was just judged."""

import math

import numpy as np

from streamgen.anomaly.engine import adapt, context, departures, evidence, presence, trends
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.adapt import OUTLIER
from streamgen.anomaly.engine.departures import Plain
from streamgen.anomaly.engine.evidence import Findings, Subject
from streamgen.anomaly.engine.features import LEAST_SURPRISE
from streamgen.anomaly.engine.judge import is_at_rest
from streamgen.anomaly.engine.predictors import categories, fields
from streamgen.anomaly.engine.predictors.fit import (
    caution,
    fit,
    habit_memory,
    pass_over,
    scale_memory,
    seed,
    stride,
)
from streamgen.anomaly.engine.predictors.predict import (
    SEEDS,
    USUAL_Z,
    Predictor,
    least_scale,
    persistence,
    state_floor,
)
from streamgen.anomaly.engine.weigh import learn_bursts
from streamgen.core.kernels import Floats, seldom, stage, subkernel
from streamgen.robust.kernels import joint, seasons, states
from streamgen.robust.kernels.clock import Tick, learn_clock
from streamgen.robust.kernels.cycles import Outcome
from streamgen.robust.kernels.neighbours import EXAMPLES, choose_example
from streamgen.robust.kernels.student import ABOVE, BELOW, WINSOR, clip, gain, trust
from streamgen.robust.kernels.tail import calibrated, learn_tail

#: Warm-up ends when every field has had this many independent values, or after so many events.
_ENOUGH, WARM_UP = 24.0, 150
# A field joins the joint model when this share of events has it, and leaves below the second.
_JOINING, _LEAVING = 0.1, 0.02
#: Records are independent, so each tells calibration more than an event of a series does.
_RECORD_WORTH = 3.0
#: The central limit theorem says as much of an aggregate's average as so many values would.
_AGGREGATE_SHAPE = 60.0
#: A statistic's past is remembered for this many times as long as a scale.
_PAST_MEMORY = 4.0


@stage
def learn(state: s.State, row: Floats, is_series: bool) -> None:
    key, notes, tick = state.key[0], state.notes[0], state.notes[0].tick
    subject, whole = state.subjects[-1], state.findings[-1]
    patience, memory = adapt.patience(tick, key.events), scale_memory(tick)
    if key.is_warm and notes.surprise > notes.usual_nats:
        learn_bursts(state)
    key.events += 1.0
    is_outlier = notes.surprise > OUTLIER
    weight = adapt.follow(subject.episode, is_outlier)
    worth = _gravity(state) if notes.surprise > LEAST_SURPRISE * notes.usual_nats else 1.0
    if not math.isnan(notes.raw_surprise):
        worth_in_tail = worth * (1.0 if is_series else _RECORD_WORTH)
        learn_tail(key.tail, notes.raw_surprise, weight * worth_in_tail)
    # A test of the whole event makes outliers of the fields that have most part in it.
    blamed = math.inf
    if is_outlier and calibrated(key.tail, max(whole.surprise, 0.0)) > OUTLIER:
        blamed = 0.0
        for j in range(len(state.numbers)):
            blamed = max(blamed, 0.5 * state.findings[j].part)
    _learn_gaps(state, row, patience)
    if len(state.inputs):
        context.learn_context(state)
    _learn_categories(state, row, is_series, weight)
    _learn_event(state, weight * weight, not (is_series or is_outlier))
    is_ready = len(state.categories) == 0 or key.events > 4 * SEEDS
    is_alone, step = len(row) == s.FIRST_FIELD + 1, gain(key.events - 1.0, 10.0 / _LEAVING)
    for j in range(len(state.numbers)):
        number, own, findings = state.numbers[j], state.number_notes[j], state.findings[j]
        value, field = row[s.FIRST_FIELD + j], number.field
        field.presence += step * (math.isfinite(value) - field.presence)
        if not math.isfinite(value):
            continue
        state.plains[j].has_negatives |= own.signal.size < -own.signal.shift
        if tick.is_believed and fields.learn_kind(field, own.signal, value, tick.time, is_alone):
            _forget_number(state, j, is_series)
        elif math.isnan(own.signal.size):
            pass
        elif number.predictor.seeded < SEEDS:
            _learn_seed(state, j, is_series)
        else:
            is_odd = is_outlier and (findings.part >= blamed or _is_outlier(key, notes, findings))
            _learn_number(state, j, is_odd, patience, is_series)
        if not (key.is_warm or field.is_ignored):
            regime = number.predictor.regimes[0]
            is_ready &= regime.count > _ENOUGH * (1.0 + persistence(regime)) and field.spread > 0.0
    worth *= weight * weight
    evidence.learn_pasts(subject, whole, worth, _PAST_MEMORY * memory, caution(tick))
    if adapt.has_outlasted(subject.episode, patience):
        _restart_joint(key, subject)
    _update_joint(state)
    learn_clock(key.clock, tick)
    if math.isnan(key.home_offset) and not math.isnan(tick.time):
        key.home_offset = row[s.OFFSET]
    key.is_warm |= key.events >= WARM_UP or (
        is_ready and key.tail.total > SEEDS and notes.raw_surprise >= 0.0
    )


@seldom
def _gravity(state: s.State) -> float:
    """Return that of the strongest field. One's trifles must not blunt the tests of the others."""
    strongest, gravity = -math.inf, 1.0
    for j in range(len(state.numbers) * (len(state.numbers) > 1)):
        if state.findings[j].surprise > strongest:
            strongest, gravity = state.findings[j].surprise, state.findings[j].gravity
    return gravity


@subkernel
def _learn_gaps(state: s.State, row: Floats, patience: float) -> None:
    notes, whole = state.notes[0], state.presences[-1]
    if not notes.gap_step:
        return
    keep = 1.0 - 1.0 / scale_memory(notes.tick)
    keep_longest = 1.0 - 1.0 / habit_memory(notes.tick)
    whole.events = keep * whole.events + 1.0
    for place in range(len(state.presences) - 1):
        own = state.presences[place]
        presence.fade(own, keep, keep_longest)
        if math.isfinite(row[s.FIRST_FIELD + place]):
            presence.learn_present(own, whole.events)
        else:
            presence.learn_absent(own, notes.gap_step, patience, notes.tick)


@subkernel
def _is_outlier(key: s.Key, notes: s.Notes, findings: Findings) -> bool:
    return calibrated(key.tail, max(findings.surprise - notes.log_fields, 0.0)) > OUTLIER


@subkernel
def _learn_seed(state: s.State, j: int, is_series: bool) -> None:
    number, value = state.numbers[j], state.number_notes[j].signal.size
    predictor, field, regime = number.predictor, number.field, number.predictor.regimes[0]
    field.changes += field.count and value != field.last_signal
    field.count += 1.0
    predictor.previous = field.last_signal = value
    predictor.has_fractions |= value != np.floor(value)
    predictor.residuals[0], predictor.residuals[1] = math.nan, 0.0
    predictor.states.last = predictor.jumps.last = states.MAIN
    adapt.keep_seed(predictor, value, 0.0)
    if predictor.seeded > 1:
        seed(regime, predictor.seeds, predictor.seeded, state.notes[0].tick)
        _seed_unit(number, predictor.seeded)
    if predictor.seeded == SEEDS and j < len(state.examples):
        for k in range(EXAMPLES):
            state.examples[j].values[k] = predictor.seeds[(k + k // SEEDS) % SEEDS]


@seldom
def _seed_unit(number: s.Number, count: int) -> None:
    """Take the plain centre and spread from the sorted seeds' quartiles."""
    seeds, field = number.predictor.seeds, number.field
    field.centre = 0.5 * (seeds[(count - 1) // 2] + seeds[count // 2])
    field.spread = 0.0
    for edge in (count // 4, 1):
        if not field.spread and count > 2 * edge:
            field.spread = 0.6 * (seeds[count - 1 - edge] - seeds[edge])


@subkernel
def _forget_number(state: s.State, j: int, is_series: bool) -> None:
    """Start a field again, as its signal now means something else."""
    number = state.numbers[j]
    number.predictor.seeded, number.predictor.remembered = 0, 0.0
    number.predictor.has_fractions = is_series and number.field.is_total  # a rate is no count
    number.field.count = number.field.changes = state.plains[j].count = state.plains[j].grain = 0.0
    states.forget(number.predictor.states)
    states.forget(number.predictor.jumps)
    for test in range(len(evidence.PAST_OF)):
        evidence.forget(state.subjects[j], test)
    if is_series:
        seasons.forget(state.seasonalities[j])
        state.stores[j] = 0


@stage
def _learn_number(
    state: s.State, j: int, is_outlier: bool, patience: float, is_series: bool
) -> None:
    number, own, tick = state.numbers[j], state.number_notes[j], state.notes[0].tick
    subject, findings, predictor = state.subjects[j], state.findings[j], number.predictor
    value, out, regime = own.signal.size, own.prediction, predictor.regimes[0]
    # Where errors are correlated, a whole stride of outliers is one.
    weight = adapt.follow(subject.episode, is_outlier)
    if is_outlier:
        weight = min(weight * stride(regime), 1.0) ** 2
    plain = state.plains[j]
    if tick.is_believed:
        departures.learn_plain(plain, own.departure, number.field, regime, value, tick)
    before = departures.sizes_of(regime)
    if _changes_regime(number, own, subject, tick, is_outlier, patience):
        departures.follow_regime(plain, regime, before)
        if j < state.joint.shape[1]:
            state.joint[joint.UNIT, j] = 0.0
        return
    if out.is_former:
        weight = 0.0
    if is_series and tick.is_believed:
        if _learn_season(state, j, is_outlier * subject.episode.strain, patience):
            return
        _learn_trends(number, own, subject, findings, tick)
        presence.learn_rests(number.rests, is_at_rest(number, own), habit_memory(tick), tick)
        if tick.is_new_pace:
            _follow_pace(number, subject, plain, tick)
    evidence.learn_pasts(
        subject, findings, weight, _PAST_MEMORY * scale_memory(tick), caution(tick)
    )
    if (
        state.key[0].is_aggregated
        and regime.count < 2 * SEEDS
        and findings.made >> evidence.SHORT & 1
    ):
        trust(subject.pasts[evidence.SHORT], _AGGREGATE_SHAPE)
    if predictor.remembered > 0.0:
        predictor.remembered -= 1.0
        if predictor.remembered <= 0.0 and is_series:
            seasons.rebase(state.seasonalities[j], state.stores[j], regime.amplitude)
            regime.amplitude = 1.0
    for a in range(len(state.contexts) if j < state.joint.shape[1] else 0):
        if 0 <= state.choices[a].slot < categories.LEVELS:
            context = state.contexts[a][state.choices[a].slot][j]
            unit = fields.unit_of(number.field)
            scale = categories.context_scale(context, unit)
            if not math.isnan(scale):
                narrowing = (
                    math.log(max(scale, state_floor(predictor)) / unit) - number.narrowing[a]
                )
                number.narrowing[a] += weight * gain(number.field.count, WARM_UP) * narrowing
            categories.learn_context(context, value, unit, weight)
    fields.learn_unit(number.field, value, weight, habit_memory(tick) * is_series)
    if abs(out.baseline.z) < USUAL_Z and out.state == states.MAIN:
        weight *= own.thinning
    if weight or (out.is_former and own.thinning):
        fit(predictor, out, value, tick, own.season, weight)
    else:
        pass_over(predictor, value)


@stage
def _learn_season(state: s.State, j: int, astray: float, patience: float) -> bool:
    """Say whether a cycle has replaced the baseline, of which the event then says nothing."""
    number, own, notes = state.numbers[j], state.number_notes[j], state.notes[0]
    known, store, predictor = state.seasonalities[j], state.stores[j], number.predictor
    if own.is_wide and not own.season.is_job:  # the context's effect is not known yet
        return False
    outcome, value = _outcome(predictor, own, notes.tick, astray, patience), own.signal.size
    news = seasons.learn_season(known, store, own.season, notes.search, notes.tick, value, outcome)
    state.key[0].has_needs |= known.needs != 0
    if max(abs(news.gap) / 2.0, outcome.scale) > 2.0 * news.noise:
        adapt.stand_on_cycle(predictor, news.gap, news.noise)
        _settle(number, state.subjects[j], value)
        seasons.forget_errors(known, store)
        state.plains[j].count = 0.0
        for test in (evidence.SHORT, evidence.LONG):  # they have followed the baseline's error
            state.subjects[j].pasts[test].centre = 0.0
        # The mean of a slot's errors cancels.
        if news.noise < predictor.regimes[0].step_sides[ABOVE].scale:
            evidence.take_for_noise(state.subjects[j].pasts[evidence.SHORT])
        return True
    if news.has_found_spread:  # what lay far out was the noisy hours' noise
        states.forget_candidates(predictor.states)
        states.forget_candidates(predictor.jumps)
    if news.growth != 1.0:
        adapt.widen(predictor.regimes[0], news.growth, news.growth, math.inf)
    return False


@seldom
def _follow_pace(number: s.Number, subject: Subject, plain: Plain, tick: Tick) -> None:
    """The noise may have changed with the pace: take the worst case, and learn it again soon."""
    step = max(tick.widening, math.sqrt(tick.steps))
    adapt.widen(number.predictor.regimes[0], tick.widening, step, float(SEEDS))
    plain.jump_square *= step * step
    number.averages.size = 0.0
    for side in range(2):
        number.field.extremes[side] *= tick.widening
    for test in range(evidence.FREQUENCY):
        evidence.forget(subject, test)


@subkernel
def _outcome(
    predictor: Predictor, own: s.NumberNotes, tick: Tick, astray: float, patience: float
) -> Outcome:
    """Tell the cycles how the baseline did. It has been `astray` for so many events."""
    regime, out, most = predictor.regimes[0], own.prediction, math.inf
    scale = 0.5 * (regime.sides[ABOVE].scale + regime.sides[BELOW].scale) * own.season.factor
    if predictor.remembered > 0.0:
        astray = regime.count + patience
    if out.state != states.MAIN:  # to foresee a state saves only the surprise of entering it
        is_entry = out.state != predictor.states.last
        most = -math.log(states.share(predictor.states, out.state)) * is_entry
    error = own.signal.size - out.baseline.centre
    weight = 1.0 / math.sqrt(stride(regime))
    scale = max(scale, least_scale(regime))
    is_repeat = own.signal.size == predictor.previous
    return Outcome(error, scale, astray * tick.pace, most, weight, regime.slope, is_repeat)


@subkernel
def _changes_regime(
    number: s.Number,
    own: s.NumberNotes,
    subject: Subject,
    tick: Tick,
    is_outlier: bool,
    patience: float,
) -> bool:
    """Go back to the former regime, or on to a new one, if this event decides that."""
    predictor, field, episode = number.predictor, number.field, subject.episode
    value = own.signal.size
    if is_outlier and episode.outliers * SEEDS % patience < SEEDS:  # spread over the episode
        adapt.keep_seed(predictor, value, own.season.effect)
    if adapt.has_recovered(predictor, own.prediction, tick):
        regime = predictor.regimes[0]
        field.centre, field.spread = regime.level, regime.swing + regime.sides[ABOVE].scale
        field.changes = field.count
    elif adapt.has_outlasted(episode, patience):
        adapt.start_regime(predictor, tick, patience)
        _seed_unit(number, len(predictor.seeds))
        field.count = field.changes = SEEDS
        for side in range(2):
            field.extremes[side] = field.newer_extremes[side] = 0.0
    else:
        return False
    _settle(number, subject, value)
    return True


@seldom
def _settle(number: s.Number, subject: Subject, value: float) -> None:
    """Clear what the tests hold against a baseline that has just been replaced."""
    predictor, field, averages = number.predictor, number.field, number.averages
    subject.episode.strain = subject.episode.outliers = 0.0
    predictor.residuals[0], predictor.residuals[1] = math.nan, 0.0
    averages.short.mean = averages.long.mean = averages.relation.mean = averages.size = 0.0
    averages.repeats = number.sequence.stay = -math.inf  # this run is accepted, but not the next
    predictor.previous = field.last_signal = value
    number.rests.is_expected = False
    for test in range(evidence.FREQUENCY, evidence.CONTEXT + 1):
        evidence.forget(subject, test)


@subkernel
def _learn_trends(
    number: s.Number, own: s.NumberNotes, subject: Subject, findings: Findings, tick: Tick
) -> None:
    old, new, memory, k = number.averages, own.averages, scale_memory(tick), own.prediction.state
    if not findings.made >> evidence.SHORT & 1:  # the notes may be another key's
        return
    if not new.repeats:
        trends.learn_repeats(subject, old.repeats, memory)
    old.short.mean, old.short.ended = new.short.mean, new.short.ended
    old.long.mean, old.long.ended = new.long.mean, new.long.ended
    old.size, old.repeats = new.size, new.repeats
    old.square += gain(number.field.count, memory) * (min(own.prediction.z**2, 4.0) - old.square)
    if findings.made >> evidence.LASTING_RELATION & 1:
        old.relation.mean, old.relation.ended = new.relation.mean, new.relation.ended
    if findings.made >> evidence.FREQUENCY & 1:
        number.sequence.rarity = own.average_rarity
        share = states.share(number.predictor.states, k)
        trends.learn_sequence(subject, number.sequence, float(k), k, share, memory)


@subkernel
def _learn_categories(state: s.State, row: Floats, is_series: bool, event_weight: float) -> None:
    key, notes, first = state.key[0], state.notes[0], len(state.numbers)
    patience, memory = adapt.patience(notes.tick, key.events), scale_memory(notes.tick)
    for c in range(len(state.categories)):
        category, choice = state.categories[c], state.choices[c]
        code = row[s.FIRST_FIELD + first + c]
        subject, findings = state.subjects[first + c], state.findings[first + c]
        if not choice.is_present:
            continue
        is_outlier = notes.surprise > OUTLIER and _is_outlier(key, notes, findings)
        weight = adapt.follow(subject.episode, is_outlier) ** 2
        if categories.learn_category(category, choice, code, weight):
            _forget_value(state, c, choice.slot)
        if findings.made >> evidence.FREQUENCY & 1:
            category.sequence.rarity = choice.average_rarity
            least = findings.measures[evidence.FREQUENCY].least
            evidence.expect_no_bursts(subject.pasts[evidence.FREQUENCY], least)
            trends.learn_sequence(
                subject, category.sequence, code, choice.slot, choice.chance, memory
            )
        evidence.learn_pasts(subject, findings, weight, _PAST_MEMORY * memory, 1.0)
        if adapt.has_outlasted(subject.episode, patience):
            categories.fade_category(category, min(patience / category.total, 1.0))
            category.sequence.stay = -math.inf
            evidence.forget(subject, evidence.FREQUENCY)
    categories.learn_pairs(state.choices, state.pairs, event_weight)


@subkernel
def _forget_value(state: s.State, a: int, slot: int) -> None:
    if a < len(state.contexts) and slot < categories.LEVELS:
        for j in range(state.joint.shape[1]):
            state.contexts[a][slot][j].count = 0.0
        for b in range(len(state.pairs)):
            for k in range(categories.LEVELS):
                state.pairs[a, b, slot, k] = state.pairs[b, a, k, slot] = 0.0


@subkernel
def _learn_event(state: s.State, weight: float, is_sampled: bool) -> None:
    """Learn the joint model, the sample, and each view's usual distance."""
    key, notes, event = state.key[0], state.notes[0], state.joint_event
    if not notes.fit.size:
        return
    if is_sampled:
        example = choose_example(key.offered)
        key.offered += 1.0
        for j in range(len(state.examples) if example >= 0 else 0):
            if not math.isnan(event[joint.VALUE, j]):
                state.examples[j].values[example] = event[joint.VALUE, j]
    memory = scale_memory(notes.tick)
    joint.learn_joint(
        key.joint, state.joint, event, notes.fit, weight, max(memory, fields.RECORD_MEMORY)
    )
    step, root = weight * gain(key.views_seen, memory), math.sqrt(notes.fit.size)
    key.joint_share += step * (notes.joint_share - key.joint_share)
    key.views_seen += 1.0
    for view in range(s.VIEWS):
        if not math.isnan(notes.views[view]):
            limit = WINSOR * (key.view_spreads[view] + 0.05) if key.views_seen > 8.0 else 2.0 * root
            deviation = clip((notes.views[view] - key.view_centres[view]) * root, -limit, limit)
            key.view_centres[view] += step * deviation / root
            key.view_spreads[view] += step * (abs(deviation) - key.view_spreads[view])


@seldom
def _restart_joint(key: s.Key, subject: Subject) -> None:
    """Forget how large the event's distances were, as they are about to change."""
    key.joint.count, key.joint_share = min(key.joint.count, 100.0 + 4.0 * key.joint.members), 0.5
    key.views_seen = key.offered = 0.0
    for test in (evidence.DISTANCE, evidence.ISOLATION, evidence.DRIFT):
        evidence.forget(subject, test)


@subkernel
def _update_joint(state: s.State) -> None:
    """Let fields join and leave the joint model, and renew its inverse if that is stale."""
    key, model, has_changed = state.key[0], state.joint, False
    for j in range(model.shape[1]):
        number, was_member = state.numbers[j], model[joint.UNIT, j] != 0.0
        field = number.field
        is_usable = number.predictor.seeded >= SEEDS and not field.is_ignored
        is_member = is_usable and field.presence > (_LEAVING if was_member else _JOINING)
        if is_member != was_member:
            has_changed = True
            joint.set_member(key.joint, model, j, field.centre, fields.unit_of(field) * is_member)
            if is_member:
                _restart_joint(key, state.subjects[-1])
    if has_changed or joint.is_stale(key.joint):
        for j in range(model.shape[1]):
            joint.rescale(model, j, fields.unit_of(state.numbers[j].field))
        joint.refresh(key.joint, model, state.joint_event)
