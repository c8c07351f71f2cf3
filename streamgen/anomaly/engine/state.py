"""One key's detector as a single block of bytes, and the arrays that lie in it.

The block starts with a plan of itself. Then comes what has been learned, and then the notes that
judging leaves for learning and for explanations. Passing one array keeps a kernel call cheap.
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
from streamgen.anomaly.engine.trends import Averages, Sequence
from streamgen.core.kernels import Floats, kernel, pointer
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels import joint
from streamgen.robust.kernels.clock import Clock, Tick
from streamgen.robust.kernels.cycles import Cycles, Season
from streamgen.robust.kernels.neighbours import Examples, Neighbours
from streamgen.robust.kernels.tail import Tail

# A row is the time, its offset from UTC, the numbers and the category codes, with NaN for missing.
TIME, OFFSET, FIRST_FIELD = range(3)
# The distances that add up to an event's: field by field, jointly, and to sampled events.
APART, TOGETHER, SAMPLED, VIEWS = range(4)


class Key(Struct):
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
    #: The mean log of its scale under each category, over its own.
    narrowing: Annotated[Array[float], RELATED]


class Range(Struct):
    expected: float
    low: float
    high: float


class Notes(Struct):
    tick: Tick
    #: Where in a row the field lies that counts an aggregate's events, or 0. The driver sets it.
    count_at: int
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


class NumberNotes(Struct):
    signal: Signal
    is_predicted: bool
    #: Its weight, if it proves ordinary.
    thinning: float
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
    """The arrays of a block, in order. Those before `notes` are what has been learned.

    Subjects, presences, bursts and findings go by place: numbers, categories, the whole event.
    """

    key: Array[Key]
    numbers: Array[Number]
    cycles: Array[Cycles]
    examples: Array[Examples]
    categories: Array[Category]
    subjects: Array[Subject]
    joint: Floats
    contexts: Array[Array[Array[Context]]]
    pairs: Floats
    presences: Array[Presence]
    plains: Array[Plain]
    bursts: Array[Bursts]
    notes: Array[Notes]
    number_notes: Array[NumberNotes]
    choices: Array[Choice]
    findings: Array[Findings]
    neighbours: Array[Neighbours]
    joint_event: Floats
    #: For showing beside a result, so with the value in place of what was expected.
    ranges: Array[Range]


PLAN = len(State._fields), 6  # each array's offset, up to four dimensions, and room to fill a word
_F8, _F4 = np.dtype("<f8"), np.dtype("<f4")
KINDS: tuple[np.dtype[Any], ...] = (
    Key.dtype, Number.dtype, Cycles.dtype, Examples.dtype, Category.dtype, Subject.dtype, _F8,
    Context.dtype, _F4, Presence.dtype, Plain.dtype, Bursts.dtype, Notes.dtype, NumberNotes.dtype,
    Choice.dtype, Findings.dtype, Neighbours.dtype, _F8, Range.dtype,
)  # fmt: skip


@kernel
def open_block(start: int) -> State:
    """Return the arrays of the block at the address `start`, in a kernel."""
    p = carray(pointer(start), PLAN, np.int32)
    return State(
        carray(pointer(start + p[0, 0]), p[0, 1], KINDS[0]),
        carray(pointer(start + p[1, 0]), p[1, 1], KINDS[1]),
        carray(pointer(start + p[2, 0]), p[2, 1], KINDS[2]),
        carray(pointer(start + p[3, 0]), p[3, 1], KINDS[3]),
        carray(pointer(start + p[4, 0]), p[4, 1], KINDS[4]),
        carray(pointer(start + p[5, 0]), p[5, 1], KINDS[5]),
        carray(pointer(start + p[6, 0]), (p[6, 1], p[6, 2]), KINDS[6]),
        carray(pointer(start + p[7, 0]), (p[7, 1], p[7, 2], p[7, 3]), KINDS[7]),
        carray(pointer(start + p[8, 0]), (p[8, 1], p[8, 2], p[8, 3], p[8, 4]), KINDS[8]),
        carray(pointer(start + p[9, 0]), p[9, 1], KINDS[9]),
        carray(pointer(start + p[10, 0]), p[10, 1], KINDS[10]),
        carray(pointer(start + p[11, 0]), p[11, 1], KINDS[11]),
        carray(pointer(start + p[12, 0]), p[12, 1], KINDS[12]),
        carray(pointer(start + p[13, 0]), p[13, 1], KINDS[13]),
        carray(pointer(start + p[14, 0]), p[14, 1], KINDS[14]),
        carray(pointer(start + p[15, 0]), p[15, 1], KINDS[15]),
        carray(pointer(start + p[16, 0]), p[16, 1], KINDS[16]),
        carray(pointer(start + p[17, 0]), (p[17, 1], p[17, 2]), KINDS[17]),
        carray(pointer(start + p[18, 0]), p[18, 1], KINDS[18]),
    )
