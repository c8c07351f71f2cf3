"""Weighing the event just judged: its features, and from them its importance."""

import math

from streamgen.anomaly.engine import departures, trends
from streamgen.anomaly.engine import evidence as e
from streamgen.anomaly.engine import features as f
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.predictors.predict import persistence
from streamgen.core.durations import DAY, MINUTE
from streamgen.core.kernels import Floats, seldom, stage, subkernel
from streamgen.robust.kernels.clock import events_in
from streamgen.robust.kernels.states import MAIN
from streamgen.robust.kernels.tail import calibrated

# The tests of a pattern have no size, so nothing that they find is a trifle.
_PATTERNS = sum(
    1 << t for t in (e.FREQUENCY, e.REPEATS, e.STAY, e.RARITY, e.PAIRING, e.MISSING, e.NO_REST)
)
_RELATIONS = sum(
    1 << t for t in (e.RELATION, e.LASTING_RELATION, e.CONTEXT, e.DISTANCE, e.ISOLATION)
)


@stage
def weigh(state: s.State, threshold: float, weights: Floats) -> float:
    """Return the event's importance, and leave its features in the notes."""
    notes, count, lead = state.notes[0], 0.0, -1
    x, nats = notes.features, -math.log(threshold)
    for k in range(f.SIZE):
        x[k] = k == f.BASE
    notes.has_outage = False
    for j in range(len(state.numbers)):
        own, number = state.number_notes[j], state.numbers[j]
        if not (own.is_predicted and state.findings[j].made):
            continue
        count, out = count + 1.0, own.departure
        notes.has_outage |= out.is_outage
        if out.jump:
            gravity = departures.gravity_of(
                state.plains[j], out, number.field, own.signal, math.nan
            )
            jump = own.jump = f.jump_feature(gravity * out.jump)
            x[f.SHARED_JUMP] += min(jump, x[f.JUMP])
            x[f.SECOND_JUMP] = max(x[f.SECOND_JUMP], min(jump, x[f.JUMP]))
            x[f.LASTING_JUMP] += f.hinge(gravity * out.lasting_jump, 1.0, departures.FARTHEST)
            if jump > x[f.JUMP]:
                x[f.JUMP], lead = jump, j
    x[f.SHARED_JUMP] = math.log(1.0 + x[f.SHARED_JUMP]) if x[f.SHARED_JUMP] else 0.0
    if count > 1.0:
        x[f.LASTING_JUMP], x[f.FIELDS] = x[f.LASTING_JUMP] / count, math.log(count)
    if lead >= 0 and not notes.surprise > nats:
        x[f.REPEAT] = x[f.JUMP] * (state.number_notes[lead].prediction.state != MAIN) / count
    if notes.surprise > f.LEAST_SURPRISE * min(nats, notes.usual_nats):
        lead = _weigh_tests(state, nats, lead)
    if 0 <= lead < len(state.numbers):
        own = state.number_notes[lead]
        size, residual = own.signal.size, own.departure.residual
        ratio = departures.in_range(state.plains[lead], state.numbers[lead].field, size, residual)
        x[f.RANGE] = f.range_feature(ratio)
    elif x[f.SURPRISE]:  # a pattern has no size
        x[f.RANGE] = f.range_feature(1.0)
    if x[f.SURPRISE] or x[f.JUMP]:
        x[f.BURSTS] = math.log(1.0 + _earlier(state, len(state.bursts) - 1))
    x[f.FIELDS] *= 1.0 - max(x[f.CALM], x[f.TRUSTED])  # a sound p-value allows for their number
    odds = 0.0
    for k in range(f.SIZE):
        odds += weights[k] * x[k]
    return f.logistic(odds)


@seldom
def _weigh_tests(state: s.State, nats: float, lead: int) -> int:
    """Add the tests' features. Return the field whose size counts, if not `lead`, or else -1."""
    key, notes, last = state.key[0], state.notes[0], len(state.findings) - 1
    x, most, parts, grave_parts = notes.features, 0.0, 0.0, 0.0
    for place in range(last + 1):
        findings, gravity = state.findings[place], 1.0
        if place == last and parts:  # the whole event's tests speak for the fields in them
            gravity = grave_parts / parts
        if place < len(state.numbers) and state.number_notes[place].is_predicted:
            own, field = state.number_notes[place], state.numbers[place].field
            other = own.context if math.isnan(own.related) else own.related
            gravity = departures.gravity_of(
                state.plains[place], own.departure, field, own.signal, other
            )
            part = max(findings.part, 0.0)
            parts, grave_parts = parts + part, grave_parts + gravity * part
        findings.gravity = gravity
        for test in range(e.TESTS):
            if not findings.made >> test & 1:
                continue
            if test == e.CHANGE and state.number_notes[place].prediction.is_return:
                continue  # a recovery is no fault
            raw = max(findings.surprises[test] - notes.log_fields * (place < last), 0.0)
            is_pattern = _PATTERNS >> test & 1
            own_nats = min(calibrated(key.tail, raw), notes.surprise)
            if not is_pattern and gravity < 1.0:
                own_nats = gravity * min(own_nats, f.MOST_SURPRISE * notes.usual_nats)
            findings.nats, feature = (
                max(findings.nats, own_nats),
                f.surprise_feature(own_nats, nats),
            )
            if is_pattern or _RELATIONS >> test & 1:
                kind = f.PATTERN if is_pattern else f.RELATION
                x[kind] = max(x[kind], feature)
            if test == e.RARITY and state.choices[place - len(state.numbers)].slot < 0:
                x[f.NEW_VALUE] = max(x[f.NEW_VALUE], feature > 0.0)
            if feature and own_nats > most and place < last:
                most, lead = own_nats, -1 if is_pattern else place
            x[f.SURPRISE] = max(x[f.SURPRISE], feature)
    events = min(key.events, departures.lately(notes.tick))
    x[f.WORN_SURPRISE] = x[f.SURPRISE] * f.wear(_anomalous_events(state, last), events)
    days = (events * notes.tick.pace or departures.LATELY) / DAY
    for place in range(last + 1):
        own_nats = state.findings[place].nats
        if own_nats > nats:
            x[f.CALM] = f.calm(_earlier(state, last), days)
            wander = _wander(state, place)
            bursts, all_bursts = _earlier(state, place), _earlier(state, last)
            trust = f.trust(
                bursts, all_bursts, key.events, wander, f.surprise_feature(own_nats, nats)
            )
            x[f.TRUSTED] = max(x[f.TRUSTED], trust)
    return lead


@subkernel
def _wander(state: s.State, place: int) -> float:
    """Return the variance of an average of a subject's residuals, over that of noise.

    Of two measures it takes the lesser: a young average is in doubt, and a fault inflates either.
    """
    if place >= len(state.numbers) or _RELATIONS >> state.findings[place].strongest & 1:
        return 1.0  # it has no baseline, or was not tested against it
    sides = state.subjects[place].pasts[e.SHORT].sides
    kept = persistence(state.numbers[place].predictor.regimes[0])
    seen = (0.5 * (sides[0].scale + sides[1].scale)) ** 2
    return max(min(seen, (1.0 + kept) / (1.0 - kept)), 1.0)


@subkernel
def _earlier(state: s.State, place: int) -> float:
    bursts, tick, events = state.bursts[place], state.notes[0].tick, state.key[0].events
    pause, memory = trends.short_span(tick, events), departures.lately(tick)
    return f.earlier_bursts(bursts.earlier, bursts.last, events + 1.0, pause, memory)


@subkernel
def _anomalous_events(state: s.State, place: int) -> float:
    bursts, memory = state.bursts[place], departures.lately(state.notes[0].tick)
    return bursts.events * f.fading(bursts.last, state.key[0].events + 1.0, memory)


@subkernel
def run_of(state: s.State, place: int) -> float:
    """Return the length of a subject's run of anomalous events, if this one is the latest."""
    bursts, pause = state.bursts[place], events_in(MINUTE, 1.0, state.notes[0].tick)
    return 1.0 + bursts.run * (state.key[0].events + 1.0 - bursts.last < pause + 0.5)


@seldom
def learn_bursts(state: s.State) -> None:
    """Count an anomalous event for its subjects. The last place counts the whole key's."""
    has_any, last = False, len(state.findings) - 1
    for place in range(last + 1):
        is_own = state.findings[place].nats > state.notes[0].usual_nats
        has_any |= is_own
        if is_own or (has_any and place == last):
            bursts = state.bursts[place]
            bursts.run = run_of(state, place)
            bursts.events = _anomalous_events(state, place) + 1.0 / bursts.run
            bursts.earlier, bursts.last = _earlier(state, place), state.key[0].events + 1.0
