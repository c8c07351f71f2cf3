"""How the detector and the calibrator of release 0.1.0 lay in memory. This must never change."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The statistics whose peaks were kept: of a numeric field, and of the whole event.
LEVEL, RELATION, IN_CONTEXT, ISOLATION = 0, 2, 3, 0
#: An incident was open for so many events after its last anomalous one.
QUIET = 72
# A forecaster's profile had a day's half hours, and then a week's from Thursday on.
BIN, DAY_BINS, WEEK_BINS = 1_800.0, 48, 336
#: Recurring outliers were noted by the quarter hour.
HABIT_SLOTS = 96


def _record(*members: str | tuple[Any, ...]) -> np.dtype[Any]:
    """Return a layout. A member is a dtype's entry, or the names of some floats."""
    entries: list[Any] = []
    for member in members:
        entries += (
            [(name, "<f8") for name in member.split()] if isinstance(member, str) else [member]
        )
    return np.dtype(entries)


_EPISODE = _record(
    "outliers quiet patience returns",
    ("suspect", "<i8"),
    ("adopting", "<i8"),
    "weight memory reach",
)
_RANKS = _record(
    "count", ("size", "<i8"), ("value", "<f8", 49), ("at_least", "<f8", 49), ("tied", "<f8", 49)
)
HISTORY = _record(("episode", _EPISODE), ("ranks", _RANKS))
_KEY = _record(
    "events offered settled", ("view_centre", "<f8", 3), ("view_spread", "<f8", 3),
    ("density_weights", "<f8", 5), ("clock", _record("time doubted pace gaps")),
    ("episode", _EPISODE), ("ranks", _RANKS),
)  # fmt: skip
_FIELD = _record(
    "count centre scale spread changes change_rate previous step run", ("is_total", "<i8"),
    ("is_ignored", "<i8"), "last_value last_time", ("has_last", "<i8"),
    "steps rises unit_rises falls presence block_events", ("block_changed", "<i8"),
    ("narrowing", "<f8", 8), ("renewal", "<f8", 7), ("holes", "<f8", 14), ("examples", "<f8", 128),
)  # fmt: skip
_FORECASTER = _record(
    ("is_started", "<i8"), "origin age count", ("level", "<f8", (3, 6)), ("slope", "<f8", (3, 6)),
    ("error", "<f8", (3, 6)), "lag usual_error recent_error", ("hourly_error", "<f4", 24),
    ("profile", "<f4", DAY_BINS + WEEK_BINS), ("visits", "<f4", DAY_BINS + WEEK_BINS),
)  # fmt: skip
# The second of each pair is for the low side, and negated.
_PEAKS = _record(
    ("anchor", "<f8", 2), "centre", ("typical", "<f8", 2), ("block", "<f8", 2), "total filled",
    ("previous", "<f8", 2), ("held", "<f8", 2), ("holding", "<i8"), "blocks newer_blocks",
    ("peaks", "<f8", (2, 8)), ("newer_peaks", "<f8", (2, 8)),
)  # fmt: skip
_STREAK = _record("rarity baseline previous run share change_rate", ("peaks", _PEAKS, 2))
_CATEGORY = _record(
    "count total novelty", ("codes", "<f8", 128), ("weights", "<f8", 128), ("streak", _STREAK)
)


def read_arrays(data: bytes, numbers: int, categories: int, timed: bool) -> dict[str, NDArray[Any]]:
    """Return the arrays of a detector with so many fields, by name."""
    numbers, categories = _room(numbers), _room(categories)
    width, models, related = min(numbers, 256), 1 + timed, min(categories, 8)
    layout: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {
        "key": ((1,), _KEY),
        "fields": ((numbers,), _FIELD),
        "forecasters": ((numbers * timed,), _FORECASTER),
        "smoothed": ((numbers * timed, 5), np.dtype("<f8")),
        "field_peaks": ((numbers, 11 if timed else 4), _PEAKS),
        "event_peaks": ((2 * (numbers > 1),), _PEAKS),
        "joints": ((models,), _record("count weight members log_det stale")),
        "joint_models": ((models, 2 + 2 * width, width), np.dtype("<f8")),
        "categories": ((categories,), _CATEGORY),
        "contexts": ((related, 32, width), _record("count centre spread")),
        "pairs": ((related * (related > 1),) * 2 + (32, 32), np.dtype("<f4")),
    }
    if len(data) != sum(math.prod(shape) * kind.itemsize for shape, kind in layout.values()):
        raise ValueError("the arrays do not match the fields")
    arrays, offset = {}, 0
    for name, (shape, kind) in layout.items():
        arrays[name] = np.frombuffer(data, kind, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return arrays


def _room(fields: int) -> int:
    step = 1 << max(fields.bit_length() - 5, 0)
    return -(-fields // step) * step
