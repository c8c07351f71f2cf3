"""The arrays that hold one key's detector, and the notes that judging leaves for learning."""

from typing import Any, NamedTuple

import numpy as np

from streamgen.anomaly.engine import joint
from streamgen.anomaly.engine.categories import CATEGORY, CHOICE, CONTEXT, LEVELS, RELATED
from streamgen.anomaly.engine.common import Record, record
from streamgen.anomaly.engine.episodes import EPISODE
from streamgen.anomaly.engine.examples import BANDWIDTHS, NEIGHBOURS
from streamgen.anomaly.engine.fields import FIELD
from streamgen.anomaly.engine.forecast import FORECAST, FORECASTER
from streamgen.anomaly.engine.peaks import PEAKS
from streamgen.anomaly.engine.ranks import RANKS, valid_ranks

TUNE = [
    20000.0,
    0.5,
    2.5,
    4.0,
    8.0,
    0.95,
    0.7,
    0.5,
    0.67,
    1.0,
    0.35,
    1.5,
    2.0,
    2.0,
    0.15,
    0.2,
    0.05,
    0.05,
    0.4,
    30.0,
    0.0,
    5.0,
    0.0,
    0.0,
    1.0,
    0.0,
    2.0,
    0.0,
    -1.0,
    -2.0,
    0.0,
    0.0,
    1.0,
    1.0,
    2.0,
    0.0,
    1.0,
    1.5,
    1.0,
    1.0,
    0.5,
    1.0,
    0.2,
    1.0,
    0.0,
    1.0,
    99.0,
    99.0,
    1.0,
    99.0,
    1.0,
    0.0,
    0.0,
    0.0,
    0.0,
    0.0,
    0.0,
    0.0,
    0.0,
    0.0,
]
JOINT_FIELDS = 256  # later fields are modelled one by one

# A row is the time, the local time, the numbers and the category codes, with NaN for missing.
TIME, LOCAL_TIME, FIRST_FIELD = 0, 1, 2

# The statistics that are watched in each numeric field. Records have only the first four.
LEVEL, GAP, RELATION, IN_CONTEXT, RECORD_WATCHES = 0, 1, 2, 3, 4
CHANGE, DEVIATION, STUCK = 4, 5, 6
RECENT_LEVEL, RECENT_DEVIATION, LASTING_DEVIATION, LASTING_RELATION, VOLATILITY = 7, 8, 9, 10, 11
SERIES_WATCHES = 12
# And in the event as a whole.
ISOLATION, DRIFT, EVENT_WATCHES = 0, 1, 2

# The joint models: of the values, and in a series also of the forecasts' errors.
VALUES, ERRORS = 0, 1
# The distances that add up to an event's ordinary surprise.
SEPARATE, TOGETHER, NEIGHBOURLY, VIEWS = 0, 1, 2, 3
# The densities that are mixed into the log-likelihood; the kernel densities come first.
VALUES_DENSITY, ERRORS_DENSITY, DENSITIES = BANDWIDTHS, BANDWIDTHS + 1, BANDWIDTHS + 2

KEY = record(
    events=float,
    time=float,
    pace=float,
    gaps=float,
    offered=float,
    settled=float,
    view_centre=VIEWS,
    view_spread=VIEWS,
    density_weights=DENSITIES,
    episode=EPISODE,
    ranks=RANKS,
    tune=60,
)
SMOOTHED = record(value=SERIES_WATCHES, lasting_spread=float)
NOTES = record(
    surprise=float,
    log_likelihood=float,
    combined=float,
    steps=float,
    views=VIEWS,
    view_size=float,
    responsibilities=DENSITIES,
    statistics=EVENT_WATCHES,
    surprises=EVENT_WATCHES,
    neighbours=NEIGHBOURS,
)
FIELD_NOTES = record(
    muted=bool,  # comes in: the field is to count as missing
    signal=float,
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
    """One key's arrays. Those before `notes` are what it has learned."""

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


LEARNED = State._fields[: State._fields.index("notes")]


def layout(numbers: int, categories: int, timed: bool) -> dict[str, tuple[tuple[int, ...], Any]]:
    """Return the shape and type of each array of a `State`."""
    width, models, related = min(numbers, JOINT_FIELDS), 1 + timed, min(categories, RELATED)
    return {
        "key": ((1,), KEY),
        "fields": ((numbers,), FIELD),
        "forecasters": ((numbers * timed,), FORECASTER),
        "smoothed": ((numbers * timed,), SMOOTHED),
        "field_peaks": ((numbers, SERIES_WATCHES if timed else RECORD_WATCHES), PEAKS),
        "event_peaks": ((EVENT_WATCHES,), PEAKS),
        "joints": ((models,), joint.JOINT),
        "joint_models": ((models, joint.MODEL_VECTORS + 2 * width, width), np.float64),
        "categories": ((categories,), CATEGORY),
        "contexts": ((related, LEVELS, width), CONTEXT),
        "pairs": ((related * (related > 1),) * 2 + (LEVELS, LEVELS), np.float32),
        "notes": ((1,), NOTES),
        "field_notes": ((numbers,), FIELD_NOTES),
        "ranges": ((numbers, 3), np.float64),
        "fits": ((models,), joint.FIT),
        "joint_events": ((models, joint.EVENT_VECTORS + width, width), np.float64),
        "choices": ((categories,), CHOICE),
    }


def new_state(numbers: int, categories: int, timed: bool) -> State:
    """Return the state of a key that has learned nothing, with room for so many fields."""
    state = State(*(np.zeros(*array) for array in layout(numbers, categories, timed).values()))
    state.key["tune"][0] = TUNE
    return state


def grown(state: State, numbers: int, categories: int, timed: bool) -> State:
    """Return a copy of what `state` has learned, with room for more fields."""
    larger = new_state(numbers, categories, timed)
    for name in LEARNED:
        old, new = getattr(state, name), getattr(larger, name)
        if name == "joint_models":  # its second matrix starts further down
            width = old.shape[2]
            start, new_start = joint.MODEL_VECTORS + width, joint.MODEL_VECTORS + new.shape[2]
            new[:, new_start : new_start + width, :width] = old[:, start:]
            old = old[:, :start]
        new[tuple(slice(size) for size in old.shape)] = old
    return larger


def learned_bytes(state: State) -> list[bytes]:
    return [array.tobytes() for array in state[: len(LEARNED)]]


def restored(parts: list[bytes], numbers: int, categories: int, timed: bool) -> State:
    """Undo `learned_bytes`. Kernels bound every other index that they derive from the state."""
    state = new_state(numbers, categories, timed)
    for array, part in zip(state[: len(LEARNED)], parts, strict=True):
        if len(part) != array.nbytes:
            raise ValueError("an array has the wrong size")
        if part:
            array.reshape(-1).view(np.uint8).data[:] = part
    if not valid_ranks(state.key[0]["ranks"]):
        raise ValueError("the ranks are inconsistent")
    return state
