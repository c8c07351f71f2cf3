"""What the context says of each number: a Bayesian linear regression, with a weak prior.

It is that of `bayes.LinearRegression`, and keeps the same Cholesky factor of the scatter of
(context, number). Both are first measured from their means at that hour on recent days, so that
neither a trend nor the day's cycle passes for the context's doing.
"""

import math
from typing import Annotated

import numpy as np

from streamgen.anomaly.engine.predictors.fields import RECORD_MEMORY
from streamgen.anomaly.engine.predictors.fit import habit_memory, level_memory
from streamgen.anomaly.engine.predictors.predict import SEEDS
from streamgen.core.durations import DAY, HOUR
from streamgen.core.kernels import Floats, Ints, seldom, subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.clock import Tick, events_in
from streamgen.robust.kernels.profiles import VISITS
from streamgen.robust.kernels.student import HUGE, WINSOR, clip
from streamgen.stats.kernels.linalg import forward_solve, rank_one_update

#: A number of the context is one input, and so is each recent value of a category.
INPUTS, _HOURS = 16, 24
#: The prior: an input has varied by at least this share of its largest departure.
_RIDGE = 0.1
#: The slopes are used once they explain so many times the noise, and two more for each input.
_SIGNIFICANT = 20.0
#: A context unlike any before may move a number by about this share of its level.
_PRIOR_EFFECT = 0.25
#: A value so many times further out than any before is a sensor's error, unless so many come.
_WILD, _LASTING = 20.0, 24.0


class Input(Struct):
    #: Its field's place, and a category's code or else NaN.
    place: int
    code: float
    last_value: float
    last_event: float
    #: Its mean over the level's memory, and its largest distance from an hour's mean.
    recent: float
    reach: float
    #: Its wild values in a row.
    wild: float
    hours: Annotated[Array[float], _HOURS]


class Inputs(Struct):
    count: int
    visits: Annotated[Array[float], _HOURS]
    each: Annotated[Array[Input], INPUTS]


class Regression(Struct):
    events: float
    #: The context's effect is this, plus the slopes times the inputs.
    offset: float
    slopes: Annotated[Array[float], INPUTS]
    visits: Annotated[Array[float], _HOURS]
    hours: Annotated[Array[float], _HOURS]


class Given(Struct):
    """One event's context."""

    hour: int
    #: It has a field or a value that is no input yet.
    is_new: bool
    #: A bit for each input whose value is wild, and is taken as missing.
    wild: int
    values: Annotated[Array[float], INPUTS]
    centred: Annotated[Array[float], INPUTS]


@seldom
def read_inputs(
    inputs: Inputs, given: Given, fields: Floats, roles: Ints, numbers: int, tick: Tick
) -> None:
    """Fill in `given` from the `fields` whose role is 1. A missing number keeps its last value."""
    given.hour = int(tick.local_time // HOUR) % _HOURS if abs(tick.local_time) < HUGE else 0
    given.wild = 0
    for k in range(_count(inputs)):
        own = inputs.each[k]
        value = fields[own.place] if 0 <= own.place < len(fields) and roles[own.place] else math.nan
        if not math.isnan(own.code):
            value = 1.0 * (value == own.code)
        mean = own.hours[given.hour] if inputs.visits[given.hour] else own.recent
        if abs(value - mean) > _WILD * own.reach > 0.0 and own.wild < _LASTING:
            given.wild, value = given.wild | 1 << k, math.nan
        given.values[k] = clip(value, -HUGE, HUGE) if math.isfinite(value) else own.last_value
        given.centred[k] = given.values[k] - mean
    given.is_new = _first_new(inputs, fields, roles, numbers) >= 0


@subkernel
def _count(inputs: Inputs) -> int:
    return min(max(inputs.count, 0), INPUTS)


@seldom
def _first_new(inputs: Inputs, fields: Floats, roles: Ints, numbers: int) -> int:
    for place in range(len(fields)):
        is_new = roles[place] != 0 and math.isfinite(fields[place])
        for k in range(_count(inputs) if is_new else 0):
            own = inputs.each[k]
            is_new &= own.place != place or (place >= numbers and own.code != fields[place])
        if is_new:
            return place
    return -1


@subkernel
def effect_of(regression: Regression, inputs: Inputs, given: Given) -> float:
    effect = regression.offset
    for k in range(_count(inputs)):
        effect += regression.slopes[k] * given.values[k]
    return effect


@subkernel
def last_effect(regression: Regression, inputs: Inputs) -> float:
    effect = regression.offset
    for k in range(_count(inputs)):
        effect += regression.slopes[k] * inputs.each[k].last_value
    return effect


@seldom
def widening(factor: Floats, inputs: Inputs, given: Given, scratch: Floats, size: float) -> float:
    """Return how much the slopes' doubt widens the noise, if the level is `size` times that."""
    most = WINSOR**2 + (_PRIOR_EFFECT * size) ** 2
    leverage = most if given.is_new or given.wild else _leverage(factor, inputs, given, scratch)
    return math.sqrt(1.0 + (leverage if leverage < most else most))


@seldom
def _leverage(factor: Floats, inputs: Inputs, given: Given, scratch: Floats) -> float:
    """Leave the whitened inputs in `scratch`, and return their squared length."""
    count = _count(inputs)
    for k in range(count):
        scratch[k] = given.centred[k]
    return forward_solve(factor, scratch[:count])


@seldom
def admit_inputs(
    inputs: Inputs,
    regressions: Array[Regression],
    factors: Floats,
    fields: Floats,
    roles: Ints,
    numbers: int,
    scratch: Floats,
) -> None:
    """Give a place to each new input. With no room, it takes that of the longest unseen."""
    for _ in range(INPUTS):
        place, count = _first_new(inputs, fields, roles, numbers), _count(inputs)
        if place < 0:
            return
        k = count if count < INPUTS else 0
        for other in range(count if count == INPUTS else 0):
            k = other if inputs.each[other].last_event < inputs.each[k].last_event else k
        for j in range(len(regressions)):
            _clear_input(factors[j], k, count, scratch)
            regressions[j].offset += regressions[j].slopes[k] * inputs.each[k].last_value
            regressions[j].slopes[k] = 0.0
        own, inputs.count = inputs.each[k], min(count + 1, INPUTS)
        own.place, own.code = place, math.nan if place < numbers else fields[place]
        own.recent = own.last_value = clip(fields[place], -HUGE, HUGE) if place < numbers else 0.0
        own.last_event = math.inf
        _start_input(own, own.recent)


@subkernel
def _start_input(own: Input, value: float) -> None:
    own.recent, own.reach, own.wild = value, 0.0, 0.0
    for hour in range(_HOURS):
        own.hours[hour] = value


@subkernel
def _clear_input(factor: Floats, k: int, count: int, scratch: Floats) -> None:
    """Make input k one that has never varied. The number's own row comes after the inputs'."""
    last = max(count, k + 1)
    for i in range(last + 1):
        if k == count:
            factor[last, i] = factor[k, min(i, k)] * (i != k)
        scratch[i] = factor[i, k] * (i > k and k < count)
    for i in range(last + 1):
        factor[i, k] = factor[k, i] = 0.0
    for i in range(last + 1):
        factor[i, i] = max(factor[i, i], 1.0 / HUGE)
    rank_one_update(factor, 1.0, scratch[: last + 1])


@seldom
def learn_number(
    regression: Regression,
    factor: Floats,
    inputs: Inputs,
    given: Given,
    value: float,
    scale: float,
    tick: Tick,
    scratch: Floats,
) -> None:
    """Learn a number, whose noise has at least this `scale`."""
    count, hour = _count(inputs), given.hour
    for k in range(count + 1):
        factor[k, k] = max(factor[k, k], 1.0 / HUGE)
    if regression.visits[hour] and inputs.visits[hour] and count:
        centred, fitted = value - regression.hours[hour], 0.0
        leverage = _leverage(factor, inputs, given, scratch)
        for k in range(count):
            fitted += factor[count, k] * scratch[k]
        if regression.events > count + VISITS:  # an incident teaches little
            noise = max(factor[count, count] / math.sqrt(regression.events), scale)
            reach = WINSOR * noise * math.sqrt(1.0 + leverage)
            centred = clip(centred, fitted - reach, fitted + reach)
        for k in range(count):
            scratch[k], reach = given.centred[k], max(inputs.each[k].reach, abs(given.centred[k]))
            factor[k, k] = max(factor[k, k], _RIDGE * reach)
        scratch[count], keep = centred, 1.0 - 1.0 / habit_memory(tick)
        rank_one_update(factor, keep, scratch[: count + 1])
        regression.events = keep * regression.events + 1.0
        _solve(regression, factor, inputs, scratch)
    regression.visits[hour] = min(regression.visits[hour] + 1.0, _hour_memory(tick))
    regression.hours[hour] += (value - regression.hours[hour]) / regression.visits[hour]


@subkernel
def _solve(regression: Regression, factor: Floats, inputs: Inputs, slopes: Floats) -> None:
    """Renew the slopes. The effect stays as it was at the recent context, where the level is."""
    count, explained = _count(inputs), 0.0
    for k in range(count - 1, -1, -1):
        rest = factor[count, k]
        explained += rest * rest
        for i in range(k + 1, count):
            rest -= factor[i, k] * slopes[i]
        slopes[k] = rest / factor[k, k]
    spare = regression.events - count - VISITS
    is_used = explained * spare > (_SIGNIFICANT + 2.0 * count) * factor[count, count] ** 2
    for k in range(count):
        slope = slopes[k] if is_used else 0.0
        regression.offset -= (slope - regression.slopes[k]) * inputs.each[k].recent
        regression.slopes[k] = slope


@seldom
def learn_inputs(inputs: Inputs, given: Given, events: float, tick: Tick) -> None:
    hour = given.hour
    inputs.visits[hour] = min(inputs.visits[hour] + 1.0, _hour_memory(tick))
    for k in range(_count(inputs)):
        own, value = inputs.each[k], given.values[k]
        own.wild = (own.wild + 1.0) * (given.wild >> k & 1)
        own.reach = max(own.reach, abs(given.centred[k]))
        if events < SEEDS and 0.0 < _WILD**2 * abs(value - own.last_value) < own.reach:
            _start_input(own, value)  # one of the very first values was wild
        own.last_value = value
        own.hours[hour] += (value - own.hours[hour]) / inputs.visits[hour]
        own.recent += (value - own.recent) / min(events, level_memory(tick))
        if value or np.isnan(own.code):
            own.last_event = events


@subkernel
def _hour_memory(tick: Tick) -> float:
    return events_in(VISITS * DAY / _HOURS, VISITS, tick) if tick.pace else RECORD_MEMORY
