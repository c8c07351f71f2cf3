"""How far each member usually lies from its group's median: by a difference, and by a ratio.

A moment's median is known only when the moment is over, so a value is compared with it at the
member's next event. Noise may grow with the level or not, so until one view has clearly predicted
better, a value is far only if it is so in both.
"""

import math
from typing import Any

from streamgen.core.kernels import Floats, Ints, lean_kernel, shared
from streamgen.robust.kernels.student import WINSOR

# A field's statistics: a mean and a variance in each view, the nats by which the ratio has
# predicted better, and the last value with its turn.
COUNT, DIFFERENCE, _, RATIO, _, EVIDENCE, STREAK, LAST, TURN, WIDTH = range(10)
#: Until it has so many offsets, a member is compared with the spread of the moment itself.
LEAST_COUNT = 8.0
_MEMORY = 200.0  # moments
_CLEAR = 20.0  # nats
#: A value of nothing counts as this share of the median.
_LEAST_RATIO = 1e-3
#: No offset is surer than this share of the median.
_FINEST = 1e-3


@shared
def offset_in(view: int, value: float, median: float) -> float:
    if view == DIFFERENCE:
        return value - median
    return (
        math.log(max(value / median, _LEAST_RATIO)) if median > 0.0 and value >= 0.0 else math.nan
    )


@shared
def scale_in(own: Any, view: int, median: float) -> float:
    least = _FINEST * abs(median) if view == DIFFERENCE else _FINEST
    return float(max(math.sqrt(own[view + 1]) * (1.0 + WINSOR / own[COUNT]), least, 1e-300))


@shared
def standardised(own: Any, value: float, median: float, spread: float) -> float:
    """Return how many standard deviations a value is off, in the view that speaks."""
    if own[COUNT] < LEAST_COUNT:
        return (value - median) / max(spread, _FINEST * abs(median), 1e-300)
    plain, ratio = _z_in(own, DIFFERENCE, value, median), _z_in(own, RATIO, value, median)
    is_better = own[EVIDENCE] > _CLEAR or (own[EVIDENCE] > -_CLEAR and abs(ratio) < abs(plain))
    return ratio if is_better and not math.isnan(ratio) else plain


@shared
def is_in_use(own: Any, view: int) -> bool:
    return bool(own[EVIDENCE] > -_CLEAR if view == RATIO else own[EVIDENCE] <= _CLEAR)


@shared
def _z_in(own: Any, view: int, value: float, median: float) -> float:
    return float((offset_in(view, value, median) - own[view]) / scale_in(own, view, median))


@lean_kernel
def look_back(
    offsets: Floats,
    rows: Ints,
    values: Floats,
    moments: Floats,
    turn: int,
    patience: float,
    out: Floats,
) -> None:
    """Learn the member's values in the last moments, and keep `values` in their place.

    out[j] gets the standardised offset and the value, or NaN if it had none in that moment.
    After `patience` outliers in a row on one side, its offsets start again.
    """
    for j in range(len(rows)):
        out[j, 0] = out[j, 1] = math.nan
        if rows[j] < 0 or math.isnan(moments[j, 0]):
            continue
        own, (median, spread, first, end) = offsets[rows[j]], moments[j]
        if first <= own[TURN] < end:
            value = out[j, 1] = own[LAST]
            z = out[j, 0] = standardised(own, value, median, spread)
            side = math.copysign(1.0, z) if abs(z) > WINSOR and own[COUNT] >= LEAST_COUNT else 0.0
            if not (own[STREAK] * side > 0.0 or value == median == 0.0):
                _learn(own, value, median)
            own[STREAK] = own[STREAK] * (own[STREAK] * side > 0.0) + side
            if abs(own[STREAK]) >= patience:
                own[COUNT] = own[STREAK] = 0.0
        own[LAST], own[TURN] = values[j], turn


@shared
def _learn(own: Any, value: float, median: float) -> None:
    count = min(own[COUNT] + 1.0, _MEMORY)
    if own[COUNT] >= LEAST_COUNT and value > 0.0 and median > 0.0:
        plain, ratio = _z_in(own, DIFFERENCE, value, median), _z_in(own, RATIO, value, median)
        narrower = scale_in(own, DIFFERENCE, median) / (value * scale_in(own, RATIO, median))
        gained = math.log(narrower) + 0.5 * (plain * plain - ratio * ratio)
        own[EVIDENCE] += min(max(gained, -WINSOR), WINSOR) - own[EVIDENCE] / _MEMORY
    for view in (DIFFERENCE, RATIO):
        gap = offset_in(view, value, median) - own[view]
        if own[COUNT] >= LEAST_COUNT:
            limit = WINSOR * scale_in(own, view, median)
            gap = math.copysign(limit, gap) if abs(gap) > limit else gap
        if not math.isnan(gap):
            own[view] += gap / count
            own[view + 1] += (gap * gap * (1.0 - 1.0 / count) - own[view + 1]) / count
    own[COUNT] = count
