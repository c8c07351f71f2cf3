"""Thresholds, and the way from a surprise to a result's p-value and score."""

import functools
import math
from numbers import Real
from typing import TypeVar

import numpy as np

from streamgen.anomaly.engine.adapt import OUTLIER
from streamgen.core.errors import ConfigError
from streamgen.core.kernels import Floats

_Surprise = TypeVar("_Surprise", float, Floats)


def check_rate(rate: object) -> float:
    if not isinstance(rate, Real) or not 0.0 < float(rate) < 1.0:
        raise ConfigError(f"false_alarm_rate must lie between 0 and 1, not {rate!r}")
    return float(rate)


@functools.lru_cache(maxsize=16)
def threshold_rule(rate: float | None, interval: float) -> Floats:
    """Return the settings as the engine takes them. All keys share the array."""
    return np.array([rate or 0.0, interval])


def score(surprise: _Surprise) -> _Surprise:
    """Map surprise onto [0, 1), with one half at p = 1e-4."""
    return surprise / (surprise + OUTLIER)


def p_values(surprises: Floats) -> Floats:
    """Return each p-value. numpy's vectorised exp can differ from Python's in the last bit."""
    return np.fromiter(map(math.exp, (-surprises).data), np.float64, len(surprises))
