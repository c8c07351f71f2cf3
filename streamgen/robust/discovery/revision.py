"""Giving a series' store what its kernels have asked for."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamgen.core.durations import DAY, HOUR
from streamgen.core.kernels import Floats
from streamgen.robust.discovery import folding
from streamgen.robust.discovery.folding import FEWEST_SLOTS, Fold, resampled
from streamgen.robust.discovery.periods import exact_period, round_periods
from streamgen.robust.discovery.store import Bytes, Contents, Rings
from streamgen.robust.kernels import history, seasons
from streamgen.robust.kernels.calendar import CALENDAR, ELAPSED, MEAN_YEAR, YEAR, clock_for, time_by
from streamgen.robust.kernels.clock import LEAST_PACE
from streamgen.robust.kernels.cycles import is_useless, rings_wanted
from streamgen.robust.kernels.jobs import FIRST_RUNS, Job, has_stopped
from streamgen.robust.kernels.profiles import ENABLING_NATS, HITS, LARGEST, VISITS, Slot
from streamgen.robust.kernels.runs import BRIEF, RUNS
from streamgen.robust.kernels.student import WINSOR

#: Periods within this share of each other are one.
_SAME = 0.03
#: Until its own values say more, a job's size is thought to vary by this share.
_SIZE_DOUBT = 0.1
#: A shape of which less is signal is not worth its slots. A known period needs the second share.
_LEAST_SIGNAL = 0.7, 0.3
#: A job stands so many standard deviations out. Fainter runs are seen only now and then.
_STARK = 8.0


class Moment(NamedTuple):
    """The members of `Tick` that a revision needs."""

    time: float
    local_time: float
    pace: float
    day: int

    @classmethod
    def of(cls, tick: Any) -> "Moment":
        return cls(*(tick[name].item() for name in cls._fields))


def revise(known: Any, store: Bytes | None, now: Moment) -> Bytes | None:
    """Return the store that the `Seasonality` record `known` needs, and bring that up to date."""
    needs, known["needs"] = int(known["needs"]), 0
    contents = Contents.of(store)
    kept = [own for own in contents.cycles if not is_useless(own.cycle["idle"])]
    if any(own.cycle["centre"]["is_proven"] and own not in kept for own in contents.cycles):
        known["history"]["windows"]["width"][history.SHORT] = 0.0  # it may be back, or have changed
    contents.cycles = kept
    contents.jobs = [
        job
        for job in contents.jobs
        if not has_stopped(*job[["period", "clock", "nats", "idle"]].item())
    ]
    if LEAST_PACE <= now.pace < math.inf and math.isfinite(now.local_time):
        with np.errstate(all="ignore"):
            if needs & seasons.NEW_CYCLE:
                _add_cycle(contents, known, now)
            if needs & seasons.NOISY_HOURS:
                _add_noisy_hours(contents, known["hours"], now)
            if needs & seasons.NEW_JOB:
                _add_job(contents, known, now)
    for own in contents.cycles:
        if len(own.slots) <= rings_wanted(own.period, now.day):
            own.slots = np.insert(own.slots, -1, np.zeros((), Slot.dtype), axis=0)
    return contents.store()


def _add_cycle(contents: Contents, known: Any, now: Moment) -> None:
    found, w = known["found"], int(known["found"]["window"]) & 1
    window = known["history"]["windows"][w]
    codes = known["history"]["buckets"][history.STARTS[w] : history.STARTS[w + 1]]
    codes = codes[: max(window["open"], 0)]
    values = history.decoded(codes, window["centre"], window["unit"])
    times = window["origin"] + window["width"] * (np.arange(len(values)) + 0.5)
    rough, width = float(found["period"]), float(found["width"])
    is_possible = 0.0 < window["width"] < rough < 0.6 * window["width"] * len(values)
    if not (is_possible and 0.0 < width < rough):
        return
    runs = known["runs"]["each"][1 : max(known["runs"]["count"], 0) + 1]
    brief, half = _left_to_jobs(runs, rough, window["width"], now.pace), 0.5 * window["width"]
    starts, ends = brief["start"] - half, brief["start"] + brief["seconds"] - now.pace + half
    values[((times[:, None] > starts) & (times[:, None] < ends)).any(axis=1)] = math.nan
    if not np.isfinite(values).sum() > 2 * WINSOR:
        return
    period = next((own for own in history.KNOWN if abs(own - rough) <= 0.5 * width), 0.0)
    is_known = period > 0.0
    period = {MEAN_YEAR: YEAR}.get(period, period) or exact_period(
        times, values, rough, min(width, 0.25 * rough), now.pace
    )
    old = next((own for own in contents.cycles if abs(own.period / period - 1.0) < _SAME), None)
    shift = (now.local_time - now.time) * (clock_for(period) == ELAPSED)
    origin = float(old.cycle["origin"]) + shift if old else _origin(period, window, now)
    if (shape := folding.fold(times, values, old.period if old else period, origin)) is None:
        return
    finest = folding.finest_size(period, now.pace)
    if old:
        if old.slots.shape[1] < finest and not folding.is_smooth(shape, old.slots.shape[1]):
            _refine(old, finest)
            _correct(old, shape)
    elif not (is_known or shape.is_coherent) or shape.signal < _LEAST_SIGNAL[is_known]:
        if not is_known:  # it stays in the history, as more of it may yet prove it
            return
    elif len(contents.cycles) < seasons.MOST_CYCLES:
        sizes = (size for size in range(FEWEST_SLOTS, finest // 2 + 1) if not finest % size)
        size = next((size for size in sizes if folding.is_smooth(shape, size)), finest)
        contents.cycles.append(own := Rings.new(period, origin - shift, size))
        _seed(own, shape)
        # If it is most of what the baseline has had to allow for, the baseline starts from it.
        if found["z"] > history.PROVEN_Z and np.nanvar(shape.values) > 0.5 * np.nanvar(values):
            own.cycle["centre"]["hits"] = HITS
        if period == DAY and not shape.spreads.any():
            _seed_spread(own, known["hours"])
        known["history"]["windows"]["width"][1 - w] = 0.0
        known["runs"]["count"] = len(brief)
        runs[: len(brief)] = brief
        window["due"] = 0.0  # what is left may hold another
    # From now on the history leaves this cycle out.
    clock, size = clock_for(period), shape.values.shape[1]
    turns = [(time_by(clock, time, time) - origin) / period for time in times.tolist()]
    rings = ((times // DAY + 3) % 7 > 4) * (period == DAY)
    fine = resampled(shape.values, 4 * size)
    values -= fine[rings.astype(int), (np.mod(turns, 1.0) * 4 * size).astype(int) % (4 * size)]
    values += _middle(shape)
    codes[:] = [history.encode(value, window["centre"], window["unit"]) for value in values]


def _left_to_jobs(runs: Any, period: float, width: float, pace: float) -> Any:
    """Return the runs that a job would follow better: brief ones that wander or are blurred."""
    apart = abs((runs["start"][:, None] - runs["start"] + 0.5 * period) % period - 0.5 * period)
    apart += abs(runs["seconds"][:, None] - runs["seconds"])
    is_exact = ((apart < 0.5 * pace).sum(axis=1) > 1) & (width < 1.5 * pace)
    return runs[(runs["seconds"] < 1.5 * BRIEF * period) & ~is_exact & (len(runs) < RUNS)]


def _origin(period: float, window: Any, now: Moment) -> float:
    """Slots start where the history's buckets do, and keep to the clock if the period does."""
    offset = math.remainder(window["origin"], min(window["width"], DAY))
    if clock_for(period) == ELAPSED:
        return float(window["origin"] + window["width"] * window["open"])
    return offset if now.pace <= DAY else 0.0


def _middle(shape: Fold) -> float:
    ring = next(ring for ring in shape.values if not np.isnan(ring).all())
    return float(np.median(ring[~np.isnan(ring)]))


def _seed(own: Rings, shape: Fold) -> None:
    size, buckets, profile = own.slots.shape[1], shape.values.shape[1], own.cycle["centre"]
    values = resampled(shape.values, size) - (level := _middle(shape))
    nearest = ((np.arange(size) + 0.5) * buckets / size).astype(int)
    visits = shape.visits * ~(folding.is_blurred(shape) & (size > buckets))
    own.slots["value"][:-1] = np.nan_to_num(values).clip(-LARGEST, LARGEST)
    own.slots["visits"][:-1] = np.minimum(visits[:, nearest], VISITS) * ~np.isnan(values)
    profile["level"], profile["noise"] = level, shape.noise * math.sqrt(size / buckets)
    profile["visits"] = VISITS
    profile["product"], profile["square"] = ENABLING_NATS * shape.signal, ENABLING_NATS
    if shape.spreads.any():  # or the noisy places would be judged by the calm ones' noise
        own.slots["value"][-1], own.slots["visits"][-1] = shape.spreads[nearest], 3
        spread = own.cycle["spread"]
        spread["visits"] = spread["unsettled"] = VISITS
        spread["product"] = spread["square"] = spread["evidence"] = 2.0 * ENABLING_NATS
        spread["noise"] = 1.0 / WINSOR


def _correct(own: Rings, shape: Fold) -> None:
    """Add what stands out of a fold of its errors. The next visit may overrule that."""
    errors = resampled(shape.values, own.slots.shape[1]) - _middle(shape)
    slots = own.slots[: len(errors)]
    is_wrong = (abs(errors) > WINSOR * shape.noise) & (slots["visits"] > 0)
    slots["value"][is_wrong] += errors[is_wrong].clip(-LARGEST, LARGEST)
    slots["visits"][is_wrong] = 1


def _refine(own: Rings, size: int) -> None:
    """Give a cycle the slots for a sharper shape."""
    old = own.slots
    own.slots = np.zeros((len(old), size), Slot.dtype)
    values = resampled(np.where(old["visits"], old["value"], math.nan), size)
    own.slots["value"] = np.nan_to_num(values)
    own.slots["visits"] = old["visits"][:, np.arange(size) * old.shape[1] // size]
    own.cycle["centre"]["noise"] *= math.sqrt(size / old.shape[1])
    own.cycle["open"]["events"] = 0.0


def _add_noisy_hours(contents: Contents, hours: Any, now: Moment) -> None:
    is_known = any(own.period == DAY for own in contents.cycles)
    if not is_known and len(contents.cycles) < seasons.MOST_CYCLES:
        size = min(folding.finest_size(DAY, now.pace), FEWEST_SLOTS)
        contents.cycles.append(own := Rings.new(DAY, _offset(now), size))
        _seed_spread(own, hours)


def _seed_spread(own: Rings, hours: Any) -> None:
    """Take the hours' sizes of steps for the spread's profile, shrunk by their own noise."""
    logs, size, profile = hours["logs"].astype(float), own.slots.shape[1], own.cycle["spread"]
    chance = float(hours["variance"] / (1.0 + hours["count"] / 24.0))
    if (is_known := logs != 0.0).sum() > 1 and logs[is_known].var() > 2.0 * chance > 0.0:
        times = own.cycle["origin"] + DAY * (np.arange(size) + 0.5) / size
        at, level = (times // HOUR % 24).astype(int), np.median(logs[is_known])
        share = 1.0 - chance / logs[is_known].var()
        own.slots["value"][-1] = share * (logs[at] - level) * is_known[at]
        own.slots["visits"][-1] = 2 * is_known[at]
        profile["level"], profile["noise"] = level, math.sqrt(chance)
        profile["visits"] = profile["unsettled"] = VISITS
    hours["logs"], hours["count"], hours["events"] = 0.0, 0.0, 0.0


def _add_job(contents: Contents, known: Any, now: Moment) -> None:
    runs, period = known["runs"], float(known["found"]["job_period"])
    places = np.arange(1, min(max(int(runs["count"]), 0), RUNS) + 1)
    is_member = (int(known["found"]["members"]) >> places & 1).astype(bool)
    own, others = runs["each"][places[is_member]][::-1], runs["each"][places[~is_member]]
    if len(own) < 2 or not period > now.pace:
        return
    runs["each"][1 : len(others) + 1], runs["count"] = others, len(others)
    period, due, offsets = _schedule(own["start"], period, now)
    job, clock = np.zeros((), Job.dtype), clock_for(period)
    job["period"], job["clock"], job["due"] = period, clock, due + period
    job["first"], job["last"], job["day"], job["lapse"] = math.nan, math.nan, -1, math.nan
    job["size"], job["seconds"] = own["size"].mean(), own["seconds"].mean()
    noise = math.pi / 2.0 * runs["noise"] ** 2
    job["variance"] = own["size"].astype(float).var() + (_SIZE_DOUBT * job["size"]) ** 2 + noise
    job["start_variance"], job["seconds_variance"] = offsets.var(ddof=1), own["seconds"].var(ddof=1)
    job["runs"] = job["values"] = FIRST_RUNS
    is_off = ((own["start"] // DAY + 3) % 7 > 4) & (period <= DAY)
    job["record"] = np.bincount(is_off, minlength=2)
    is_punctual = max(job["start_variance"], job["seconds_variance"] / 4.0) < now.pace**2
    if job["size"] ** 2 < WINSOR**2 * noise:
        return
    if is_punctual and _give_to_cycles(contents, job, known, now):
        return
    if len(contents.jobs) >= seasons.MOST_JOBS or job["size"] ** 2 < _STARK**2 * noise:
        return
    contents.jobs.append(job)
    for w, window in enumerate(known["history"]["windows"]):
        codes = known["history"]["buckets"][history.STARTS[w] : history.STARTS[w + 1]]
        if 0.0 < window["width"] < period / WINSOR:
            times = window["origin"] + window["width"] * (np.arange(len(codes)) + 0.5)
            codes[_is_during(job, times, window["width"], now)] = history.EMPTY
    for rings in contents.cycles:
        if abs(math.remainder(rings.period / period, 1.0)) < 1e-9 and rings.period >= period:
            _bridge(rings, job, now)


def _give_to_cycles(contents: Contents, job: Any, known: Any, now: Moment) -> bool:
    """Give a punctual job the slots that can follow its shape and its hours, if there are such."""
    period, size = float(job["period"]), folding.finest_size(float(job["period"]), now.pace)
    if DAY % period or period / size > max(job["seconds"], now.pace):
        return False
    if all(own.period != period for own in contents.cycles):
        if len(contents.cycles) >= seasons.MOST_CYCLES:
            return False
        contents.cycles.append(own := Rings.new(period, _offset(now), size))
        profile, sigma = own.cycle["centre"], math.sqrt(math.pi / 2.0) * known["runs"]["noise"]
        is_job = _is_within(job, own, now)
        own.slots["value"][0], own.slots["visits"][0] = job["size"] * is_job, 1
        profile["level"], profile["noise"], profile["visits"] = known["runs"]["base"], sigma, VISITS
        profile["evidence"][1] = 2.0 * ENABLING_NATS
    for own in contents.cycles:
        finest = folding.finest_size(own.period, now.pace)
        if own.period in (period, DAY) and own.slots.shape[1] < finest:
            _refine(own, finest)
            if own.period == period:
                _bridge(own, job, now)
                is_job = _is_within(job, own, now) & (own.slots["visits"][:-1] > 0)
                own.slots["value"][:-1][is_job] += job["size"]
    return True


def _offset(now: Moment) -> float:
    """Return the origin of slots in whose middle regular events fall."""
    return now.local_time % now.pace - 0.5 * now.pace


def _middles(own: Rings) -> Floats:
    size = own.slots.shape[1]
    middles: Floats = own.cycle["origin"] + own.period * (np.arange(size) + 0.5) / size
    return middles


def _is_within(job: Any, own: Rings, now: Moment) -> Any:
    return (_middles(own) - job["due"] + 0.5 * now.pace) % job["period"] < job["seconds"]


def _schedule(starts: Floats, period: float, now: Moment) -> tuple[float, float, Floats]:
    """Return a job's period, when its latest run was due, and how far from that each one began."""
    times = np.array([time_by(clock_for(period), start, start) for start in starts.tolist()])
    turns = np.round(np.append(0.0, np.cumsum(np.round(np.diff(times) / period))))
    if period not in history.KNOWN and clock_for(period) != CALENDAR:
        period, start = np.polyfit(turns, times - times[0], 1).tolist()
        spread = max(float((times - times[0] - start - period * turns).std()), 1e-3 * now.pace)
        error = WINSOR * spread / math.sqrt(((turns - turns.mean()) ** 2).sum())
        period = next(round_periods(period, error, now.pace), period)
        times = np.array([time_by(clock_for(period), start, start) for start in starts.tolist()])
    offsets = times + period * (turns[-1] - turns)
    shift = (now.local_time - now.time) * (clock_for(period) == ELAPSED)
    return period, float(offsets.mean()) - shift, offsets - offsets.mean()


def _is_during(job: Any, local_times: Floats, width: float, now: Moment) -> Any:
    clock, shift = int(job["clock"]), now.local_time - now.time
    times = np.array([time_by(clock, time - shift, time) for time in local_times.tolist()])
    return _is_near(job, times, width, now.pace)


def _is_near(job: Any, times: Floats, width: float, pace: float) -> Any:
    """Say which stretches of this width, about `times` by its clock, a job is likely to touch."""
    wander = 2.0 * math.sqrt(job["start_variance"] + job["seconds_variance"])
    reach = wander + 0.5 * width
    return (times - job["due"] + reach) % job["period"] < job["seconds"] - pace + 2.0 * reach


def _bridge(own: Rings, job: Any, now: Moment) -> None:
    """Take out of a cycle what it has begun to learn of a job, by a line across the job's hours."""
    size = own.slots.shape[1]
    is_job = _is_near(job, _middles(own), own.period / size, now.pace)
    has_learned = False
    for k, ring in enumerate(own.slots):
        if (known := np.flatnonzero(~is_job & (ring["visits"] > 0))).size and is_job.any():
            line = np.interp(np.flatnonzero(is_job), known, ring["value"][known], period=size)
            shares = (ring["value"][is_job] - line) / job["size"] * (ring["visits"][is_job] > 0)
            has_learned |= k < len(own.slots) - 1 and BRIEF < shares.max() < 2.0
            if has_learned:
                ring["value"][is_job] = line
        ring["streak"][is_job] = 0
    own.cycle["open"]["events"] = 0.0
