"""One numeric field of release 0.1.0: its kind, level, spread, states and profiles."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly import verdicts
from streamgen.anomaly.driver.layout import BlockLayout
from streamgen.anomaly.engine import evidence, step
from streamgen.anomaly.engine.predictors.fields import SIGMAS
from streamgen.anomaly.engine.predictors.predict import SEEDS
from streamgen.anomaly.importance import SHIPPED_WEIGHTS
from streamgen.anomaly.migration import layout_v1 as v1
from streamgen.core.durations import DAY, HOUR
from streamgen.core.kernels import Floats
from streamgen.robust.kernels import profiles
from streamgen.robust.kernels.profiles import CYCLES, DAILY, SLOTS, STARTS
from streamgen.robust.kernels.states import HABIT
from streamgen.robust.kernels.student import PRIOR_SHAPE

_ONE_RECORD = BlockLayout(1, 0, timed=False)
# What was converted counts as at most so many values, so that later ones soon correct it.
_WORTH = 500.0
_ANCHOR_Z = 3.0  # about where the lowest of a statistic's kept peaks lay
_WEEKLY = DAILY + 1


def copy(source: Any, target: Any, *names: str) -> None:
    for name in names:
        target[name] = source[name]


def migrate_number(
    was: dict[str, NDArray[Any]], new: dict[str, NDArray[Any]], j: int, habits: Floats
) -> None:
    old, number, subject = was["fields"][j], new["numbers"][j], new["subjects"][j]
    field, predictor, peaks = number["field"], number["predictor"], was["field_peaks"][j]
    count = int(old["count"])
    number["predictor"] = _fit_sample(
        old["examples"] if count >= SEEDS else old["examples"][:count]
    )
    copy(old, field, "is_total", "is_ignored", "last_value", "last_time", "presence", "count")
    copy(old, field, "rises", "falls", "unit_rises", "centre", "spread")
    field["events"], field["changes"] = old["steps"] + old["has_last"], count * old["change_rate"]
    field["last_signal"] = predictor["previous"] = old["previous"]
    number["narrowing"] = old["narrowing"]
    if count < SEEDS:
        return
    if peaks[v1.LEVEL]["blocks"] > 1.0:
        reach = peaks[v1.LEVEL]["peaks"][:, 0] - [old["centre"], -old["centre"]]
        field["extremes"] = field["newer_extremes"] = np.maximum(reach, 0.0)
    past_from_peaks(subject, evidence.RELATION, peaks[v1.RELATION])
    past_from_peaks(subject, evidence.CONTEXT, peaks[v1.IN_CONTEXT])
    if len(was["forecasters"]):
        _migrate_series(was["forecasters"][j], was["key"][0]["clock"], number, new["cycles"][j])
        pace, slots = was["key"][0]["clock"]["pace"], new["cycles"][j]["profiles"]
        _migrate_habits(habits[habits[:, 0] == j], number, slots, pace)


def set_past(subject: Any, test: int, centre: float, scales: Any, count: float) -> None:
    subject["pasts"][test]["centre"] = centre
    _set_sides(subject["pasts"][test]["sides"], scales, count)


def past_from_peaks(subject: Any, test: int, peaks: Any) -> None:
    """Describe a statistic's past by how far its peaks reached."""
    reach = peaks["anchor"] - [peaks["centre"], -peaks["centre"]]
    if peaks["blocks"] > SEEDS and (reach > 0.0).all():
        set_past(subject, test, peaks["centre"], reach / _ANCHOR_Z, SEEDS * peaks["blocks"])


def _set_sides(sides: Any, scales: Any, count: float) -> None:
    count = min(count, _WORTH) / 2.0
    sides["scale"], sides["target"], sides["shape"] = scales, np.square(scales), PRIOR_SHAPE
    sides["count"], sides["doubt"], sides["caution"] = count, 1.0 / (count + 1.0), 1.0


def _fit_sample(values: Floats) -> Any:
    """Return a predictor that has learned the sampled values, in an order with no pattern."""
    if len(values) >= SEEDS:
        values = values[np.arange(3 * len(values)) * 37 % len(values)]
    else:  # they were kept sorted, which would look like a running total
        values = np.r_[values[::2], values[1::2]]
    block, rows = _ONE_RECORD.new_block(), np.tile([math.nan, 0.0, 0.0], (len(values), 1))
    rows[:, -1], out = values, np.empty((len(rows), step.VERDICT))
    step.advance(
        np.array([block.ctypes.data], np.int64),
        rows,
        out,
        verdicts.threshold_rule(None, DAY),
        SHIPPED_WEIGHTS,
        False,
        step.LEARN,
    )
    return _ONE_RECORD.array(block, "numbers")[0]["predictor"]


def _migrate_series(old: Any, clock: Any, number: Any, cycles: Any) -> None:
    """Take the baseline from the old forecaster, unless the sample describes the field as well."""
    predictor, count = number["predictor"], number["field"]["count"]
    regime, errors, best = predictor["regimes"][0], old["error"][:, 0], 0
    for p, bins in ((1, old["visits"][: v1.DAY_BINS]), (2, old["visits"][v1.DAY_BINS :])):
        if errors[p] < 0.95 * errors[best] and bins.max() >= 1.0:
            best = p
    wide, narrow = SIGMAS * errors[best], SIGMAS * old["usual_error"]
    regime["time"], cycles["age"] = clock["time"], old["age"]
    centre = _migrate_profiles(old, best, clock["pace"], wide, cycles["profiles"])
    if best or (wide > 1.2 * narrow and not predictor["states"]["established"]):
        predictor["states"] = np.zeros((), predictor["states"].dtype)
        regime["level"] = old["origin"] + old["level"][best, 0] + centre
        regime["count"], regime["logs_evidence"], regime["count_evidence"] = count, 0.0, 0.0
        kept = math.sqrt(max(1.0 - (narrow / wide) ** 2, 0.0)) if wide else 0.0
        regime["carry"], regime["moments"] = (kept, 0.0), (1.0, 0.0, 1.0, kept, 0.0)
        regime["step_share"] = max(kept, 0.5)
        _set_sides(regime["sides"], wide, count)
        _set_sides(regime["step_sides"], narrow, count)
    else:
        regime["step_sides"] = regime["sides"][:2]


def _migrate_profiles(old: Any, best: int, pace: float, noise: float, new: Any) -> float:
    """Convert the daily profile and, if it was the best, the weekly. Return the level's offset."""
    days, visits = old["profile"][: v1.DAY_BINS], old["visits"][: v1.DAY_BINS]
    week = old["profile"][v1.DAY_BINS :].reshape(7, -1)
    rings = [days, days]
    if best == 2:  # the week began on a Thursday
        rings = [np.median(week[[0, 1, 4, 5, 6]], axis=0), week[2:4].mean(axis=0)]
    level = old["origin"] + old["level"][max(best, 1), 0]
    slots = np.concatenate([_finer(ring, visits, pace) for ring in rings])
    seen = np.tile(np.repeat(visits, SLOTS[DAILY] // v1.DAY_BINS), 2)
    centre = _set_profile(new, DAILY, slots, seen, level, noise, best > 0)
    if best == 2:
        rest = (week - np.array(rings)[[0, 0, 1, 1, 0, 0, 0]]).reshape(-1, 2)
        seen = old["visits"][v1.DAY_BINS :].reshape(-1, 2)
        hours = (rest * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1e-9)
        is_telling = abs(hours).max() > profiles.ORDINARY * noise
        _set_profile(new, _WEEKLY, hours, seen.max(axis=1), level + centre, noise, is_telling)
    if best:
        spreads = np.log(np.maximum(1.0 + old["hourly_error"], 0.05))
        slots = np.repeat(spreads, round(HOUR * SLOTS[DAILY] / DAY))
        _set_profile(new, CYCLES + DAILY, slots, profiles.VISITS, 0.0, 1.0, np.ptp(spreads) > 1.0)
        new["each"][CYCLES + DAILY]["unsettled"] = profiles.VISITS
    return centre if best else 0.0


def _finer(bins: Floats, visits: Floats, pace: float) -> Floats:
    """Read half-hourly bins at each of the day's slots, by the gentler of their two slopes."""
    left, right = bins - np.roll(bins, 1), np.roll(bins, -1) - bins
    slopes = np.clip(left, np.minimum(right, 0.0), np.maximum(right, 0.0))
    slopes *= (np.roll(visits, 1) > 0.0) & (np.roll(visits, -1) > 0.0)
    width = DAY / SLOTS[DAILY]
    phases = (np.arange(0.0, v1.BIN, width) + max(width - pace, 0.0) / 2.0) / v1.BIN - 0.5
    return (bins[:, None] + slopes[:, None] * phases).ravel()


def _set_profile(
    new: Any, k: int, values: Floats, visits: Any, level: float, noise: float, is_enabled: bool
) -> float:
    """Fill profile k, and return its centre."""
    at, profile = slice(STARTS[k], STARTS[k + 1]), new["each"][k]
    new["values"][at], new["visits"][at] = values, np.clip(np.round(visits), 0, profiles.VISITS)
    known = values[: SLOTS[k % CYCLES]][new["visits"][at][: SLOTS[k % CYCLES]] > 0]
    if len(known):
        profile["centre"], profile["level"], profile["noise"] = np.median(known), level, noise
        profile["visits"], profile["has_weekdays"] = new["visits"][at].sum(), True
    if is_enabled:
        profile["evidence"] = profile["product"] = profile["square"] = _WORTH
        profile["hits"], profile["is_foreteller"] = _WORTH, True
    return float(profile["centre"])


def _migrate_habits(sightings: Floats, number: Any, new: Any, pace: float) -> None:
    """Outliers that came at one time on several days join the profile, or if brief are a state."""
    _, slots, sizes, counts = sightings.T
    apart = abs(slots[:, None] - slots)
    is_daily = (apart > 2) & (abs((apart + 2) % v1.HABIT_SLOTS - 2) <= 2)
    recurs, states = is_daily.any(axis=1), number["predictor"]["states"]
    quarter, width = DAY / v1.HABIT_SLOTS, SLOTS[DAILY] // v1.HABIT_SLOTS
    fills = recurs & (counts * pace > quarter / 2.0) & bool(new["each"][DAILY]["is_foreteller"])
    rings = new["values"][STARTS[DAILY] : STARTS[DAILY + 1]].reshape(2, v1.HABIT_SLOTS, width)
    # The latest sighting of each quarter hour was measured from the profile as it now is.
    for slot, size in dict(zip(slots[fills] % v1.HABIT_SLOTS, sizes[fills], strict=True)).items():
        rings[:, int(slot)] += size
    recurs &= ~fills
    if not recurs.any() or not pace:
        return
    regime, state = (
        number["predictor"]["regimes"][0],
        states["each"][states["each"]["visits"].argmin()],
    )
    size, share = (
        np.median(sizes[recurs]),
        counts[recurs].sum() * pace / (np.ptp(slots) + 1) / quarter,
    )
    states["established"] += not state["is_established"]
    states["weight"] = max(states["weight"], _WORTH)
    state["centre"], state["weight"] = regime["level"] + size, min(share, 0.5) * states["weight"]
    state["visits"], state["is_established"] = 2.0 * HABIT, True
    _set_sides(state["side"], max(sizes[recurs].std(), regime["swing"], abs(size) / 5.0), 2 * SEEDS)
