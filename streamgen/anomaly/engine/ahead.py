"""Forecasts for later times, from the same distributions that judge events."""

import math

from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.describe import amount_range, count_range, make_possible
from streamgen.anomaly.engine.judge import read_seasonality, read_time
from streamgen.anomaly.engine.predictors import predict
from streamgen.anomaly.engine.predictors.fit import level_memory
from streamgen.anomaly.engine.regression import last_effect
from streamgen.core.kernels import Floats, kernel, subkernel
from streamgen.core.structs import Array
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.states import STATES, share
from streamgen.robust.kernels.student import gain, quantile


@kernel
def forecast_signal(block: int, j: int, rows: Floats, z: float, out: Array[s.Range]) -> None:
    """Find field j's range, out to the normal score `z`, at each row's time. Spoils the notes."""
    state = s.open_block(block)
    tick, own, shift = state.notes[0].tick, state.number_notes[j], 0.0
    if len(state.inputs):  # the context is taken to stay as it last was
        shift = last_effect(state.regressions[j], state.inputs[0])
    predictor, season, at = state.numbers[j].predictor, own.season, own.prediction.baseline
    regime, tail = predictor.regimes[0], 0.5 * math.erfc(z / math.sqrt(2.0))
    for i in range(len(rows)):
        read_time(state, rows[i, s.TIME], rows[i, s.OFFSET])
        tick.widening = 1.0
        read_seasonality(state, j, math.nan)
        at.centre = predict.level_at(regime, tick) + season.effect + shift
        if regime.count_evidence > predict.SWITCH_NATS and not (season.is_job or season.possible):
            mean = predict.count_mean(regime, at.centre, season.effect)
            count_range(mean, regime.dispersion, z, out[i])
            continue
        carried, widening = _over_horizon(predictor, tick)
        at.centre += season.factor * carried
        at.factor = season.factor * widening
        at.least = predict.least_scale(regime) / season.factor
        amount_range(regime, at, z, out[i])
        for k in range(STATES):  # a state that is not too rare for the range belongs in it
            other = predictor.states.each[k]
            if other.is_established and share(predictor.states, k) > tail:
                reach = other.side.scale * quantile(other.side, z)
                out[i].low = min(out[i].low, other.centre + shift - reach)
                out[i].high = max(out[i].high, other.centre + shift + reach)
        out[i].low += min(season.possible, 0.0)
        out[i].high += max(season.possible, 0.0)
        make_possible(state.plains[j], predictor.previous + shift, 0.0, out[i])


@subkernel
def _over_horizon(predictor: predict.Predictor, tick: Tick) -> tuple[float, float]:
    """Return what is left of the last residuals at `tick`, and the error in baseline scales."""
    regime, steps = predictor.regimes[0], max(tick.steps, 1.0)
    carried, wider = predict.carry_and_widths(predictor, predict.least_scale(regime))
    persistence = predict.persistence(regime)
    kept, first = persistence ** (steps - 1.0), min(1.0 / wider, 1.0) ** 2
    if math.isnan(carried):
        carried, kept = 0.0, 0.0
    # The level goes on following the residuals, and so wanders as far as they persist.
    step = gain(regime.count, level_memory(tick))
    pull = min(step * (1.0 + persistence) / (1.0 - persistence), 2.0)
    wander = 4.0 * (steps - 1.0) * step * pull  # the value moves about twice as far as the level
    return carried * kept, math.sqrt(1.0 - (1.0 - first) * kept * kept + wander)
