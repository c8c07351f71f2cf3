"""Fitting a field's predictor: from its first values, and then by one small step for each."""

import math

import numpy as np

from streamgen.anomaly.engine.predictors.fields import RECORD_MEMORY
from streamgen.anomaly.engine.predictors.predict import (
    IN_LOGS,
    ROUNDING,
    SETTLED,
    SWITCH_NATS,
    Prediction,
    Predictor,
    Regime,
    has_logs,
    level_at,
    locate,
    persistence,
    state_floor,
)
from streamgen.core.durations import DAY
from streamgen.core.kernels import seldom, subkernel
from streamgen.core.structs import Array
from streamgen.robust.kernels.clock import Tick, events_in
from streamgen.robust.kernels.neighbours import GOLDEN
from streamgen.robust.kernels.profiles import ORDINARY
from streamgen.robust.kernels.seasons import Season
from streamgen.robust.kernels.states import FAR, MAIN, explain_away, learn_states
from streamgen.robust.kernels.student import (
    ABOVE,
    BELOW,
    WINSOR,
    clip,
    gain,
    learn_side,
    pull_on_median,
    start_side,
)

# Memories: a duration, and the least number of events.
_LEVEL_TIME, _LEVEL_EVENTS = 2.0 * DAY, 100.0  # slower than the day that it stands on
_SCALE_TIME, SCALE_EVENTS = 7.0 * DAY, 300.0  # a week holds every kind of day
_HABIT_TIME, _HABIT_EVENTS = 60.0 * DAY, 2_000.0  # what comes weekly is a habit
_RECENT_GAIN = 0.25  # of the residuals' average in the step forecast
_CAUTION = 10.0  # about the events in a burst
_THINNING = 4.0
_SEED_WORTH = 0.25  # of a value that a regime starts from, to its scales
_POISSON, _MOST_DISPERSION = 1e-9, 300.0  # the least dispersion, and the most
_ENOUGH_COUNTS = 16.0
_CANDIDATE = 0.25  # the weight of a value that may yet prove to be another state's


@subkernel
def scale_memory(tick: Tick) -> float:
    return events_in(_SCALE_TIME, SCALE_EVENTS, tick) if tick.pace else RECORD_MEMORY


@subkernel
def level_memory(tick: Tick) -> float:
    return events_in(_LEVEL_TIME, _LEVEL_EVENTS, tick) if tick.pace else RECORD_MEMORY


@subkernel
def habit_memory(tick: Tick) -> float:
    return events_in(_HABIT_TIME, _HABIT_EVENTS, tick) if tick.pace else RECORD_MEMORY


@subkernel
def caution(tick: Tick) -> float:
    """A series' outliers come in bursts, so it takes more of them to show a heavy tail."""
    return 1.0 if math.isnan(tick.time) else _CAUTION


@subkernel
def thinning(regime: Regime, events: float, tick: Tick) -> float:
    """Return the weight of a record's ordinary values, which is mostly 0.

    Once there are many, one in four stands for the rest. That halves the cost of a record.
    """
    if tick.pace or regime.count < _THINNING * SCALE_EVENTS:
        return 1.0
    draw = events * GOLDEN
    return _THINNING if draw - np.floor(draw) < 1.0 / _THINNING else 0.0


@subkernel
def pass_over(predictor: Predictor, value: float) -> None:
    """Note an ordinary value that another stands for."""
    predictor.states.last = MAIN
    predictor.states.weight += 1.0
    predictor.states.unfaded += 1.0
    _note_value(predictor, value)


@subkernel
def stride(regime: Regime) -> float:
    """Return how many correlated residuals say as much of a spread as one independent one."""
    square = persistence(regime) ** 2
    return min((1.0 + square) / (1.0 - square), SCALE_EVENTS)


@subkernel
def fit(
    predictor: Predictor, out: Prediction, value: float, tick: Tick, season: Season, weight: float
) -> None:
    """Learn the value that `out` describes. `weight` is small if it is part of an incident."""
    regime, baseline, memory = predictor.regimes[0], out.baseline, scale_memory(tick)
    effect, above = season.effect, max(regime.sides[ABOVE].scale, baseline.least)
    below = max(regime.sides[BELOW].scale, baseline.least)
    distance, is_repeat = value - baseline.centre, value == predictor.previous
    scale, least = abs(distance / baseline.t) if baseline.t else 0.0, state_floor(predictor)
    states, habits = predictor.states, habit_memory(tick)
    is_main = learn_states(states, value, out.state, baseline.centre, scale, least, habits)
    if effect or states.established:
        explain_away(
            states, baseline.centre, baseline.centre - effect, baseline.factor * min(above, below)
        )
    own = weight * _responsibility(is_main or out.is_count, out.state)
    step = weight * gain(regime.count, memory)
    regime.repeats += step * (out.repeat_share - regime.repeats)
    regime.swing = max(regime.swing * (1.0 - 1.0 / memory), abs(effect))
    if not math.isnan(out.log_count):
        _fit_count(regime, out, value, weight)
    if not math.isnan(out.step.z):
        regime.step_share += step * (out.step_share - regime.step_share)
        if not (is_repeat or predictor.far_surprise) and out.state == MAIN:
            at, side = out.step, regime.step_sides[out.step.side]
            scale = at.factor * max(side.scale, at.least)
            is_main = learn_states(
                predictor.jumps, value - at.centre, out.jump, 0.0, scale, least, habits
            )
            share = weight * _responsibility(is_main, out.jump)
            learn_side(side, at.least, at.t, at.z, share, memory, 1.0)
    is_usual = out.state == MAIN and abs(baseline.z) < ORDINARY
    was_usual = not predictor.far_surprise
    if tick.is_believed:  # a late event says nothing of the present
        residual, scale = distance / baseline.factor, 0.5 * (above + below)
        predictor.effect, predictor.far_surprise = effect, 0.0 if is_usual else out.surprise
        if tick.pace:
            last = residual if out.state == MAIN else math.nan
            _fit_carry(predictor, last, scale, step * (tick.steps < 1.5))
        noise = (
            0.5 * (regime.step_sides[ABOVE].scale + regime.step_sides[BELOW].scale) + baseline.least
        )
        least_lag = min(scale, noise) / (WINSOR if season.is_growing else 1.0)
        # A noisy hour says less of the level.
        pull = baseline.factor * pull_on_median(residual, baseline.z, above, below)
        _fit_level(regime, tick, pull / max(baseline.factor, 1.0) ** 2, own, least_lag)
    if own and not is_repeat:  # repeats would shrink a scale to nothing
        _fit_sides(regime, out, value, own, memory)
        if is_usual and was_usual and abs(baseline.t) < FAR:
            regime.resolution = min(abs(value - predictor.previous), regime.resolution or math.inf)
    regime.count += weight
    _note_value(predictor, value)


@subkernel
def _note_value(predictor: Predictor, value: float) -> None:
    predictor.previous = value
    predictor.has_fractions |= value != np.floor(value)
    if value < 0.0:
        predictor.regimes[0].count_evidence = -SETTLED


@subkernel
def _responsibility(is_main: bool, state: int) -> float:
    return 1.0 if is_main else _CANDIDATE if state == MAIN else 0.0


@subkernel
def _fit_level(regime: Regime, tick: Tick, pull: float, weight: float, scale: float) -> None:
    """Smooth twice, as Brown (1963) does. A lag within the noise's `scale` is no trend."""
    step = weight * gain(regime.count, level_memory(tick))
    regime.level = level_at(regime, tick) - regime.trend + step * pull
    regime.time = tick.time
    if tick.pace:
        regime.lag += min(2.0 * step, 1.0) * (regime.trend + pull - regime.lag)
        regime.trend = regime.lag - scale * scale / regime.lag if abs(regime.lag) > scale else 0.0
        regime.slope = step * regime.trend / tick.pace


@subkernel
def _fit_sides(regime: Regime, out: Prediction, value: float, weight: float, memory: float) -> None:
    """Learn the value's side. Below the baseline, learn both ways and count which did better."""
    at, spare = out.baseline, out.former
    learn_side(regime.sides[at.side], at.least, at.t, at.z, weight, memory, stride(regime))
    if at.side != ABOVE and has_logs(regime, at):
        k = BELOW if at.side == IN_LOGS else IN_LOGS
        spare.centre, spare.factor, spare.least = at.centre, at.factor, at.least
        locate(regime.sides[k], spare, value, k)
        learn_side(regime.sides[k], at.least, spare.t, spare.z, weight, memory, stride(regime))
        gained = (spare.log_density - at.log_density) * (1.0 if k == IN_LOGS else -1.0)
        regime.logs_evidence += weight * (
            clip(gained, -SWITCH_NATS, SWITCH_NATS) - regime.logs_evidence / memory
        )


@subkernel
def _fit_carry(predictor: Predictor, residual: float, scale: float, step: float) -> None:
    """Regress the residual on the last one and on their average, by least squares."""
    regime, past = predictor.regimes[0], predictor.residuals
    moments, y, a, b = regime.moments, residual / scale, past[0] / scale, past[1] / scale
    if not math.isnan(y + a):
        step /= max(1.0, max(a * a, b * b, y * y) / WINSOR**2)
        for k, product in enumerate((a * a, a * b, b * b, a * y, b * y)):
            moments[k] += step * (product - moments[k])
        # The ridge is a prior of no persistence, which the data soon outweighs.
        ridge = moments[0] / (regime.count + 1.0) + 1e-12
        aa, ab, bb = moments[0] + ridge, moments[1], moments[2] + ridge
        determinant = aa * bb - ab * ab
        regime.carry[0] = (bb * moments[3] - ab * moments[4]) / determinant
        regime.carry[1] = (aa * moments[4] - ab * moments[3]) / determinant
    past[0] = residual
    if not math.isnan(residual):
        past[1] += _RECENT_GAIN * (clip(residual, -FAR * scale, FAR * scale) - past[1])


@subkernel
def _fit_count(regime: Regime, out: Prediction, value: float, weight: float) -> None:
    variance = out.mean * (1.0 + regime.dispersion * out.mean)
    limit = WINSOR * math.sqrt(variance) + 1.0
    error, step = clip(value - out.mean, -limit, limit), weight * gain(regime.count, RECORD_MEMORY)
    usual = max(regime.level + regime.bias, out.mean)
    # The mean of rare counts needs a memory that holds enough of them.
    memory, unforeseen = (
        SCALE_EVENTS + _ENOUGH_COUNTS / usual,
        value - out.baseline.centre - regime.bias,
    )
    regime.bias += weight * gain(regime.count, memory) * clip(unforeseen, -limit, limit)
    excess = min(error * error / variance, WINSOR**2) - 1.0
    regime.dispersion += min(step, 0.1) * excess * (regime.dispersion + 1.0 / usual)
    regime.dispersion = clip(regime.dispersion, _POISSON, _MOST_DISPERSION)
    gained = clip(out.log_count - out.log_amount, -2.0 * SWITCH_NATS, 2.0 * SWITCH_NATS)
    regime.count_evidence = clip(regime.count_evidence + weight * gained, -SETTLED, SETTLED)


@seldom
def seed(regime: Regime, values: Array[float], count: int, tick: Tick) -> None:
    """Start a regime from the densest cluster among `count` values, which this sorts."""
    for k in range(1, count):
        while k and values[k - 1] > values[k]:
            values[k - 1], values[k] = values[k], values[k - 1]
            k -= 1
    # The narrowest third lies in one cluster, if there are three or fewer.
    span, first, resolution, kinds = (count + 2) // 3, 0, math.inf, 1
    for k in range(count - 1):
        if values[k + 1] > values[k]:
            resolution, kinds = min(resolution, values[k + 1] - values[k]), kinds + 1
        if k + span < count and values[k + span] - values[k] < values[first + span] - values[first]:
            first = k
    # Two kinds of value may be a constant and a spike of any size.
    regime.resolution = resolution if kinds > 2 else 0.0
    last, centre, scale = first + span, 0.0, 0.0
    while True:
        centre, total = 0.5 * (values[(first + last) // 2] + values[(first + last + 1) // 2]), 0.0
        for k in range(first, last + 1):
            total += (values[k] - centre) ** 2
        scale = math.sqrt(total / (last - first))
        # The scale of a few close values is too small, and the reach allows for that.
        reach = FAR * max(scale, ROUNDING * regime.resolution) * (1.0 + WINSOR / (last - first))
        below = centre - values[first - 1] if first else math.inf
        above = values[last + 1] - centre if last + 1 < count else math.inf
        if first and below <= min(above, reach):
            first -= 1
        elif last + 1 < count and above <= reach:
            last += 1
        else:
            break
    regime.count, regime.time, regime.level, regime.slope = count, tick.time, centre, 0.0
    regime.repeats, regime.step_share, regime.swing = 1.0 - kinds / count, 0.5, 0.0
    regime.amplitude = 1.0
    if not regime.moments[0]:  # those of independent residuals, near enough
        regime.moments[0] = regime.moments[2] = 1.0
    regime.lag = regime.trend = regime.bias = regime.logs_evidence = regime.count_evidence = 0.0
    regime.dispersion = max((scale * scale - centre) / (centre * centre + 1.0), _POISSON)
    for k in range(len(regime.sides)):
        start_side(regime.sides[k], scale, _SEED_WORTH * count, caution(tick))
    for k in range(len(regime.step_sides)):
        start_side(regime.step_sides[k], scale, _SEED_WORTH * count, caution(tick))
