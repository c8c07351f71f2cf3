"""The engine's one entry point, for a single event and for a batch alike."""

from streamgen.anomaly.engine.common import Record
from streamgen.anomaly.engine.judge import judge
from streamgen.anomaly.engine.learn import learn
from streamgen.anomaly.engine.state import open_block
from streamgen.core.kernels import Floats, kernel


@kernel
def advance(block: Record, rows: Floats, out: Floats, judged: bool, stop: float) -> int:
    """Judge and learn each row, up to the first whose surprise reaches `stop`.

    That row is judged but not learned, and its index is returned. `out` gets each row's surprise
    and log-likelihood. With `judged`, the block's notes already describe the first row.
    """
    state = open_block(block)
    notes = state.notes[0]
    for i in range(len(rows)):
        if i or not judged:
            judge(state, rows[i])
        out[i, 0], out[i, 1] = notes.surprise, notes.log_likelihood
        if notes.surprise >= stop:
            return i
        learn(state, rows[i])
    return len(rows)
