"""The short, unit-free vector from which an event's importance is worked out.

Each feature is 0 for an ordinary event, and grows as a logarithm. docs/method.md defines them.
"""

import math

from streamgen.anomaly.engine.departures import FARTHEST
from streamgen.core.kernels import shared
from streamgen.core.structs import Struct

FEATURES = (
    "base", "surprise", "worn_surprise", "pattern", "relation", "new_value", "calm", "bursts",
    "jump", "second_jump", "shared_jump", "lasting_jump", "repeat", "range", "fields", "trusted",
)  # fmt: skip
(
    BASE, SURPRISE, WORN_SURPRISE, PATTERN, RELATION, NEW_VALUE, CALM, BURSTS, JUMP, SECOND_JUMP,
    SHARED_JUMP, LASTING_JUMP, REPEAT, RANGE, FIELDS, TRUSTED,
) = range(SIZE := len(FEATURES))  # fmt: skip
#: Surprise counts from this share of the threshold's, up to this multiple of it.
LEAST_SURPRISE, MOST_SURPRISE = 0.5, 8.0
#: A jump counts from so many plain standard deviations, which 1 in 20 of Gaussian noise exceeds.
LEAST_JUMP = 2.0
#: A key is half as calm for one burst in so many days. Before it is seen, it has had one in 0.4.
_CALM_DAYS, _PRIOR_BURSTS, _PRIOR_DAYS = 4.0, 0.25, 0.1
#: A field's record is worth half after so many events.
_YOUTH = 100.0
# The least record of a field that follows its model; and of any other, times its surprise.
_STEADY, _STARK = 0.4, 0.85
#: So many bursts of a key's other fields count as much against a field as one of its own.
_KEY_BURSTS = 4.0
#: A key is worn once its bursts are about one in so many events.
_WORN = 1_000.0


class Bursts(Struct):
    """A subject's recent runs of anomalous events."""

    #: Those before the latest one, each counted by its age.
    earlier: float
    #: The number of the latest anomalous event, from 1.
    last: float
    #: The anomalous events up to that one, each counted by its age and its place in its run.
    events: float
    #: Those of them that each came within a minute of the one before, or next to it.
    run: float


@shared
def hinge(value: float, least: float, most: float) -> float:
    return math.log(min(value, most) / least) if value > least else 0.0


@shared
def surprise_feature(surprise: float, threshold_nats: float) -> float:
    return hinge(surprise / threshold_nats, LEAST_SURPRISE, MOST_SURPRISE)


@shared
def jump_feature(jump: float) -> float:
    return hinge(jump, LEAST_JUMP, FARTHEST)


@shared
def range_feature(ratio: float) -> float:
    return hinge(ratio, 0.1, 3.0)


@shared
def earlier_bursts(earlier: float, last: float, event: float, pause: float, memory: float) -> float:
    """Count the bursts before this event's own. More than `pause` events part two of them."""
    return (earlier + (0.0 < last < event - pause)) * fading(last, event, memory)


@shared
def fading(then: float, event: float, memory: float) -> float:
    """Return what is left of an earlier event. A young model's surprises are soon forgotten."""
    return math.exp((then - event) / memory) * (then / event) ** 2


@shared
def calm(bursts: float, days: float) -> float:
    """The rate of bursts has a gamma prior, so a key's first hours prove little."""
    return 1.0 / (1.0 + _CALM_DAYS * (bursts + _PRIOR_BURSTS) / (days + _PRIOR_DAYS))


@shared
def trust(bursts: float, key_bursts: float, events: float, wander: float, surprise: float) -> float:
    """Return 1 if an anomalous field has kept the promise of its p-values, or else 0.

    It is a half while only a few repeats speak against it. `wander` is 1 if the field's residuals
    are noise, and `surprise` is the feature.
    """
    age = events / (events + _YOUTH)
    record = age / (1.0 + max(bursts, key_bursts / _KEY_BURSTS))
    if record > _STEADY * wander or record * surprise > _STARK:
        return 1.0
    return 0.5 if bursts > 1.0 and age / (1.0 + key_bursts) > 0.5 * _STEADY * wander else 0.0


@shared
def wear(anomalous: float, events: float) -> float:
    """Return how much a key's surprises are devalued by the share of its events that had one."""
    return math.log(1.0 + _WORN * anomalous / (events + _WORN))


@shared
def logistic(odds: float) -> float:
    return 1.0 / (1.0 + math.exp(min(-odds, 700.0)))
