"""The demo's log: a few kinds of line, and now and then one that has never come before."""

import random
from typing import Any

from streamgen.cli.demo.events import HISTORY_STEPS

LOG = "payments log (simulated)"
FIRST_FAULT = HISTORY_STEPS - 60

_FIRST_STEP, _STEPS_BETWEEN_FAULTS, _LINES_A_STEP = HISTORY_STEPS - 400, 500, 4
_USUAL = {
    "charged order {} in {} ms": 0.6,
    "refund {} queued for order {}": 0.2,
    "card check for customer {} passed at gateway {}": 0.15,
    "retrying webhook {} after {} s": 0.05,
}
_FAULTS = (
    "cannot write ledger block {} to volume {}: no space left",
    "certificate for gateway {} has expired, giving up on order {}",
    "deadlock detected between transactions {} and {}",
)


def log_lines(step: int, time: float) -> list[dict[str, Any]]:
    """Return the lines of one step."""
    if step < _FIRST_STEP:
        return []
    rng = random.Random(f"log {step}")
    turn, since = divmod(step - FIRST_FAULT, _STEPS_BETWEEN_FAULTS)
    lines = rng.choices(list(_USUAL), list(_USUAL.values()), k=_LINES_A_STEP)
    if 0 <= turn < len(_FAULTS) and since < 3:
        lines += [_FAULTS[turn]] * 3 * _LINES_A_STEP
    return [
        {"sensor": LOG, "time": time, "message": line.format(*rng.sample(range(9_999), 2))}
        for line in lines
    ]
