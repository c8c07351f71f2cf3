"""The engine's one entry point, for a single event and for a batch alike."""

from typing import Any

from streamgen.anomaly.engine.judge import judge
from streamgen.anomaly.engine.learn import learn
from streamgen.anomaly.engine.state import State
from streamgen.core.kernels import Floats, kernel

SURPRISE, LOG_LIKELIHOOD = 0, 1


@kernel
def advance(rows: Floats, out: Floats, judged: bool, stop: float, arrays: tuple[Any, ...]) -> int:
    """Judge and learn each row, up to the first whose surprise reaches `stop`.

    That row is judged but not learned, and its index is returned. With `judged`, the notes
    already describe the first row.
    """
    state = State(*arrays)
    for i in range(len(rows)):
        if i or not judged:
            judge(state, rows[i])
        notes = state.notes[0]
        out[i, SURPRISE], out[i, LOG_LIKELIHOOD] = notes.surprise, notes.log_likelihood
        if notes.surprise >= stop:
            return i
        learn(state, rows[i])
    return len(rows)
