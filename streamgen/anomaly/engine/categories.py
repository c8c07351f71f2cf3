"""Categorical fields: how rare a value is, alone and beside the others.

Values are 32-bit codes. An identifier needs no rule of its own: nearly every value is new, so a
new one is no surprise.
"""

import math

from streamgen.anomaly.engine.common import (
    MEMORY,
    SIGMAS_PER_SPREAD,
    WARM_UP,
    Record,
    clip,
    record,
)
from streamgen.anomaly.engine.fields import trifle
from streamgen.anomaly.engine.streaks import STREAK, STREAK_WATCHES
from streamgen.core.kernels import Floats, subkernel

SLOTS = 128
LEVELS = 32  # the first values of a related field, whose relations are learned
_ENOUGH = 24.0  # events of one value, before numbers are expected to depend on it
_MEMORY = 50_000.0
_NARROWING_GAIN = 0.005

CATEGORY = record(
    count=float, total=float, novelty=float, codes=SLOTS, weights=SLOTS, streak=STREAK
)
CHOICE = record(
    present=bool,
    slot=int,
    share=float,
    alone=float,
    beside=float,
    other=int,
    rarity=float,
    statistics=STREAK_WATCHES,
    surprises=STREAK_WATCHES,
)
# What a numeric field is like while a category has one value.
CONTEXT = record(count=float, centre=float, spread=float)


@subkernel
def judge_category(category: Record, choice: Record, code: float) -> float:
    """Find the value's slot and surprise, and return its log probability."""
    choice.present, choice.slot = not math.isnan(code), -1
    choice.share = choice.alone = choice.beside = 0.0
    if not choice.present or category.count == 0.0:
        return 0.0
    for k in range(SLOTS):
        if category.codes[k] == code and category.weights[k] > 0.0:
            choice.slot = k
    new = clip(category.novelty + _unseen_chance(category.count), 0.0, 1.0 - 1e-3)
    chance = as_rare = new
    if choice.slot >= 0:
        weight, rarer = category.weights[choice.slot], 0.0
        for k in range(SLOTS):
            rarer += category.weights[k] if category.weights[k] <= weight else 0.0
        chance = choice.share = (1.0 - new) * weight / category.total
        as_rare = new + (1.0 - new) * rarer / category.total
    if category.count >= WARM_UP / 3:
        choice.alone = max(-math.log(as_rare), 0.0)
    return math.log(chance)


@subkernel
def judge_pairs(categories: Record, choices: Record, pairs: Floats) -> None:
    """Find how surprising each value is beside each other field's value."""
    for a in range(len(pairs)):
        for b in range(len(pairs)):
            if a == b or not (0 <= choices[a].slot < LEVELS and 0 <= choices[b].slot < LEVELS):
                continue
            counts = pairs[a, b, choices[a].slot]
            count, total, rarer = counts[choices[b].slot], 0.0, 0.0
            for k in range(LEVELS):
                total += counts[k]
                rarer += counts[k] if counts[k] <= count else 0.0
            # A pair is only missed if independence would have produced it many times.
            expected = total * categories[b].weights[choices[b].slot] / categories[b].total
            if expected > 2.0 * count + 1.0:
                chance = rarer / total + _unseen_chance(total)
                surprise = min(-math.log(chance), expected - 2.0 * count)
                if surprise > choices[b].beside:
                    choices[b].beside, choices[b].other = surprise, a


@subkernel
def judge_context(contexts: Record, choices: Record, j: int, field: Record) -> tuple[float, float]:
    """Return the centre and scale of field j under the category that tells most about it.

    Under any other, its ordinary values would look odd, and so hide those that are.
    """
    best = 0
    for a in range(len(contexts)):
        if field.narrowing[a] < field.narrowing[best]:
            best = a
    if 0 <= choices[best].slot < LEVELS:
        context = contexts[best, choices[best].slot, j]
        if context.count >= _ENOUGH:
            return context.centre, _context_scale(context, field)
    return math.nan, math.nan


@subkernel
def learn_category(category: Record, choice: Record, code: float, weight: float) -> bool:
    """Count the value, and say whether it took the slot of the rarest one."""
    is_new = choice.slot < 0
    category.count += weight
    category.novelty += (
        weight * clip(3.0 / category.count, 1.0 / _MEMORY, 1.0) * (is_new - category.novelty)
    )
    if is_new:
        choice.slot = 0
        for k in range(SLOTS):
            if category.weights[k] < category.weights[choice.slot]:
                choice.slot = k
        category.total -= category.weights[choice.slot]
        category.codes[choice.slot], category.weights[choice.slot] = code, 0.0
    category.weights[choice.slot] += weight
    category.total += weight
    if category.total > _MEMORY:
        category.total /= 2.0
        for k in range(SLOTS):
            category.weights[k] /= 2.0
    return bool(is_new)


@subkernel
def forget_level(contexts: Record, pairs: Floats, a: int, slot: int) -> None:
    if a < len(pairs) and slot < LEVELS:
        for j in range(contexts.shape[2]):
            contexts[a, slot, j].count = 0.0
        for b in range(len(pairs)):
            for k in range(LEVELS):
                pairs[a, b, slot, k] = pairs[b, a, k, slot] = 0.0


@subkernel
def learn_pairs(choices: Record, pairs: Floats, weight: float) -> None:
    for a in range(len(pairs)):
        for b in range(len(pairs)):
            if a != b and 0 <= choices[a].slot < LEVELS and 0 <= choices[b].slot < LEVELS:
                counts = pairs[a, b, choices[a].slot]
                counts[choices[b].slot] += weight
                if counts[choices[b].slot] > _MEMORY:
                    for k in range(LEVELS):
                        counts[k] /= 2.0


@subkernel
def learn_context(
    contexts: Record, choices: Record, j: int, field: Record, signal: float, weight: float
) -> None:
    for a in range(len(contexts)):
        if 0 <= choices[a].slot < LEVELS:
            context = contexts[a, choices[a].slot, j]
            if context.count == 0.0:
                context.centre, context.spread = signal, 0.0
            context.count += weight
            gain = weight * clip(2.0 / context.count, 1.0 / MEMORY, 0.5)
            deviation = signal - context.centre
            if context.count > _ENOUGH:
                narrowing = math.log(_context_scale(context, field) / field.scale)
                field.narrowing[a] += weight * _NARROWING_GAIN * (narrowing - field.narrowing[a])
                limit = 6.0 * max(context.spread, trifle(field))
                deviation = clip(deviation, -limit, limit)
            context.centre += gain * deviation
            context.spread += gain * (abs(deviation) - context.spread)


@subkernel
def _context_scale(context: Record, field: Record) -> float:
    scale = SIGMAS_PER_SPREAD * context.spread * (1.0 + _ENOUGH / context.count)
    return float(max(scale, trifle(field)))


@subkernel
def _unseen_chance(count: float) -> float:
    """Return the chance of a first new value after `count` events that brought none of late."""
    return min(20.0 / (count * count), 0.5) + 1e-7
