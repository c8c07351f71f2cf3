"""The engine's one entry point, for a single event and for a batch alike."""

import math

from streamgen.anomaly.engine.context import split_row
from streamgen.anomaly.engine.describe import Finding, event_range, list_findings
from streamgen.anomaly.engine.judge import judge, paced_threshold
from streamgen.anomaly.engine.learn.event import learn
from streamgen.anomaly.engine.state import FIRST_FIELD, open_block
from streamgen.anomaly.engine.weigh import weigh
from streamgen.anomaly.result import WARNING_FROM
from streamgen.core.kernels import Floats, Ints, kernel, lean_kernel
from streamgen.core.structs import Array

#: The columns of `advance`'s results. The surprise is NaN in warm-up.
SURPRISE, LOG_LIKELIHOOD, THRESHOLD, IMPORTANCE, VERDICT = range(5)
#: After those come these, for each numeric field. The low end is NaN where there is no range.
VALUE, LOW, HIGH, EXPECTED, BAND = range(5)
#: A threshold comes in as a fixed rate or else 0, and an interval in seconds.
RATE, INTERVAL = range(2)
# What `advance` is to do with each row.
JUDGE, LEARN_ORDINARY, LEARN = range(3)


@lean_kernel
def advance(
    blocks: Ints, rows: Floats, out: Floats, rule: Floats, weights: Floats, judged: bool, task: int
) -> int:
    """Judge each row into `out` and learn it, as `task` allows. Return how many were learned.

    `blocks` holds one block's address, or each row's; 0 ends the work. An ordinary row is not
    anomalous, important or an outage, and comes to a key whose cycles need nothing. With
    `judged`, the block's notes already describe the first
    row. Further columns of `out` get the ranges.
    """
    each = len(rows) // len(blocks)
    for b in range(len(blocks)):
        if not blocks[b]:
            return b
        state = open_block(blocks[b])
        key, notes, is_series = state.key[0], state.notes[0], len(state.neighbours) == 0
        for i in range(b * each, (b + 1) * each):
            row = rows[i]
            if len(state.inputs):
                split_row(state, row)
                row = state.judged_row
            if i or not judged:
                judge(state, row, is_series)
            threshold = rule[RATE] or paced_threshold(notes.tick, rule[INTERVAL])
            out[i, IMPORTANCE] = weigh(state, threshold, weights) if key.is_warm else 0.0
            out[i, SURPRISE] = notes.surprise if key.is_warm else math.nan
            out[i, LOG_LIKELIHOOD], out[i, THRESHOLD] = notes.log_likelihood, threshold
            for j in range(len(state.numbers) if each == 1 and not judged else 0):
                span, at = state.ranges[j], VERDICT + BAND * j
                span.low = math.nan
                if state.findings[j].made and state.number_notes[j].is_predicted:
                    event_range(state.numbers[j], state.number_notes[j], state.plains[j], span)
                value = rows[i, FIRST_FIELD + j]
                if at < out.shape[1]:
                    out[i, at + VALUE], out[i, at + EXPECTED] = value, span.expected
                    out[i, at + LOW], out[i, at + HIGH] = span.low, span.high
                span.expected = value  # as a result's `ranges` have it
            is_odd = key.is_warm and (math.exp(-notes.surprise) < threshold or notes.has_outage)
            is_odd |= out[i, IMPORTANCE] >= WARNING_FROM or key.has_needs
            if task == JUDGE or (task == LEARN_ORDINARY and is_odd):
                return i
            learn(state, row, is_series)
    return len(rows)


@kernel
def describe(block: int, out: Array[Finding], least: float, z: float) -> int:
    """`list_findings`, for the event just judged."""
    return list_findings(open_block(block), out, least, z)
