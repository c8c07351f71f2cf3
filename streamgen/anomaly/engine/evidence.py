"""Test: the table of tests, and how each turns its statistic into a surprise.

The subject of a test is a numeric field, a categorical one, or the event as a whole. Most
statistics are judged against their own past, which a robust Student-t describes.
"""

import math
from typing import Annotated, NamedTuple

from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels import student
from streamgen.robust.kernels.student import CompactStudent, Student, surprise_of


class Test(NamedTuple):
    statistic: str
    aspect: str
    is_two_sided: bool = True
    #: Of the false alarms. A test that often fires on sound real series gets a tenth.
    share: float = 1.0


TABLE = (
    Test("the short average of the baseline's residuals", "level", share=2.0),
    Test("their long average", "level", share=0.1),
    Test("the recent size of the residuals", "volatility", share=0.1),
    Test("the recent rate of rare values and of switches", "frequency", False),
    Test("the residual given the other numbers", "relation"),
    Test("the long average of that", "relation"),
    Test("the residual given the most telling category", "relation"),
    Test("the distance from the centre and from sampled events", "level", False),
    Test("the distance to the nearest sampled event", "relation", False, share=0.1),
    Test("the long averages of all fields together", "level", False),
    Test("the length of a run of one value", "stuck", False, share=0.1),
    Test("the length of a stay in one state or category", "stuck"),
    Test("the baseline's residual", "level"),
    Test("the step forecast's residual", "change"),
    Test("how far the value lies beyond the extremes of recent weeks", "level"),
    Test("a category's rarity", "rare category"),
    Test("its rarity beside another category", "relation"),
    Test("the length of a run of events without the field", "missing"),
    Test("the length of a run of events in which it has not been at rest", "no rest"),
)
(
    SHORT, LONG, SPREAD, FREQUENCY, RELATION, LASTING_RELATION, CONTEXT, DISTANCE, ISOLATION, DRIFT,
    REPEATS, STAY, LEVEL, CHANGE, EXTREME, RARITY, PAIRING, MISSING, NO_REST,
) = range(TESTS := len(TABLE))  # fmt: skip
# Runs are learned when they end. From LEVEL on, a predictive distribution gives the surprise.
_LEARNED_EACH_EVENT, _WITH_PAST = REPEATS, LEVEL
#: Where each test's past is kept. The whole event's three use places that only fields need.
PAST_OF = (*range(DISTANCE), 0, 1, 2, DISTANCE, DISTANCE + 1)
#: An average of noise, and the root of a count, are nearly Gaussian. That is worth so many values.
_KNOWN_SHAPE = 100.0
#: A statistic's past is remembered for this many times as long as a scale.
PAST_MEMORY = 4.0
PENALTIES = tuple(-math.log(test.share) for test in TABLE)
_IS_TWO_SIDED = tuple(test.is_two_sided for test in TABLE)


class Episode(Struct):
    """A subject's run of outliers."""

    outliers: float
    #: Rises with each outlier, and sinks with each ordinary event.
    strain: float


class Subject(Struct):
    episode: Episode
    pasts: Annotated[Array[CompactStudent], max(PAST_OF) + 1]


class Measure(Struct):
    statistic: float
    least: float
    stride: float
    z: float
    weight: float


class Findings(Struct):
    """What the tests found in one subject of one event."""

    #: A bit for each test that was made.
    made: int
    measures: Annotated[Array[Measure], _WITH_PAST]
    #: Each test's surprise, less the penalty for its share.
    surprises: Annotated[Array[float], TESTS]
    strongest: int
    surprise: float
    #: Its part in the tests of the whole event.
    part: float
    # Once the event has been weighed: 1 unless it is a trifle, and its surprise as that counts.
    gravity: float
    nats: float
    #: Ties make its surprises exact or too small, so calibration must not raise them.
    is_discrete: bool
    is_muted: bool


@subkernel
def clear(findings: Findings) -> None:
    findings.made, findings.surprise, findings.part, findings.is_discrete = 0, -math.inf, 0.0, False
    findings.gravity, findings.nats = 1.0, 0.0


@subkernel
def note(findings: Findings, test: int, surprise: float) -> None:
    """Record a test's surprise, unless it is NaN."""
    if not math.isnan(surprise):
        findings.made |= 1 << test
        findings.surprises[test] = surprise = surprise - PENALTIES[test]
        if surprise > findings.surprise:
            findings.strongest, findings.surprise = test, surprise


@subkernel
def measure(
    subject: Subject, findings: Findings, test: int, statistic: float, least: float, stride: float
) -> None:
    """Judge a statistic against its past, with a scale of at least `least`.

    `stride` of its values say as much as one independent one.
    """
    past, made = subject.pasts[PAST_OF[test]], findings.measures[test]
    made.statistic, made.least, made.stride, made.weight = statistic, least, stride, 1.0
    made.z = student.score(past, statistic, least) if past.sides[0].doubt else 0.0
    surprise = surprise_of(made.z)
    if not _IS_TWO_SIDED[test]:
        surprise = math.log(2.0) + surprise if made.z > 0.0 else math.log(2.0) / (1.0 + surprise)
    note(findings, test, surprise)


@subkernel
def learn_pasts(
    subject: Subject, findings: Findings, weight: float, memory: float, caution: float
) -> None:
    for test in range(_LEARNED_EACH_EVENT if findings.made % (1 << _LEARNED_EACH_EVENT) else 0):
        if findings.made >> test & 1:
            past, made = subject.pasts[PAST_OF[test]], findings.measures[test]
            if not past.sides[0].doubt:
                centre = 0.0 if _IS_TWO_SIDED[test] else made.statistic
                # An average of winsorised values cannot have a heavy tail.
                own = math.inf if test <= FREQUENCY or test == LASTING_RELATION else caution
                student.start_student(past, centre, 2.0 * made.least, own)
                if test == FREQUENCY:
                    student.trust(past, _KNOWN_SHAPE)
            student.learn(
                past, made.statistic, made.z, made.least, weight * made.weight, memory, made.stride
            )


@subkernel
def learn_run(subject: Subject, test: int, statistic: float, least: float, memory: float) -> None:
    past = subject.pasts[PAST_OF[test]]
    if not past.sides[0].doubt:
        student.start_student(past, 0.0, 2.0 * least, 1.0)
    student.learn(past, statistic, student.score(past, statistic, least), least, 1.0, memory, 1.0)


@subkernel
def cap(findings: Findings, test: int, most: float) -> None:
    """Limit a test's surprise. Its statistic is still learned."""
    findings.surprises[test] = min(findings.surprises[test], most)
    if findings.strongest == test:
        findings.surprise = -math.inf
        for other in range(TESTS):
            if findings.made >> other & 1 and findings.surprises[other] > findings.surprise:
                findings.strongest, findings.surprise = other, findings.surprises[other]


@subkernel
def take_for_noise(past: Student) -> None:
    """An average that was following a cycle is, once that is known, one of noise: a Gaussian."""
    for side in past.sides:
        student.start_side(side, min(side.scale, 1.0), side.count, side.caution)
    student.trust(past, _KNOWN_SHAPE)


@subkernel
def expect_no_bursts(past: Student, least: float) -> None:
    """A category that has never changed has shown that too, or a first burst would teach itself."""
    above, calm = past.sides[student.ABOVE], past.sides[student.BELOW].count
    if above.count < math.sqrt(calm):
        above.scale, above.target, above.count = least, least * least, calm


@subkernel
def forget(subject: Subject, test: int) -> None:
    """Let a statistic's past start again."""
    for side in range(2):
        subject.pasts[PAST_OF[test]].sides[side].doubt = 0.0
