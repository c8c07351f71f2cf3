"""The statistics of a series that span several events: averages, spread, runs and switches."""

import math
from typing import Annotated

import numpy as np

from streamgen.anomaly.engine import evidence
from streamgen.anomaly.engine.evidence import Findings, Subject, learn_run, measure
from streamgen.core.durations import MINUTE
from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.clock import Tick, events_in
from streamgen.robust.kernels.states import HABIT
from streamgen.robust.kernels.student import WINSOR, clip

# The averages' spans: a duration, and the least number of events.
_SHORT_TIME, SHORT_EVENTS = 10.0, 5.0
_LONG_TIME, _LONG_EVENTS = 5.0 * MINUTE, 48.0
# An average must fit this many times into the past, or nothing says what is usual for it.
_REPLICATES = 16.0
#: The nats by which a return to normal must be likelier than the average, to end it.
_RETURNED = 5.0
#: Runs differ by at least this much in logs: one twice as long is never a surprise.
_LEAST_RUN_SCALE = 0.3
#: A value with this share of the events is never stuck. It is just that all is well.
USUAL = 0.8
_TIMED_VALUES = 8  # have a usual stay of their own; the others share the last


class Average(Struct):
    mean: float
    #: Page's cumulative sum of the evidence that the departure is over.
    ended: float


class Averages(Struct):
    short: Average
    long: Average
    relation: Average
    # Of the residuals: their recent size, and their mean square.
    size: float
    square: float
    #: How many times the value has been repeated.
    repeats: float


class Sequence(Struct):
    """The order in which a field's states or categories come."""

    value: float
    slot: int
    stay: float
    #: The value's share of events, when this stay began.
    share: float
    rarity: float
    #: For each value, the mean log of its stays, and their number.
    usual: Annotated[Array[float], _TIMED_VALUES, np.float32]
    stays: Annotated[Array[float], _TIMED_VALUES, np.float32]


@subkernel
def long_span(tick: Tick, events: float) -> float:
    return clip(events / _REPLICATES, _LONG_EVENTS, events_in(_LONG_TIME, _LONG_EVENTS, tick))


@subkernel
def short_span(tick: Tick, events: float) -> float:
    longest = events_in(_SHORT_TIME, SHORT_EVENTS, tick)
    return clip(events / _REPLICATES * SHORT_EVENTS / _LONG_EVENTS, SHORT_EVENTS, longest)


@subkernel
def noise_count(test: int, events: float) -> float:
    """Return the events after which a short average has as much of a past as this one has."""
    return events if test == evidence.SHORT else events * SHORT_EVENTS / _LONG_EVENTS


@subkernel
def sigmas(span: float) -> float:
    """Return one over the standard deviation of an average of independent normal scores."""
    return math.sqrt(2.0 * span - 1.0)


@subkernel
def advance(old: Average, new: Average, z: float, span: float) -> bool:
    """Add `z` to an average. If the departure that it holds is over, say so and start again."""
    z = clip(z, -2.0 * WINSOR, 2.0 * WINSOR)
    new.ended = max(old.ended + old.mean * (0.5 * old.mean - z), 0.0)
    has_ended = new.ended > _RETURNED
    new.mean = z / span if has_ended else old.mean + (z - old.mean) / span
    new.ended *= not has_ended
    return has_ended


@subkernel
def test_averages(
    subject: Subject,
    findings: Findings,
    old: Averages,
    new: Averages,
    z: float,
    short: float,
    long: float,
    stride: float,
) -> None:
    advance(old.long, new.long, z, long)
    if advance(old.short, new.short, z, short):
        new.long.mean = new.long.ended = 0.0
    # A field that mostly rests has calmer averages than noise, but one value never makes a trend.
    least = clip(math.sqrt(old.square), 0.5, 1.0)
    measure(subject, findings, evidence.SHORT, new.short.mean * sigmas(short), 1.0, short + stride)
    measure(subject, findings, evidence.LONG, new.long.mean * sigmas(long), least, long + stride)


@subkernel
def test_spread(
    subject: Subject, findings: Findings, old: Averages, new: Averages, z: float, span: float
) -> None:
    size = old.size or 1.0
    new.size = size + (max(min(abs(z), WINSOR) * math.sqrt(math.pi / 2.0), 1e-3) - size) / span
    least = math.sqrt(math.pi / 2.0 - 1.0)
    measure(subject, findings, evidence.SPREAD, math.log(new.size) * sigmas(span), least, span)


@subkernel
def test_repeats(subject: Subject, findings: Findings, repeats: float, share: float) -> None:
    if repeats > 0.0 and share < USUAL:
        measure(subject, findings, evidence.REPEATS, math.log1p(repeats), _LEAST_RUN_SCALE, 1.0)


@subkernel
def learn_repeats(subject: Subject, repeats: float, memory: float) -> None:
    """Learn a run that has ended."""
    if repeats >= 0.0:
        learn_run(subject, evidence.REPEATS, math.log1p(repeats), _LEAST_RUN_SCALE, memory)


@subkernel
def test_sequence(
    subject: Subject,
    findings: Findings,
    sequence: Sequence,
    value: float,
    share: float,
    rarity: float,
    span: float,
) -> float:
    """Test how long `value` has stayed, and how often others come. Return the latter's average."""
    usual, is_same = sequence.usual[_timed(sequence.slot)], value == sequence.value
    if sequence.share < USUAL and sequence.stay > 0.0:
        # A stay is too long while it lasts, or too short when it ends.
        stay = math.log(sequence.stay + is_same) - usual
        if (stay > 0.0) == is_same and sequence.stays[_timed(sequence.slot)] > HABIT:
            measure(subject, findings, evidence.STAY, stay, _LEAST_RUN_SCALE, 1.0)
    # A value that usually stays is rare when it comes, and not again for each event.
    rarity = min(rarity, WINSOR)
    rarity = rarity * math.exp(-usual) if is_same else rarity + 1.0
    average = sequence.rarity + (rarity - sequence.rarity) / span
    # The root of a count has a standard deviation of one half.
    least = 0.5 * math.sqrt(max(rarity, 1.0) / (2.0 * span))
    measure(subject, findings, evidence.FREQUENCY, math.sqrt(average), least, span)
    # The return from a rare value adds a switch, but it was the rare value that was odd.
    is_return = not is_same and sequence.share < min(share, 1.0 - USUAL)
    if rarity < average or is_return:  # this event has no part in it
        evidence.cap(findings, evidence.FREQUENCY, 0.0)
    if is_return and findings.measures[evidence.FREQUENCY].z > WINSOR:
        findings.measures[evidence.FREQUENCY].weight = 0.0  # or a burst would teach itself
    return average


@subkernel
def learn_sequence(
    subject: Subject, sequence: Sequence, value: float, slot: int, share: float, memory: float
) -> None:
    if value == sequence.value:
        sequence.stay += 1.0
        return
    if sequence.stay > 0.0:
        at = _timed(sequence.slot)
        excess = math.log(sequence.stay) - sequence.usual[at]
        if sequence.stays[at]:
            learn_run(subject, evidence.STAY, excess, _LEAST_RUN_SCALE, memory)
        sequence.stays[at] += 1.0
        sequence.usual[at] += excess / min(sequence.stays[at], memory)
    sequence.value, sequence.slot, sequence.share, sequence.stay = value, slot, share, 1.0


@subkernel
def _timed(slot: int) -> int:
    return slot if 0 <= slot < _TIMED_VALUES else _TIMED_VALUES - 1
