"""One cycle of a series: how its centre and its spread follow a period.

A day has a second ring for weekends. A day or a week gets one more at its first holiday. A ring's
new slots borrow from the ring before it, so a holiday is like a weekend until it is known.
"""

import math
from typing import NamedTuple

import numpy as np

from streamgen.core.durations import DAY, MINUTE, WEEK
from streamgen.core.kernels import seldom, shared, subkernel
from streamgen.core.structs import Array, Single, Small, Struct
from streamgen.robust.kernels.calendar import ELAPSED, HOLIDAY, time_by, weekday
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.profiles import (
    HITS,
    LARGEST,
    ORDINARY,
    VISITS,
    Lesson,
    Place,
    Profile,
    Reading,
    Ring,
    Slot,
    find_median,
    is_enabled,
    learn_slot,
    read_profile,
    weigh,
)
from streamgen.robust.kernels.runs import WANDER
from streamgen.robust.kernels.student import WINSOR, clip, double, whole

#: A residual's size, or a centre's, is cut off at this many times the usual, either way.
RANGE = 10.0
#: A visit of several events is a surer sign of a cycle than one of a single event.
_WORTH_OF_A_MEAN = 2.0
_FINEST = 5.0 * MINUTE  # of a day's slots
#: A cycle is given up when it has been of no use for so many periods.
_PATIENCE = 4.0
#: A shape has gone if the series shows less than this share of it.
_GONE = 0.2
#: Its cycle is given up after so many such periods in a row.
_GONE_PERIODS = 3.0
#: The share of each period's error of phase by which a machine's rhythm is followed.
_PHASE_GAIN = 0.5
_PHASE_MEMORY = 3.0  # periods, while the phase is not clearly off
#: A step that comes early or late says as much of the phase as this sum of squared slopes.
_STRAY_WEIGHT = 4.0
#: Coming early or late is a habit after so many recent steps have done so.
_HABITUAL_STRAYS = 3.0
#: A step is this share of a shape's size. No sine of five slots or more has one.
STEP = 0.65


class Visit(Struct):
    """The events that have fallen in a cycle's open slot."""

    slot: Small
    ring: Small
    events: Single
    #: Those that only repeated the value before. A place of rest says nothing of the noise.
    repeats: Single
    #: What the shorter cycles add to their log spread, summed.
    shorter: Single
    # Their distances from the slot, summed.
    total: float
    squares: float


class Turn(Struct):
    """The regression of what the rest of a forecast leaves on a cycle's effect, in one period."""

    events: Single
    #: The periods in a row in which the series has shown next to nothing of the shape.
    flat: Single
    # Sums, in units of the slots' noise.
    effect: Single
    rest: Single
    product: Single
    square: Single


class Cycle(Struct):
    period: float
    #: A time at which its first slot begins, by its clock.
    origin: float
    clock: Small
    # Its centre has so many rings of this size, from this slot on. The spread's ring comes last.
    rings: Small
    size: Small
    start: Small
    centre: Profile
    spread: Profile
    open: Visit
    turn: Turn
    #: It was made from one day alone. The history leaves it in, to find a better one.
    is_guess: Small
    #: Switches that come about as often, as a heap's collections do, may agree a few times. So for
    #: so many more periods a new cycle with a step has no effect, and one miss this large ends it.
    probation: Single
    fatal_miss: Single
    #: A step may fall between events, so so many such misses in a row are allowed; and their count.
    slack: Small
    misses: Small
    #: The periods for which it has been of no use.
    idle: Single
    # This period's regression of errors on the slope, which says how far it has run ahead.
    lead: Single
    steepness: Single
    #: It has slopes to tell that by. Beside a large step they are only noise, and the step tells.
    is_gradual: Small
    #: By how many slots its steps have lately come early or late, and how many times.
    wander: Single
    strays: Single


class Readings(Struct):
    """What a cycle says of a time."""

    place: Place
    centre: Reading
    spread: Reading
    #: The value is far from its slot, and like the one so many further on; or 0.
    lead: int


class Outcome(NamedTuple):
    """How the whole forecast, of which the cycles are a part, did on one event."""

    error: float
    scale: float
    #: For how long the series has been astray. What lasts half a period is a change, and no cycle.
    seconds_astray: float
    #: The most nats that a cycle could gain, if the forecast already allows for the event.
    most: float
    #: Of its evidence. Correlated errors say less than independent ones.
    weight: float
    #: What the level's trend adds in a second.
    slope: float
    is_repeat: bool


@shared
def rings_wanted(period: float, day: int) -> int:
    is_holiday = day == HOLIDAY
    return 2 + is_holiday if period == DAY else 1 + (is_holiday and period == WEEK)


@subkernel
def read_cycle(
    cycle: Cycle, slots: Array[Slot], tick: Tick, log_factor: float, out: Readings
) -> None:
    """Fill in `out`, given what shorter cycles add to the log of the spread."""
    place = out.place
    out.centre.effect, out.spread.effect, out.lead = 0.0, 0.0, 0
    _find_place(cycle, len(slots), tick, place)
    if place.slot < 0:
        return
    phase, place.phase, ring = place.phase, 0.0, _spread_ring(cycle)
    read_profile(cycle.spread, slots, ring, place, 1.0, out.spread)
    out.spread.effect *= slots[ring.start + place.slot].visits > 1  # one may have been an incident
    log_factor, place.phase = log_factor + out.spread.effect, phase
    ring = _centre_ring(cycle, slots, place.ring, place.slot)
    factor = math.exp(log_factor) if log_factor else 1.0
    read_profile(cycle.centre, slots, ring, place, factor, out.centre)
    if cycle.probation > 0.0:
        out.centre.effect = out.spread.effect = 0.0


@seldom
def allow_wander(
    cycle: Cycle, slots: Array[Slot], out: Readings, miss: float, noise: float
) -> float:
    """Look for a nearby slot that explains a large `miss`. Return what that adds to the effect.

    It adds nothing unless the cycle's steps have a habit of coming that early or late.
    """
    place, centre, size = out.place, out.centre, whole(cycle.size)
    if place.slot < 0 or math.isnan(centre.value) or not is_enabled(cycle.centre):
        return 0.0
    for k in range(2 * max(int(WANDER * size), size > VISITS)):
        lead = (k // 2 + 1) * (1 - 2 * (k % 2))
        slot = slots[cycle.start + place.ring * size + (place.slot + lead) % size]
        step = slot.value - cycle.centre.centre - centre.effect
        is_step = slot.visits > 0 and abs(step) > 0.25 * abs(centre.effect)  # and no mere noise
        if is_step and abs(miss - step) < min(ORDINARY * noise + 0.1 * abs(step), 0.3 * abs(step)):
            out.lead = lead
            return step * (
                cycle.strays > _HABITUAL_STRAYS and abs(lead) <= 1.5 * cycle.wander + 1.0
            )
    return 0.0


@subkernel
def _find_place(cycle: Cycle, slot_count: int, tick: Tick, place: Place) -> None:
    time = time_by(cycle.clock, tick.time, tick.local_time)
    place.slot, place.ring = -1, 0
    if cycle.period == DAY:
        place.ring = min(tick.day, cycle.rings - 1)
    elif cycle.period == WEEK and tick.day == HOLIDAY:
        time, place.ring = time + DAY * (6 - weekday(time)), cycle.rings - 1
    turns = (time - cycle.origin) / cycle.period
    position = (turns - np.floor(turns)) * cycle.size
    fits = cycle.rings > 0 and 0 <= cycle.start <= slot_count - (cycle.rings + 1) * cycle.size
    if fits and 0.0 <= position < cycle.size and 0.0 < 1.9 * tick.pace < cycle.period:
        place.slot = int(position)
        place.phase, place.is_open = position - place.slot - 0.5, cycle.open.slot == place.slot


@subkernel
def _spread_ring(cycle: Cycle) -> Ring:
    start = cycle.start + cycle.rings * cycle.size
    return Ring(start, start, whole(cycle.size))


@subkernel
def _centre_ring(cycle: Cycle, slots: Array[Slot], ring: int, slot: int) -> Ring:
    size = whole(cycle.size)
    start = twin = cycle.start + ring * size
    if not slots[start + slot].visits and cycle.rings > 1:
        twin = start - size if ring else start + size
        twin = twin - size if ring > 1 and not slots[twin + slot].visits else twin
    return Ring(start, twin, size)


@subkernel
def learn_cycle(
    cycle: Cycle,
    slots: Array[Slot],
    read: Readings,
    tick: Tick,
    value: float,
    shorter: float,
    outcome: Outcome,
) -> None:
    """Learn a `value` from which the other cycles have been taken out.

    They and the level add `shorter` to the log of the spread.
    """
    place, centre, visit, profile = read.place, read.centre, cycle.open, cycle.centre
    if not (centre.is_new or outcome.seconds_astray < 0.5 * cycle.period):
        return
    if not (place.is_open and visit.events and visit.ring == place.ring):
        _close_visit(cycle, slots, place, tick)
    if not (profile.visits or visit.events):
        profile.level = value
    profile.level += outcome.slope * tick.pace * is_enabled(profile)
    miss = value - profile.level - (0.0 if math.isnan(centre.value) else centre.value)
    if cycle.probation > 0.0:
        cycle.probation -= tick.pace / cycle.period
        cycle.misses = (cycle.misses + 1) * (abs(miss) > cycle.fatal_miss and not centre.is_new)
        cycle.idle = math.inf if cycle.misses > cycle.slack else cycle.idle
    visit.events += 1.0
    visit.repeats += outcome.is_repeat
    visit.total += miss
    visit.squares += math.nan if centre.is_new else miss * miss
    visit.shorter += shorter
    if read.lead and visit.events == 1.0:
        cycle.wander = max(cycle.wander, abs(read.lead) * 1.0)
        cycle.strays += 1.0 / abs(read.lead)  # about one for each step, however far it strays
        cycle.lead += _STRAY_WEIGHT * read.lead
        cycle.steepness += _STRAY_WEIGHT
    elif cycle.clock == ELAPSED and centre.slope and cycle.is_gradual:
        slope = clip(centre.slope / outcome.scale, -RANGE, RANGE)
        cycle.lead += slope * clip(miss / outcome.scale, -WINSOR - abs(slope), WINSOR + abs(slope))
        cycle.steepness += slope * slope


@subkernel
def weigh_cycle(
    cycle: Cycle, read: Readings, pace: float, outcome: Outcome, log_size: float
) -> None:
    """Count the evidence for its two profiles. `log_size` is that of the error, in scales."""
    error, scale, seconds_astray, most, weight = outcome[:5]
    if read.centre.effect and not read.centre.is_new and cycle.centre.noise:
        turn, effect = cycle.turn, read.centre.effect / cycle.centre.noise
        rest = effect + error / cycle.centre.noise
        turn.events += 1.0
        turn.effect += effect
        turn.rest += rest
        turn.product += effect * rest
        turn.square += effect * effect
    is_change = seconds_astray >= 0.5 * cycle.period and abs(error) > ORDINARY * scale
    if is_change and is_enabled(cycle.centre):
        return
    rate = pace / cycle.period
    weigh(cycle.centre, read.centre, error, scale, rate, most, weight)
    if error and most == math.inf and not outcome.is_repeat:
        weigh(cycle.spread, read.spread, log_size, 1.0, rate, most, weight)
    is_of_use = is_enabled(cycle.centre) or is_enabled(cycle.spread)
    cycle.idle = 0.0 if is_of_use or cycle.centre.hits > HITS / VISITS else cycle.idle + rate
    cycle.idle = math.inf if cycle.turn.flat >= _GONE_PERIODS else cycle.idle


@shared
def is_useless(idle: float) -> bool:
    return idle > _PATIENCE


@subkernel
def _close_visit(cycle: Cycle, slots: Array[Slot], place: Place, tick: Tick) -> None:
    """Learn the open visit, and open one at `place`."""
    visit, centre, spread, ring = cycle.open, cycle.centre, cycle.spread, _spread_ring(cycle)
    before = place.slot - 1 + cycle.size * (place.slot == 0)
    befores = slots[cycle.start + place.ring * cycle.size + before], slots[ring.start + before]
    centre.behind, spread.behind = befores[0].value, befores[1].value
    were_new = not befores[0].visits, not befores[1].visits
    if visit.events and 0 <= visit.slot < cycle.size and 0 <= visit.ring < cycle.rings:
        _learn_visit(cycle, slots, int(clip(cycle.period / tick.pace, 2.0, cycle.size + 0.0)))
    if were_new[0]:
        centre.behind = befores[0].value
    if were_new[1]:
        spread.behind = befores[1].value
    if place.slot < visit.slot - cycle.size // 2:
        _end_turn(cycle.turn, cycle.size)
        cycle.strays *= 1.0 - 0.25 / VISITS
        cycle.wander *= 1.0 - 1.0 / VISITS**2
        if cycle.clock == ELAPSED:
            _follow_rhythm(cycle, tick.time)
            cycle.is_gradual = _is_gradual(slots, cycle.start, cycle.size)
    visit.slot, visit.ring = place.slot, place.ring
    visit.events = visit.repeats = visit.total = visit.squares = visit.shorter = 0.0


@subkernel
def _learn_visit(cycle: Cycle, slots: Array[Slot], used: int) -> None:
    visit, centre, spread, ring = cycle.open, cycle.centre, cycle.spread, _spread_ring(cycle)
    slot, events = whole(visit.slot), double(visit.events)
    shorter, mean = visit.shorter / events, visit.total / events
    known = slots[ring.start + slot].value if slots[ring.start + slot].visits else 0.0
    factor = math.exp(shorter + (known - spread.centre) * is_enabled(spread))
    worth, days = _WORTH_OF_A_MEAN if events > 2.0 else 1.0, max(cycle.period / DAY, 1.0)
    if cycle.is_guess:  # a long visit counts for its parts, so that some hours can prove it
        worth = max(min(events, worth * cycle.period / cycle.size / _FINEST), worth)
    is_even, has_noise = not visit.squares > 3.0 * mean * visit.total, visit.repeats < events
    lesson = Lesson(slot, mean, factor, worth, days, is_even, has_noise)
    learn_slot(centre, slots, _centre_ring(cycle, slots, visit.ring, slot), lesson, used)
    if visit.squares > 0.0 and has_noise:
        size = max(math.sqrt(visit.squares / events), factor * centre.noise / RANGE)
        size = math.log(size) - shorter
        if not spread.visits:
            spread.level = size
        miss = size - spread.level - known
        if known and miss < 0.0:  # a few values often lie close by chance, and seldom far
            miss = events * math.expm1(miss / events)
        is_even = events > 0.0  # always, but numba would compile `learn_slot` again for a literal
        lesson = Lesson(slot, miss, 1.0, 1.0, days, is_even, has_noise)
        learn_slot(spread, slots, ring, lesson, used)
    if int(centre.visits) % max(used // 2, int(VISITS)) == 0:
        _find_medians(cycle, slots)


@seldom
def _end_turn(turn: Turn, size: int) -> None:
    """A shape that has gone would take weeks to lose its evidence, and longer on days off."""
    product = turn.product - turn.effect * turn.rest / turn.events
    square = turn.square - turn.effect**2 / turn.events
    if turn.events > 0.5 * size and square > WINSOR**2:
        turn.flat = turn.flat + 1.0 if product < _GONE * square else 0.0
    turn.events = turn.effect = turn.rest = turn.product = turn.square = 0.0


@seldom
def _find_medians(cycle: Cycle, slots: Array[Slot]) -> None:
    size = whole(cycle.size)
    for ring in range(cycle.rings):
        if find_median(cycle.centre, slots, cycle.start + ring * size, size):
            break
    find_median(cycle.spread, slots, _spread_ring(cycle).start, size)


@seldom
def _follow_rhythm(cycle: Cycle, time: float) -> None:
    """Correct the phase and the period, as a phase-locked loop does, if they are clearly off."""
    keep = 1.0 - 1.0 / _PHASE_MEMORY
    if cycle.lead**2 > WINSOR**2 * cycle.steepness:
        lead = clip(cycle.lead / cycle.steepness, -1.0, 1.0) * cycle.period / cycle.size
        cycle.origin = time - (time - cycle.origin) % cycle.period - _PHASE_GAIN * lead
        cycle.period, keep = cycle.period - _PHASE_GAIN * lead / VISITS, 0.0
    cycle.lead, cycle.steepness = keep * cycle.lead, keep * cycle.steepness


@seldom
def _is_gradual(slots: Array[Slot], start: int, size: int) -> bool:
    low, high, steepest = math.inf, -math.inf, 0.0
    for k in range(size):
        value = slots[start + k].value
        steepest = max(steepest, abs(value - slots[start + (k + 1) % size].value))
        low, high = min(low, value), max(high, value)
    return steepest < STEP * (high - low)


@seldom
def multiply(cycle: Cycle, slots: Array[Slot], amplitude: float) -> None:
    """Multiply the centre's profile."""
    for at in range(max(cycle.start, 0), min(_spread_ring(cycle).start, len(slots))):
        slots[at].value = clip(amplitude * slots[at].value, -LARGEST, LARGEST)
    cycle.centre.centre *= amplitude
    cycle.centre.noise *= amplitude
    cycle.centre.behind *= amplitude
