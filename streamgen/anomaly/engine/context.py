"""The fields that explain the others: they are kept from the tests, and move what is expected."""

import math

from streamgen.anomaly.engine import regression
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.predictors.predict import SEEDS, least_scale
from streamgen.core.kernels import Floats, seldom, subkernel
from streamgen.robust.kernels.student import ABOVE, BELOW


@seldom
def split_row(state: s.State, row: Floats) -> None:
    """Keep the row whole, and also as the tests are to see it."""
    for at in range(len(state.judged_row)):
        is_context = at >= s.FIRST_FIELD and state.roles[at - s.FIRST_FIELD]
        state.judged_row[at], state.whole_row[at] = math.nan if is_context else row[at], row[at]


@seldom
def read_context(state: s.State) -> None:
    fields, tick = state.whole_row[s.FIRST_FIELD :], state.notes[0].tick
    regression.read_inputs(
        state.inputs[0], state.given[0], fields, state.roles, len(state.numbers), tick
    )


@seldom
def take_out_context(state: s.State, j: int) -> float:
    """Take the context's effect out of field j's signal. Return how much its doubt widens it."""
    signal, regime = state.number_notes[j].signal, state.numbers[j].predictor.regimes[0]
    inputs, given = state.inputs[0], state.given[0]
    signal.shift = regression.effect_of(state.regressions[j], inputs, given)
    signal.size, signal.base = signal.size - signal.shift, signal.base + signal.unit * signal.shift
    size = abs(regime.level) / _scale(state, j)
    return regression.widening(state.factors[j], inputs, given, state.scratch, size)


@subkernel
def _scale(state: s.State, j: int) -> float:
    regime = state.numbers[j].predictor.regimes[0]
    return max(0.5 * (regime.sides[ABOVE].scale + regime.sides[BELOW].scale), least_scale(regime))


@seldom
def learn_context(state: s.State) -> None:
    inputs, given, tick = state.inputs[0], state.given[0], state.notes[0].tick
    if given.is_new:
        fields, numbers = state.whole_row[s.FIRST_FIELD :], len(state.numbers)
        regression.admit_inputs(
            inputs, state.regressions, state.factors, fields, state.roles, numbers, state.scratch
        )
        read_context(state)
    for j in range(len(state.numbers)):
        own = state.number_notes[j]
        if own.is_predicted and state.numbers[j].predictor.seeded >= SEEDS and not given.wild:
            value, scale = own.signal.size + own.signal.shift, _scale(state, j)
            regression.learn_number(
                state.regressions[j],
                state.factors[j],
                inputs,
                given,
                value,
                scale,
                tick,
                state.scratch,
            )
    regression.learn_inputs(inputs, given, state.key[0].events, tick)
