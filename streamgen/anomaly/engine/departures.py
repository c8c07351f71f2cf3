"""How large a field's departure is in plain terms, and whether it is an outage.

The predictive distribution ignores outliers, so it says how rare a value is. These measures count
them, so they say how a value stands beside all that the field has lately done.
"""

import math
from typing import Annotated

import numpy as np

from streamgen.anomaly.engine.predictors.fields import RECORD_MEMORY, Field, Signal, unit_of
from streamgen.anomaly.engine.predictors.fit import SCALE_EVENTS
from streamgen.anomaly.engine.predictors.predict import SEEDS, Prediction, Regime
from streamgen.anomaly.engine.trends import long_span, short_span
from streamgen.core.durations import DAY, MINUTE
from streamgen.core.kernels import seldom, shared, subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.clock import Tick, events_in
from streamgen.robust.kernels.profiles import ORDINARY
from streamgen.robust.kernels.student import ABOVE, BELOW, clip

#: "Lately" is so long: it holds each day of the week twice.
LATELY = 14.0 * DAY
#: No departure counts for more plain scales than this, or one wild value would hide all others.
FARTHEST = 100.0
#: A change of less than this share of a field's level is a trifle, and counts in proportion.
TRIFLE = 0.01
#: An outage is a fall to at most this share of what was expected.
NEAR_NOTHING = 0.05
#: What lasts so many events is no blip.
LASTING_EVENTS = 3.0
#: Gaussian noise has a plain scale near its robust one. A spiky field's is this many times that.
_SPIKY = 1.5
#: Chance can add so much to that ratio, over the root of the number of events.
_CHANCE = 3.0
#: A level and its noise that both shrink so many times are in a new unit.
_MAGNITUDE = 10.0
#: What fills this share of the time is a habit.
HABITUAL = 0.2
SHORT, LONG = range(2)


class Plain(Struct):
    """A field's recent signals and residuals, outliers included."""

    count: float
    has_negatives: bool
    #: The short and the long average of each.
    signals: Annotated[Array[float], 2]
    residuals: Annotated[Array[float], 2]
    #: The last jump: a residual, less their short average before it.
    jump: float
    jump_square: float
    # Of the signal: its mean, its variance, and its smallest change.
    mean: float
    variance: float
    grain: float
    #: How far out a wild value counts, if such values keep coming; and whether the last was one.
    reach: float
    is_wild: bool
    #: The events in a row that were near nothing, and the share of all that have been.
    fall: float
    fallen: float


class Departure(Struct):
    """One value, measured by `Plain`."""

    residual: float
    #: In plain standard deviations: the jump, and the smaller of two in a row in one direction.
    jump: float
    lasting_jump: float
    is_low: bool
    fall: float
    is_outage: bool


@subkernel
def lately(tick: Tick) -> float:
    return events_in(LATELY, SCALE_EVENTS, tick) if tick.pace else RECORD_MEMORY


@subkernel
def measure(
    plain: Plain, out: Departure, field: Field, signal: Signal, at: Prediction, threshold: float
) -> None:
    """Fill in `out` for a signal. `threshold` is the default one."""
    baseline, size = at.former if at.is_former else at.baseline, signal.size
    out.residual = size - baseline.centre
    out.is_low = abs(size + signal.shift) < NEAR_NOTHING * (baseline.centre + signal.shift)
    is_down = bool(out.is_low) and baseline.z < -ORDINARY
    if is_down and not plain.fall:  # it must have been there, and not only expected
        is_down = plain.signals[SHORT] > 0.5 * baseline.centre
    out.fall, out.is_outage = (plain.fall + 1.0) * is_down, False
    if out.fall >= LASTING_EVENTS:  # which chance can explain, if single values are often so low
        out.is_outage = plain.fallen < HABITUAL and plain.fallen**out.fall < threshold
    jump, out.jump, out.lasting_jump = _jump(plain, out.residual), 0.0, 0.0
    if plain.count and jump * jump > plain.jump_square:
        scale = math.sqrt(plain.jump_square) + _floor(plain, field, size)
        out.jump = min(abs(jump) / scale, FARTHEST)
        out.lasting_jump = min(out.jump, abs(plain.jump) / scale) * (jump * plain.jump > 0.0)


@subkernel
def in_range(plain: Plain, field: Field, size: float, residual: float) -> float:
    """Return a residual in plain standard deviations of the signal itself, cycles and all."""
    return abs(residual) / (math.sqrt(plain.variance) + _floor(plain, field, size))


@subkernel
def _jump(plain: Plain, residual: float) -> float:
    """A return to what was expected is no jump."""
    return clip(residual - plain.residuals[SHORT], -abs(residual), abs(residual))


@subkernel
def _floor(plain: Plain, field: Field, size: float) -> float:
    """A field that seldom changes still has a scale, from its range and its smallest change."""
    grain = min(plain.grain or math.inf, abs(size - field.last_signal) or math.inf)
    return math.sqrt(plain.variance) / FARTHEST + (0.1 * grain if grain < math.inf else 1e-300)


@subkernel
def is_blip(plain: Plain, regime: Regime, events: float, tick: Tick) -> bool:
    """Say whether a constant or spiky field has departed for mere seconds so far, as those do."""
    is_brief = events < LASTING_EVENTS and 0.0 < events * tick.pace < 0.9 * MINUTE
    return is_brief and is_spiky(plain, regime, math.inf)


@subkernel
def is_spiky(plain: Plain, regime: Regime, events: float) -> bool:
    """Say whether so many events show that a field has spikes. A constant field counts too."""
    noise = min(regime.sides[ABOVE].scale, regime.sides[BELOW].scale)
    return plain.jump_square >= ((_SPIKY + _CHANCE / math.sqrt(events)) * noise) ** 2


@shared
def gravity(distance: float, value: float, expected: float) -> float:
    """Return 1, or less if a `distance` from `expected` is a trifle."""
    level = max(abs(value), abs(expected))
    for whole in (1.0, 100.0):  # a share that is nearly whole is measured by what it lacks
        if 0.9 * whole < min(value, expected) and level <= whole:
            level = whole - min(value, expected)
    return distance / (TRIFLE * level) if distance < TRIFLE * level else 1.0


@subkernel
def gravity_of(plain: Plain, out: Departure, field: Field, signal: Signal, other: float) -> float:
    """`gravity`, for a field that the other fields expected at `other`, or else NaN."""
    distance = max(abs(out.residual), abs(plain.residuals[SHORT]))
    distance = max(distance, abs(signal.size - other)) if other == other else distance
    own = gravity(distance, signal.size, signal.size - out.residual)
    is_counter = field.is_total or (field.rises > LASTING_EVENTS and not field.falls)
    if is_counter and field.last_value == np.floor(field.last_value):
        own = min(own, TRIFLE * distance * signal.unit)  # an idle counter's few counts
    return own


@subkernel
def learn_plain(
    plain: Plain, out: Departure, field: Field, regime: Regime, size: float, tick: Tick
) -> None:
    if not plain.count:
        _start(plain, field, regime, size - out.residual)
    plain.grain = min(plain.grain or math.inf, abs(size - field.last_signal) or math.inf)
    plain.grain = plain.grain if plain.grain < math.inf else 0.0
    plain.jump, step = _jump(plain, out.residual), 1.0 / min(plain.count, lately(tick))
    reach = max(_MAGNITUDE * unit_of(field), plain.reach)
    residual = clip(out.residual, -reach, reach)
    was_wild, plain.is_wild = plain.is_wild, residual != out.residual
    plain.reach = FARTHEST * reach if was_wild and not plain.is_wild else (1 - step) * plain.reach
    size += residual - out.residual
    plain.jump_square += step * ((residual - plain.residuals[SHORT]) ** 2 - plain.jump_square)
    plain.variance += step * ((size - plain.mean) ** 2 - plain.variance)
    plain.mean += step * (size - plain.mean)
    for k, span in enumerate((short_span(tick, field.count), long_span(tick, field.count))):
        plain.signals[k] += (size - plain.signals[k]) / span
        plain.residuals[k] += (residual - plain.residuals[k]) / span
    plain.fall, plain.count = out.fall, plain.count + 1.0
    plain.fallen += step * (out.is_low - plain.fallen)


@seldom
def _start(plain: Plain, field: Field, regime: Regime, level: float) -> None:
    """Take the robust scales for the plain ones, as if from a few values."""
    noise = max(regime.step_sides[ABOVE].scale, regime.step_sides[BELOW].scale)
    plain.count, plain.reach, plain.is_wild = SEEDS / 2.0, 0.0, False
    plain.variance, plain.jump_square = unit_of(field) ** 2, noise * noise
    _stand_at(plain, level)


@subkernel
def _stand_at(plain: Plain, level: float) -> None:
    plain.mean, plain.jump = level, 0.0
    for k in range(2):
        plain.signals[k], plain.residuals[k] = level, 0.0


@subkernel
def sizes_of(regime: Regime) -> tuple[float, float]:
    """Return a regime's level and its noise."""
    return abs(regime.level), regime.sides[ABOVE].scale + regime.sides[BELOW].scale


@seldom
def follow_regime(plain: Plain, regime: Regime, before: tuple[float, float]) -> None:
    """Go on from a new level. In a far larger unit, the past would hide every jump."""
    level, noise = sizes_of(regime)
    if noise and _MAGNITUDE * level < before[0] and _MAGNITUDE * noise < before[1]:
        plain.count = plain.grain = 0.0
    _stand_at(plain, regime.level)
