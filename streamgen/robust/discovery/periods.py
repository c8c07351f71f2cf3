"""From a rough period to an exact one. People choose round periods, so those are tried first."""

import math
from collections.abc import Iterator

import numpy as np

from streamgen.core.durations import DAY, HOUR, MINUTE, WEEK
from streamgen.core.kernels import Floats
from streamgen.robust.kernels.calendar import MEAN_MONTH, MEAN_YEAR, MONTH, YEAR, mean_seconds

_ROUND = WEEK, DAY, HOUR, 15.0 * MINUTE, 5.0 * MINUTE, MINUTE, 5.0, 1.0
_HARMONICS, _TRIES = 8, 9
#: A period is as good as the best while its chi-squared is larger by less than this.
_AS_GOOD = 12.0
#: A shape repeats within its period if the harmonics of that hold this share of it.
_NEARLY_ALL = 0.9


def round_periods(period: float, tolerance: float, pace: float) -> Iterator[float]:
    """Yield the round periods that lie within `tolerance` of `period`, the roundest first."""
    for mean, whole in (MEAN_YEAR, YEAR), (MEAN_MONTH, MONTH):
        if abs(period - mean) <= tolerance + 0.02 * mean:
            yield whole
    for unit in (*(unit for unit in _ROUND if unit >= 0.9 * pace), pace):
        nearest = round(period / unit) * unit
        if nearest and abs(nearest - period) <= tolerance:
            yield nearest


def exact_period(times: Floats, values: Floats, rough: float, error: float, pace: float) -> float:
    """Return the period near `rough` whose harmonics fit best, or a round one that does as well.

    The values are evenly spaced, with NaN for missing ones.
    """
    width, is_known = times[1] - times[0], ~np.isnan(values)
    times, values = times[is_known] - times[-1], values[is_known] - values[is_known].mean()
    values = values / (values.std() or 1.0)

    def fit(period: float) -> tuple[Floats, Floats]:
        turns = np.arange(1, min(int(rough / width / 2.0), _HARMONICS) + 1) / period
        angles = 2.0 * math.pi * np.outer(times, turns)
        design = np.column_stack([np.cos(angles), np.sin(angles), times / times[0], times**0])
        weights = np.linalg.solve(
            design.T @ design + 1e-6 * np.eye(design.shape[1]), values @ design
        )
        return values - design @ weights, (weights[:-2].reshape(2, -1) ** 2).sum(axis=0)

    def loss(period: float) -> float:
        return float((fit(mean_seconds(period))[0] ** 2).sum())

    # Periods that differ by `step` are a quarter of one out of step at the window's ends.
    best, reach, step = rough, error, rough * rough / -times[0] / 4.0
    for tries in (min(max(int(2.0 * error / step), _TRIES), 8 * _TRIES) | 1, _TRIES, _TRIES):
        best = min(np.linspace(best - reach, best + reach, tries).tolist(), key=loss)
        reach *= 2.0 / (tries - 1)
    errors, powers = fit(best)
    for parts in range(len(powers), 1, -1):
        is_repeated = powers[parts - 1 :: parts].sum() > _NEARLY_ALL * powers.sum()
        if is_repeated and best / parts >= 4.0 * width:
            return exact_period(*_evenly(times, values, width), best / parts, error / parts, pace)
    squares = float(errors @ errors) + 1e-9
    kept = min(max(float(errors[1:] @ errors[:-1]) / squares, 0.0), 0.5)
    most = squares * (1.0 + _AS_GOOD * (1.0 + kept) / (1.0 - kept) / len(times))
    tried = round_periods(best, error, pace)
    losses = ((own, min(loss(own), _folded_loss(times, values, own, width))) for own in tried)
    return next((own for own, its_loss in losses if its_loss <= most), best)


def _folded_loss(times: Floats, values: Floats, period: float, width: float) -> float:
    """Return the loss of a mean for each phase, which fits the sharp edges that harmonics miss."""
    size = round(period / width)
    if abs(period / width - size) > 1e-6 or not 1 < size <= len(values) / 2:
        return math.inf
    phases = np.round(times / width).astype(int) % size
    means = np.bincount(phases, values) / np.maximum(np.bincount(phases), 1)
    return float(((values - means[phases]) ** 2).sum()) * len(values) / (len(values) - size)


def _evenly(times: Floats, values: Floats, width: float) -> tuple[Floats, Floats]:
    places = np.round((times - times[0]) / width).astype(int)
    even = np.full(places[-1] + 1, math.nan)
    even[places] = values
    return times[0] + width * np.arange(len(even)), even
