"""Making a cycle from a period that a kernel has found in a history."""

import math
from typing import Any

import numpy as np

from streamgen.core.durations import DAY, HOUR
from streamgen.core.kernels import Floats
from streamgen.robust.discovery import folding
from streamgen.robust.discovery.folding import FEWEST_SLOTS, Fold, resampled
from streamgen.robust.discovery.instant import Instant
from streamgen.robust.discovery.periods import exact_period
from streamgen.robust.discovery.store import Contents, Rings
from streamgen.robust.kernels import history, seasons
from streamgen.robust.kernels.calendar import ELAPSED, MEAN_YEAR, YEAR, clock_for
from streamgen.robust.kernels.profiles import ENABLING_NATS, HITS, LARGEST, VISITS, Slot
from streamgen.robust.kernels.runs import BRIEF, RUNS
from streamgen.robust.kernels.student import WINSOR

#: Periods within this share of each other are one.
SAME = 0.03
#: A shape of which less is signal is not worth its slots. A known period needs the second share.
_LEAST_SIGNAL = 0.7, 0.3
#: A shape with a step must keep an unlikely period for so many more turns.
_PROBATION = 6.0
#: No shape is made from fewer known buckets than about this.
_FEWEST_BUCKETS = 8


def add_cycle(contents: Contents, known: Any, now: Instant) -> None:
    """Make or sharpen the cycle whose period `known` has found, and take it out of the history."""
    found, w = known["found"], int(known["found"]["window"]) & 1
    window = known["history"]["windows"][w]
    codes, times = history.buckets_of(known["history"], w)
    closed = max(window["open"], 0)
    codes, times = codes[:closed], times[:closed]
    values = history.decoded(codes, window["centre"], window["unit"])
    rough, width = float(found["period"]), float(found["width"])
    if not found["z"]:
        _guess_day(contents, times, values, window, now)
        return
    is_possible = 0.0 < window["width"] < rough < 0.6 * window["width"] * len(values)
    if not (is_possible and 0.0 < width < rough):
        return
    runs = known["runs"]["each"][1 : max(known["runs"]["count"], 0) + 1]
    brief, half = _left_to_jobs(runs, rough, window["width"], now.pace), 0.5 * window["width"]
    starts, ends = brief["start"] - half, brief["start"] + brief["seconds"] - now.pace + half
    values[((times[:, None] > starts) & (times[:, None] < ends)).any(axis=1)] = math.nan
    if not np.isfinite(values).sum() > _FEWEST_BUCKETS:
        return
    period = next((own for own in history.KNOWN if abs(own - rough) <= 0.5 * width), 0.0)
    is_known = period > 0.0
    period = {MEAN_YEAR: YEAR}.get(period, period) or exact_period(
        times, values, rough, min(width, 0.25 * rough), now.pace
    )
    old = next((own for own in contents.cycles if abs(own.period / period - 1.0) < SAME), None)
    guess, old = (old, None) if old and old.cycle["is_guess"] else (None, old)
    period = old.period if old else period
    shift = now.shift(period)
    origin = float(old.cycle["origin"]) + shift if old else _origin(period, window, now)
    if (shape := folding.fold(times, values, period, origin)) is None:
        return
    finest = folding.finest_size(period, now.pace)
    if old:
        if old.slots.shape[1] < finest and not folding.is_smooth(shape, old.slots.shape[1]):
            refine(old, finest)
            _correct(old, shape)
    elif not (is_known or shape.is_coherent) or shape.signal < _LEAST_SIGNAL[is_known]:
        if not is_known:  # it stays in the history, as more of it may yet prove it
            return
    elif guess or len(contents.cycles) < seasons.MOST_CYCLES:
        contents.cycles.append(own := _seeded(shape, period, origin - shift, finest))
        if guess:
            contents.cycles.remove(guess)
            own.cycle["centre"]["evidence"] = guess.cycle["centre"]["evidence"].clip(min=0.0)
        # The baseline starts from a shape that repeats closely and is most of what it allowed for.
        is_most = np.nanvar(shape.values) > 0.5 * np.nanvar(values)
        if found["z"] > history.PROVEN_Z and is_most and shape.is_close:
            own.cycle["centre"]["hits"] = HITS
        if not is_known and shape.step:
            is_whole = abs(math.remainder(period / now.pace, 1.0)) < 1e-6
            own.cycle["probation"], own.cycle["slack"] = _PROBATION, not is_whole
            own.cycle["fatal_miss"] = min(0.5 * shape.step, LARGEST)
        if period == DAY and not shape.spreads.any():
            _seed_spread(own, known["hours"])
        known["history"]["windows"]["width"][1 - w] = 0.0
        known["runs"]["count"] = len(brief)
        runs[: len(brief)] = brief
        window["due"] = 0.0  # what is left may hold another
    # From now on the history leaves this cycle out.
    size, turns = shape.values.shape[1], (folding.times_by(period, times) - origin) / period
    rings = folding.is_weekend(times) * (period == DAY)
    fine = resampled(shape.values, 4 * size)
    values -= fine[rings.astype(int), (np.mod(turns, 1.0) * 4 * size).astype(int) % (4 * size)]
    values += _middle(shape)
    codes[:] = [history.encode(value, window["centre"], window["unit"]) for value in values]


def _guess_day(
    contents: Contents, times: Floats, values: Floats, window: Any, now: Instant
) -> None:
    """Give a trial to a first day that swings smoothly, or the second would be judged blindly."""
    is_known = any(own.period == DAY for own in contents.cycles)
    if (
        is_known
        or len(contents.cycles) >= seasons.MOST_CYCLES
        or np.isfinite(values).sum() < _FEWEST_BUCKETS
    ):
        return
    origin, finest = _origin(DAY, window, now), folding.finest_size(DAY, now.pace)
    shape = folding.last_day(times, values, origin)
    if shape and np.ptp(np.nanquantile(values, [0.25, 0.75])) > WINSOR * shape.noise:  # no mere job
        own = _seeded(shape, DAY, origin, finest)
        own.cycle["is_guess"] = True
        if own.slots.shape[1] <= 2 * FEWEST_SLOTS:
            contents.cycles.append(own)


def _left_to_jobs(runs: Any, period: float, width: float, pace: float) -> Any:
    """Return the runs that a job would follow better: brief ones that wander or are blurred."""
    apart = abs((runs["start"][:, None] - runs["start"] + 0.5 * period) % period - 0.5 * period)
    apart += abs(runs["seconds"][:, None] - runs["seconds"])
    is_exact = ((apart < 0.5 * pace).sum(axis=1) > 1) & (width < 1.5 * pace)
    return runs[(runs["seconds"] < 1.5 * BRIEF * period) & ~is_exact & (len(runs) < RUNS)]


def _origin(period: float, window: Any, now: Instant) -> float:
    """Slots start where the history's buckets do, and keep to the clock if the period does."""
    offset = math.remainder(window["origin"], min(window["width"], DAY))
    if clock_for(period) == ELAPSED:
        return float(window["origin"] + window["width"] * window["open"])
    return offset if now.pace <= DAY else 0.0


def _middle(shape: Fold) -> float:
    ring = next(ring for ring in shape.values if not np.isnan(ring).all())
    return float(np.median(ring[~np.isnan(ring)]))


def _seeded(shape: Fold, period: float, origin: float, finest: int) -> Rings:
    """Return a cycle with the fewest slots that can follow a shape."""
    sizes = (size for size in range(FEWEST_SLOTS, finest // 2 + 1) if not finest % size)
    size = next((size for size in sizes if folding.is_smooth(shape, size)), finest)
    own = Rings.new(period, origin, size)
    buckets, profile = shape.values.shape[1], own.cycle["centre"]
    values = resampled(shape.values, size) - (level := _middle(shape))
    nearest = ((np.arange(size) + 0.5) * buckets / size).astype(int)
    visits = shape.visits * ~(folding.is_blurred(shape) & (size > buckets))
    own.slots["value"][:-1] = np.nan_to_num(values).clip(-LARGEST, LARGEST)
    own.slots["visits"][:-1] = np.minimum(visits[:, nearest], VISITS) * ~np.isnan(values)
    profile["level"], profile["noise"] = level, shape.noise * math.sqrt(size / buckets)
    profile["visits"] = VISITS
    profile["product"], profile["square"] = ENABLING_NATS * shape.signal, ENABLING_NATS
    # Otherwise the noisy places would be judged by the calm ones' noise.
    if shape.spreads.any() and shape.is_coherent:
        own.slots["value"][-1], own.slots["visits"][-1] = shape.spreads[nearest], 3
        spread = own.cycle["spread"]
        spread["visits"] = spread["unsettled"] = VISITS
        spread["product"] = spread["square"] = spread["evidence"] = 2.0 * ENABLING_NATS
        spread["noise"] = 0.25
    return own


def _correct(own: Rings, shape: Fold) -> None:
    """Add what stands out of a fold of its errors. The next visit may overrule that."""
    errors = resampled(shape.values, own.slots.shape[1]) - _middle(shape)
    slots = own.slots[: len(errors)]
    is_wrong = (abs(errors) > WINSOR * shape.noise) & (slots["visits"] > 0)
    slots["value"][is_wrong] += errors[is_wrong].clip(-LARGEST, LARGEST)
    slots["visits"][is_wrong] = 1


def refine(own: Rings, size: int) -> None:
    """Give a cycle the slots for a sharper shape."""
    old = own.slots
    own.slots = np.zeros((len(old), size), Slot.dtype)
    values = resampled(np.where(old["visits"], old["value"], math.nan), size)
    own.slots["value"] = np.nan_to_num(values)
    own.slots["visits"] = old["visits"][:, np.arange(size) * old.shape[1] // size]
    own.cycle["centre"]["noise"] *= math.sqrt(size / old.shape[1])
    own.cycle["open"]["events"] = 0.0


def add_noisy_hours(contents: Contents, hours: Any, now: Instant) -> None:
    own = next((own for own in contents.cycles if own.period == DAY), None)
    if own is None and len(contents.cycles) < seasons.MOST_CYCLES:
        size = min(folding.finest_size(DAY, now.pace), FEWEST_SLOTS)
        contents.cycles.append(own := Rings.new(DAY, now.offset, size))
        _seed_spread(own, hours)
    elif own and own.cycle["is_guess"]:
        _seed_spread(own, hours)


def _seed_spread(own: Rings, hours: Any) -> None:
    """Take the hours' sizes of steps for the spread's profile, shrunk by their own noise."""
    logs, profile = hours["logs"].astype(float), own.cycle["spread"]
    chance = float(hours["variance"] / (1.0 + hours["count"] / 24.0))
    if (is_known := logs != 0.0).sum() > 1 and logs[is_known].var() > 2.0 * chance > 0.0:
        at, level = (own.middles() // HOUR % 24).astype(int), np.median(logs[is_known])
        share = 1.0 - chance / logs[is_known].var()
        own.slots["value"][-1] = share * (logs[at] - level) * is_known[at]
        own.slots["visits"][-1] = 2 * is_known[at]
        profile["level"], profile["noise"] = level, math.sqrt(chance)
        profile["visits"] = profile["unsettled"] = VISITS
    hours["logs"], hours["count"], hours["events"] = 0.0, 0.0, 0.0
