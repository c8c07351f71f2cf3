"""Folding a window of the history over a period, which gives a new cycle its first shape."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamgen.core.durations import DAY, HOUR, WEEK
from streamgen.core.kernels import Floats
from streamgen.robust.kernels.calendar import CALENDAR, MONTH, WORKDAY, YEAR, clock_for, time_by
from streamgen.robust.kernels.cycles import STEP, rings_wanted
from streamgen.robust.kernels.profiles import SLOT_ERROR, VISITS
from streamgen.robust.kernels.student import MAD_TO_SIGMA, WINSOR

#: The most slots of a ring: five minutes of a day. A smooth shape has from the fewest up.
_MOST_SLOTS, FEWEST_SLOTS = 288, 48
# Fewer periods cannot show that a phase drifts. They may differ by this share of their variance.
_ENOUGH_PERIODS, _ALL_BUT = 8, 0.03
#: Periods far apart may differ so many times as much as neighbours do.
_AS_ALIKE = 1.25
#: Close periods differ by less than this share of their variance.
_CLOSE = 0.12
# Noise is measured from so many steps, in at most so many pools, and over at most this range.
_POOLED, _POOLS, _WIDEST = 8, 12, 1_000.0


class Fold(NamedTuple):
    """A shape at the history's resolution, with a row for each ring. NaN is unknown."""

    values: Floats
    visits: Floats
    #: Of one visit, and the part of that which neighbouring places do not share.
    noise: float
    own_noise: float
    #: It keeps its phase, and is no mere run of stays that are about equally long.
    is_coherent: bool
    #: Each period is much like the one before.
    is_close: bool
    #: The log of each place's noise, over the median place's.
    spreads: Floats

    @property
    def error(self) -> float:
        """The standard error of one place, beside its neighbours."""
        mean_error = self.own_noise / math.sqrt(float(self.visits[self.visits > 0].mean()))
        return mean_error + SLOT_ERROR * _span(self.values) / WINSOR

    @property
    def step(self) -> float:
        """Its largest change within two places, if that is most of its size; or 0."""
        steps = np.nan_to_num(abs(self.values - np.roll(self.values, 2, 1)))
        return float(steps.max() * (steps.max() > STEP * _span(self.values)))

    @property
    def signal(self) -> float:
        """The share of the shape's variance that is not its own noise."""
        variance = self.noise**2 / float(self.visits[self.visits > 0].mean())
        return max(1.0 - variance / (float(np.nanvar(self.values)) or math.inf), 0.0)


def is_weekend(local_times: Floats) -> Any:
    """`calendar.kind_of_day`, for an array."""
    return (local_times // DAY + 3) % 7 > 4


def times_by(period: float, local_times: Floats) -> Floats:
    """Return local times as a month or a year counts them. Any other period leaves them alone."""
    if clock_for(period) != CALENDAR:
        return local_times
    return np.array([time_by(CALENDAR, time, time) for time in local_times.tolist()])


def finest_size(period: float, pace: float) -> int:
    """Return the slots of a cycle with a sharp shape. Each holds a whole number of events."""
    if clock_for(period) == CALENDAR:
        days = 31 if pace < 1.5 * DAY else max(int(30.0 * DAY / pace), 1)
        return max(days, 2) if period == MONTH else round(YEAR / MONTH) * days
    events = max(round(period / pace), 2)
    most = round(WEEK / HOUR) if period == WEEK else _MOST_SLOTS
    fitting = (size for size in range(min(events, most), most // 2, -1) if not events % size)
    return next(fitting, min(events, most))


def fold(times: Floats, values: Floats, period: float, origin: float) -> Fold | None:
    """Return each place's median over the last periods, at the latest level. Times are local."""
    size, times = _places(period, times), times_by(period, times)
    last = math.floor((times[-1] - origin) / period)
    first = max(math.floor((times[0] - origin) / period), last - 2 * int(VISITS))
    grid = origin + period * (np.arange(first, last + 1)[:, None] + (np.arange(size) + 0.5) / size)
    table = _read_at(grid, times, values)
    rings = is_weekend(grid) * (period == DAY)
    at_rest = _rests(table)
    twice = np.diff(np.diff(table, axis=0), axis=1)[:, ~(at_rest[1:] & at_rest[:-1])]
    steps = np.diff(table, axis=0)[rings[1:] == rings[:-1]]
    steps = steps[~np.isnan(steps)]
    if len(steps) < 2:  # a working day and a day off
        steps = np.diff(table, axis=0)[~np.isnan(np.diff(table, axis=0))]
    else:
        table -= np.median(steps) * (grid - times[-1]) / period
    if len(steps) < 2:
        return None
    moving = np.diff(table, axis=0)[:, ~at_rest].ravel()
    steps = moving[~np.isnan(moving)] if at_rest.any() and np.isfinite(moving).any() else steps
    noise = MAD_TO_SIGMA * float(np.median(abs(steps - np.median(steps)))) / math.sqrt(2.0)
    own = [
        np.where(rings == ring, table, math.nan) for ring in range(rings_wanted(period, WORKDAY))
    ]
    shapes, visits = map(np.array, zip(*(_medians(rows, noise) for rows in own), strict=True))
    misses = (table - shapes[rings.astype(int), np.arange(size)]).ravel()
    twice = abs(twice[~np.isnan(twice)])
    own_noise = min(MAD_TO_SIGMA * float(np.median(twice)) / 2.0, noise) if len(twice) else noise
    shapes += np.median(misses[~np.isnan(misses)][-size:])
    spreads = np.zeros(size)
    if not at_rest.all():
        spreads[~at_rest] = _spreads(table[:, ~at_rest])
    is_coherent = _is_coherent(table, own_noise)
    is_close = _distance(table, 1) < _CLOSE * float(np.nanvar(table))
    return Fold(shapes, visits, noise, own_noise, is_coherent, is_close, spreads)


def last_day(times: Floats, values: Floats, origin: float) -> Fold | None:
    """Return the last day as a shape, with the noise that its neighbouring places show."""
    size = _places(DAY, times)
    grid = origin + DAY * (np.arange(size) + 0.5) / size
    grid += DAY * np.floor((times[-1] - grid) / DAY + 1e-9)
    row, twice = _read_at(grid, times, values), abs(np.diff(values, 2))
    if np.isnan(row).all() or np.isnan(twice).all():
        return None
    noise = MAD_TO_SIGMA * float(np.nanmedian(twice)) / math.sqrt(6.0)
    shapes = np.where(is_weekend(grid) == np.arange(2)[:, None], row, math.nan)
    return Fold(shapes, 1.0 - np.isnan(shapes), noise, noise, True, False, np.zeros(size))


def _places(period: float, times: Floats) -> int:
    """Return how many places a fold has, if its buckets lie at `times`."""
    width = times[1] - times[0]
    return min(finest_size(period, width), max(round(period / width), 2))


def _rests(table: Floats) -> Any:
    """Return which places always hold the value of the place before. They say nothing of noise."""
    steps = table - np.roll(table, 1, axis=1)
    return ((steps == 0.0) | np.isnan(steps)).all(axis=0) & ((steps == 0.0).sum(axis=0) > 1)


def _distance(table: Floats, lag: int) -> float:
    """Return the variance of a period about one so many earlier, whatever their levels."""
    steps = np.ma.masked_invalid(table[lag:] - table[:-lag])
    return float(steps.var(axis=1).mean()) / 2.0 if steps.count() else math.inf


def _is_coherent(table: Floats, noise: float) -> bool:
    """Say whether periods are all but the same, or else those far apart as alike as neighbours."""
    periods, near = int((~np.isnan(table)).sum()) // table.shape[1], _distance(table, 1)
    slight = _ALL_BUT * float(np.nanvar(table))
    if periods < _ENOUGH_PERIODS:
        return max(near, _distance(table, 2)) < slight
    is_alike = near < 2.0 * noise**2 + WINSOR * slight
    return is_alike and _distance(table, periods // 2 + 1) < _AS_ALIKE * near + slight


def _spreads(table: Floats) -> Floats:
    """Return the noise of each place, pooled with the places at about its level; or zeros."""
    steps, size = abs(np.diff(table, axis=0)), table.shape[1]
    is_known, order = ~np.isnan(steps), np.argsort(_medians(table, math.inf)[0])
    logs = np.log(np.nan_to_num(steps) + (np.nanmean(steps) or 1.0) / _WIDEST)
    counts, totals = is_known.sum(axis=0)[order], (logs * is_known).sum(axis=0)[order]
    parts = np.array_split(np.arange(size), min(max(counts.sum() // _POOLED, 1), size, _POOLS))
    spreads = np.zeros(size)
    for part in parts:
        spreads[order[part]] = totals[part].sum() / counts[part].sum()
    if not np.nanmax(spreads) - np.nanmin(spreads) > math.log(2.0 * WINSOR):
        return np.zeros(size)
    # A pool that straddles two levels takes the wider one's.
    ranked = spreads[order]
    for part, after in pairwise(parts):
        spreads[order[part]] = np.fmax(ranked[part], ranked[after[0]] - math.log(2.0))
    return np.nan_to_num(spreads - np.nanmedian(spreads))


def _read_at(grid: Floats, times: Floats, values: Floats) -> Floats:
    places = np.interp(grid, times, np.arange(len(times)), math.nan, math.nan)
    is_inside, is_known = ~np.isnan(places), ~np.isnan(values)
    is_inside[is_inside] = is_known[np.round(places[is_inside]).astype(int)]
    return np.where(is_inside, np.interp(grid, times[is_known], values[is_known]), math.nan)


def _medians(table: Floats, noise: float) -> tuple[Floats, Floats]:
    """Return each column's median, and its count. Of two that disagree, believe the more usual."""
    ordered, counts = np.sort(table, axis=0), (~np.isnan(table)).sum(axis=0)
    columns = np.arange(table.shape[1])
    low, high = ordered[(counts - 1) // 2, columns], ordered[counts // 2, columns]
    middle = 0.5 * (low + high)
    if (is_split := high - low > 2.0 * WINSOR * noise).any() and (~is_split & (counts > 0)).any():
        is_sure = ~is_split & (counts > 0)
        usual = np.interp(columns, columns[is_sure], middle[is_sure], period=len(columns))
        middle = np.where(is_split, np.where(usual < middle, low, high), middle)
    return middle, counts.astype(float)


def gentler_slopes(rings: Floats) -> Floats:
    """Return the gentler of each slot's two slopes, or 0 where they differ in sign."""
    left, right = rings - np.roll(rings, 1, -1), np.roll(rings, -1, -1) - rings
    return np.clip(left, np.minimum(right, 0.0), np.maximum(right, 0.0))


def resampled(values: Floats, size: int) -> Floats:
    """Return rings with `size` slots each, read by the gentler slope as the kernels do."""
    old = values.shape[-1]
    if size == old:
        return values
    parts = -(-old // size) if old > size else 1
    places = (np.arange(size * parts) + 0.5) * old / (size * parts)
    slopes = np.nan_to_num(gentler_slopes(values))
    at = places.astype(int)
    fine = values[..., at] + slopes[..., at] * (places - at - 0.5)
    means: Floats = fine.reshape(*values.shape[:-1], size, parts).mean(axis=-1)
    return means


def is_smooth(shape: Fold, size: int) -> bool:
    """Say whether `size` slots can follow a shape to within its errors."""
    values, old = shape.values, shape.values.shape[1]
    if old > size:
        misses = values - resampled(resampled(values, size), old)
    else:  # it may hide a step between two buckets
        misses = (np.roll(values, 1, 1) - 2.0 * values + np.roll(values, -1, 1)) / 2.5
    misses = abs(misses[~np.isnan(misses)]) - SLOT_ERROR * _span(values)
    if not len(misses):
        return False
    z = np.maximum(misses, 0.0) / (shape.error or math.inf)
    return bool(z.max() < WINSOR + 1.0 and (z**2).mean() < 1.0 + WINSOR * math.sqrt(2.0 / len(z)))


def is_blurred(shape: Fold) -> Any:
    """Return which buckets hold a peak or a part of a step, of which finer slots know nothing."""
    values, least = shape.values, WINSOR * math.sqrt(2.0) * shape.error
    left, right = values - np.roll(values, 1, 1), np.roll(values, -1, 1) - values
    beyond = np.minimum(abs(np.roll(left, 1, 1)), abs(np.roll(right, -1, 1)))
    return np.minimum(abs(left), abs(right)) > least + 2.0 * beyond


def _span(values: Floats) -> float:
    return float(np.ptp(values[~np.isnan(values)]))
