"""The cycles of format version 2, which had slots for each period from a minute to a month."""

from itertools import accumulate
from typing import Any

import numpy as np

from streamgen.core import structs
from streamgen.core.durations import DAY, HOUR, MINUTE, WEEK
from streamgen.robust.discovery.store import Bytes, Contents, Rings
from streamgen.robust.kernels.calendar import MONTH

_PERIODS, _SLOTS = (MINUTE, HOUR, DAY, WEEK, MONTH), (30, 60, 288, 168, 31)
# The centres' rings came first, with two for the day, and then the spreads'.
_STARTS = (0, *accumulate((30, 60, 2 * 288, 168, 31, *_SLOTS)))


def migrate_cycles(old: Any, known: Any, time: float, pace: float) -> Bytes | None:
    """Return the store for a `Cycles` record, and fill in the `Seasonality` record `known`.

    A cycle that had shown nothing is left to be found.
    """
    known["coupling"], known["lifts"] = old["coupling"], old["lifts"]
    profiles, contents = old["profiles"], Contents()
    for c, (period, slots) in enumerate(zip(_PERIODS, _SLOTS, strict=True)):
        pair, stride = profiles["each"][[c, len(_SLOTS) + c]], int(old["open"][c]["stride"])
        is_young = old["age"] < 3.0 * period and period <= DAY
        has_promise = is_young or pair["evidence"].max() > 0.0 or pair["hits"].max() > 0.0
        if not (pair["visits"].any() and has_promise and pace > 0.0):
            continue
        stride = stride if 0 < stride < slots // 2 and not slots % stride else 1
        own = Rings.new(period, origin_for(period * stride / slots, time, pace), slots // stride)
        at = np.r_[_STARTS[c] : _STARTS[c + 1], _STARTS[5 + c] : _STARTS[6 + c]][::stride]
        for name, was in ("value", "values"), ("visits", "visits"), ("streak", "streaks"):
            own.slots[name] = profiles[was][at].reshape(own.slots.shape)
        for name, profile in zip(("centre", "spread"), pair, strict=True):
            structs.convert(np.asarray(profile), own.cycle[name])
            own.cycle[name]["is_proven"] = bool(profile["is_foreteller"])
        contents.cycles.append(own)
    return contents.store()


def origin_for(width: float, time: float, pace: float) -> float:
    """Return the origin of slots in whose middle regular events fall, like the one at `time`."""
    step = min(width / max(round(width / pace), 1), width)
    return (time + 0.05 * step) % step - 0.55 * step
