"""The profile of one quantity over one cycle: a ring of slots, and the evidence that it helps.

A slot learns once for each visit, by a bounded step, and jumps when three visits in a row disagree
with it in the same way. So an incident leaves no echo, and a new shape is soon known. Ordinary
slots are shrunk, as most of what they hold may be noise. Outstanding ones count in full.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamgen.core.kernels import seldom, subkernel
from streamgen.core.structs import Array, Single, Small, Struct
from streamgen.robust.kernels.student import MEAN_TO_SIGMA, WINSOR, clip, double

#: A slot averages over about so many periods, as does the evidence.
VISITS = 8.0
#: Within so many standard errors, a difference is noise.
ORDINARY = 3.0
#: The place of the outstanding slots in a profile's `evidence`.
OUTSTANDING = 1
_CONFIRMATIONS = 3  # more than a weekend has days
#: A profile has an effect once that would have gained so many nats. No one event gains as many.
ENABLING_NATS = 10.0
_LEAST_EVIDENCE = -4.0 * ENABLING_NATS
_COST = 0.03  # nats an event: a profile that gains less adds more noise than it removes
_LEAST_SIGNAL = 0.25  # ordinary slots of which less is signal have no effect
_LARGEST_TERM = 72.0  # that one event adds to the regression which shrinks them
_NEARBY = 8  # slots
#: So many hits prove a profile: three days of hours, or six hours of five minutes.
HITS = 72.0
#: A miss counts this many times as much as a hit, since a schedule is right three times in four.
_MISS = 3.0
#: Slots never follow even an exact shape more closely than this share of its size.
SLOT_ERROR = 2e-3
LARGEST = float(np.finfo(np.float32).max)


class Slot(Struct):
    value: Single
    visits: Annotated[int, np.uint8]
    #: How many visits in a row lay far above it, or if negative far below.
    streak: Annotated[int, np.int8]


class Profile(Struct):
    #: What the slots are measured from.
    level: float
    #: The value of a slot that has no effect. It is the median one, or is on its way there.
    centre: float
    #: The usual distance of a visit from its slot.
    noise: float
    #: The recent mean error of the whole forecast: what is too slow to be this cycle's.
    drift: float
    visits: float
    #: What the slot before the open one held before this period. It must not predict the present.
    behind: Single
    #: For how many more visits the level is their mean, and not moved by bounded steps.
    unsettled: Single
    # The regression of errors on ordinary slots, which shrinks them.
    product: Single
    square: Single
    #: The log-likelihood that the ordinary slots would have gained, and the outstanding ones.
    evidence: Annotated[Array[float], 2, np.float32]
    #: Rises when an outstanding slot predicts its visit, whatever the whole forecast made of it.
    hits: Single
    #: Whether `takes_over` or `finds_spread` has enabled it.
    is_proven: Small


class Ring(NamedTuple):
    """Where a ring lies among the slots, and where the one that stands in for its new slots."""

    start: int
    twin: int
    size: int


class Place(Struct):
    """Where a time falls in a cycle."""

    slot: int  # -1 if events are too slow for the cycle
    #: From the slot's middle, in slots.
    phase: float
    #: The kind of day's ring.
    ring: int
    is_open: bool


class Reading(Struct):
    """What a profile says of a time."""

    is_new: bool
    #: What its slot holds. A new one borrows from its twin, or is NaN.
    value: float
    slope: float
    #: How far the slot, smoothed by its neighbours, lies from the median one.
    offer: float
    is_outstanding: bool
    effect: float


@subkernel
def read_profile(
    profile: Profile, slots: Array[Slot], ring: Ring, place: Place, factor: float, out: Reading
) -> None:
    """Fill in `out`, for a time when the noise is `factor` times the usual."""
    slot, size = place.slot, ring.size
    out.is_new = not slots[ring.start + slot].visits
    start = ring.twin if out.is_new else ring.start
    out.value, out.effect, out.slope, visits = math.nan, 0.0, 0.0, slots[start + slot].visits
    if not visits:
        if profile.is_proven:
            near = _nearby(slots, ring, slot)
            out.effect = 0.0 if math.isnan(near) else near - profile.centre
        return
    value = smooth = double(slots[start + slot].value)
    error = factor * profile.noise / math.sqrt(min(visits, VISITS))
    before = slots[start + slot - 1 + size * (slot == 0)]
    after = slots[start + slot + 1 - size * (slot + 1 == size)]
    if before.visits and after.visits:
        left = value - (profile.behind if place.is_open and not out.is_new else before.value)
        right = after.value - value
        out.slope, near = _gentler(left, right), right if abs(right) < abs(left) else -left
        if abs(right - left) < 2.0 * ORDINARY * error and size > 2 * VISITS:
            smooth, out.slope = value + (right - left) / 3.0, 0.5 * (left + right)
        elif abs(near) < min(2.0 * ORDINARY * error, max(abs(left), abs(right)) / WINSOR):
            smooth += 0.5 * near  # it is the edge of a plateau
        value, smooth = value + out.slope * place.phase, smooth + out.slope * place.phase
    out.value, out.offer = value, smooth - profile.centre
    out.is_outstanding = abs(out.offer) > WINSOR * error
    if out.is_outstanding:
        out.effect = out.offer * (profile.evidence[OUTSTANDING] > ENABLING_NATS)
    elif is_enabled(profile):
        out.effect = out.offer * _shrinkage(profile)


@subkernel
def _gentler(left: float, right: float) -> float:
    """Return the gentler of two slopes, which follows a smooth cycle and keeps a step sharp."""
    return min(max(left, min(right, 0.0)), max(right, 0.0))


@seldom
def _nearby(slots: Array[Slot], ring: Ring, slot: int) -> float:
    """Return a known slot close after `slot`, or NaN. Events that come at random leave holes."""
    for start in (ring.start, ring.twin):
        for ahead in range(1, _NEARBY):
            other = slots[start + (slot + ahead) % ring.size]
            if other.visits:
                return double(other.value)
    return math.nan


@subkernel
def is_enabled(profile: Profile) -> bool:
    return max(profile.evidence[0], profile.evidence[OUTSTANDING]) > ENABLING_NATS


@subkernel
def _shrinkage(profile: Profile) -> float:
    share = profile.product / profile.square if profile.square else 0.0
    return min(share, 1.0) if share > _LEAST_SIGNAL else 0.0


@subkernel
def weigh(
    profile: Profile,
    reading: Reading,
    error: float,
    scale: float,
    rate: float,
    most: float,
    weight: float,
) -> None:
    """Count how much likelier an event was with this profile than without, up to `most` nats.

    `error` and `scale` are the whole forecast's. An event spans `rate` periods.
    """
    if reading.is_new or math.isnan(error):
        return
    error -= profile.drift
    pull = error if abs(error) < WINSOR * scale else -profile.drift
    profile.drift += min(2.0 * rate, 1.0 / VISITS) * pull
    keep, without, offer = 1.0 - rate / VISITS, error + reading.effect, reading.offer
    if not reading.is_outstanding:
        precision = 1.0 / (WINSOR * scale * scale + min(error * error, (without - offer) ** 2))
        shrunk = offer * _shrinkage(profile)
        product = clip(precision * offer * without, -_LARGEST_TERM, _LARGEST_TERM)
        profile.product = keep * profile.product + product
        profile.square = keep * profile.square + min(precision * offer * offer, _LARGEST_TERM)
        offer = shrunk
    for kind in range(2):  # with a floor, a cycle that begins late is not held to its past
        profile.evidence[kind] = max(keep * profile.evidence[kind], _LEAST_EVIDENCE)
    if offer:
        # A Cauchy likelihood, cut off so that what stays far out gains nothing by coming closer.
        scale, far = max(scale, 0.01 * abs(offer)), (2.0 * WINSOR) ** 2
        before, after = min((without / scale) ** 2, far), min(((without - offer) / scale) ** 2, far)
        gained = min(math.log((1.0 + before) / (1.0 + after)) - _COST * (most == math.inf), most)
        profile.evidence[reading.is_outstanding & 1] += (
            weight * gained * (_MISS if gained < -ORDINARY else 1.0)
        )


class Lesson(NamedTuple):
    """A visit that lay `miss` from what was read of its slot, in noise `factor` times the usual."""

    slot: int
    miss: float
    factor: float
    #: The hits that it is worth, if the slot predicted it; and how many times that if it is gross.
    worth: float
    days: float
    #: Its events agreed. One far outlier among many says nothing of the slot.
    is_even: bool
    has_noise: bool


@seldom
def learn_slot(profile: Profile, slots: Array[Slot], ring: Ring, lesson: Lesson, used: int) -> None:
    """Learn a visit. Each period visits `used` slots."""
    slot, twin = slots[ring.start + lesson.slot], slots[ring.twin + lesson.slot]
    value, visits, miss, factor = double(slot.value), slot.visits, lesson.miss, lesson.factor
    limit, distance = ORDINARY * factor * profile.noise, math.nan
    if not visits and twin.visits:
        value = twin.value + miss * (1.0 if abs(miss) > limit else 0.5)
    elif not visits:
        before = slots[ring.start + (lesson.slot - 1) % ring.size]
        value, distance = miss, abs(miss - before.value) if before.visits else math.nan
    elif profile.unsettled > 0.0:
        profile.unsettled -= 1.0
        profile.level += miss / (VISITS - profile.unsettled)
        return
    else:
        distance, step = abs(miss), clip(miss, -limit, limit)
        share = 1.0 / max(factor, 1.0) ** 2  # a noisy slot says less of the level
        profile.level += share * min(2.0 / used, 1.0 / VISITS) * step
        step *= max(2.0 / (visits + 3.0), 1.0 / VISITS)
        offer = abs(value - profile.centre)
        if offer > WINSOR * factor * profile.noise:
            # A longer cycle has few tries, so a gross slot's visit counts for each of its days.
            is_gross = offer > ORDINARY * WINSOR * factor * profile.noise
            worth = lesson.worth * (lesson.days if is_gross else 1.0)
            hit = worth if ORDINARY * distance < offer else -_MISS * (worth if is_gross else 1.0)
            profile.hits = clip(profile.hits + hit, 0.0, 2.0 * HITS)
        sign = ((miss > limit) - (miss < -limit)) * lesson.is_even
        streak = sign + (slot.streak if slot.streak * sign > 0 else 0)
        if abs(streak) >= _CONFIRMATIONS:
            step, streak = miss, 0
        elif sign and visits == 1:  # of two visits that disagree, believe the more usual
            usual = profile.centre - value
            step = clip(miss, min(usual, step), max(usual, step))
        profile.centre += share * clip(step, -limit, limit) / used
        value, slot.streak = value + step, streak
    slot.value, slot.visits = clip(value, -LARGEST, LARGEST), min(visits + 1, 255)
    profile.visits += 1.0
    if lesson.has_noise and not math.isnan(distance):
        distance = MEAN_TO_SIGMA * (min(distance, limit) if limit else distance) / factor
        step = max(2.0 / (profile.visits + 1.0), 1.0 / max(used, 4.0 * VISITS))
        profile.noise += step * (distance - profile.noise)


@subkernel
def takes_over(profile: Profile) -> bool:
    """Enable a profile once its slots have predicted enough recent visits. Return whether it was.

    Its evidence alone can stay low, if the whole forecast rests on quite another level.
    """
    if profile.is_proven or profile.hits < HITS:
        profile.is_proven &= profile.hits > 0.0
        return False
    profile.is_proven = True
    profile.evidence[OUTSTANDING] = max(profile.evidence[OUTSTANDING], 4.0 * ENABLING_NATS)
    return True


@subkernel
def finds_spread(profile: Profile) -> bool:
    """Return True, once, when a profile clearly predicts the size of the errors."""
    if profile.is_proven or not profile.evidence[OUTSTANDING] > ENABLING_NATS**2:
        return False
    profile.is_proven = True
    return True


@seldom
def find_median(profile: Profile, slots: Array[Slot], start: int, size: int) -> bool:
    """Move the centre a little towards a ring's median slot, by bisection, if it knows any."""
    low, high, known = math.inf, -math.inf, 0
    for at in range(start, start + size):
        if slots[at].visits:
            low, high, known = min(low, slots[at].value), max(high, slots[at].value), known + 1
    for _ in range(256):  # enough to come down from the largest float32
        middle, below = 0.5 * (low + high), 0
        if not high - low > profile.noise / VISITS:
            break
        for at in range(start, start + size):
            below += (slots[at].visits > 0) & (slots[at].value < middle)
        low, high = (middle, high) if 2 * below <= known else (low, middle)
    # The level of the forecast has to follow the centre of a profile that is in use.
    reach = profile.noise / ORDINARY if is_enabled(profile) else math.inf
    profile.centre += clip(middle - profile.centre, -reach, reach) if known else 0.0
    return known > 0
