"""What the event just judged should have been, and what later ones will: in the fields' own units.

Every range comes from the distribution that the event was tested against.
"""

import math

from streamgen.anomaly.engine import departures, evidence, trends
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.departures import Plain
from streamgen.anomaly.engine.evidence import Findings
from streamgen.anomaly.engine.predictors.fields import unit_of
from streamgen.anomaly.engine.predictors.predict import (
    DEPTH,
    IN_LOGS,
    WHITE,
    Regime,
    Residual,
    persistence,
    uses_logs,
)
from streamgen.anomaly.engine.state import Range
from streamgen.anomaly.engine.weigh import run_of
from streamgen.core.durations import DAY
from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.states import MAIN, share
from streamgen.robust.kernels.student import ABOVE, BELOW, HUGE, Side, quantile, reaches
from streamgen.robust.kernels.tail import calibrated

#: A range holds the values whose p-value alone would be above 0.0001.
ORDINARY_Z = 3.89
_YOUNG = 7.0 * DAY


class Finding(Struct):
    """One test's result, for paging and explaining."""

    place: int
    test: int
    surprise: float
    # Of the subject: its part in the whole event's tests, and what `weigh` made of it.
    part: float
    nats: float
    gravity: float
    jump: float
    is_outage: bool
    is_blip: bool
    #: The signal or, if `span` is a number of events, its average over those.
    figure: float
    span: float
    #: The value would be ordinary at another time.
    is_untimely: bool
    #: Of the figure. The driver expects it last.
    range: Range


@subkernel
def list_findings(state: s.State, out: Array[Finding], least: float, z: float) -> int:
    """Describe and count the tests whose surprise is above `least`, or a subject's strongest.

    A field that has jumped, or is in an outage, always has those of its level and its change.
    Ranges reach out to the normal score `z`.
    """
    count, notes = 0, state.notes[0]
    for place in range(len(state.findings)):
        findings, is_event = state.findings[place], place == len(state.findings) - 1
        jump, is_outage = 0.0, False
        if place < len(state.numbers):
            own = state.number_notes[place]
            jump, is_outage = own.jump, bool(own.departure.is_outage)
        for test in range(evidence.TESTS):
            if not findings.made >> test & 1:
                continue
            raw = max(findings.surprises[test] - notes.log_fields * (not is_event), 0.0)
            surprise = calibrated(state.key[0].tail, raw)
            is_plain = test == evidence.LEVEL or test == evidence.CHANGE
            if not (
                surprise >= least or test == findings.strongest or is_plain * (jump + is_outage)
            ):
                continue
            row, count = out[count], count + 1
            row.place, row.test, row.surprise, row.part = place, test, surprise, findings.part
            row.nats, row.gravity, row.jump = findings.nats, findings.gravity, jump
            row.is_outage = is_outage
            row.is_untimely, row.is_blip, row.span = False, False, 0.0
            row.figure = row.range.expected = row.range.low = row.range.high = math.nan
            if place < len(state.numbers) and test != evidence.MISSING:
                _describe_number(state, place, findings, z, row, surprise >= least)
    return count


@subkernel
def _describe_number(
    state: s.State, j: int, findings: Findings, z: float, row: Finding, has_fired: bool
) -> None:
    number, own, plain = state.numbers[j], state.number_notes[j], state.plains[j]
    field, regime, out = number.field, number.predictor.regimes[0], own.prediction
    test, span, tick, row.figure = row.test, row.range, state.notes[0].tick, own.signal.size
    row.is_blip = departures.is_blip(plain, regime, run_of(state, j), tick)
    row.is_blip |= own.departure.jump < departures.FARTHEST and _is_unconfirmed(state, j)
    # A value in a state is told against the baseline, unless that state is a habit.
    is_rare = out.state != MAIN and share(number.predictor.states, out.state) < departures.HABITUAL
    is_away = row.is_outage or is_rare or (row.jump and not has_fired)
    baseline_range(number, own, z, span, not is_away)
    usual = 0.5 * (span.high - span.low) / z
    if test == evidence.CHANGE and not out.is_return:
        _around(out.step, regime.step_sides[ABOVE], regime.step_sides[BELOW], z, span)
    elif test < evidence.DISTANCE and test != evidence.SPREAD and test != evidence.FREQUENCY:
        past, made = state.subjects[j].pasts[test], findings.measures[test]
        is_noise = test <= evidence.LONG and persistence(regime) < WHITE
        count = trends.noise_count(test, field.count) * is_noise
        below, above = reaches(past, made.least, z, count)
        size = made.statistic - past.centre
        unit = own.context_scale if test == evidence.CONTEXT else own.related_scale
        if test != evidence.CONTEXT and test != evidence.RELATION:
            k = departures.SHORT if test == evidence.SHORT else departures.LONG
            row.span = trends.long_span(tick, field.count)
            if test == evidence.SHORT:
                row.span = trends.short_span(tick, field.count)
            row.figure = plain.signals[k] + (row.figure - plain.signals[k]) / row.span
            gap = plain.residuals[k] + (own.departure.residual - plain.residuals[k]) / row.span
            unit = (unit if test == evidence.LASTING_RELATION else usual) / trends.sigmas(row.span)
            if test != evidence.LASTING_RELATION and gap * size > 0.0:
                unit = gap / size  # the scale may have been quite another for most of the span
        span.expected = row.figure - unit * size
        if not row.span:
            span.expected = (
                own.context if test == evidence.CONTEXT else own.related
            ) + unit * past.centre
        span.low, span.high = span.expected - unit * below, span.expected + unit * above
    if test == evidence.LEVEL or test == evidence.SHORT or test == evidence.LONG:
        reach = own.signal.size - field.centre
        is_seen = abs(reach) < field.extremes[int(reach < 0.0)] + 0.1 * unit_of(field)
        row.is_untimely = is_seen and regime.swing > 2.0 * usual and not row.is_outage
    make_possible(plain, own.signal.size, own.signal.shift, span)
    if row.span and not (plain.has_negatives or own.signal.size < -own.signal.shift):
        row.figure = max(row.figure, -own.signal.shift)


@subkernel
def _is_unconfirmed(state: s.State, j: int) -> bool:
    """Say whether this is a first odd event, of a young key of several fields that has spikes.

    Its first days cannot tell how large its spikes come, and one of its fields soon has a larger.
    """
    key, fields, has_spikes = state.key[0], 0, False
    is_young = 0.0 < key.events * state.notes[0].tick.pace < _YOUNG
    if not is_young or key.is_aggregated or run_of(state, len(state.bursts) - 1) > 1.0:
        return False
    for k in range(len(state.numbers)):
        if state.findings[k].made:
            plain, fields = state.plains[k], fields + 1
            if k == j or plain.grain:  # another field that is constant says nothing of this one
                regime = state.numbers[k].predictor.regimes[0]
                has_spikes |= departures.is_spiky(plain, regime, key.events)
    return has_spikes and fields > 1


@subkernel
def baseline_range(
    number: s.Number, own: s.NumberNotes, z: float, span: Range, has_states: bool
) -> None:
    regime, out = number.predictor.regimes[0], own.prediction
    if out.is_count:
        count_range(out.mean, regime.dispersion, z, span)
    elif out.is_former:
        amount_range(number.predictor.regimes[1], out.former, z, span)
    elif out.state == MAIN or not has_states:
        amount_range(regime, out.baseline, z, span)
    else:
        state = number.predictor.states.each[out.state]
        reach = state.side.scale * quantile(state.side, z)
        span.expected = state.centre
        span.low, span.high = state.centre - reach, state.centre + reach


@subkernel
def event_range(number: s.Number, own: s.NumberNotes, plain: Plain, span: Range) -> None:
    """Find the range for this one event: the baseline's, or a much narrower step forecast's."""
    regime, out = number.predictor.regimes[0], own.prediction
    if math.isnan(out.step_z) or persistence(regime) < 0.5 or number.predictor.far_surprise:
        baseline_range(number, own, ORDINARY_Z, span, True)
    else:
        _around(out.step, regime.step_sides[ABOVE], regime.step_sides[BELOW], ORDINARY_Z, span)
    make_possible(plain, own.signal.size, own.signal.shift, span)
    base, unit = own.signal.base, own.signal.unit  # which turn a rate back into its total
    span.low, span.high = base + unit * span.low, base + unit * span.high
    span.expected = base + unit * span.expected


@subkernel
def make_possible(plain: Plain, size: float, shift: float, span: Range) -> None:
    """A field that has never been negative is not expected to be, and a constant 0 has no range."""
    least = -math.inf if plain.has_negatives or size < -shift else 0.0 - shift
    span.expected, span.low = _snapped(span.expected, least), _snapped(span.low, least)
    span.high = _snapped(span.high, least)


@subkernel
def _snapped(value: float, least: float) -> float:
    return 0.0 if value * value < 1.0 / HUGE else max(value, least)


@subkernel
def amount_range(regime: Regime, at: Residual, z: float, span: Range) -> None:
    is_in_logs = uses_logs(regime, at)
    _around(at, regime.sides[ABOVE], regime.sides[IN_LOGS if is_in_logs else BELOW], z, span)
    if is_in_logs:
        depth = (span.low - at.centre) / at.centre
        beyond = min(depth - math.log(DEPTH), 0.0)
        span.low = at.centre * math.exp(depth - beyond) * (1.0 + beyond)


@subkernel
def count_range(mean: float, dispersion: float, z: float, span: Range) -> None:
    """Take the quantiles of the gamma with the same moments (Wilson and Hilferty, 1931)."""
    c = (1.0 / mean + dispersion) / 9.0
    span.expected, span.low = mean, mean * max(1.0 - c - z * math.sqrt(c), 0.0) ** 3
    span.high = mean * max(1.0 - c + z * math.sqrt(c), 1.0) ** 3


@subkernel
def _around(at: Residual, above: Side, below: Side, z: float, span: Range) -> None:
    # A constant has only float error for a scale, which is no range to show.
    least = at.least if above.scale or below.scale else 0.0
    span.expected = at.centre
    span.low = at.centre - at.factor * max(below.scale, least) * quantile(below, z)
    span.high = at.centre + at.factor * max(above.scale, least) * quantile(above, z)
