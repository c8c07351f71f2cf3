"""A series' seasonality: the cycles and the jobs that it has, and the search for more.

What has been found lies in a store of its own, which Python builds anew when `needs` says so.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numba import carray

from streamgen.core.durations import DAY, WEEK
from streamgen.core.kernels import kernel, pointer, seldom, subkernel
from streamgen.core.structs import Array, Single, Small, Struct
from streamgen.robust.kernels import cycles, history, jobs, runs
from streamgen.robust.kernels.calendar import HOLIDAY
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.cycles import RANGE, Cycle, Outcome, Readings
from streamgen.robust.kernels.history import History, Hours, Search
from streamgen.robust.kernels.jobs import Job, Shift
from streamgen.robust.kernels.profiles import (
    ORDINARY,
    VISITS,
    Slot,
    finds_spread,
    takes_over,
)
from streamgen.robust.kernels.runs import Runs
from streamgen.robust.kernels.student import MEAN_TO_SIGMA, WINSOR, clip

MOST_CYCLES, MOST_JOBS = 5, 4
# What a store needs, as bits: to lose or renew something, and to gain what has been found.
UPKEEP, NEW_CYCLE, NEW_JOB, NOISY_HOURS = (1 << bit for bit in range(4))
_MEAN_LOG = -0.55  # of a standard normal value's size, cut off at RANGE
#: The cycles follow a growing level in steps of this size. One of the larger size is a jump.
_GROWTH_STEP, _JUMP = 0.004, 0.2
#: That a cycle keeps its size as the level moves is as sure as so many nats would make it.
_GROWTH_PRIOR = 10.0
#: The coupling is learned from a week, and from at least so many events.
_COUPLING_EVENTS = 296.0
_CYCLE, _JOB, _SLOT = Cycle.dtype, Job.dtype, Slot.dtype
HEAD_BYTES, _CYCLE_BYTES, _JOB_BYTES = 16, _CYCLE.itemsize, _JOB.itemsize


class FoundPeriod(Struct):
    """A period in the history, with its window, its score and the width that it was seen at."""

    period: float
    window: Small
    z: Single
    width: Single
    #: A period among the runs, and a bit for each of those that keep it.
    members: Small
    job_period: float


class Seasonality(Struct):
    needs: int
    found: FoundPeriod
    history: History
    hours: Hours
    runs: Runs
    #: The spread grows as this power of the centre: a half for counts, and 1 for proportions.
    coupling: Single
    lifts: Single
    #: The cycles grow as this power of the level, and how sure that is.
    elasticity: Single
    information: Single
    #: What the errors say of it, in the share of a period that has passed.
    pull: Single
    turn: Single
    #: The level that they were last scaled to, and its mean over the slots' memory.
    anchor: float
    usual_level: float


class Store(NamedTuple):
    """After four 32-bit counts, these arrays lie one after the other."""

    cycles: Array[Cycle]
    jobs: Array[Job]
    slots: Array[Slot]


class Season(Struct):
    """What is known of a time: `effect` adds to the centre, `factor` scales the spread."""

    effect: float
    factor: float
    level: float
    amplitude: float
    #: The cycles' part of the effect, and the log of their centre over the level.
    cyclic: float
    lift: float
    #: The log of the chance that the jobs are as they are taken to be.
    log_chance: float
    #: How much they could add, if one that is not expected were running.
    possible: float
    is_job: bool
    #: The cycles have grown with the level, so its movement is no noise.
    is_growing: bool
    cycles: Annotated[Array[Readings], MOST_CYCLES]
    jobs: Annotated[Array[Shift], MOST_JOBS]


class News(NamedTuple):
    """What the rest of a forecast should do, after its seasonality has learned an event."""

    #: If a cycle has taken over, how far the level should move for it, and its noise; or NaN.
    gap: float
    noise: float
    has_found_spread: bool
    #: The factor by which the cycles have just grown.
    growth: float


@kernel
def open_store(address: int) -> Store:
    """Return the arrays of the store at `address`, which is 0 if nothing has been found."""
    counts = carray(pointer(address), 4, np.int32)
    cycle_count, job_count, slot_count = (
        (counts[0] + 0, counts[1] + 0, counts[2] + 0) if address else (0, 0, 0)
    )
    jobs_at = address + HEAD_BYTES + cycle_count * _CYCLE_BYTES
    return Store(
        carray(pointer(address + HEAD_BYTES), cycle_count, _CYCLE),
        carray(pointer(jobs_at), job_count, _JOB),
        carray(pointer(jobs_at + job_count * _JOB_BYTES), slot_count, _SLOT),
    )


@subkernel
def read_season(known: Seasonality, address: int, season: Season, tick: Tick, value: float) -> None:
    """Fill in `season`, whose `level` the cycles stand on and whose `amplitude` multiplies them.

    `value` says whether a job that may be running is. It is NaN for a forecast.
    """
    store, effect, log_factor = open_store(address), 0.0, 0.0
    for c in range(len(store.cycles)):
        read = season.cycles[c]
        cycles.read_cycle(store.cycles[c], store.slots, tick, log_factor, read)
        effect, log_factor = effect + read.centre.effect, log_factor + read.spread.effect
    season.effect = season.cyclic = season.amplitude * effect
    season.lift = season.log_chance = season.possible = 0.0
    if effect and season.level > 0.0:
        season.lift = math.log(clip(1.0 + season.effect / season.level, 1.0 / RANGE, RANGE))
    log_factor += known.coupling * season.lift
    season.factor = math.exp(clip(log_factor, -RANGE, RANGE)) if log_factor else 1.0
    season.factor, season.is_job = season.factor * tick.widening, False
    is_steady = season.level > known.usual_level * (1.0 + VISITS * _GROWTH_STEP)
    season.is_growing = known.elasticity > 0.9 and is_steady
    if len(store.jobs):
        _read_jobs(known.runs, store.jobs, season, tick, value)
    miss, noise = value - season.cyclic - known.runs.base, season.factor * runs.sigma(known.runs)
    for c in range(len(store.cycles) if abs(miss) > WINSOR * noise and not season.is_job else 0):
        own = miss / season.amplitude, noise / season.amplitude
        step = cycles.allow_wander(store.cycles[c], store.slots, season.cycles[c], *own)
        season.cycles[c].centre.effect += step
        season.effect = season.cyclic = season.cyclic + season.amplitude * step
        if season.cycles[c].lead:
            break


@seldom
def _read_jobs(own: Runs, each: Array[Job], season: Season, tick: Tick, value: float) -> None:
    distance = (value - season.cyclic - runs.present_level(own)) / season.amplitude
    noise = season.factor * runs.sigma(own) / season.amplitude
    for k in range(len(each)):
        job, shift = each[k], season.jobs[k]
        jobs.read_job(job, tick, distance, noise, shift)
        if shift.is_expected:
            season.effect += season.amplitude * job.size
            season.factor *= clip(math.sqrt(job.variance) / noise, 1.0, math.exp(RANGE))
            distance, season.is_job = distance - job.size, True
        if 0.0 < shift.chance < 1.0:
            season.log_chance += math.log(shift.chance if shift.is_expected else 1.0 - shift.chance)
            season.possible += season.amplitude * job.size * (-1.0 if shift.is_expected else 1.0)


@subkernel
def learn_season(
    known: Seasonality,
    address: int,
    season: Season,
    search: Search,
    tick: Tick,
    value: float,
    outcome: Outcome,
) -> News:
    """Learn `value`, at the time that `season` describes."""
    store, rest = open_store(address), value - season.cyclic
    if not (tick.pace > 0.0 and math.isfinite(tick.local_time)) or (
        len(store.jobs) and _learn_jobs(known, store.jobs, season, tick, rest)
    ):
        return News(math.nan, math.nan, False, 1.0)
    if runs.learn_runs(known.runs, tick, rest, season.factor, outcome.scale):
        _end_run(known, tick)
    gap, noise, guessed, has_found_spread, has_day = math.nan, math.nan, 0.0, False, False
    size, shorter = abs(outcome.error) / outcome.scale, known.coupling * season.lift
    log_size = math.log(clip(size, 1.0 / RANGE, RANGE)) - _MEAN_LOG if len(store.cycles) else 0.0
    for c in range(len(store.cycles)):
        cycle, read = store.cycles[c], season.cycles[c]
        has_day |= cycle.period == DAY and not cycle.is_guess
        guessed += season.amplitude * read.centre.effect * (cycle.is_guess != 0)
        if read.place.slot < 0:
            cycle.idle += tick.pace / cycle.period
        elif cycle.rings >= cycles.rings_wanted(cycle.period, tick.day):
            may_prove = season.amplitude == 1.0 and not cycle.probation > 0.0
            if may_prove:
                cycles.weigh_cycle(cycle, read, tick.pace, outcome, log_size)
            own = rest + season.amplitude * read.centre.effect
            cycles.learn_cycle(cycle, store.slots, read, tick, own, shorter, outcome)
            # Only the longest cycle knows where the level is.
            if may_prove and takes_over(cycle.centre) and c + 1 == len(store.cycles):
                gap = cycle.centre.level + cycle.centre.centre - season.level
                noise = cycle.centre.noise
            has_found_spread |= finds_spread(cycle.spread)
            shorter += read.spread.effect
        else:
            known.needs |= UPKEEP
        known.needs |= UPKEEP * cycles.is_useless(cycle.idle)
    if tick.day != HOLIDAY:
        if not has_day:
            history.learn_hours(known.hours, tick, rest + guessed, season.factor)
        _learn_history(known, search, tick, rest + guessed, outcome.scale / season.factor, has_day)
    if not season.lift:
        return News(gap, noise, has_found_spread, 1.0)
    if 0.0 < size < 2.0 * ORDINARY and value and not outcome.seconds_astray:  # 0 has no noise
        known.lifts += season.lift**2 - known.lifts * min(tick.pace / WEEK, 1.0 / _COUPLING_EVENTS)
        pull = season.lift * (min(MEAN_TO_SIGMA * size, ORDINARY) - 1.0)
        known.coupling = clip(known.coupling + 2.0 * pull / (known.lifts + 2.0), 0.0, 1.0)
    return News(gap, noise, has_found_spread, _grow(known, store, season, tick, outcome))


@seldom
def _learn_jobs(
    known: Seasonality, each: Array[Job], season: Season, tick: Tick, rest: float
) -> bool:
    """Say whether one is running. Nothing else then learns the value."""
    distance, is_running = (rest - runs.present_level(known.runs)) / season.amplitude, False
    for k in range(len(each)):
        job, shift = each[k], season.jobs[k]
        jobs.learn_job(job, shift, tick, distance, known.runs)
        distance -= job.size * shift.is_running
        is_running |= shift.is_running != 0
        known.needs |= UPKEEP * jobs.has_stopped(job.period, job.clock, job.nats, job.idle)
    return is_running


@seldom
def _end_run(known: Seasonality, tick: Tick) -> None:
    """Look for its schedule. A brief run is a job or an incident, and no part of a cycle."""
    run, window = known.runs.each[1], known.history.windows[history.SHORT]
    if runs.is_isolated(known.runs, window.origin):
        history.erase(known.history, run.start, run.start + run.seconds - tick.pace)
    if not known.needs & NEW_JOB:
        known.found.job_period, known.found.members = runs.find_schedule(known.runs, tick.pace)
        known.needs |= NEW_JOB * (known.found.job_period > 0.0)


@subkernel
def _learn_history(
    known: Seasonality, search: Search, tick: Tick, rest: float, scale: float, has_day: bool
) -> None:
    found = known.found
    for w in range(2):
        history.learn_history(known.history, w, tick, rest, scale, search)
        if not search.has_searched:
            continue
        if search.period and not (known.needs & NEW_CYCLE or (has_day and not search.z)):
            found.period, found.window = search.period, w
            found.z, found.width = search.z, search.width
            known.needs |= NEW_CYCLE
        known.needs |= NOISY_HOURS * (not has_day and history.has_noisy_hours(known.hours))


@subkernel
def _grow(known: Seasonality, store: Store, season: Season, tick: Tick, outcome: Outcome) -> float:
    """Scale the cycles with the level, as far as that has helped. Return the factor."""
    level, scale = season.level, outcome.scale
    moved = level / known.anchor - 1.0
    if (
        not (abs(moved) < _JUMP and level > WINSOR * scale / season.factor)
        or season.amplitude != 1.0
    ):
        known.anchor, known.usual_level, known.pull, known.turn = level, level, 0.0, 0.0
        return 1.0
    # Slots lag as this mean does. If the cycles grow with the level, the errors show that lag.
    rate = tick.pace / max(store.cycles[0].period, DAY)
    known.usual_level += rate / VISITS * (level - known.usual_level)
    x = clip(season.cyclic / scale * (1.0 - known.usual_level / level), -RANGE, RANGE)
    if abs(outcome.error) < RANGE * scale:
        error = clip((outcome.error - store.cycles[0].centre.drift) / scale, -ORDINARY, ORDINARY)
        known.information += outcome.weight**2 * x * x - rate / VISITS * known.information
        known.pull += outcome.weight**2 * x * error
    known.turn += rate
    if known.turn >= 1.0:  # over a whole period, the level's own error cancels
        step = known.pull / (known.information + _GROWTH_PRIOR)
        known.elasticity, known.pull, known.turn = clip(known.elasticity + step, 0.0, 1.0), 0.0, 0.0
    if abs(moved) < _GROWTH_STEP:
        return 1.0
    known.anchor, growth = level, 1.0 + known.elasticity * moved
    if known.elasticity:
        _multiply(store, growth)
    return growth


@seldom
def _multiply(store: Store, amplitude: float) -> None:
    for c in range(len(store.cycles)):
        cycles.multiply(store.cycles[c], store.slots, amplitude)
    for k in range(len(store.jobs)):
        store.jobs[k].size *= amplitude
        store.jobs[k].variance *= amplitude * amplitude


@seldom
def forget_errors(known: Seasonality, address: int) -> None:
    """Forget what was learned of the whole forecast's errors, as that has just been replaced."""
    store = open_store(address)
    known.coupling = known.lifts = known.anchor = 0.0
    known.runs.base = math.nan
    for c in range(len(store.cycles)):
        store.cycles[c].centre.drift = store.cycles[c].spread.drift = 0.0


@seldom
def rebase(address: int, amplitude: float) -> None:
    """Follow a change for good, after which the cycles are `amplitude` times as large."""
    store = open_store(address)
    _multiply(store, amplitude)
    for c in range(len(store.cycles)):
        cycle = store.cycles[c]
        cycle.open.events = cycle.centre.drift = cycle.spread.drift = 0.0
        cycle.centre.unsettled = cycle.spread.unsettled = VISITS


@seldom
def forget(known: Seasonality) -> None:
    """Forget the history. Whoever holds the store lets that go."""
    known.needs, known.runs.count, known.runs.events, known.runs.noise = UPKEEP, 0, 0.0, 0.0
    known.coupling = known.lifts = known.elasticity = known.information = 0.0
    known.hours.count = known.hours.events = 0.0
    for hour in range(24):
        known.hours.logs[hour] = 0.0
    for w in range(2):
        known.history.windows[w].width = 0.0
