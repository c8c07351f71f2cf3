"""Normal scores under a negative binomial, whose probabilities `log_count` gives."""

import math

from streamgen.core.kernels import subkernel


@subkernel
def count_score(count: float, mean: float, shape: float) -> float:
    """Return the z for which P(Z > z) is the chance of more than `count`, which ends in a half.

    This is Barndorff-Nielsen's r*, the saddlepoint approximation, corrected for a lattice.
    """
    growth = math.log1p((count - mean) / (mean + shape))
    tilt = math.log(count / mean) - growth
    root = math.sqrt(max(2.0 * (count * tilt - shape * growth), 0.0))
    if root < 0.01:  # the correction is 0 / 0 at the mean, and its limit a sixth of the skewness
        skewness = (1.0 + 2.0 * mean / shape) / math.sqrt(mean * (1.0 + mean / shape))
        return math.copysign(root, tilt) + skewness / 6.0
    spread = math.sqrt(count * (1.0 + count / shape))
    wald = 2.0 * math.sinh(0.5 * min(abs(tilt), 100.0)) * spread
    return math.copysign(1.0, tilt) * (root + math.log(wald / root) / root)
