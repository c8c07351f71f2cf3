"""Learning one numeric field: its first values, its regime, its cycles and its trends."""

import math

import numpy as np

from streamgen.anomaly.engine import adapt, departures, evidence, presence, trends
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.departures import Plain
from streamgen.anomaly.engine.evidence import PAST_MEMORY, Findings, Subject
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
    state_floor,
)
from streamgen.core.kernels import seldom, stage, subkernel
from streamgen.robust.kernels import joint, seasons, states
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.cycles import Outcome
from streamgen.robust.kernels.neighbours import EXAMPLES
from streamgen.robust.kernels.student import ABOVE, BELOW, gain, trust

#: The central limit theorem says as much of an aggregate's average as so many values would.
_AGGREGATE_SHAPE = 60.0


@subkernel
def learn_seed(state: s.State, j: int) -> None:
    """Learn one of a field's first values, from which its predictor starts."""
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
def forget_number(state: s.State, j: int, is_series: bool) -> None:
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
def learn_number(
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
    evidence.learn_pasts(subject, findings, weight, PAST_MEMORY * scale_memory(tick), caution(tick))
    if (
        state.key[0].is_aggregated
        and regime.count < 2 * SEEDS
        and findings.made >> evidence.SHORT & 1
    ):
        trust(subject.pasts[evidence.SHORT], _AGGREGATE_SHAPE)
    if predictor.remembered > 0.0:
        predictor.remembered -= 1.0
        if predictor.remembered <= 0.0 and is_series:
            seasons.rebase(state.stores[j], regime.amplitude)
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
                number.narrowing[a] += weight * gain(number.field.count, s.WARM_UP) * narrowing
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
