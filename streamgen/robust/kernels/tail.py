"""The survival curve of a model's own surprises, which corrects them into true p-values.

It is a life table. The chance of passing each band of surprise has a beta posterior, whose prior
is that the model is right from there on. So counts decide where there are many, the model decides
where there are none, and an outlier counts once however far out it lies.
"""

import math
from typing import Annotated

from streamgen.core.kernels import seldom, subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.student import clip

# Bands are equally wide in normal scores, √(2 surprise), and end at 8.
BANDS = 40
_WIDTH = 0.2
#: It takes this many values in a band to outweigh the model there. A few incidents cannot.
_PRIOR_WEIGHT = 150.0
# Beyond the counts, this share of the correction so far is given back for each nat.
_CATCH_UP = 0.5
_MEMORY = 500_000.0  # values: enough for dozens beyond one in 10,000


class Tail(Struct):
    total: float
    #: The total when `surprises` was last worked out.
    fitted: float
    #: The slope of the curve at its end.
    hazard: float
    counts: Annotated[Array[float], BANDS + 1]
    #: -ln P(a value reaches this band).
    surprises: Annotated[Array[float], BANDS + 1]


@subkernel
def calibrated(tail: Tail, surprise: float) -> float:
    """Return -ln P(a value like the past ones is at least `surprise`, in nats)."""
    if not tail.total:
        return surprise
    band = _band(surprise)
    beyond = surprise - _edge(band)
    if band == BANDS:
        return tail.surprises[band] + tail.hazard * beyond
    rise = tail.surprises[band + 1] - tail.surprises[band]
    return tail.surprises[band] + rise * beyond / (_edge(band + 1) - _edge(band))


@subkernel
def learn_tail(tail: Tail, surprise: float, weight: float) -> None:
    tail.counts[_band(surprise)] += weight
    tail.total += weight
    if tail.total - tail.fitted >= min(tail.fitted / 16.0, _PRIOR_WEIGHT):
        _refit(tail)


@seldom
def _refit(tail: Tail) -> None:
    # The model was worse when it was young, so those values fade sooner.
    keep = min(_MEMORY / tail.total, math.sqrt((tail.fitted or tail.total) / tail.total))
    tail.total *= keep
    reaching, hazard = tail.total, 1.0
    for band in range(BANDS):
        tail.counts[band] *= keep
        width, passing = _edge(band + 1) - _edge(band), max(reaching - tail.counts[band], 0.0)
        # The first nat of a correction is for taking the strongest of several tests, and stays.
        behind = _edge(band) - tail.surprises[band] - 1.0
        prior = _PRIOR_WEIGHT * math.exp(-max(hazard, 1.0 + _CATCH_UP * behind) * width)
        rise = math.log((reaching + _PRIOR_WEIGHT) / (passing + prior))
        tail.surprises[band + 1] = tail.surprises[band] + rise
        # Where many values show that the model's tail is too heavy, it is likely to stay so.
        trust = reaching / (reaching + _PRIOR_WEIGHT)
        hazard, reaching = clip(hazard + trust * (rise / width - hazard), 1.0, 2.0), passing
    tail.counts[BANDS] *= keep
    tail.fitted, tail.hazard = tail.total, hazard


@subkernel
def _band(surprise: float) -> int:
    place = math.sqrt(2.0 * surprise) / _WIDTH
    return int(place) if place < BANDS else BANDS


@subkernel
def _edge(band: int) -> float:
    return 0.5 * (band * _WIDTH) ** 2
