"""One key's detector as a block of bytes, and the arrays that lie in it and in its workspace.

The block holds what has been learned. Its first word is the address of a workspace, which all
keys of its shape share: a plan of where the arrays lie, and the notes that judging leaves for
learning and for explanations. Passing one address keeps a kernel call cheap.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import carray

from streamgen.anomaly.engine import features
from streamgen.anomaly.engine.departures import Departure, Plain
from streamgen.anomaly.engine.evidence import Findings, Subject
from streamgen.anomaly.engine.features import Bursts
from streamgen.anomaly.engine.predictors.categories import RELATED, Category, Choice, Context
from streamgen.anomaly.engine.predictors.fields import Field, Signal
from streamgen.anomaly.engine.predictors.predict import Prediction, Predictor
from streamgen.anomaly.engine.presence import Presence
from streamgen.anomaly.engine.regression import Given, Inputs, Regression
from streamgen.anomaly.engine.trends import Averages, Sequence
from streamgen.core.kernels import Floats, Ints, kernel, pointer
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels import joint
from streamgen.robust.kernels.clock import Clock, Tick
from streamgen.robust.kernels.history import Search
from streamgen.robust.kernels.neighbours import Examples, Neighbours
from streamgen.robust.kernels.seasons import Season, Seasonality
from streamgen.robust.kernels.tail import Tail

# A row is the time, its offset from UTC, the numbers and the category codes, with NaN for missing.
TIME, OFFSET, FIRST_FIELD = range(3)
# The distances that add up to an event's: field by field, jointly, and to sampled events.
APART, TOGETHER, SAMPLED, VIEWS = range(4)
#: The holidays' flags reach to the end of 2100.
HOLIDAY_DAYS = 47_847
#: A key's warm-up ends after so many events at the latest.
WARM_UP = 150


class Head(Struct):
    """What the driver tells the kernels. It is not stored."""

    workspace: int
    #: The address of a flag for each day since 1970 that is a holiday, or 0.
    holidays: int
    #: Where in a row the field lies that counts an aggregate's events, or 0.
    count_at: int


class Key(Struct):
    #: A field's cycles need the driver, which sees to them after the next event.
    has_needs: bool
    events: float
    is_warm: bool
    #: Each event sums up many, so an average of its residuals is known to be nearly Gaussian.
    is_aggregated: bool
    clock: Clock
    #: The offset from UTC that counts as none. NaN takes the next event's.
    home_offset: float
    tail: Tail
    joint: joint.Joint
    #: The weight of the joint density, against the product of the fields' own.
    joint_share: float
    offered: float  # records, to the sample
    view_centres: Annotated[Array[float], VIEWS]
    view_spreads: Annotated[Array[float], VIEWS]
    views_seen: float


class Number(Struct):
    field: Field
    predictor: Predictor
    averages: Averages
    sequence: Sequence
    #: Its events at rest, and the gaps between them.
    rests: Presence
    #: The mean log of its scale under each category, over its own.
    narrowing: Annotated[Array[float], RELATED, np.float32]


class Range(Struct):
    expected: float
    low: float
    high: float


class Notes(Struct):
    tick: Tick
    #: What this event adds to the gap of a field that it lacks.
    gap_step: float
    raw_surprise: float
    surprise: float
    #: The log of the number of fields, which divide each test's share.
    log_fields: float
    log_likelihood: float
    joint_share: float
    fit: joint.Fit
    views: Annotated[Array[float], VIEWS]
    #: The default threshold, and its surprise. What is learned depends on no other.
    usual_threshold: float
    usual_nats: float
    features: Annotated[Array[float], features.SIZE]
    has_outage: bool
    search: Search


class NumberNotes(Struct):
    signal: Signal
    is_predicted: bool
    #: Its weight, if it proves ordinary.
    thinning: float
    #: A job or an unusual context may move it, by more than its family of distributions allows.
    is_wide: bool
    season: Season
    prediction: Prediction
    averages: Averages
    average_rarity: float
    # What the other numbers expect, and the most telling category.
    related: float
    related_scale: float
    context: float
    context_scale: float
    departure: Departure
    #: What its jump adds to the event's features.
    jump: float


class State(NamedTuple):
    """The arrays, in order: those of the block, which are stored from `key` on; then the notes.

    Subjects, presences, bursts and findings go by place: numbers, categories, the whole event.
    """

    head: Array[Head]
    #: The address of each number's cycles, or 0.
    stores: Ints
    #: 1 for each field that is context.
    roles: Ints
    #: For showing beside a result, so with the value in place of what was expected.
    ranges: Array[Range]
    key: Array[Key]
    numbers: Array[Number]
    seasonalities: Array[Seasonality]
    examples: Array[Examples]
    categories: Array[Category]
    subjects: Array[Subject]
    joint: Floats
    contexts: Array[Array[Array[Context]]]
    pairs: Floats
    presences: Array[Presence]
    plains: Array[Plain]
    bursts: Array[Bursts]
    inputs: Array[Inputs]
    regressions: Array[Regression]
    factors: Floats
    notes: Array[Notes]
    number_notes: Array[NumberNotes]
    choices: Array[Choice]
    findings: Array[Findings]
    neighbours: Array[Neighbours]
    joint_event: Floats
    given: Array[Given]
    whole_row: Floats
    judged_row: Floats
    scratch: Floats


PLAN = len(State._fields), 6  # each array's offset, up to four dimensions, and room to fill a word
_F8, _F4, _I8 = np.dtype("<f8"), np.dtype("<f4"), np.dtype("<i8")
KINDS: tuple[np.dtype[Any], ...] = (
    Head.dtype, _I8, _I8, Range.dtype, Key.dtype, Number.dtype, Seasonality.dtype, Examples.dtype,
    Category.dtype, Subject.dtype, _F8, Context.dtype, _F4, Presence.dtype, Plain.dtype,
    Bursts.dtype, Inputs.dtype, Regression.dtype, _F8, Notes.dtype, NumberNotes.dtype, Choice.dtype,
    Findings.dtype, Neighbours.dtype, _F8, Given.dtype, _F8, _F8, _F8,
)  # fmt: skip


@kernel
def open_block(start: int) -> State:
    """Return the arrays of the block at the address `start`, in a kernel."""
    notes = carray(pointer(start), 1, np.int64)[0]
    p = carray(pointer(notes), PLAN, np.int32)
    return State(
        carray(pointer(start + p[0, 0]), p[0, 1], KINDS[0]),
        carray(pointer(start + p[1, 0]), p[1, 1], KINDS[1]),
        carray(pointer(start + p[2, 0]), p[2, 1], KINDS[2]),
        carray(pointer(start + p[3, 0]), p[3, 1], KINDS[3]),
        carray(pointer(start + p[4, 0]), p[4, 1], KINDS[4]),
        carray(pointer(start + p[5, 0]), p[5, 1], KINDS[5]),
        carray(pointer(start + p[6, 0]), p[6, 1], KINDS[6]),
        carray(pointer(start + p[7, 0]), p[7, 1], KINDS[7]),
        carray(pointer(start + p[8, 0]), p[8, 1], KINDS[8]),
        carray(pointer(start + p[9, 0]), p[9, 1], KINDS[9]),
        carray(pointer(start + p[10, 0]), (p[10, 1], p[10, 2]), KINDS[10]),
        carray(pointer(start + p[11, 0]), (p[11, 1], p[11, 2], p[11, 3]), KINDS[11]),
        carray(pointer(start + p[12, 0]), (p[12, 1], p[12, 2], p[12, 3], p[12, 4]), KINDS[12]),
        carray(pointer(start + p[13, 0]), p[13, 1], KINDS[13]),
        carray(pointer(start + p[14, 0]), p[14, 1], KINDS[14]),
        carray(pointer(start + p[15, 0]), p[15, 1], KINDS[15]),
        carray(pointer(start + p[16, 0]), p[16, 1], KINDS[16]),
        carray(pointer(start + p[17, 0]), p[17, 1], KINDS[17]),
        carray(pointer(start + p[18, 0]), (p[18, 1], p[18, 2], p[18, 3]), KINDS[18]),
        carray(pointer(notes + p[19, 0]), p[19, 1], KINDS[19]),
        carray(pointer(notes + p[20, 0]), p[20, 1], KINDS[20]),
        carray(pointer(notes + p[21, 0]), p[21, 1], KINDS[21]),
        carray(pointer(notes + p[22, 0]), p[22, 1], KINDS[22]),
        carray(pointer(notes + p[23, 0]), p[23, 1], KINDS[23]),
        carray(pointer(notes + p[24, 0]), (p[24, 1], p[24, 2]), KINDS[24]),
        carray(pointer(notes + p[25, 0]), p[25, 1], KINDS[25]),
        carray(pointer(notes + p[26, 0]), p[26, 1], KINDS[26]),
        carray(pointer(notes + p[27, 0]), p[27, 1], KINDS[27]),
        carray(pointer(notes + p[28, 0]), p[28, 1], KINDS[28]),
    )


@kernel
def is_holiday(table: int, day: int) -> bool:
    return 0 < day < HOLIDAY_DAYS and carray(pointer(table + day), 1, np.uint8)[0] != 0
