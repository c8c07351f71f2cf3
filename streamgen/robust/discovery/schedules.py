"""Making a job from the runs that a kernel has found to keep a schedule."""

import math
from typing import Any

import numpy as np

from streamgen.core.durations import DAY
from streamgen.core.kernels import Floats
from streamgen.robust.discovery import folding
from streamgen.robust.discovery.instant import Instant
from streamgen.robust.discovery.periods import round_periods
from streamgen.robust.discovery.shapes import SAME, refine
from streamgen.robust.discovery.store import Contents, Rings
from streamgen.robust.kernels import history, seasons
from streamgen.robust.kernels.calendar import CALENDAR, clock_for, time_by
from streamgen.robust.kernels.jobs import FIRST_RUNS, Job
from streamgen.robust.kernels.profiles import ENABLING_NATS, OUTSTANDING, VISITS
from streamgen.robust.kernels.runs import RUNS
from streamgen.robust.kernels.student import MEAN_TO_SIGMA, WINSOR

#: Until its own values say more, a job's size is thought to vary by this share.
_SIZE_DOUBT = 0.1
#: A job stands so many standard deviations out. Fainter runs are seen only now and then.
_STARK = 8.0
#: A cycle has begun to learn a job if a slot holds a share of the job's size between these.
_LEAST_LEARNED, _MOST_LEARNED = 0.2, 2.0


def add_job(contents: Contents, known: Any, now: Instant) -> None:
    """Make the job that `known` has found, unless it is too faint or a cycle can follow it."""
    runs, period = known["runs"], float(known["found"]["job_period"])
    places = np.arange(1, min(max(int(runs["count"]), 0), RUNS) + 1)
    is_member = (int(known["found"]["members"]) >> places & 1).astype(bool)
    own, others = runs["each"][places[is_member]][::-1], runs["each"][places[~is_member]]
    on_probation = (each.period for each in contents.cycles if each.cycle["probation"] > 0.0)
    if (
        len(own) < 2
        or not period > now.pace
        or any(abs(p / period - 1) < SAME for p in on_probation)
    ):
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
    is_off = folding.is_weekend(own["start"]) & (period <= DAY)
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
        if 0.0 < window["width"] < period / 4.0:
            codes, times = history.buckets_of(known["history"], w)
            codes[_is_during(job, times, window["width"], now)] = history.EMPTY
    for rings in contents.cycles:
        if abs(math.remainder(rings.period / period, 1.0)) < 1e-9 and rings.period >= period:
            _bridge(rings, job, now)


def _give_to_cycles(contents: Contents, job: Any, known: Any, now: Instant) -> bool:
    """Give a punctual job the slots that can follow its shape and its hours, if there are such."""
    period, size = float(job["period"]), folding.finest_size(float(job["period"]), now.pace)
    if DAY % period or period / size > max(job["seconds"], now.pace):
        return False
    if all(own.period != period for own in contents.cycles):
        if len(contents.cycles) >= seasons.MOST_CYCLES:
            return False
        contents.cycles.append(own := Rings.new(period, now.offset, size))
        profile, sigma = own.cycle["centre"], MEAN_TO_SIGMA * known["runs"]["noise"]
        is_job = _is_within(job, own, now)
        own.slots["value"][0], own.slots["visits"][0] = job["size"] * is_job, 1
        profile["level"], profile["noise"], profile["visits"] = known["runs"]["base"], sigma, VISITS
        profile["evidence"][OUTSTANDING] = 2.0 * ENABLING_NATS
    for own in contents.cycles:
        finest = folding.finest_size(own.period, now.pace)
        if own.period in (period, DAY) and own.slots.shape[1] < finest:
            refine(own, finest)
            if own.period == period:
                _bridge(own, job, now)
                is_job = _is_within(job, own, now) & (own.slots["visits"][:-1] > 0)
                own.slots["value"][:-1][is_job] += job["size"]
    return True


def _is_within(job: Any, own: Rings, now: Instant) -> Any:
    return (own.middles() - job["due"] + 0.5 * now.pace) % job["period"] < job["seconds"]


def _schedule(starts: Floats, period: float, now: Instant) -> tuple[float, float, Floats]:
    """Return a job's period, when its latest run was due, and how far from that each one began."""
    times = folding.times_by(period, starts)
    turns = np.append(0.0, np.cumsum(np.round(np.diff(times) / period)))
    if period not in history.KNOWN and clock_for(period) != CALENDAR:
        period, start = np.polyfit(turns, times - times[0], 1).tolist()
        spread = max(float((times - times[0] - start - period * turns).std()), 1e-3 * now.pace)
        error = WINSOR * spread / math.sqrt(((turns - turns.mean()) ** 2).sum())
        period = next(round_periods(period, error, now.pace), period)
        times = folding.times_by(period, starts)
    offsets = times + period * (turns[-1] - turns)
    return period, float(offsets.mean()) - now.shift(period), offsets - offsets.mean()


def _is_during(job: Any, local_times: Floats, width: float, now: Instant) -> Any:
    clock, shift = int(job["clock"]), now.local_time - now.time
    times = np.array([time_by(clock, time - shift, time) for time in local_times.tolist()])
    return _is_near(job, times, width, now.pace)


def _is_near(job: Any, times: Floats, width: float, pace: float) -> Any:
    """Say which stretches of this width, about `times` by its clock, a job is likely to touch."""
    wander = 2.0 * math.sqrt(job["start_variance"] + job["seconds_variance"])
    reach = wander + 0.5 * width
    return (times - job["due"] + reach) % job["period"] < job["seconds"] - pace + 2.0 * reach


def _bridge(own: Rings, job: Any, now: Instant) -> None:
    """Take out of a cycle what it has begun to learn of a job, by a line across the job's hours."""
    size = own.slots.shape[1]
    is_job = _is_near(job, own.middles(), own.period / size, now.pace)
    has_learned = False
    for k, ring in enumerate(own.slots):
        if (known := np.flatnonzero(~is_job & (ring["visits"] > 0))).size and is_job.any():
            line = np.interp(np.flatnonzero(is_job), known, ring["value"][known], period=size)
            shares = (ring["value"][is_job] - line) / job["size"] * (ring["visits"][is_job] > 0)
            has_learned |= k < len(own.slots) - 1 and _LEAST_LEARNED < shares.max() < _MOST_LEARNED
            if has_learned:
                ring["value"][is_job] = line
        ring["streak"][is_job] = 0
    own.cycle["open"]["events"] = 0.0
