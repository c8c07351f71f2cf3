"""Each event's features, as the detector works them out."""

import numba
import numpy as np

from streamgen.anomaly import Detector
from streamgen.anomaly.driver.columns import code_of
from streamgen.anomaly.engine import step
from streamgen.anomaly.engine.features import BASE, FIELDS, SIZE
from streamgen.anomaly.engine.state import open_block


def features(series):
    """Return the numbers of the rows that have any sign of a departure, and their features."""
    detector, table = Detector(time="t" if series.is_timed else None), series.table
    first = {name: column.dropna().iloc[0] for name, column in table.items() if column.count()}
    detector.learn_one(first | ({"t": series.times[0]} if series.is_timed else {}))
    engine = detector._model
    rows = np.full((len(table), engine.columns.width), np.nan)
    rows[:, 0], rows[:, 1] = series.times if series.is_timed else np.nan, 0.0
    for name, at in engine.columns.number_at.items():
        rows[:, at] = table[name]
    for name, at in engine.columns.category_at.items():
        rows[:, at] = table[name].map(code_of)
    found, done = np.zeros((len(rows), SIZE)), 1
    while done < len(rows):
        done = _run(np.array([engine.lend()]), rows, done, found, engine.rule, engine.weights)
        engine.revise_cycles()
    notable = np.flatnonzero(found[:, BASE + 1 : FIELDS].any(axis=1))
    return notable, found[notable]


@numba.njit
def _run(block, rows, start, found, rule, weights):
    """Learn rows until the cycles need the driver, and return how many are done."""
    state, out = open_block(block[0]), np.zeros((1, step.VERDICT))
    for i in range(start, len(rows)):
        has_needs = state.key[0].has_needs
        step.advance(block, rows[i : i + 1], out, rule, weights, False, step.LEARN)
        found[i] = state.notes[0].features
        if has_needs:
            return i + 1
    return len(rows)
