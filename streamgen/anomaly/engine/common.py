"""What the parts of the engine share."""

from typing import Any, TypeAlias

import numpy as np

from streamgen.core.kernels import subkernel

# One numpy record, or an array of them. Kernels reach its members as attributes.
Record: TypeAlias = Any

WARM_UP = 150
# Surprise is -ln p, in nats. From p = 1e-4 on, an event is an outlier to the learners, whatever
# threshold the user sets: so a threshold never changes what is learned.
OUTLIER = 9.210340371976184
# The number of events that an estimate averages over, once it has seen that many.
MEMORY = 8_000.0
# A Gaussian's standard deviation is this many times its mean absolute deviation.
SIGMAS_PER_SPREAD = 1.25
# Sizes stop here, so that their squares and products stay finite.
HUGE = 1e100


def record(**members: Any) -> np.dtype[Any]:
    """Return a layout. A member is a dtype, or the shape of an array of float64."""
    # Flags take a whole word, so that members stay aligned and no padding is left undefined.
    words = {float: "<f8", int: "<i8", bool: "<i8"}
    return np.dtype(
        [
            (name, "<f8", kind) if isinstance(kind, int | tuple) else (name, words.get(kind, kind))
            for name, kind in members.items()
        ],
        align=True,
    )


@subkernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@subkernel
def standardise(deviation: float, scale: float) -> float:
    return min(max(deviation / scale, -HUGE), HUGE)


@subkernel
def fade(count: float, memory: float) -> float:
    """Return the share of its past that an estimate keeps after `count` events.

    Weights grow in proportion to time at first, so that a young model's errors are soon forgotten.
    """
    return 1.0 - max(1.0 / (count + 1.0), 1.0 / memory)
