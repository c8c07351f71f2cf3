"""Whether a field that events always have has gone missing, or one that often rests no longer does.

A gap is a run of events without the field, or without a rest. Of n events, about three have begun
a gap as long as the third longest so far, and the chance of a longer one is taken to fall as a
power of its length.
"""

import math
from typing import Annotated

from streamgen.anomaly.engine import evidence
from streamgen.anomaly.engine.evidence import Findings
from streamgen.core.kernels import seldom, subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.clock import Tick, events_in
from streamgen.robust.kernels.states import HABIT

#: A gap is usual once so many have been as long. Fewer may all have been faults.
_LONGEST = 3
_POWER = 4.0
# A gap this short is always usual: a duration, and the least number of events.
_BRIEF_TIME, _BRIEF_EVENTS = 10.0, 3.0
# A gap is tested from twice the usual length. From eight times, it starts to become normal.
_TESTED, _PLAIN = 2.0, 8.0
# An expected field has been in so many events, and in this share of the key's recent ones.
_LEAST_EVENTS, _LEAST_SHARE = 100.0, 0.5
#: A field comes and goes if a gap follows this share of its values.
_MOST_GAPS = 0.125
#: Rests that fill a smaller share of the time are faults, which may well stop.
_LEAST_REST = 0.05


class Presence(Struct):
    # The recent numbers of events that had the field, and of gaps.
    events: float
    gaps: float
    #: The events since it last came.
    gap: float
    #: Its longest recent gaps, longest first.
    longest: Annotated[Array[float], _LONGEST]
    is_expected: bool


@subkernel
def test_gap(presence: Presence, findings: Findings, test: int, step: float, tick: Tick) -> None:
    """Test a field that the event lacks. `step` is what the event adds to the gap."""
    ratio = (presence.gap + step) / _usual_gap(presence, tick)
    if presence.is_expected and step and ratio > _TESTED:
        surprise = math.log(presence.events / _LONGEST) + _POWER * math.log(ratio)
        evidence.note(findings, test, surprise)
        findings.is_discrete = True


@subkernel
def learn_present(presence: Presence, key_events: float) -> None:
    if presence.gap:
        _end_gap(presence)
    presence.events += 1.0
    is_lasting = presence.events > max(_LEAST_EVENTS, _LEAST_SHARE * key_events)
    presence.is_expected = is_lasting and presence.gaps < _MOST_GAPS * presence.events


@subkernel
def learn_absent(presence: Presence, step: float, patience: float, tick: Tick) -> None:
    presence.gap += step
    if presence.gap > _PLAIN * _usual_gap(presence, tick) + patience:
        presence.is_expected = False


@subkernel
def learn_rests(rests: Presence, is_at_rest: bool, memory: float, tick: Tick) -> None:
    """A rest is expected once it is a habit, and fills a real share of the time."""
    if not (rests.events or is_at_rest):
        return
    fade(rests, 1.0 - 1.0 / memory, 1.0 - 1.0 / memory)
    if not is_at_rest:
        rests.gap += 1.0
        return
    if rests.gap:
        _end_gap(rests)
    rests.events += 1.0
    between = rests.gaps * _usual_gap(rests, tick)
    is_usual = rests.events > max(_LEAST_EVENTS, _LEAST_REST * min(between, memory))
    rests.is_expected = is_usual and rests.gaps > HABIT


@subkernel
def is_usual_rest(rests: Presence, events: float) -> bool:
    """Say whether a rest of so many events is no longer than twice the mean of earlier ones."""
    return rests.gaps > 1.0 and events * rests.gaps < 2.0 * (rests.events - events)


@subkernel
def fade(presence: Presence, keep: float, keep_longest: float) -> None:
    presence.events *= keep
    presence.gaps *= keep
    for k in range(_LONGEST):
        presence.longest[k] *= keep_longest


@seldom
def _end_gap(presence: Presence) -> None:
    gap, presence.gap = presence.gap, 0.0
    presence.gaps += 1.0
    for k in range(_LONGEST):
        if presence.events < _LEAST_EVENTS:  # whatever a new field does is usual for it
            presence.longest[k] = max(presence.longest[k], gap)
        elif gap > presence.longest[k]:
            gap, presence.longest[k] = presence.longest[k], gap


@subkernel
def _usual_gap(presence: Presence, tick: Tick) -> float:
    return max(presence.longest[_LONGEST - 1], events_in(_BRIEF_TIME, _BRIEF_EVENTS, tick))
