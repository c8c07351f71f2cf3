"""The distribution of past scores of any unit and shape, which turns the next into a p-value.

It is a survival curve through at most `KNOTS` observed values. They lie evenly in log rank, so
the tail is as sharp as the body, and ties are counted exactly.
"""

import math
from typing import Annotated

from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Struct

KNOTS = 48
_SPLIT = 0.55  # an interval is split once its span passes this
_MEMORY = 10_000.0
_TAIL_RANK = 4.0  # the tail is fitted below this many top values, which may be true anomalies
_TAIL_SHAPE = 0.1  # a little heavier than exponential, as the fitted scale is itself uncertain
_ENOUGH = 20.0


class Ranks(Struct):
    count: float
    size: int
    value: Annotated[Array[float], KNOTS + 1]
    at_least: Annotated[Array[float], KNOTS + 1]
    tied: Annotated[Array[float], KNOTS + 1]


@subkernel
def rank_surprise(ranks: Ranks, value: float) -> float:
    """Return -ln P(a past value is at least `value`), from a fitted tail beyond the top few."""
    total = ranks.at_least[0]
    if ranks.size == 0 or total < _ENOUGH:
        return 0.0
    rank = min(max(total / 100.0, 1.5), _TAIL_RANK)
    weight = _weight_from(ranks, _locate(ranks, value), value)
    if weight >= rank:
        return max(math.log((total + 0.5) / (weight + 0.5)), 0.0)
    start, nats = _value_at(ranks, rank), math.log((total + 0.5) / (rank + 0.5))
    inner = min(8.0 * rank, total / 2.0)
    scale = max(
        (start - _value_at(ranks, inner)) / math.log(inner / rank),
        (start - _value_at(ranks, 2.5 * rank)) / math.log(2.5),
        # Ties can make the fit zero; no tail is taken to be lighter than a Gaussian's.
        (start - _value_at(ranks, total / 2.0)) / (2.0 * nats - 2.0),
        1e-6 * (abs(start) + 1.0),
    )
    return nats + math.log1p(_TAIL_SHAPE * max(value - start, 0.0) / scale) / _TAIL_SHAPE


@subkernel
def learn_rank(ranks: Ranks, value: float, weight: float) -> None:
    ranks.count += weight
    keep = 1.0 - weight * max(1.0 / (ranks.count + 1.0), 1.0 / _MEMORY)
    at = _locate(ranks, value)
    if at < ranks.size and ranks.value[at] == value:
        ranks.tied[at] += weight / keep
        at += 1
    elif at == 0 or at == ranks.size or _span(ranks, at - 1, at) > _SPLIT:
        above = _weight_from(ranks, at, value)
        for k in range(ranks.size, at, -1):
            _move(ranks, k - 1, k)
        ranks.value[at], ranks.at_least[at], ranks.tied[at] = value, above, weight / keep
        ranks.size += 1
        at += 1
    for k in range(KNOTS + 1):
        ranks.at_least[k] = keep * ranks.at_least[k] + (weight if k < at else 0.0)
        ranks.tied[k] *= keep
    if ranks.size > KNOTS:
        _drop_knot(ranks)


@subkernel
def _locate(ranks: Ranks, value: float) -> int:
    """Return the first knot that is not below `value`."""
    at = 0
    while at < ranks.size and ranks.value[at] < value:
        at += 1
    return at


@subkernel
def _weight_from(ranks: Ranks, at: int, value: float) -> float:
    """Return the weight at or above `value`, whose place is `at`."""
    if at == ranks.size:
        return 0.0
    right: float = ranks.at_least[at]
    if at == 0 or ranks.value[at] == value:
        return right
    # Up to one unit of the left knot's own weight is spread out, so that rank falls strictly.
    left = max(ranks.at_least[at - 1] - max(ranks.tied[at - 1] - 1.0, 0.0), right)
    share = (value - ranks.value[at - 1]) / (ranks.value[at] - ranks.value[at - 1])
    return float(left + share * (right - left))


@subkernel
def _value_at(ranks: Ranks, weight: float) -> float:
    """Return the value that has `weight` at or above it."""
    at = ranks.size - 1
    while at > 0 and ranks.at_least[at] < weight:
        at -= 1
    value: float = ranks.value[at]
    left = ranks.at_least[at] - max(ranks.tied[at] - 1.0, 0.0)
    if at + 1 < ranks.size and left > weight:
        value += (left - weight) / (left - ranks.at_least[at + 1]) * (ranks.value[at + 1] - value)
    return value


@subkernel
def _drop_knot(ranks: Ranks) -> None:
    """Remove the knot that says least: a faded top one, or that with the closest neighbours."""
    dropped, closest = KNOTS, math.inf
    if ranks.at_least[KNOTS] > 0.25:
        for k in range(1, KNOTS):
            span = _span(ranks, k - 1, k + 1)
            if span < closest:
                dropped, closest = k, span
    for k in range(dropped, KNOTS):
        _move(ranks, k + 1, k)
    ranks.size = KNOTS


@subkernel
def _span(ranks: Ranks, left: int, right: int) -> float:
    """Return how far rank falls between two knots: relatively, and as a share of all events."""
    fall = ranks.at_least[left] - ranks.at_least[right]
    return float(fall / ranks.at_least[right] + 4.0 * fall / ranks.at_least[0])


@subkernel
def _move(ranks: Ranks, source: int, target: int) -> None:
    ranks.value[target] = ranks.value[source]
    ranks.at_least[target] = ranks.at_least[source]
    ranks.tied[target] = ranks.tied[source]
