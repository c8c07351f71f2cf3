"""A Student-t with a scale and a tail of its own on each side of its median, learned online.

One value moves it by a bounded amount, however far out it lies. Distances become normal scores by
Wallace's (1959) approximation, z² = (n - ½) ln(1 + t² / n), for n degrees of freedom.
"""

import math
from typing import Annotated

from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Single, Struct
from streamgen.stats.kernels.logs import LOG_2PI

ABOVE, BELOW = 0, 1
#: Sizes stop here, so that their squares and products stay finite.
HUGE = 1e100
#: No normal score teaches more than this one does: 1 in 16,000 is as large.
WINSOR = 4.0
#: Turns a Gaussian's median absolute deviation into its standard deviation.
MAD_TO_SIGMA = 1.4826
#: The same for its mean absolute deviation.
MEAN_TO_SIGMA = math.sqrt(math.pi / 2.0)
#: A young estimate weighs its values by this power of their age, and so forgets a poor start.
YOUTH = 3.0
# Shape is 1 / n. A tail up to the prior's is believed on little evidence. A heavier one needs
# caution, or a few faults would teach it and hide the next. The heaviest still has a variance.
_LIGHTEST, PRIOR_SHAPE, _HEAVIEST = 1e-6, 0.08, 0.3
_LIGHT_WEIGHT = 300.0
_SHAPE_WINSOR = 3.5
_UNUSUAL = 2.5  # a normal score that 1 value in 80 exceeds
_LEAST_MEMORY = 50.0  # independent values, which give a scale to within 10%
# For a standard normal z: the mean of max(z² - 4, 0), and its slope in the shape.
_EXCESS, _EXCESS_SLOPE = 0.0795, 0.43
# Of an average: the residuals that it takes to look like noise, and to have a past of its own.
_FEW, _YOUNG = 32.0, 640.0
# Its scale, over that of an average of noise: a young one is a tenth off, and seldom a quarter.
_LEAST, _CALM = 1.1, 1.25
_CENTRAL = 6.0  # the normal score beyond which the central limit theorem says nothing


class Side(Struct):
    """Half of a Student-t."""

    scale: float
    #: The square that the scale is heading for.
    target: float
    shape: float
    count: float
    #: One over the number of independent values seen.
    doubt: float
    #: How many values in a row have lain far out.
    run: float
    #: How many times as much evidence a heavy tail needs.
    caution: float


class Student(Struct):
    centre: float
    sides: Annotated[Array[Side], 2]


class CompactSide(Side):
    """For a model that has dozens of them, and whose memory is limited."""

    shape: Single
    count: Single
    doubt: Single
    run: Single
    caution: Single


class CompactStudent(Student):
    sides: Annotated[Array[CompactSide], 2]  # type: ignore[assignment]


@subkernel
def whole(small: int) -> int:
    """Widen a 32-bit member, so that a kernel that takes it is compiled for one type only."""
    return small + 0


@subkernel
def double(single: float) -> float:
    return single + 0.0


@subkernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@subkernel
def gain(count: float, memory: float) -> float:
    """Return the weight of the newest of `count` values in an average over `memory` of them."""
    return YOUTH / min(count + YOUTH, YOUTH * memory)


@subkernel
def surprise_of(z: float) -> float:
    """Return -ln P(|Z| > |z|) for a standard normal Z, to within 1%."""
    size = abs(z)
    return 0.5 * z * z + size / (math.sqrt(math.pi / 2.0) + 0.3 * size)


@subkernel
def chi_score(squares: float, count: float) -> float:
    """Return the normal score of a sum of `count` squared ones (Wilson and Hilferty, 1931)."""
    variance = 2.0 / (9.0 * count)
    return (math.pow(squares / count, 1 / 3) - 1.0 + variance) / math.sqrt(variance)


@subkernel
def start_side(side: Side, scale: float, count: float, caution: float) -> None:
    """Take a scale that is worth `count` values. A tail that has been learned is kept."""
    if not side.doubt:
        side.shape = PRIOR_SHAPE
    side.target, side.caution = scale * scale, caution
    side.scale, side.count, side.doubt = scale, count, 1.0 / (count + 1.0)


@subkernel
def heaviness(side: Side) -> float:
    """Return 1 / n. Both the centre and the scale are in doubt, and each thickens the tail."""
    return clip(side.shape + 2.0 * side.doubt, _LIGHTEST, 0.5)


@subkernel
def normal_score(side: Side, t: float) -> float:
    """Return the normal score of a value that lies `t` scales from the centre."""
    shape, size = heaviness(side), min(abs(t), HUGE)
    x = size * size * shape
    if not x < 0.5:
        return math.copysign(math.sqrt((1.0 / shape - 0.5) * math.log(1.0 + x)), t)
    # Most values are spared a call: ln(1 + x) = 2 artanh(x / (2 + x)), to nine digits.
    inverse = 1.0 / (2.0 + x)
    u = (x * inverse) ** 2
    series = 1.0 + u * (1 / 3) + u * u * (1 / 5 + u * (1 / 7) + u * u * (1 / 9 + u * (1 / 11)))
    return t * math.sqrt((2.0 - shape) * inverse * series)


@subkernel
def quantile(side: Side, z: float) -> float:
    """Return how many scales out the normal score `z` lies."""
    shape = heaviness(side)
    return math.sqrt((math.exp(z * z * shape / (1.0 - 0.5 * shape)) - 1.0) / shape)


@subkernel
def log_height(side: Side, z: float) -> float:
    """Return the log density at the normal score `z`, for a scale of 1."""
    shape = heaviness(side)
    peak = -0.5 * LOG_2PI - shape * (0.25 - shape * shape * (1.0 / 24.0))  # Stirling's series
    return peak - z * z * (1.0 + shape) / (2.0 - shape)


@subkernel
def learn_side(
    side: Side, least: float, t: float, z: float, weight: float, memory: float, stride: float
) -> None:
    """Take a step of online EM for the scale, and one of Newton's method for the shape.

    `t` and `z` were measured with a scale of at least `least`. `stride` values count as one.
    """
    memory = max(memory, _LEAST_MEMORY * stride)
    # A long excursion is one piece of evidence, and must not explain itself away.
    side.run = side.run + 1.0 if abs(z) > _UNUSUAL else 0.0
    if side.run > 1.0:
        weight /= max(side.run / max(stride / WINSOR, 1.0), 1.0)
    side.count += weight
    shape, square, scale = heaviness(side), min(t * t, HUGE), max(side.scale, least)
    pull = min((1.0 + shape) * square / (1.0 + shape * square), WINSOR**2)
    step = min(weight * gain(side.count, 0.5 * memory), 0.75)
    side.target += step * (pull * scale * scale - side.target)
    # For the same reason a known scale falls at once, but rises only by a second average.
    target = math.sqrt(side.target)
    side.scale = min(
        target, scale + min(step + (_LEAST_MEMORY / side.count) ** 2, 1.0) * (target - scale)
    )
    excess = max(min(z * z, _SHAPE_WINSOR**2) - 4.0, 0.0) - _EXCESS
    is_free = side.shape < PRIOR_SHAPE or (excess < 0.0 and math.isinf(side.caution))
    prior = _LIGHT_WEIGHT if is_free else _LIGHT_WEIGHT * side.caution
    step = weight / (_EXCESS_SLOPE * (min(side.count, WINSOR * memory) + prior * stride))
    side.shape = clip(side.shape + step * excess, 0.0, _HEAVIEST)
    # n = 1 / doubt - 1 fades by weight / memory and gains weight / stride, in one division.
    kept, unit = (1.0 - side.doubt) * (memory - weight) * stride, side.doubt * memory
    side.doubt = unit * stride / (unit * (stride + weight) + kept)


@subkernel
def start_student(student: Student, centre: float, scale: float, caution: float) -> None:
    student.centre = centre
    for k in range(2):
        start_side(student.sides[k], scale, 1.0, caution)


@subkernel
def trust(student: Student, count: float) -> None:
    """Take the tails to be Gaussian, as surely as `count` independent values would show."""
    for k in range(2):
        student.sides[k].shape, student.sides[k].doubt = 0.0, 1.0 / (count + 1.0)


@subkernel
def score(student: Student, value: float, least: float) -> float:
    """Return the normal score of `value`, with a scale of at least `least`."""
    side = student.sides[int(value < student.centre)]
    return normal_score(side, (value - student.centre) / max(side.scale, least))


@subkernel
def score_as_noise(average: Student, value: float, count: float) -> float:
    """Return the normal score of a standardised average of `count` white residuals, or else 0.

    A young one's own past holds few independent values. But if it has been as calm as an average
    of noise, the central limit theorem gives its shape, and only the residuals' scale is in doubt.
    """
    scale, freedom = _as_noise(average, count)
    t = (value - average.centre) / scale
    z = math.sqrt((freedom - 0.5) * math.log(1.0 + t * t / freedom)) if freedom else 0.0
    return min(z, _CENTRAL)


@subkernel
def reaches(student: Student, least: float, z: float, count: float) -> tuple[float, float]:
    """Return how far below and above the centre `score`, or `score_as_noise`, first comes to z."""
    above, below, most = student.sides[ABOVE], student.sides[BELOW], math.inf
    scale, freedom = _as_noise(student, count)
    if freedom:
        most = scale * math.sqrt(freedom * math.expm1(z * z / (freedom - 0.5)))
    low = max(below.scale, least) * quantile(below, z)
    return min(low, most), min(max(above.scale, least) * quantile(above, z), most)


@subkernel
def _as_noise(average: Student, count: float) -> tuple[float, float]:
    """Return its scale, and as `heaviness` would for one side its degrees of freedom, or 0."""
    scale = max(average.sides[ABOVE].scale, average.sides[BELOW].scale, _LEAST)
    return scale, 0.25 * count * (_FEW < count < _YOUNG and scale < _CALM)


@subkernel
def learn(
    student: Student,
    value: float,
    z: float,
    least: float,
    weight: float,
    memory: float,
    stride: float,
) -> None:
    """Learn `value`, whose `score` is `z`."""
    above, below = student.sides[ABOVE], student.sides[BELOW]
    side = below if value < student.centre else above
    t = (value - student.centre) / max(side.scale, least)
    step = min(weight * gain(above.count + below.count, memory), 1.0)
    student.centre += step * pull_on_median(
        value - student.centre, z, max(above.scale, least), max(below.scale, least)
    )
    learn_side(side, least, t, z, weight, memory, stride)


@subkernel
def pull_on_median(distance: float, z: float, above: float, below: float) -> float:
    """Return how far a value with this `distance` and normal score pulls the median."""
    return math.copysign(min(min(abs(z), WINSOR) * 0.5 * (above + below), 2.0 * abs(distance)), z)
