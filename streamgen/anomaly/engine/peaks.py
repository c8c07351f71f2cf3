"""A long memory of how far one statistic has strayed, in each direction.

It keeps the largest peaks of short blocks of events. The lowest of these is the anchor, so a few
anomalies among them change nothing. A value beyond the anchor is judged by how many times as far
from the centre it lies, which needs no units and no assumption about the body of the data.
"""

import math

from streamgen.anomaly.engine.common import HUGE, Record, clip, record
from streamgen.core.kernels import shared, subkernel

BLOCK = 16
_TYPICAL_PEAK = 1.77  # the mean of the largest among a block of standard Gaussian values
_KEPT = 8
_READY = 5  # blocks
_GENERATION = 2_048  # blocks; peaks are remembered for one to two generations
_OLD = 40_000.0  # events
_OUTLIER_REACH = 1.6  # an outlier is remembered as at most this many times the anchor

# Side 0 is above the centre. Side 1 is below it, and holds negated values.
PEAKS = record(
    anchor=2,
    centre=float,
    typical=2,
    # The open block, the one before it, and the outliers of the open episode. A block is learned
    # one block late, so that a slow rise does not explain itself.
    block=2,
    total=float,
    filled=float,
    previous=2,
    held=2,
    holding=bool,
    blocks=float,
    newer_blocks=float,
    peaks=(2, _KEPT),
    newer_peaks=(2, _KEPT),
)


@subkernel
def is_ready(peaks: Record) -> bool:
    return bool(peaks.blocks > _READY)


@subkernel
def is_beyond(peaks: Record, value: float) -> bool:
    return bool(value > peaks.anchor[0] or -value > peaks.anchor[1])


@subkernel
def usual_range(peaks: Record, widening: float) -> tuple[float, float]:
    return widen(-peaks.anchor[1], peaks.centre, peaks.anchor[0], widening)


@shared
def widen(low: float, centre: float, high: float, times: float) -> tuple[float, float]:
    """Return the interval that reaches `times` as far from its centre. One above zero stays so."""
    lower = centre - times * (centre - low)
    return max(lower, 0.5 * low) if low > 0.0 else lower, centre + times * (high - centre)


@subkernel
def stretch_low_side(peaks: Record, value: float, step: float) -> float:
    """Measure a low value of a positive, skewed field in logs, where its short side has room."""
    centre, lowest, highest = peaks.centre, -peaks.anchor[1], peaks.anchor[0]
    if not (
        value < lowest < centre and lowest > 0.0 and highest - centre > 2.5 * (centre - lowest)
    ):
        return value
    step = max(step, 1e-9 * lowest)
    fall = math.log((centre + step) / (max(value, 0.0) + step))
    # The power allows for a tail that is exponential in logs, as a waiting time's is.
    ratio = (fall / math.log((centre + step) / (lowest + step))) ** 0.7
    return float(min(value, 0.0) + centre - ratio * max(centre - lowest, _least_reach(peaks)))


@subkernel
def peak_surprise(peaks: Record, value: float, floor: float, stride: float, light: bool) -> float:
    """Return the surprise of `value`, or 0 within the anchors.

    `floor` is the least distance from centre to anchor. `stride` is the number of events over
    which the statistic takes one independent value.
    """
    side = 0 if value > peaks.centre else 1
    sign = 1.0 - 2.0 * side
    reach = peaks.anchor[side] - sign * peaks.centre
    least = max(floor, _least_reach(peaks))
    ratio = min(sign * (value - peaks.centre) / max(reach, least), HUGE)
    if not (is_ready(peaks) and ratio > 1.0):
        return 0.0
    rank, events = _rank(peaks), peaks.blocks * BLOCK
    rarity = math.log(max(events / stride / rank, 8.0))
    square = 2.0 * rarity - math.log(4.0 * math.pi * rarity) + 1.0 / rarity  # the anchor's z²
    # An anchor further beyond a typical peak than a Gaussian's shows a heavy tail, which a power
    # takes out. A `light` tail is presumed at first; with age every tail is believed more.
    gaussian = max(math.sqrt(square * min(stride, 8.0) ** 0.6) / _TYPICAL_PEAK, 1.3)
    observed = reach / max(peaks.typical[side] - sign * peaks.centre, 1e-3 * least)
    power = math.log(gaussian) / math.log(max(observed, gaussian))
    power = max(power, 0.55 / (1.0 + (8.0 * events / _OLD) ** 2))
    ratio **= power ** ((not light) + 3.0 * (events / (events + _OLD)) ** 2)
    # Student's t allows for the anchor's own sampling error.
    freedom = 0.5 * rank * square * square
    growth = square * (ratio * ratio - 1.0) / (freedom + square)
    return float(rarity + math.log(ratio) + 0.5 * freedom * math.log1p(growth))


@subkernel
def learn_peak(peaks: Record, value: float, fired: bool, episode: Record) -> None:
    """Add `value` to the open block, or to the episode, which counts as one block in all."""
    if math.isnan(value):
        return
    if episode.suspect and is_ready(peaks):
        peaks.held[0] = max(peaks.held[0], value) if peaks.holding else value
        peaks.held[1] = max(peaks.held[1], -value) if peaks.holding else -value
        peaks.holding = True
        return
    if fired and episode.adopting:
        _adopt(peaks, value)
    peaks.block[0] = max(peaks.block[0], value) if peaks.filled else value
    peaks.block[1] = max(peaks.block[1], -value) if peaks.filled else -value
    peaks.total += value
    peaks.filled += 1.0


@subkernel
def close_block(peaks: Record, episode: Record) -> None:
    if not peaks.filled:
        return
    for side in range(2):
        if peaks.blocks == 0.0:
            for k in range(_KEPT):
                peaks.peaks[side, k] = peaks.newer_peaks[side, k] = -math.inf
        else:
            _insert(peaks, side, peaks.previous[side])
        if peaks.holding and not episode.outliers:
            centre = peaks.centre * (1.0 - 2.0 * side)
            reach = peaks.anchor[side] - centre
            limit = centre + _OUTLIER_REACH * reach if reach > 0.0 else math.inf
            _insert(peaks, side, min(peaks.held[side], limit))
        peaks.previous[side] = peaks.block[side]
    peaks.holding = bool(peaks.holding) and episode.outliers > 0.0
    peaks.blocks += 1.0
    peaks.newer_blocks += 1.0
    if peaks.blocks > 2.0:
        _place_anchors(peaks)
    if peaks.newer_blocks >= _GENERATION:
        retire_older(peaks)
    peaks.total = peaks.filled = 0.0


@subkernel
def retire_older(peaks: Record) -> None:
    """Keep only the newer generation's peaks, if it has enough, and begin another."""
    if peaks.newer_blocks >= 4 * _KEPT:
        for side in range(2):
            for k in range(_KEPT):
                peaks.peaks[side, k] = peaks.newer_peaks[side, k]
                peaks.newer_peaks[side, k] = -math.inf
        peaks.blocks, peaks.newer_blocks = peaks.newer_blocks, 0.0


@subkernel
def forget_peaks(peaks: Record) -> None:
    peaks.blocks = peaks.newer_blocks = peaks.total = peaks.filled = 0.0
    peaks.holding = False


@subkernel
def _least_reach(peaks: Record) -> float:
    return float(0.2 * (peaks.anchor[0] + peaks.anchor[1]))


@subkernel
def _rank(peaks: Record) -> int:
    """Return which peak is the anchor: the second at first, and in the end the last kept."""
    return int(clip(peaks.blocks / 4.0, 2.0, _KEPT)) if peaks.blocks > 0.0 else 2


@subkernel
def _place_anchors(peaks: Record) -> None:
    rank = _rank(peaks)
    high, low = peaks.peaks[0, rank - 1], -peaks.peaks[1, rank - 1]
    peaks.anchor[0], peaks.anchor[1] = high, -low
    if peaks.blocks <= _READY + 1:  # every block is still kept, so medians are at hand
        middle = int(peaks.blocks) // 2 - 1
        peaks.typical[0], peaks.typical[1] = peaks.peaks[0, middle], peaks.peaks[1, middle]
        peaks.centre = 0.5 * (peaks.typical[0] - peaks.typical[1])
        return
    gain = 2.0 / peaks.blocks
    peaks.centre += gain * (clip(peaks.total / peaks.filled, low, high) - peaks.centre)
    peaks.typical[0] += gain * (clip(peaks.block[0], low, high) - peaks.typical[0])
    peaks.typical[1] += gain * (clip(peaks.block[1], -high, -low) - peaks.typical[1])


@subkernel
def _adopt(peaks: Record, value: float) -> None:
    """Make `value` ordinary from now on."""
    for side in range(2):
        signed = value * (1.0 - 2.0 * side)
        peaks.anchor[side] = max(peaks.anchor[side], signed)
        for k in range(_KEPT):
            peaks.peaks[side, k] = max(peaks.peaks[side, k], signed)
            peaks.newer_peaks[side, k] = max(peaks.newer_peaks[side, k], signed)


@subkernel
def _insert(peaks: Record, side: int, value: float) -> None:
    if value > peaks.newer_peaks[side, _KEPT - 1]:
        older = value
        for k in range(_KEPT):
            if older > peaks.peaks[side, k]:
                older, peaks.peaks[side, k] = peaks.peaks[side, k], older
            if value > peaks.newer_peaks[side, k]:
                value, peaks.newer_peaks[side, k] = peaks.newer_peaks[side, k], value
