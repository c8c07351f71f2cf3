"""What one field of a time series should be next.

Each expert is a profile (none, daily or weekly) plus a smoothed level, and the one with the least
recent error speaks. The slowest level on the best profile is the baseline: what is usual now.
"""

import math

import numpy as np

from streamgen.anomaly.engine.common import SIGMAS_PER_SPREAD, Record, clip, record
from streamgen.core.kernels import subkernel

WEEKLY, _PROFILES = 2, 3
_BIN = 1_800.0  # seconds
_DAY, _WEEK = 48, 336  # bins
_VISITS = 6.0  # a bin averages over this many days or weeks
_LEVEL_GAINS = (0.002, 0.05, 0.3, 1.0, 0.1, 0.8)
_SLOPE_GAINS = (0.0, 0.0, 0.0, 0.0, 0.004, 0.05)
_SMOOTHERS = len(_LEVEL_GAINS)
_BASELINE_PACE = 300.0  # seconds
_ERROR_GAIN = 0.002
_RECENT_GAIN = 0.05
_HOURLY_GAIN = 0.15

FORECASTER = record(
    is_started=bool,
    origin=float,
    age=float,  # seconds
    count=float,
    level=(_PROFILES, _SMOOTHERS),
    slope=(_PROFILES, _SMOOTHERS),
    error=(_PROFILES, _SMOOTHERS),
    lag=float,  # the plain baseline's mean signed error, which shows a trend
    usual_error=float,
    recent_error=float,
    hourly_error=np.dtype(("f4", 24)),  # as a multiple of the usual, less one
    profile=np.dtype(("f4", _DAY + _WEEK)),
    visits=np.dtype(("f4", _DAY + _WEEK)),
)
FORECAST = record(
    seasons=_PROFILES,
    value=float,
    baseline=float,
    baseline_error=float,
    weekly=float,  # the weekly profile's baseline, if two weeks have taught it
    weekly_error=float,
    profile=int,  # the baseline's, or 0 for none
    widening=float,
    hour=int,
    hourly=float,
    leeway=float,  # how many times further the watches let a value stray at a noisy hour
    # How many times better the best expert is than the baseline, and than a constant level.
    persistence=float,
    level_persistence=float,
    scale=float,
)


@subkernel
def start_forecaster(forecaster: Record, centre: float, spread: float) -> None:
    """Start from a field's seeds. One that is only renewed keeps its profiles."""
    if not forecaster.is_started:
        forecaster.is_started, forecaster.origin, forecaster.age = True, centre, 0.0
        for k in range(_DAY + _WEEK):
            forecaster.profile[k] = forecaster.visits[k] = 0.0
    forecaster.count = forecaster.lag = 0.0  # the levels are set at the next event
    forecaster.usual_error = forecaster.recent_error = spread
    for p in range(_PROFILES):
        for s in range(_SMOOTHERS):
            forecaster.level[p, s] = centre - forecaster.origin if p == 0 else 0.0
            forecaster.slope[p, s], forecaster.error[p, s] = 0.0, spread


@subkernel
def predict(
    forecaster: Record, forecast: Record, local_time: float, steps: float, field_scale: float
) -> None:
    """Forecast `steps` usual gaps ahead."""
    forecast.seasons[0] = forecaster.origin
    forecast.seasons[1] = forecaster.origin + _read_profile(forecaster, 0, _DAY, local_time)
    forecast.seasons[2] = forecaster.origin + _read_profile(forecaster, _DAY, _WEEK, local_time)
    base, best, smoother = _choose_experts(forecaster, forecast)
    forecast.value = _expect(forecaster, forecast, best, smoother, steps)
    forecast.baseline = _expect(forecaster, forecast, base, 0, steps)
    forecast.profile, forecast.weekly = base, _expect(forecaster, forecast, WEEKLY, 0, steps)
    if not math.isnan(forecast.weekly) and forecaster.visits[_DAY + _bin(local_time, _WEEK)] < 1.5:
        forecast.weekly = math.nan

    error, floor = forecaster.error, 1e-3 * field_scale
    forecast.baseline_error, forecast.weekly_error = error[base, 0], error[WEEKLY, 0]
    forecast.persistence = (error[base, 0] + floor) / (error[best, smoother] + floor)
    forecast.level_persistence = (error[0, 0] + floor) / (error[best, smoother] + floor)
    typical = forecaster.usual_error ** (1 / 3) * forecaster.recent_error ** (2 / 3)
    scale = max(SIGMAS_PER_SPREAD * typical, floor)
    # Over a gap, the error grows like a random walk's, until the baseline does as well.
    forecast.widening = max(min(math.sqrt(abs(steps)), forecast.persistence), 1.0)
    if abs(steps) > 32.0:  # nor need a trend have held
        forecast.widening += abs(steps * forecaster.slope[best, smoother]) / scale
    forecast.hour, forecast.hourly = -1, 1.0
    if base:  # then the noise may have a daily cycle too
        forecast.hour = _bin(local_time, _DAY) // 2
        forecast.hourly = max(1.0 + forecaster.hourly_error[forecast.hour], 0.05)
    forecast.leeway = max(forecast.hourly / 1.5, 1.0)
    forecast.scale = scale * forecast.widening * forecast.hourly


@subkernel
def _choose_experts(forecaster: Record, forecast: Record) -> tuple[int, int, int]:
    """Return the baseline's profile, and the best expert's profile and smoother."""
    error, base, best, smoother, plain = forecaster.error, 0, 0, 0, math.inf
    trending = abs(forecaster.lag) > 0.5 * error[0, 0]
    for p in range(_PROFILES):
        if math.isnan(forecast.seasons[p]):
            continue
        least = math.inf
        for s in range(_SMOOTHERS):
            least = min(least, error[p, s])
            if error[p, s] < error[best, smoother]:
                best, smoother = p, s
        # A profile that has only soaked up a trend helps the baseline, and no other expert.
        margin = 1.0 if trending and p == WEEKLY else 1.1
        if error[p, 0] < 0.95 * error[base, 0] and least < margin * plain:
            base = p
        plain = least if p == 0 else plain
    return base, best, smoother


@subkernel
def learn_levels(
    forecaster: Record, forecast: Record, signal: float, steps: float, pace: float
) -> None:
    """Learn every expert's level, slope and error."""
    # However fast events come, a baseline must be slower than the cycle that it stands on.
    slowing = min(pace / _BASELINE_PACE, 1.0) if pace > 0.0 else 1.0
    forecaster.count += 1.0
    young = 2.0 / forecaster.count
    behind = signal - _expect(forecaster, forecast, 0, 0, steps)
    forecaster.lag += max(0.25 * _ERROR_GAIN * slowing, young) * (behind - forecaster.lag)
    for s in range(_SMOOTHERS):
        size = 0.0
        for p in range(_PROFILES):
            size *= 1.05  # with no profile for this hour, an expert trails the one before it
            if not math.isnan(forecast.seasons[p]):
                error = signal - _expect(forecaster, forecast, p, s, steps)
                size = abs(error) / forecast.widening
                gain = max(_LEVEL_GAINS[s] * (slowing if p and not s else 1.0), young)
                if _SLOPE_GAINS[s]:
                    gain = min(gain * max(steps, 1.0), 1.0)
                forecaster.level[p, s] += steps * forecaster.slope[p, s] + gain * error
                forecaster.slope[p, s] += _SLOPE_GAINS[s] * error / max(steps, 1.0)
            gain = max(_ERROR_GAIN * (slowing if p and not s else 1.0), young)
            forecaster.error[p, s] += gain * (size - forecaster.error[p, s])


@subkernel
def learn_scale(
    forecaster: Record, forecast: Record, signal: float, spread: float, seconds: float
) -> None:
    """Learn the size of the forecast's error: in the long run, of late, and at this hour."""
    share = min(seconds / _BIN, 0.3)
    if not forecaster.usual_error:  # the field has been constant
        forecaster.usual_error = forecaster.recent_error = spread
    usual, recent, young = forecaster.usual_error, forecaster.recent_error, 2.0 / forecaster.count
    miss = abs(signal - forecast.value) / (forecast.widening * forecast.hourly)
    miss = min(miss, 6.0 * max(usual, recent, spread))
    if forecast.hour >= 0 and usual > 0.0:
        excess = min(miss / usual, 4.0) - 1.0
        forecaster.hourly_error[forecast.hour] += _HOURLY_GAIN * share * forecast.hourly * excess
    forecaster.usual_error += max(_ERROR_GAIN, young) * (miss - usual)
    forecaster.recent_error += max(_RECENT_GAIN, young) * (miss - recent)


@subkernel
def learn_profiles(
    forecaster: Record, forecast: Record, signal: float, local_time: float, seconds: float
) -> None:
    """Learn `signal` as the value of `seconds` of its half hour, so that any rate learns alike."""
    share = min(seconds / _BIN, 1.0)
    if math.isnan(local_time) or not share > 0.0:
        return
    for p in range(1, _PROFILES):
        at = _bin(local_time, _DAY) if p == 1 else _DAY + _bin(local_time, _WEEK)
        expected = forecast.seasons[p]
        if math.isnan(expected):
            expected = forecaster.origin + forecaster.profile[at]
        error = signal - expected - forecaster.level[p, 0]
        forecaster.visits[at] = min(forecaster.visits[at] + share, _VISITS)
        learned = forecaster.profile[at] + share / max(forecaster.visits[at], share) * error
        forecaster.profile[at] = clip(learned, -1e37, 1e37)


@subkernel
def completes_cycle(forecaster: Record, forecast: Record, seconds: float) -> bool:
    """Let `seconds` pass; say if that ends the first day, or an early cycle of a seasonal field."""
    before = forecaster.age
    forecaster.age += seconds
    for days in (1.0, 2.0, 7.0, 14.0, 21.0, 28.0):
        if before < 86_400.0 * days <= forecaster.age:
            return days == 1.0 or bool(forecast.profile >= (WEEKLY if days > 14.0 else 1))
    return False


@subkernel
def shift_levels(forecaster: Record, forecast: Record, signal: float) -> None:
    """Move every expert to `signal`: the series has a new level."""
    for p in range(_PROFILES):
        if not math.isnan(forecast.seasons[p]):
            for s in range(_SMOOTHERS):
                forecaster.level[p, s], forecaster.slope[p, s] = signal - forecast.seasons[p], 0.0
    forecaster.count = 8.0


@subkernel
def _expect(forecaster: Record, forecast: Record, p: int, s: int, steps: float) -> float:
    return float(forecast.seasons[p] + forecaster.level[p, s] + steps * forecaster.slope[p, s])


@subkernel
def _bin(local_time: float, bins: int) -> int:
    return math.floor(local_time / _BIN) % bins


@subkernel
def _read_profile(forecaster: Record, start: int, bins: int, local_time: float) -> float:
    """Return the profile at a time, or NaN if its half hour has not been seen through."""
    if math.isnan(local_time):
        return math.nan
    here = _bin(local_time, bins)
    at, before, after = start + here, start + (here - 1) % bins, start + (here + 1) % bins
    visits, profile = forecaster.visits, forecaster.profile
    if visits[at] < 1.0 or (visits[at] < 1.3 and visits[after] == 0.0 and visits[before] > 0.0):
        return math.nan
    value = float(profile[at])
    if visits[before] > 0.0 and visits[after] > 0.0:
        # The gentler of the two slopes follows a smooth cycle, and keeps a step sharp.
        left, right = value - profile[before], profile[after] - value
        slope = clip(left, min(right, 0.0), max(right, 0.0))
        value += slope * (local_time / _BIN % 1.0 - 0.5)
    return value
