"""One key's detector as a single block of bytes, and the arrays that lie in it.

The block starts with a plan of itself. Then comes what has been learned, and then the notes that
judging leaves for learning and for explanations. Passing one array keeps a kernel call cheap.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from streamgen.anomaly.engine import joint
from streamgen.anomaly.engine.categories import CATEGORY, CHOICE, CONTEXT, LEVELS
from streamgen.anomaly.engine.clock import CLOCK, TICK
from streamgen.anomaly.engine.common import Record, record
from streamgen.anomaly.engine.episodes import EPISODE
from streamgen.anomaly.engine.examples import BANDWIDTHS, NEIGHBOURS
from streamgen.anomaly.engine.fields import FIELD, RELATED
from streamgen.anomaly.engine.forecast import FORECAST, FORECASTER
from streamgen.anomaly.engine.peaks import PEAKS
from streamgen.anomaly.engine.ranks import RANKS, valid_ranks
from streamgen.core.kernels import kernel, pointer, subkernel

JOINT_FIELDS = 256  # later fields are modelled one by one

# A row is the time, the local time, the numbers and the category codes, with NaN for missing.
TIME, LOCAL_TIME, FIRST_FIELD = range(3)

# The statistics that are watched in each numeric field; records have only the first four.
LEVEL, GAP, RELATION, IN_CONTEXT, RECORD_WATCHES = range(5)
CHANGE, DEVIATION, STUCK = range(4, 7)
RECENT_DEVIATION, LASTING_DEVIATION, LASTING_RELATION, VOLATILITY, SERIES_WATCHES = range(7, 12)
# And those of the event as a whole.
ISOLATION, DRIFT, EVENT_WATCHES = range(3)

# The joint models: of the values, and in a series also of the forecasts' errors.
VALUES, ERRORS = range(2)
# The distances that add up to an event's ordinary surprise.
SEPARATE, TOGETHER, NEIGHBOURLY, VIEWS = range(4)
# The densities that are mixed into the log-likelihood, after the kernel densities.
VALUES_DENSITY, ERRORS_DENSITY, DENSITIES = range(BANDWIDTHS, BANDWIDTHS + 3)

KEY = record(
    events=float,
    offered=float,  # events offered to the examples
    settled=float,  # events since a field last joined
    view_centre=VIEWS,
    view_spread=VIEWS,
    density_weights=DENSITIES,
    clock=CLOCK,
    episode=EPISODE,
    ranks=RANKS,
)
SMOOTHED = record(recent=float, lasting=float, relation=float, error=float, lasting_spread=float)
NOTES = record(
    surprise=float,
    log_likelihood=float,
    combined=float,
    is_foreseen=bool,  # a forecast was far off, but the value is usual for its time
    size=float,  # numeric fields that could be judged
    views=VIEWS,
    responsibilities=DENSITIES,
    statistics=EVENT_WATCHES,
    surprises=EVENT_WATCHES,
    tick=TICK,
    neighbours=NEIGHBOURS,
)
FIELD_NOTES = record(
    muted=bool,  # comes in: the field is to count as missing
    signal=float,
    base=float,
    unit=float,
    z=float,
    drift=float,
    related=float,
    related_scale=float,
    context=float,
    context_scale=float,
    statistics=SERIES_WATCHES,
    surprises=SERIES_WATCHES,
    forecast=FORECAST,
)


class State(NamedTuple):
    """The arrays of a block, in order. Those before `notes` are what has been learned."""

    key: Record
    fields: Record
    forecasters: Record
    smoothed: Record
    field_peaks: Record
    event_peaks: Record
    joints: Record
    joint_models: Record
    categories: Record
    contexts: Record
    pairs: Record
    notes: Record
    field_notes: Record
    ranges: Record
    fits: Record
    joint_events: Record
    choices: Record


@subkernel
def is_series(state: State) -> bool:
    return len(state.joints) > ERRORS


_LEARNED = State._fields.index("notes")
_PLAN = len(State._fields), 5  # each array's offset, and up to four dimensions


class Layout:
    """Where the arrays lie in the block of a key with room for so many fields."""

    def __init__(self, numbers: int, categories: int, timed: bool) -> None:
        width, models, related = min(numbers, JOINT_FIELDS), 1 + timed, min(categories, RELATED)
        self._arrays = State(
            key=((1,), KEY),
            fields=((numbers,), FIELD),
            forecasters=((numbers * timed,), FORECASTER),
            smoothed=((numbers * timed,), SMOOTHED),
            field_peaks=((numbers, SERIES_WATCHES if timed else RECORD_WATCHES), PEAKS),
            event_peaks=((EVENT_WATCHES * (numbers > 1),), PEAKS),
            joints=((models,), joint.JOINT),
            joint_models=((models, joint.MODEL_VECTORS + 2 * width, width), np.dtype("<f8")),
            categories=((categories,), CATEGORY),
            contexts=((related, LEVELS, width), CONTEXT),
            pairs=((related * (related > 1),) * 2 + (LEVELS, LEVELS), np.dtype("<f4")),
            notes=((1,), NOTES),
            field_notes=((numbers,), FIELD_NOTES),
            ranges=((numbers, 3), np.dtype("<f8")),
            fits=((models,), joint.FIT),
            joint_events=((models, joint.EVENT_VECTORS + width, width), np.dtype("<f8")),
            choices=((categories,), CHOICE),
        )
        self._plan = np.zeros(_PLAN, np.int32)
        self._size = self._plan.nbytes + 4  # arrays start on a word
        for entry, (shape, kind) in zip(self._plan, self._arrays, strict=True):
            entry[: 1 + len(shape)] = self._size, *shape
            self._size += math.prod(shape) * kind.itemsize
        self._offsets: list[int] = self._plan[:, 0].tolist()
        self._learned = slice(self._offsets[0], self._offsets[_LEARNED])

    def new_block(self) -> Record:
        """Return the block of a key that has learned nothing."""
        block = np.zeros(self._size // 4, np.int32)
        block[: self._plan.size] = self._plan.ravel()
        return block

    def array(self, block: Record, name: str) -> Record:
        at = State._fields.index(name)
        shape, kind = self._arrays[at]
        return np.ndarray(shape, kind, buffer=block, offset=self._offsets[at])

    def state(self, block: Record) -> State:
        return State(*(self.array(block, name) for name in State._fields))

    def grow(self, smaller: State) -> Record:
        """Return a block that holds what a state with fewer fields has learned."""
        block = self.new_block()
        for name, old in zip(State._fields[:_LEARNED], smaller, strict=False):
            new = self.array(block, name)
            if name == "joint_models":  # its second matrix starts further down
                width = old.shape[2]
                start, new_start = joint.MODEL_VECTORS + width, joint.MODEL_VECTORS + new.shape[2]
                new[:, new_start : new_start + width, :width] = old[:, start:]
                old = old[:, :start]
            new[tuple(map(slice, old.shape))] = old
        return block

    def dump(self, block: Record) -> bytes:
        return bytes(block.data.cast("B")[self._learned])

    def restore(self, learned: bytes) -> Record:
        """Undo `dump`. But for the ranks' size, kernels bound every index that they derive."""
        if len(learned) != self._learned.stop - self._learned.start:
            raise ValueError("the arrays do not match the fields")
        block = self.new_block()
        block.data.cast("B")[self._learned] = learned
        if not valid_ranks(self.array(block, "key")[0]["ranks"]):
            raise ValueError("the ranks are inconsistent")
        return block


@kernel
def open_block(block: Any) -> State:
    """`Layout.state`, for kernels."""
    start = np.int64(block.ctypes.data)
    p = carray(pointer(start), _PLAN, np.int32)
    return State(
        carray(pointer(start + p[0, 0]), p[0, 1], KEY),
        carray(pointer(start + p[1, 0]), p[1, 1], FIELD),
        carray(pointer(start + p[2, 0]), p[2, 1], FORECASTER),
        carray(pointer(start + p[3, 0]), p[3, 1], SMOOTHED),
        carray(pointer(start + p[4, 0]), (p[4, 1], p[4, 2]), PEAKS),
        carray(pointer(start + p[5, 0]), p[5, 1], PEAKS),
        carray(pointer(start + p[6, 0]), p[6, 1], joint.JOINT),
        carray(pointer(start + p[7, 0]), (p[7, 1], p[7, 2], p[7, 3]), np.float64),
        carray(pointer(start + p[8, 0]), p[8, 1], CATEGORY),
        carray(pointer(start + p[9, 0]), (p[9, 1], p[9, 2], p[9, 3]), CONTEXT),
        carray(pointer(start + p[10, 0]), (p[10, 1], p[10, 2], p[10, 3], p[10, 4]), np.float32),
        carray(pointer(start + p[11, 0]), p[11, 1], NOTES),
        carray(pointer(start + p[12, 0]), p[12, 1], FIELD_NOTES),
        carray(pointer(start + p[13, 0]), (p[13, 1], p[13, 2]), np.float64),
        carray(pointer(start + p[14, 0]), p[14, 1], joint.FIT),
        carray(pointer(start + p[15, 0]), (p[15, 1], p[15, 2], p[15, 3]), np.float64),
        carray(pointer(start + p[16, 0]), p[16, 1], CHOICE),
    )
