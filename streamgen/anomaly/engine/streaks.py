"""A categorical field over time: its rarer values coming thick and fast, or one value sticking."""

import math

import numpy as np

from streamgen.anomaly.engine.common import MEMORY, Record, record
from streamgen.anomaly.engine.peaks import BLOCK, PEAKS, close_block, learn_peak, peak_surprise
from streamgen.core.kernels import subkernel

FREQUENCY, REPEATS, STREAK_WATCHES = range(3)
_GAIN, _BASELINE_GAIN = 0.025, 0.001
_RAREST = 5.0  # nats; so that no single value, however rare, makes a streak
LEAST_REPEATS = 1.8  # as a root; shorter runs set no standard
_USUAL = 0.8  # a value with this share of events is never stuck: it is just that all is well

STREAK = record(
    rarity=float,  # the recent average
    baseline=float,  # of its root, which is about as noisy at any rate
    previous=float,
    run=float,
    share=float,  # of the run's value, when the run began
    change_rate=float,
    peaks=np.dtype((PEAKS, STREAK_WATCHES)),
)


@subkernel
def measure_streak(streak: Record, choice: Record, code: float) -> None:
    choice.rarity = streak.rarity + _GAIN * (min(choice.alone, _RAREST) - streak.rarity)
    choice.statistics[FREQUENCY] = math.sqrt(choice.rarity) - streak.baseline
    repeats = streak.run + 1.0 if code == streak.previous else 0.0
    choice.statistics[REPEATS] = math.sqrt(max(repeats, 0.0))


@subkernel
def streak_surprise(streak: Record, choice: Record, w: int) -> float:
    """Return the surprise of statistic w, or 0 if the event's own value has no part in it."""
    peaks, value = streak.peaks[w], choice.statistics[w]
    if w == FREQUENCY:
        counts, stride = choice.alone > choice.rarity, 0.4 / _GAIN
        floor = (
            math.sqrt(streak.baseline**2 + _GAIN * _RAREST) - streak.baseline
        )  # one value's lift
    else:
        counts, stride = streak.share < _USUAL, run_stride(streak.change_rate)
        floor = LEAST_REPEATS
    if not (counts and value > peaks.anchor[0]):
        return 0.0
    return peak_surprise(peaks, value, floor, stride, w == FREQUENCY)


@subkernel
def run_stride(change_rate: float) -> float:
    """Return the events for each run, as peaks count them: a longer run is still one block."""
    return 1.0 / max(change_rate, 1.0 / BLOCK)


@subkernel
def learn_streak(
    streak: Record, choice: Record, code: float, count: float, episode: Record
) -> None:
    """Learn the value just measured. A streak that is adopted does not excuse the next one."""
    changed, excess = code != streak.previous, choice.statistics[FREQUENCY]
    streak.previous, streak.run = code, 0.0 if changed else streak.run + 1.0
    streak.share = choice.share if changed else streak.share
    streak.change_rate += min(max(2.0 / count, 1.0 / MEMORY), 1.0) * (changed - streak.change_rate)
    streak.rarity = choice.rarity
    has_ended = -excess > streak.peaks[FREQUENCY].anchor[1]
    gain = _GAIN if has_ended else episode.weight * min(max(_BASELINE_GAIN, 8.0 / count), 1.0)
    streak.baseline += gain * excess
    for w in range(STREAK_WATCHES):
        peaks = streak.peaks[w]
        if not (choice.surprises[w] and episode.adopting):
            learn_peak(peaks, choice.statistics[w], False, episode)
        elif w == FREQUENCY:
            streak.baseline = math.sqrt(streak.rarity)
        else:
            streak.run = -math.inf
        if peaks.filled >= BLOCK and (changed or w == FREQUENCY):
            close_block(peaks, episode)
