"""Predict: one numeric field's distribution, and a value's residuals under it.

The baseline is a level, a trend and cycles, which an incident does not move. The step forecast
adds what the last residuals say of the next. About each lies a skewed Student-t with states.
"""

import math
from typing import Annotated

import numpy as np

from streamgen.anomaly.engine.predictors.fields import FLOAT_ERROR
from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.counts import count_score
from streamgen.robust.kernels.cycles import RANGE
from streamgen.robust.kernels.profiles import SLOT_ERROR
from streamgen.robust.kernels.states import MAIN, States, blend, mix, share
from streamgen.robust.kernels.student import (
    ABOVE,
    BELOW,
    HUGE,
    WINSOR,
    CompactSide,
    Side,
    clip,
    log_height,
    normal_score,
    surprise_of,
)
from streamgen.stats.kernels.logs import log_count

#: The values from which a regime starts.
SEEDS = 16
#: A third side: below the baseline, measured in logs, as suits what cannot be negative.
IN_LOGS = 2
# Logs reach down to this share of the baseline. From there the distance goes on in a line.
DEPTH = 0.1
#: Rounding to a grid adds an error of about this many of its steps.
ROUNDING = 1.0 / math.sqrt(12.0)
#: A value within this normal score is ordinary enough for another to stand for it.
USUAL_Z = 2.0
#: The nats by which one family must have done better than another, to replace it.
SWITCH_NATS = 3.0
#: Evidence stops here, so that a family which has long lost can still come back.
SETTLED = 10.0 * SWITCH_NATS
WHITE = 0.25  # residuals that keep less of the last one are taken to be independent
_POISSON_EXCESS = 0.5  # Poisson counts' variance exceeds their mean by less than this share
_RETRY_EVENTS = 16
_LEAST_CARRY = 0.1  # below this, the last residual says nothing of the next


class Regime(Struct):
    """What is normal for a field, until it changes for good."""

    serial: float
    count: float
    time: float
    level: float
    #: How far the values have lately been ahead of the level, and the part that is a trend.
    lag: float
    trend: float
    slope: float  # a second
    #: Multiplies the cycles, until they have been rescaled to this regime.
    amplitude: float
    #: The largest recent effect of the cycles.
    swing: float
    #: The smallest ordinary change, or 0.
    resolution: float
    sides: Annotated[Array[CompactSide], 3]
    logs_evidence: float
    #: The chance that a value just repeats the one before.
    repeats: float
    # The step forecast: a regression on the last residual and on their recent average.
    moments: Annotated[Array[float], 5]
    carry: Annotated[Array[float], 2]
    step_sides: Annotated[Array[CompactSide], 2]
    step_share: float
    # For counts: how far the mean lies above the baseline, and the variance's term in mean².
    bias: float
    dispersion: float
    count_evidence: float


class Predictor(Struct):
    #: The present regime, and the one before it.
    regimes: Annotated[Array[Regime], 2]
    #: For how many more events the one before is remembered.
    remembered: float
    recovery: float
    has_fractions: bool
    previous: float
    # Of the last value: the cycles' effect, and its surprise if it was far from the baseline.
    effect: float
    far_surprise: float
    #: The last residual, or NaN if it says nothing of the next, and their recent average.
    residuals: Annotated[Array[float], 2]
    states: States
    jumps: States  # of the step forecast's errors
    # Values for the next regime to start from, and the cycles' effect on each.
    seeded: int
    seeds: Annotated[Array[float], SEEDS]
    seed_effects: Annotated[Array[float], SEEDS, np.float32]


class Residual(Struct):
    """How a value lies under one Student-t."""

    centre: float
    #: Multiplies the sides' scales, which are at least `least`.
    factor: float
    least: float
    side: int
    t: float
    z: float
    log_density: float


class Prediction(Struct):
    baseline: Residual
    step: Residual
    #: Under the former regime, if that is remembered.
    former: Residual
    is_former: bool
    #: It is on its way back from an outlier.
    is_return: bool
    state: int
    jump: int
    # The normal scores that the tests read, and the surprise of each. NaN where there is none.
    z: float
    surprise: float
    step_z: float
    step_surprise: float
    is_count: bool
    mean: float
    log_density: float
    # The parts of that density, from which their weights are learned.
    log_count: float
    log_amount: float
    step_share: float
    repeat_share: float


@subkernel
def least_scale(regime: Regime) -> float:
    """Return a scale too small to mean anything: from rounding, float error or the slots' own."""
    return _least_beside(regime, regime.swing)


@subkernel
def _least_beside(regime: Regime, effect: float) -> float:
    """Slots are the more exact, the nearer their `effect` is to none."""
    swing = min(abs(effect) + regime.swing / RANGE, regime.swing)
    error = max(FLOAT_ERROR * abs(regime.level), SLOT_ERROR * swing, 1.0 / HUGE)
    return max(ROUNDING * regime.resolution, error)


@subkernel
def level_at(regime: Regime, tick: Tick) -> float:
    """Follow the trend to `tick`, but no further than it has been seen for."""
    reach, ahead = regime.count * tick.pace, tick.time - regime.time
    moved = regime.slope * clip(ahead, -reach, reach) if ahead == ahead else 0.0
    return regime.level + regime.trend + moved


@subkernel
def uses_logs(regime: Regime, residual: Residual) -> bool:
    return regime.logs_evidence > SWITCH_NATS and has_logs(regime, residual)


@subkernel
def has_logs(regime: Regime, residual: Residual) -> bool:
    scale = residual.factor * max(regime.sides[BELOW].scale, residual.least)
    # Logs need a centre well above zero, and a grid that is fine beside it.
    return residual.centre > max(0.5 * scale, regime.resolution / DEPTH)


@subkernel
def locate(side: Side, residual: Residual, value: float, k: int) -> None:
    """Place `value` on side k of the residual's centre."""
    distance, stretch = value - residual.centre, 1.0
    if k == IN_LOGS:
        part = max(value / residual.centre, DEPTH)
        distance, stretch = residual.centre * (math.log(part) - 1.0) + value / part, 1.0 / part
    scale = residual.factor * max(side.scale, residual.least)
    residual.side, residual.t = k, clip(distance / scale, -HUGE, HUGE)
    residual.z = normal_score(side, residual.t)
    residual.log_density = log_height(side, residual.z) + math.log(stretch / scale)


@subkernel
def _under_baseline(
    regime: Regime, residual: Residual, value: float, centre: float, factor: float
) -> None:
    residual.centre, residual.factor = centre, factor
    residual.least = _least_beside(regime, centre - regime.level) / factor
    k = ABOVE if value >= centre else IN_LOGS if uses_logs(regime, residual) else BELOW
    locate(regime.sides[k], residual, value, k)


@subkernel
def predict(
    predictor: Predictor,
    out: Prediction,
    value: float,
    tick: Tick,
    effect: float,
    factor: float,
    is_lesson: bool,
    is_wide: bool,
) -> None:
    """Fill in `out` for `value`, at a time when the cycles add `effect` and multiply the spread.

    Unless it `is_lesson` or unusual, only the family that speaks is worked out. If it
    `is_wide`, it is no count: their spread follows from their mean.
    """
    regime, baseline = predictor.regimes[0], out.baseline
    is_whole = not (predictor.has_fractions or is_wide) and value == np.floor(value)
    _under_baseline(regime, baseline, value, level_at(regime, tick) + effect, factor)
    is_lesson |= abs(baseline.z) >= USUAL_Z
    out.is_count = is_whole and value >= 0.0 and regime.count_evidence > SWITCH_NATS
    if is_lesson or not out.is_count:
        log_main = baseline.log_density
        if is_whole and baseline.side != IN_LOGS:
            log_main = _log_mass(regime.sides[ABOVE], regime.sides[BELOW], baseline, value)
        least = state_floor(predictor)
        out.state, out.z, out.log_amount = mix(predictor.states, value, least, baseline.z, log_main)
        # A wide state in a skewed field's long tail must not claim what lies in its short one.
        is_low = out.state != MAIN and baseline.side == IN_LOGS
        if is_low and predictor.states.each[out.state].centre > baseline.centre:
            out.state, out.z = MAIN, baseline.z
        out.surprise = _surprise_in(predictor.states, out.state, out.z, baseline.z)
        _predict_step(predictor, out, value, tick, effect, is_whole)
        _predict_repeat(predictor, out, value, is_whole)
    out.log_density, out.log_count = out.log_amount, math.nan
    # A family that has long done worse is tried only now and then.
    is_tried = regime.count_evidence > -0.5 * SETTLED or int(regime.count) % _RETRY_EVENTS == 0
    if out.is_count or (is_whole and value >= 0.0 and is_lesson and is_tried):
        _predict_count(regime, out, value, effect)
    out.is_former = False
    if predictor.remembered > 0.0:
        former, old = predictor.regimes[1], out.former
        _under_baseline(
            former, old, value, former.level + former.trend + effect / regime.amplitude, factor
        )
        if old.log_density > baseline.log_density + SWITCH_NATS and abs(old.z) < WINSOR:
            out.is_former, out.z = True, old.z
            out.surprise = min(out.surprise, surprise_of(old.z) + SWITCH_NATS)
            out.step_z = out.step_surprise = math.nan


@subkernel
def state_floor(predictor: Predictor) -> float:
    """Return a state's least scale. For whole numbers, its density is then a probability."""
    whole = 0.0 if predictor.has_fractions else 1.0 / math.sqrt(2.0 * math.pi)
    return max(least_scale(predictor.regimes[0]), whole)


@subkernel
def _surprise_in(states: States, k: int, z: float, main_z: float) -> float:
    """A value in a state is at least as surprising as the state is rare."""
    if k == MAIN:
        return surprise_of(z)
    return min(max(surprise_of(z), -math.log(share(states, k))), surprise_of(main_z))


@subkernel
def persistence(regime: Regime) -> float:
    """Return the share of a lasting residual that the next one keeps."""
    return clip(regime.carry[0] + regime.carry[1], 0.0, 0.999)


@subkernel
def is_plain_noise(predictor: Predictor) -> bool:
    """Say whether the values are independent, and continuous (ties under 1%) or Poisson counts."""
    regime = predictor.regimes[0]
    is_continuous = bool(predictor.has_fractions) and regime.repeats < 0.01
    excess = regime.dispersion * (regime.level + regime.bias)  # of the variance, over the mean
    is_poisson = regime.count_evidence > SWITCH_NATS and excess < _POISSON_EXCESS
    return (is_continuous or is_poisson) and regime.moments[3] < WHITE * regime.moments[0]


@subkernel
def carry_and_widths(predictor: Predictor, least: float) -> tuple[float, float]:
    """Return what the last residuals say of the next, and how much wider the baseline is."""
    regime, past = predictor.regimes[0], predictor.residuals
    wide = regime.sides[ABOVE].scale + regime.sides[BELOW].scale + least
    narrow = regime.step_sides[ABOVE].scale + regime.step_sides[BELOW].scale + least
    return regime.carry[0] * past[0] + regime.carry[1] * past[1], wide / narrow


@subkernel
def _place_step(predictor: Predictor, step: Residual, baseline: Residual, steps: float) -> None:
    """Find the step forecast's centre and factor. Over a gap it fades into the baseline."""
    carried, wider = carry_and_widths(predictor, baseline.least)
    step.factor, step.least = baseline.factor, baseline.least
    if steps > 1.5:
        carried *= persistence(predictor.regimes[0]) ** (steps - 1.0)
        # The error grows like a random walk's, until the baseline does as well.
        step.factor *= math.sqrt(1.0 + clip(wider**2 - 1.0, 0.0, steps - 1.0))
    step.centre = baseline.centre + baseline.factor * carried


@subkernel
def _predict_step(
    predictor: Predictor, out: Prediction, value: float, tick: Tick, effect: float, is_whole: bool
) -> None:
    regime, step = predictor.regimes[0], out.step
    out.step_z = out.step_surprise = step.z = math.nan
    out.is_return = False
    if not tick.pace or math.isnan(predictor.residuals[0]) or not tick.is_believed:
        return
    _place_step(predictor, step, out.baseline, tick.steps)
    k = ABOVE if value >= step.centre else BELOW
    locate(regime.step_sides[k], step, value, k)
    log_main, error = step.log_density, value - step.centre
    if is_whole:
        log_main = _log_mass(regime.step_sides[ABOVE], regime.step_sides[BELOW], step, value)
    out.jump, z, log_step = mix(predictor.jumps, error, state_floor(predictor), step.z, log_main)
    if out.state == MAIN:
        out.step_z, out.step_surprise = z, _surprise_in(predictor.jumps, out.jump, z, step.z)
        # A step that the cycles took, and the value did not, is for the baseline's test to find.
        moved = effect - predictor.effect
        if moved * error < 0.0:
            z = normal_score(regime.step_sides[k], step.t * max(1.0 + moved / error, 0.0))
            out.step_surprise = min(out.step_surprise, surprise_of(z))
        residual, last = (value - out.baseline.centre) / step.factor, predictor.residuals[0]
        if predictor.far_surprise and abs(residual) < abs(last):
            most = predictor.far_surprise * (regime.carry[0] > _LEAST_CARRY)
            out.is_return, out.step_surprise = True, min(out.step_surprise, most)
    out.log_amount, out.step_share = blend(log_step, out.log_amount, regime.step_share, 0.01)


@subkernel
def _predict_repeat(predictor: Predictor, out: Prediction, value: float, is_whole: bool) -> None:
    """Mix in the chance of the same value again, which no density can give."""
    regime = predictor.regimes[0]
    chance = min(regime.repeats, 1.0 - 1.0 / (regime.count + 2.0))
    out.repeat_share = 0.0
    if value == predictor.previous:
        repeat = max(chance, 1.0 / (regime.count + 2.0) ** 2)
        total = repeat + (1.0 - chance) * math.exp(out.log_amount) if is_whole else repeat
        out.log_amount, out.repeat_share = math.log(total), repeat / total
    elif chance:
        out.log_amount += math.log(1.0 - chance)


@subkernel
def count_mean(regime: Regime, centre: float, effect: float) -> float:
    """Return a count's mean. In a cycle's trough, the slots' noise could make it negative."""
    mean = centre + regime.bias
    return max(mean, 0.05 * (mean - effect), 0.5 / (regime.count + 1.0))


@subkernel
def _predict_count(regime: Regime, out: Prediction, value: float, effect: float) -> None:
    out.mean, shape = count_mean(regime, out.baseline.centre, effect), 1.0 / regime.dispersion
    out.log_count = log_count(value, out.mean, shape)
    if out.is_count:
        upper = count_score(value + 0.5, out.mean, shape)
        lower = count_score(value - 0.5, out.mean, shape) if value else -math.inf
        out.log_density, out.step_surprise = out.log_count, math.nan
        # An average needs the middle of the count's own share; one event only its nearer end.
        out.z = 0.5 * (lower + upper) if value else _mean_below(upper)
        out.surprise = surprise_of(clip(0.0, lower, upper))
        out.state, out.step_z = MAIN, math.nan


@subkernel
def _mean_below(z: float) -> float:
    """Return the mean of the standard normal values below `z`."""
    if z < -5.0:
        return z
    return -math.sqrt(2.0 / math.pi) * math.exp(-0.5 * z * z) / math.erfc(-z / math.sqrt(2.0))


@subkernel
def _log_mass(above: Side, below: Side, residual: Residual, value: float) -> float:
    """Return the log probability of the values that round to `value`."""
    distance = abs(value - residual.centre)
    if distance > 0.5 and (distance > 2.0 * abs(residual.t) or abs(residual.z) > 2.0 * WINSOR):
        return residual.log_density  # on a scale of several units, or far out, they agree
    mass = 0.0
    for sign in (-1.0, 1.0):
        distance = value + 0.5 * sign - residual.centre
        side = above if distance >= 0.0 else below
        z = normal_score(side, distance / (residual.factor * max(side.scale, residual.least)))
        mass += 0.5 * sign * math.erf(z / math.sqrt(2.0))
    return math.log(max(mass, 1e-300))
