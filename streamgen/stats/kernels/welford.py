"""Centred moments in plain float64, for learners that never take a row back."""

from streamgen.core.kernels import Floats, kernel


@kernel
def add_row(total: float, mean: Floats, scatter: Floats, x: Floats, w: float, keep: float) -> float:
    """Fade the past by `keep`, add the complete row `x` with weight `w` > 0; return the new total.

    `scatter` is Σ w (x - mean)(x - mean)ᵀ: its lower triangle (d, d), or its diagonal (1, d).
    This is Welford's rule with weights (West, 1979). With another statistic's mean and total for
    `x` and `w`, and its scatter added afterwards, it is Chan's rule for merging.
    """
    past = keep * total
    step = w / (past + w)
    gain = past * step
    for j in range(len(x) - 1, -1, -1):
        delta = x[j] - mean[j]
        if len(scatter) == 1:
            scatter[0, j] = keep * scatter[0, j] + gain * delta * delta
        else:
            for k in range(j + 1):
                scatter[j, k] = keep * scatter[j, k] + gain * delta * (x[k] - mean[k])
        mean[j] = mean[j] + step * delta if past > 0.0 else x[j]
    return past + w
