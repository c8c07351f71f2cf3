"""Adapt: the one policy for what an outlier teaches.

An episode's first outlier counts, by a bounded step, and each later one for less. If they go on
for hours, and for enough events, the field starts a new regime from them. The old one is
remembered for some days, so that a return to it is a recovery.
"""

import math

from streamgen.anomaly.engine.evidence import Episode
from streamgen.anomaly.engine.predictors.fit import seed
from streamgen.anomaly.engine.predictors.predict import (
    SEEDS,
    SWITCH_NATS,
    Prediction,
    Predictor,
    Regime,
)
from streamgen.core.durations import HOUR
from streamgen.core.kernels import seldom, subkernel
from streamgen.robust.kernels.clock import Tick, events_in
from streamgen.robust.kernels.profiles import LARGEST
from streamgen.robust.kernels.student import ABOVE, BELOW, WINSOR, clip, start_side

#: Surprise is -ln p, in nats. From p = 0.0001 on, an event is an outlier to the learners, whatever
#: threshold the user sets: so a threshold never changes what is learned.
OUTLIER = math.log(1e4)
# Longer than most faults that someone is paged for, and shorter than a working day.
_PATIENCE, _PATIENCE_EVENTS = 6.0 * HOUR, 24.0
# Records have no clock, so the longer their past, the longer a burst may last.
_BURST_SHARE, _SHORTEST_BURST, _LONGEST_BURST = 0.25, 100.0, 2_000.0
#: An episode lasts while at least a third of its events are outliers.
_RELIEF = 0.5
# In patiences: a regime must last a day to be worth returning to, and is remembered for three.
_SETTLED, _REMEMBERED = 4.0, 12.0
_RECOVERED = 4.0 * SWITCH_NATS  # so it takes five events in a row, and no single spike
_LARGEST_RATIO = 1e6  # two steps of a unit's prefix


@subkernel
def patience(tick: Tick, events: float) -> float:
    """Return how many outliers it takes to make a new normal."""
    return events_in(_PATIENCE, _PATIENCE_EVENTS, tick) if tick.pace else burst_patience(events)


@subkernel
def burst_patience(events: float) -> float:
    return clip(_BURST_SHARE * events, _SHORTEST_BURST, _LONGEST_BURST)


@subkernel
def follow(episode: Episode, is_outlier: bool) -> float:
    """Count an event, and return its weight."""
    if is_outlier:
        episode.outliers += 1.0
        episode.strain += 1.0
        return 1.0 / episode.outliers
    episode.strain = max(episode.strain - _RELIEF, 0.0)
    episode.outliers = min(episode.outliers, math.ceil(episode.strain))
    return 1.0


@subkernel
def has_outlasted(episode: Episode, patience: float) -> bool:
    """Say whether the episode is the new normal, and if so end it."""
    if episode.strain < patience:
        return False
    episode.strain = episode.outliers = 0.0
    return True


@subkernel
def keep_seed(predictor: Predictor, value: float, effect: float) -> None:
    """Keep a value, and the effect that the cycles would have had in the former regime."""
    at, effect = predictor.seeded % SEEDS, effect and effect / predictor.regimes[0].amplitude
    predictor.seeds[at], predictor.seed_effects[at] = value, clip(effect, -LARGEST, LARGEST)
    predictor.seeded += 1


@seldom
def start_regime(predictor: Predictor, tick: Tick, patience: float) -> None:
    """Make the seeds the new normal."""
    regime, seeds, effects = predictor.regimes[0], predictor.seeds, predictor.seed_effects
    if predictor.remembered <= 0.0 or (
        regime.count > _SETTLED * patience and regime.amplitude == 1.0
    ):
        predictor.regimes[1] = regime
    predictor.remembered, predictor.recovery = _REMEMBERED * patience, 0.0
    # Either the level has moved, or everything has been multiplied.
    former = predictor.regimes[1]
    level = former.level + former.trend
    total = usual = moved = multiplied = 0.0
    for k in range(SEEDS):
        total, usual = total + seeds[k], usual + level + effects[k]
    ratio = (
        clip(total / usual, 1.0 / _LARGEST_RATIO, _LARGEST_RATIO)
        if total * usual >= 0.0 and usual
        else 1.0
    )
    for k in range(SEEDS):
        moved += abs(seeds[k] - level - effects[k] - (total - usual) / SEEDS)
        multiplied += abs(seeds[k] - ratio * (level + effects[k]))
    ratio = ratio if multiplied < moved / math.sqrt(2.0) else 1.0
    for k in range(SEEDS):
        seeds[k] -= ratio * effects[k]
    seed(regime, seeds, len(seeds), tick)
    regime.amplitude, regime.serial = ratio, tick.time if tick.pace else regime.serial + 1.0


@seldom
def stand_on_cycle(predictor: Predictor, gap: float, noise: float) -> None:
    """Move the level by `gap`, to that of a cycle which explains most of the errors so far."""
    regime, predictor.remembered = predictor.regimes[0], 0.0
    regime.level += regime.trend + gap
    regime.lag = regime.trend = regime.slope = 0.0
    regime.carry[0] = regime.carry[1] = 0.0
    for k in range(len(regime.moments)):  # those of independent residuals, near enough
        regime.moments[k] = k in (0, 2)
    least = max(regime.step_sides[ABOVE].scale, regime.step_sides[BELOW].scale, noise)
    for k in range(len(regime.sides)):
        side = regime.sides[k]
        start_side(side, min(side.scale, 2.0 * least), SEEDS, side.caution)


@seldom
def widen(regime: Regime, factor: float, step_factor: float, count: float) -> None:
    """Multiply the baseline's and the step's scales, and make them worth at most `count` values."""
    for k in range(len(regime.sides) + len(regime.step_sides)):
        is_step = k >= len(regime.sides)
        side = regime.step_sides[k - len(regime.sides)] if is_step else regime.sides[k]
        own = step_factor if is_step else factor
        side.scale, side.target = own * side.scale, own * own * side.target
        side.count = min(side.count, count)


@subkernel
def has_recovered(predictor: Predictor, out: Prediction, tick: Tick) -> bool:
    """Weigh the former regime against the present one, and go back to it if it has won."""
    if predictor.remembered <= 0.0:
        return False
    gained = clip(out.former.log_density - out.baseline.log_density, -SWITCH_NATS, SWITCH_NATS)
    if abs(out.former.z) > WINSOR:  # it must fit, and not just fit less badly
        gained = -SWITCH_NATS
    predictor.recovery = max(predictor.recovery + gained, 0.0)
    if predictor.recovery <= _RECOVERED:
        return False
    predictor.regimes[0], predictor.remembered = predictor.regimes[1], 0.0
    predictor.regimes[0].time = tick.time
    return True
