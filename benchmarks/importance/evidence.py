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
    found = _run(np.array([engine.lend()]), rows, engine.rule, engine.weights)
    notable = np.flatnonzero(found[:, BASE + 1 : FIELDS].any(axis=1))
    return notable, found[notable]


@numba.njit
def _run(block, rows, rule, weights):
    found, out = np.zeros((len(rows), SIZE)), np.zeros((1, step.VERDICT))
    notes = open_block(block[0]).notes[0]
    for i in range(1, len(rows)):
        step.advance(block, rows[i : i + 1], out, rule, weights, False, step.LEARN)
        found[i] = notes.features
    return found
