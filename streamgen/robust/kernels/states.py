"""The other levels at which a quantity is found: a small mixture, learned by online EM.

A value far from the main distribution founds a candidate. One that is visited often, and stands
well apart, is established: from then on it is part of the distribution.
"""

import math
from typing import Annotated

from streamgen.core.kernels import seldom, subkernel
from streamgen.core.structs import Array, Single, Small, Struct
from streamgen.robust.kernels.student import (
    HUGE,
    CompactSide,
    clip,
    gain,
    learn_side,
    log_height,
    normal_score,
    start_side,
)

STATES = 4
#: Where a value lies if it is in none of the states.
MAIN = STATES
#: A value this many scales from the main centre may be another state's.
FAR = 6.0
#: What has come this often is a habit. So the same fault is still one on its fourth visit.
HABIT = 4.5
#: A state's distance must be this many times the geometric mean of its scale and the main one.
_APART = 8.0
_REACH = 3.0  # scales, within which a value is a state's own
_FIRST_SCALE = 0.2  # of its distance: a state half as far again is another
_MEMORY = 500.0  # values


class State(Struct):
    centre: float
    side: CompactSide
    weight: float
    visits: Single
    is_established: Small


class States(Struct):
    weight: float
    #: The values learned since the weights last faded.
    unfaded: float
    established: Small
    #: The state that was last visited, until the values are back near the main centre.
    last: Small
    each: Annotated[Array[State], STATES]


@subkernel
def share(states: States, k: int) -> float:
    """Return the share of values that are in state k, or in `MAIN`."""
    if k < MAIN:
        return states.each[k].weight / states.weight
    rest = 1.0
    for other in range(STATES if states.established else 0):
        if states.each[other].is_established:
            rest -= states.each[other].weight / states.weight
    return max(rest, 0.01)


@subkernel
def mix(
    states: States, value: float, least: float, z: float, log_main: float
) -> tuple[int, float, float]:
    """Return the likeliest state of `value`, its normal score there, and the mixture's log density.

    `z` and `log_main` are its score and log density under the main distribution.
    """
    if not states.established:
        return MAIN, z, log_main
    best, total = MAIN, log_main + math.log(share(states, MAIN))
    highest = total
    for k in range(STATES):
        state = states.each[k]
        if state.is_established:
            scale = max(state.side.scale, least)
            own = normal_score(state.side, (value - state.centre) / scale)
            height = log_height(state.side, own) + math.log(share(states, k) / scale)
            total = log_add(total, height)
            if height > highest:
                best, z, highest = k, own, height
    return best, z, total


@subkernel
def log_add(a: float, b: float) -> float:
    """Return ln(eᵃ + eᵇ)."""
    return max(a, b) + math.log(1.0 + math.exp(-abs(a - b)))


@subkernel
def log_multiply(log_part: float, part: float, factor: float) -> tuple[float, float]:
    """Multiply exp(log_part) * part by `factor`, taking a logarithm only to avoid overflow."""
    part *= factor
    return (log_part, part) if 1.0 / HUGE < part < HUGE else (log_part + math.log(part), 1.0)


@subkernel
def blend(log_a: float, log_b: float, weight: float, least: float) -> tuple[float, float]:
    """Return the log density of a mixture of a and b, and a's part in it. `weight` is a's."""
    weight, ratio = clip(weight, least, 1.0 - least), math.exp(-abs(log_a - log_b))
    a = weight * (1.0 if log_a > log_b else ratio)
    total = a + (1.0 - weight) * (ratio if log_a > log_b else 1.0)
    return max(log_a, log_b) + math.log(total), a / total


@subkernel
def learn_states(
    states: States, value: float, k: int, centre: float, scale: float, least: float, memory: float
) -> bool:
    """Learn a value that `mix` put in state k, and say if it is the main distribution's to learn.

    That has this `centre`, and this `scale` on the value's side.
    """
    states.weight += 1.0
    states.unfaded += 1.0
    if states.unfaded > memory / 32.0:
        _fade(states, math.exp(-states.unfaded / memory))
    distance = abs(value - centre)
    if k == MAIN and distance <= FAR * scale:
        states.last = MAIN if distance <= _REACH * scale else states.last
        return True
    if k == MAIN:
        k = _nearest(states, value, distance, least)
    state = states.each[k]
    state.weight += 1.0
    # One fault may wander between candidates, and is still one visit.
    is_entry = states.last != k and (
        not 0 <= states.last < MAIN or states.each[states.last].is_established
    )
    state.visits, states.last = max(state.visits + is_entry, not state.visits), k
    own = max(state.side.scale, least)
    t = (value - state.centre) / own
    state.centre += gain(state.side.count, _MEMORY) * own * clip(t, -_REACH, _REACH)
    learn_side(state.side, least, t, normal_score(state.side, t), 1.0, _MEMORY, 1.0)
    is_apart = abs(state.centre - centre) > _APART * math.sqrt(scale * own)
    # Once established, a state lasts while half as many visits keep it.
    is_habit = state.visits > HABIT * (0.5 if state.is_established else 1.0)
    _establish(states, state, is_apart and is_habit)
    return is_habit and not is_apart


@subkernel
def explain_away(states: States, centre: float, level: float, scale: float) -> None:
    """Weaken a state to which the main `centre` has come from its `level`: a cycle explains it."""
    for k in range(STATES):
        state = states.each[k]
        reach = max(_FIRST_SCALE * abs(level - state.centre), _REACH * scale)
        if state.visits and abs(centre - state.centre) < reach:
            state.visits *= 0.5
            if state.visits < HABIT:
                _establish(states, state, False)


@seldom
def _nearest(states: States, value: float, distance: float, least: float) -> int:
    """Return the state that reaches `value`, or else found one in place of the least visited."""
    nearest, reach, weakest = MAIN, _REACH, 0
    for k in range(STATES):
        state = states.each[k]
        if state.visits < states.each[weakest].visits:
            weakest = k
        # Until it is a habit, a state's own scale is too unsure to turn values away.
        floor = least if state.visits > HABIT else _FIRST_SCALE * distance
        t = abs(value - state.centre) / max(state.side.scale, floor)
        if state.visits and t < reach:
            nearest, reach = k, t
    if nearest == MAIN:
        nearest, state = weakest, states.each[weakest]
        _establish(states, state, False)
        state.centre, state.weight, state.visits = value, 0.0, 0.0
        start_side(state.side, _FIRST_SCALE * distance, 1.0, 1.0)
    return nearest


@seldom
def _fade(states: States, keep: float) -> None:
    states.weight *= keep
    states.unfaded = 0.0
    for k in range(STATES):
        state = states.each[k]
        state.weight *= keep
        state.visits *= keep
        if state.visits < 0.5 * HABIT:
            _establish(states, state, False)


@subkernel
def _establish(states: States, state: State, is_established: bool) -> None:
    states.established += int(is_established) - state.is_established
    state.is_established = is_established


@seldom
def forget_candidates(states: States) -> None:
    for k in range(STATES):
        states.each[k].visits *= states.each[k].is_established


@subkernel
def forget(states: States) -> None:
    _fade(states, 0.0)
