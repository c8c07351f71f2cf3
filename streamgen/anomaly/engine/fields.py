"""One numeric field by itself: what kind of number it is, its centre and its scale."""

import math

from streamgen.anomaly.engine.common import HUGE, MEMORY, SIGMAS_PER_SPREAD, Record, clip, record
from streamgen.anomaly.engine.holes import HOLES, learn_holes, start_holes
from streamgen.anomaly.engine.renewal import RENEWAL
from streamgen.core.kernels import subkernel

SEEDS = 16
EXAMPLES = 128
RELATED = 8  # the first categorical fields, whose relations are learned
_CLIP = 6.0  # spreads
_ROUNDING = 1e-12  # differences below this share of a value are float error

FIELD = record(
    count=float,
    centre=float,
    scale=float,
    # The mean distance from the centre, over events that change the value. Repeats are left out,
    # or it would shrink to nothing on a field that is mostly zero or is frozen.
    spread=float,
    changes=float,
    change_rate=float,
    previous=float,
    step=float,  # the smallest change so far
    run=float,
    # A field that only rises is a running total, and its signal is its rate.
    is_total=bool,
    is_ignored=bool,  # it only numbers the events
    last_value=float,
    last_time=float,
    has_last=bool,
    steps=float,
    rises=float,
    unit_rises=float,
    falls=float,
    presence=float,
    block_events=float,
    block_changed=bool,
    narrowing=RELATED,  # the mean log of its scale under each category, over its own
    renewal=RENEWAL,
    holes=HOLES,
    examples=EXAMPLES,
)


@subkernel
def read_signal(field: Record, note: Record, value: float, tick: Record, pace: float) -> None:
    """Note what is modelled of `value`, such that value = base + signal * unit.

    `pace` is the usual time between events.
    """
    note.signal, note.base, note.unit = clip(value, -HUGE, HUGE), 0.0, 1.0
    if not field.is_total:
        return
    elapsed = pace if math.isnan(tick.time - field.last_time) else tick.time - field.last_time
    # A short gap only nudges the previous rate, as its own would be mostly noise.
    note.unit = max(elapsed, pace) if field.count or elapsed <= 0.0 else elapsed
    note.base = field.last_value + (field.previous * (elapsed - note.unit) if field.count else 0.0)
    note.signal = clip((note.signal - note.base) / note.unit, -HUGE, HUGE)


@subkernel
def learn_kind(field: Record, value: float, time: float, timed: bool, alone: bool) -> bool:
    """Follow the raw values, and say whether the field has turned out to be of another kind."""
    value = clip(value, -HUGE, HUGE)
    step = (value - field.last_value) * (-1.0 if time < field.last_time else 1.0)
    if field.has_last:
        keep = 1.0 - 1.0 / MEMORY
        field.steps = keep * field.steps + 1.0
        field.rises = keep * field.rises + (step > 0.0)
        field.falls = keep * field.falls + (step < 0.0)
        field.unit_rises = keep * field.unit_rises + (step == 1.0)
    field.last_value, field.last_time, field.has_last = value, time, True
    was_total = field.is_total
    if was_total:
        field.is_total = 8.0 * field.falls < field.rises
    else:
        field.is_total = 32.0 * field.falls + 11.5 < field.rises
    # Row numbers are ignored, and so are serial numbers and clocks where order is all there is.
    numbering = field.unit_rises > 0.9 * field.steps
    numbering |= not timed and (step % 1.0 == 0.0 or value > 1e9)
    field.is_ignored = bool(field.is_total) and numbering and not alone
    return bool(field.is_total != was_total)


@subkernel
def learn_seed(field: Record, signal: float) -> None:
    """Learn one of the first values by medians, which a spike among them cannot move."""
    seeds, count = field.examples, int(clip(field.count, 0.0, SEEDS - 1.0)) + 1
    _insert_sorted(seeds, 0, count, signal)
    if count == 1:
        start_holes(field.holes, signal)
    learn_holes(field.holes, signal)
    field.count, field.previous, field.run, field.step = count, signal, 0.0, 0.0
    if count == 1:  # one value has no scale; a field that starts afresh keeps its old one so long
        return
    field.centre = 0.5 * (seeds[(count - 1) // 2] + seeds[count // 2])
    differing = 0
    for k in range(count):
        if seeds[k] != field.centre:
            differing += 1
            _insert_sorted(seeds, SEEDS, differing, abs(seeds[k] - field.centre))
    field.spread = 1.2 * seeds[SEEDS + (differing - 1) // 2] if differing > 1 else 0.0
    field.changes = differing if differing > 1 else 0.0
    field.change_rate = differing / count
    _set_scale(field)
    if count == SEEDS:
        for k in range(SEEDS, EXAMPLES):
            seeds[k] = seeds[(k + k // SEEDS) % SEEDS]


@subkernel
def learn_field(field: Record, signal: float, episode: Record) -> None:
    """Learn a later value, whose pull is limited."""
    weight, memory, limit = episode.weight, episode.memory, episode.reach * _CLIP * field.spread
    field.block_events += 1.0
    if not episode.suspect:
        learn_holes(field.holes, signal)
    field.count += 1.0
    changed = signal != field.previous
    if changed:
        field.step = min(abs(signal - field.previous), field.step or math.inf)
    field.previous, field.run = signal, 0.0 if changed else field.run + 1.0
    field.block_changed |= changed
    deviation = signal - field.centre
    if field.spread > 0.0:
        deviation = clip(deviation, -limit, limit)
    elif field.changes == 0.0:
        deviation = 0.0  # a first departure from a constant may be a spike of any size
    gain = weight * max(2.0 / field.count, 1.0 / memory)
    field.centre += gain * deviation
    field.change_rate += gain * (changed - field.change_rate)
    if changed and (field.spread > 0.0 or signal != field.centre):
        field.changes += 1.0
        gain = weight * max(2.0 / field.changes, 1.0 / memory) if field.spread > 0.0 else 1.0
        field.spread += min(gain, 1.0) * (abs(deviation) - field.spread)
    _set_scale(field)


@subkernel
def is_blip(field: Record, signal: float) -> bool:
    """Say whether a field that mostly rests has moved no further than it usually does."""
    has_moved = field.change_rate < 0.1 and signal != field.previous
    return bool(has_moved and abs(signal - field.centre) < _CLIP * field.spread)


@subkernel
def resolution(field: Record) -> float:
    """Return the smallest difference that can mean anything in this field."""
    return float(max(_ROUNDING * abs(field.centre), 1e-6 * field.scale))


@subkernel
def trifle(field: Record) -> float:
    """Return a difference too small to call a fault, however exact the data is."""
    return float(max(_ROUNDING * abs(field.centre), 0.02 * field.scale))


@subkernel
def _set_scale(field: Record) -> None:
    scale = SIGMAS_PER_SPREAD * field.spread * max(field.change_rate, 0.01)
    scale = max(scale, _ROUNDING * abs(field.centre))
    field.scale = max(scale, 1.0 / HUGE) if scale > 0.0 else _ROUNDING


@subkernel
def _insert_sorted(values: Record, start: int, count: int, value: float) -> None:
    at = start + count - 1
    while at > start and values[at - 1] > value:
        values[at] = values[at - 1]
        at -= 1
    values[at] = value
