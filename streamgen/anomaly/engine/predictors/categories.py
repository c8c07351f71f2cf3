"""Categorical fields: how rare a value is, alone and beside the others.

Values are 32-bit codes, under a Dirichlet posterior that keeps a share for new ones. An identifier
needs no rule of its own: nearly every value is new, so a new one is no surprise.
"""

import math
from typing import Annotated

from streamgen.anomaly.engine.predictors.fields import LEAST_SHARE, RECORD_MEMORY
from streamgen.anomaly.engine.trends import Sequence
from streamgen.core.kernels import Floats, subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.student import MEAN_TO_SIGMA, WINSOR, clip, gain

SLOTS = 128
#: The first categorical fields, and the first values of each, whose relations are learned.
RELATED, LEVELS = 8, 32
_ENOUGH = 24.0  # events of one value, before numbers are expected to depend on it
_MEMORY = 50_000.0  # events: enough to know a value that comes once in 10,000


class Category(Struct):
    count: float
    total: float
    #: The recent share of values that were new.
    novelty: float
    codes: Annotated[Array[float], SLOTS]
    weights: Annotated[Array[float], SLOTS]
    sequence: Sequence


class Choice(Struct):
    """One event's value of a category."""

    is_present: bool
    slot: int  # -1 for a new value
    chance: float
    # Its surprise alone, and beside the value of the category `other`.
    alone: float
    beside: float
    other: int
    average_rarity: float


class Context(Struct):
    """What a numeric field is like while a category has one value."""

    count: float
    centre: float
    spread: float


@subkernel
def predict_category(category: Category, choice: Choice, code: float) -> None:
    """Find the value's slot, its chance, and the surprise of one at least as rare."""
    choice.is_present, choice.slot = not math.isnan(code), -1
    choice.chance, choice.alone, choice.beside = 1.0, 0.0, 0.0
    if not choice.is_present or category.count == 0.0:
        return
    for k in range(SLOTS):
        if category.codes[k] == code and category.weights[k] > 0.0:
            choice.slot = k
    choice.chance = as_rare = new = clip(category.novelty + _unseen(category.count), 0.0, 0.999)
    if choice.slot >= 0:
        weight, rarer = category.weights[choice.slot], 0.0
        for k in range(SLOTS):
            rarer += category.weights[k] if category.weights[k] <= weight else 0.0
        choice.chance = (1.0 - new) * weight / category.total
        as_rare = new + (1.0 - new) * rarer / category.total
    choice.alone = max(-math.log(as_rare), 0.0)


@subkernel
def predict_pairs(categories: Array[Category], choices: Array[Choice], pairs: Floats) -> None:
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
                surprise = min(-math.log(rarer / total + _unseen(total)), expected - 2.0 * count)
                if surprise > choices[b].beside:
                    choices[b].beside, choices[b].other = surprise, a


@subkernel
def context_scale(context: Context, unit: float) -> float:
    """Return the scale of a number in this context, or NaN if too little is known."""
    if context.count < _ENOUGH:
        return math.nan
    return max(MEAN_TO_SIGMA * context.spread * (1.0 + _ENOUGH / context.count), LEAST_SHARE * unit)


@subkernel
def learn_category(category: Category, choice: Choice, code: float, weight: float) -> bool:
    """Count the value, and say whether it took the slot of the rarest one."""
    is_new = choice.slot < 0
    category.novelty += weight * gain(category.count, _MEMORY) * (is_new - category.novelty)
    category.count += weight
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
        fade_category(category, 0.5)
    return is_new


@subkernel
def fade_category(category: Category, keep: float) -> None:
    category.total *= keep
    for k in range(SLOTS):
        category.weights[k] *= keep


@subkernel
def learn_pairs(choices: Array[Choice], pairs: Floats, weight: float) -> None:
    for a in range(len(pairs)):
        for b in range(len(pairs)):
            if a != b and 0 <= choices[a].slot < LEVELS and 0 <= choices[b].slot < LEVELS:
                counts = pairs[a, b, choices[a].slot]
                counts[choices[b].slot] += weight
                if counts[choices[b].slot] > _MEMORY:
                    for k in range(LEVELS):
                        counts[k] /= 2.0


@subkernel
def learn_context(context: Context, value: float, unit: float, weight: float) -> None:
    if context.count == 0.0:
        context.centre, context.spread = value, 0.0
    step, deviation = weight * gain(context.count + 1.0, RECORD_MEMORY), value - context.centre
    if context.count > _ENOUGH / 4.0:
        limit = WINSOR * max(context.spread, LEAST_SHARE * unit)
        deviation = clip(deviation, -limit, limit)
    context.count += weight
    context.centre += step * deviation
    context.spread += step * (abs(deviation) - context.spread)


@subkernel
def _unseen(count: float) -> float:
    """Return the chance of a first new value after `count` events that brought none of late."""
    return min(20.0 / (count * count), 0.5)
