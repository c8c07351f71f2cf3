"""Noticing that events are single requests or the like, which want a window."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, pairwise

from streamgen.core.durations import DAY, HOUR, MINUTE
from streamgen.pipeline.config.settings import PipelineConfig

#: Of one partition of a topic, and in all.
EVENTS_LOOKED_AT, MOST_EVENTS_LOOKED_AT = 1_000, 8_000
_LEAST_GAPS = 50
#: Reports come on a beat. Gaps between random arrivals differ from their mean by 0.74 of it.
_IRREGULAR = 0.5
_EVENTS_A_WINDOW = 30
_SIZES = {"10s": 10.0, "1m": MINUTE, "5m": 5 * MINUTE, "15m": 15 * MINUTE, "1h": HOUR, "1d": DAY}


def suggest_window(
    config: PipelineConfig, events: Iterable[tuple[str | None, float | None]]
) -> str | None:
    """Take keys and times. Return advice, if the busiest key's come at no regular interval."""
    if config.window or config.events.time is None or config.events.label is not None:
        return None
    times: defaultdict[str | None, list[float]] = defaultdict(list)
    for key, time in islice(events, MOST_EVENTS_LOOKED_AT):
        if time is not None:
            times[key].append(time)
    busiest = max([[], *times.values()], key=len)
    gaps = sorted(b - a for a, b in pairwise(sorted(busiest)))
    gaps = gaps[: len(gaps) - len(gaps) // 50]  # without the odd outage
    if len(gaps) < _LEAST_GAPS:
        return None
    mean = statistics.fmean(gaps)
    if statistics.fmean(abs(gap - mean) for gap in gaps) < _IRREGULAR * mean:
        return None
    size = next((name for name, span in _SIZES.items() if span >= _EVENTS_A_WINDOW * mean), None)
    return size and (
        "the events look like single requests, not regular readings. To judge their counts and "
        f"rates, add --window {size}, or `window: {size}` to the pipeline"
    )
