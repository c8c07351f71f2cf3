"""One numeric field of release 0.1.0: its kind, level, spread, states and profiles."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly import verdicts
from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.engine import evidence
from streamgen.anomaly.engine.predictors.predict import SEEDS
from streamgen.anomaly.migration import layout_v1 as v1
from streamgen.core.durations import DAY, HOUR, WEEK
from streamgen.core.kernels import Floats
from streamgen.robust.discovery.folding import finest_size, gentler_slopes
from streamgen.robust.discovery.migration import origin_for
from streamgen.robust.discovery.store import Contents, Rings
from streamgen.robust.kernels import profiles
from streamgen.robust.kernels.states import HABIT
from streamgen.robust.kernels.student import MEAN_TO_SIGMA, PRIOR_SHAPE

# What was converted counts as at most so many values, so that later ones soon correct it.
_WORTH = 500.0
# The old forecaster ran three models at once: with no cycle, with a day's, and with a week's.
_PLAIN, _DAILY, _WEEKLY = range(3)
_ANCHOR_Z = 3.0  # about where the lowest of a statistic's kept peaks lay


def copy(source: Any, target: Any, *names: str) -> None:
    for name in names:
        target[name] = source[name]


def migrate_number(
    was: dict[str, NDArray[Any]], new: dict[str, NDArray[Any]], j: int, habits: Floats
) -> bytes | None:
    """Fill in number j, and return its cycles as they are stored."""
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
        return None
    if peaks[v1.LEVEL]["blocks"] > 1.0:
        reach = peaks[v1.LEVEL]["peaks"][:, 0] - [old["centre"], -old["centre"]]
        field["extremes"] = field["newer_extremes"] = np.maximum(reach, 0.0)
    past_from_peaks(subject, evidence.RELATION, peaks[v1.RELATION])
    past_from_peaks(subject, evidence.CONTEXT, peaks[v1.IN_CONTEXT])
    if not len(was["forecasters"]):
        return None
    clock, cycles = was["key"][0]["clock"], Contents()
    _migrate_series(was["forecasters"][j], clock, number, cycles)
    _migrate_habits(habits[habits[:, 0] == j], number, cycles, clock["pace"])
    return None if (store := cycles.store()) is None else store.tobytes()


def set_past(subject: Any, test: int, centre: float, scales: Any, count: float) -> None:
    past = subject["pasts"][evidence.PAST_OF[test]]
    past["centre"] = centre
    _set_sides(past["sides"], scales, count)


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
    model = Engine(None, verdicts.threshold_rule(None, DAY))
    for value in values[np.isfinite(values)].tolist():
        model.load({"value": value}, math.nan, 0.0)
        model.learn()
    fitted = model.array("numbers")["predictor"]
    return fitted[0] if len(fitted) else np.zeros((), fitted.dtype)


def _migrate_series(old: Any, clock: Any, number: Any, cycles: Contents) -> None:
    """Take the baseline from the old forecaster, unless the sample describes the field as well."""
    predictor, count = number["predictor"], number["field"]["count"]
    regime, errors, best = predictor["regimes"][0], old["error"][:, 0], _PLAIN
    for p, bins in (
        (_DAILY, old["visits"][: v1.DAY_BINS]),
        (_WEEKLY, old["visits"][v1.DAY_BINS :]),
    ):
        if errors[p] < 0.95 * errors[best] and bins.max() >= 1.0:
            best = p
    wide, narrow = MEAN_TO_SIGMA * errors[best], MEAN_TO_SIGMA * old["usual_error"]
    regime["time"] = clock["time"]
    centre = _migrate_profiles(old, best, clock, wide, cycles) if best and clock["pace"] else 0.0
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


def _migrate_profiles(old: Any, best: int, clock: Any, noise: float, new: Contents) -> float:
    """Convert the daily profile and, if it was the best, the weekly. Return the level's offset."""
    days, visits = old["profile"][: v1.DAY_BINS], old["visits"][: v1.DAY_BINS]
    week, time, pace = old["profile"][v1.DAY_BINS :].reshape(7, -1), clock["time"], clock["pace"]
    rings, level = [days, days], old["origin"] + old["level"][best, 0]
    if best == _WEEKLY:  # the week began on a Thursday
        rings = [np.median(week[[0, 1, 4, 5, 6]], axis=0), week[2:4].mean(axis=0)]
    size = finest_size(DAY, pace)
    new.cycles.append(day := Rings.new(DAY, origin_for(DAY / size, time, pace), size))
    times = day.middles()
    slots = np.array([_read_bins(ring, visits, times) for ring in rings])
    seen = visits[(times // v1.BIN % v1.DAY_BINS).astype(int)]
    centre = _set_profile(day.cycle["centre"], day.slots[:2], slots, seen, level, noise)
    spreads = np.log(np.maximum(1.0 + old["hourly_error"], 0.05))
    if np.ptp(spreads) > 1.0:
        slots, profile = spreads[(times // HOUR % 24).astype(int)], day.cycle["spread"]
        _set_profile(profile, day.slots[2:], slots, profiles.VISITS, 0.0, 1.0)
        profile["unsettled"] = profiles.VISITS
    rest = (week - np.array(rings)[[0, 0, 1, 1, 0, 0, 0]]).reshape(-1, 2)
    seen = old["visits"][v1.DAY_BINS :].reshape(-1, 2)
    hours = (rest * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1e-9)
    if best == _WEEKLY and abs(hours).max() > profiles.ORDINARY * noise:
        new.cycles.append(own := Rings.new(WEEK, origin_for(HOUR, time, pace), len(hours)))
        _set_profile(
            own.cycle["centre"], own.slots[:1], hours, seen.max(axis=1), level + centre, noise
        )
    return centre


def _read_bins(bins: Floats, visits: Floats, times: Floats) -> Floats:
    """Read half-hourly bins at some times of day, by the gentler of their two slopes."""
    slopes = gentler_slopes(bins)
    slopes *= (np.roll(visits, 1) > 0.0) & (np.roll(visits, -1) > 0.0)
    at = (times // v1.BIN % v1.DAY_BINS).astype(int)
    values: Floats = bins[at] + slopes[at] * (times % v1.BIN / v1.BIN - 0.5)
    return values


def _set_profile(
    profile: Any, slots: Any, values: Floats, visits: Any, level: float, noise: float
) -> float:
    """Fill a profile's rings and enable it. Return its centre."""
    slots["value"], slots["visits"] = values, np.clip(np.round(visits), 0, profiles.VISITS)
    if len(known := slots["value"][0][slots["visits"][0] > 0]):
        profile["centre"], profile["level"], profile["noise"] = np.median(known), level, noise
    profile["evidence"] = profile["product"] = profile["square"] = _WORTH
    profile["visits"], profile["hits"], profile["is_proven"] = slots["visits"].sum(), _WORTH, True
    return float(profile["centre"])


def _migrate_habits(sightings: Floats, number: Any, new: Contents, pace: float) -> None:
    """Outliers that came at one time on several days join the profile, or if brief are a state."""
    _, slots, sizes, counts = sightings.T
    apart = abs(slots[:, None] - slots)
    is_daily = (apart > 2) & (abs((apart + 2) % v1.HABIT_SLOTS - 2) <= 2)
    recurs, states = is_daily.any(axis=1), number["predictor"]["states"]
    quarter = DAY / v1.HABIT_SLOTS
    fills = recurs & (counts * pace > quarter / 2.0) & bool(new.cycles)
    # The latest sighting of each quarter hour was measured from the profile as it now is.
    for slot, size in dict(zip(slots[fills] % v1.HABIT_SLOTS, sizes[fills], strict=True)).items():
        rings = new.cycles[0].slots["value"][:2]
        rings[:, np.arange(rings.shape[1]) * v1.HABIT_SLOTS // rings.shape[1] == slot] += size
    recurs &= ~fills
    if not recurs.any() or not pace:
        return
    regime = number["predictor"]["regimes"][0]
    state = states["each"][states["each"]["visits"].argmin()]
    size = np.median(sizes[recurs])
    share = counts[recurs].sum() * pace / (np.ptp(slots) + 1) / quarter
    states["established"] += not state["is_established"]
    states["weight"] = max(states["weight"], _WORTH)
    state["centre"], state["weight"] = regime["level"] + size, min(share, 0.5) * states["weight"]
    state["visits"], state["is_established"] = 2.0 * HABIT, True
    _set_sides(state["side"], max(sizes[recurs].std(), regime["swing"], abs(size) / 5.0), 2 * SEEDS)
