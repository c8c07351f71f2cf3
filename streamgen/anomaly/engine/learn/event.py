"""Learning a whole event: its weight, its calibration, its gaps, and then each of its parts."""

import math

from streamgen.anomaly.engine import adapt, context, evidence, presence
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.adapt import OUTLIER
from streamgen.anomaly.engine.evidence import PAST_MEMORY
from streamgen.anomaly.engine.features import LEAST_SURPRISE
from streamgen.anomaly.engine.judge import is_own_outlier
from streamgen.anomaly.engine.learn.category import learn_categories
from streamgen.anomaly.engine.learn.number import forget_number, learn_number, learn_seed
from streamgen.anomaly.engine.learn.relations import (
    LEAVING,
    learn_relations,
    restart_joint,
    update_joint,
)
from streamgen.anomaly.engine.predictors import fields
from streamgen.anomaly.engine.predictors.fit import (
    caution,
    habit_memory,
    scale_memory,
)
from streamgen.anomaly.engine.predictors.predict import (
    SEEDS,
    persistence,
)
from streamgen.anomaly.engine.weigh import learn_bursts
from streamgen.core.kernels import Floats, seldom, stage, subkernel
from streamgen.robust.kernels.clock import learn_clock
from streamgen.robust.kernels.student import gain
from streamgen.robust.kernels.tail import calibrated, learn_tail

#: Warm-up ends early once every field has had this many independent values.
_ENOUGH = 24.0
#: Records are independent, so each tells calibration more than an event of a series does.
_RECORD_WORTH = 3.0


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
    learn_categories(state, row, weight)
    learn_relations(state, weight * weight, not (is_series or is_outlier))
    is_ready = len(state.categories) == 0 or key.events > 4 * SEEDS
    is_alone, step = len(row) == s.FIRST_FIELD + 1, gain(key.events - 1.0, 10.0 / LEAVING)
    for j in range(len(state.numbers)):
        number, own, findings = state.numbers[j], state.number_notes[j], state.findings[j]
        value, field = row[s.FIRST_FIELD + j], number.field
        field.presence += step * (math.isfinite(value) - field.presence)
        if not math.isfinite(value):
            continue
        state.plains[j].has_negatives |= own.signal.size < -own.signal.shift
        if tick.is_believed and fields.learn_kind(field, own.signal, value, tick.time, is_alone):
            forget_number(state, j, is_series)
        elif math.isnan(own.signal.size):
            pass
        elif number.predictor.seeded < SEEDS:
            learn_seed(state, j)
        else:
            is_odd = is_outlier and (
                findings.part >= blamed or is_own_outlier(key, notes, findings)
            )
            learn_number(state, j, is_odd, patience, is_series)
        if not (key.is_warm or field.is_ignored):
            regime = number.predictor.regimes[0]
            is_ready &= regime.count > _ENOUGH * (1.0 + persistence(regime)) and field.spread > 0.0
    worth *= weight * weight
    evidence.learn_pasts(subject, whole, worth, PAST_MEMORY * memory, caution(tick))
    if adapt.has_outlasted(subject.episode, patience):
        restart_joint(key, subject)
    update_joint(state)
    learn_clock(key.clock, tick)
    if math.isnan(key.home_offset) and not math.isnan(tick.time):
        key.home_offset = row[s.OFFSET]
    key.is_warm |= key.events >= s.WARM_UP or (
        is_ready and key.tail.total > SEEDS and notes.raw_surprise >= 0.0
    )


@seldom
def _gravity(state: s.State) -> float:
    """Return the strongest field's gravity, so that its trifles do not blunt the others' tests."""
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
