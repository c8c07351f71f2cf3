"""The demo's lasting faults, which take turns so that there is always a problem to look at.

A database slows, and then each service that depends on it. In between, a reservoir runs low.
"""

import random
from itertools import pairwise
from typing import Any

from streamgen.cli.demo.events import HISTORY_STEPS

#: Each depends on the one before.
SERVICES = [f"{name} (simulated)" for name in ("database", "api", "checkout", "front end")]
RESERVOIR = "reservoir (simulated)"
DEPENDS_ON = {user: [used] for used, user in pairwise(SERVICES)}
#: A model would soon learn a fault that lasts. A limit keeps its incident open.
LIMITS = {"latency_ms": {"max": 250}, "level": {"min": 30}}

_FIRST_STEP, _FIRST_FAULT, _STEPS_A_TURN = HISTORY_STEPS - 400, HISTORY_STEPS - 24, 200
_SLOW, _LOW = range(90), range(80, _STEPS_A_TURN)


def services(step: int, time: float) -> list[dict[str, Any]]:
    """Return the readings of one step."""
    if step < _FIRST_STEP:
        return []
    noise = random.Random(f"services {step}").gauss

    def is_in(steps: range, lag: int = 0) -> bool:
        since = step - lag - _FIRST_FAULT
        return since >= 0 and since % _STEPS_A_TURN in steps

    readings = []
    for depth, name in enumerate(SERVICES):
        latency = (40 + 30 * depth + 320 * is_in(_SLOW, depth)) * noise(1, 0.04)
        readings.append({"sensor": name, "time": time, "latency_ms": round(latency, 1)})
    level = (22 if is_in(_LOW) else 70) + noise(0, 1)
    return [*readings, {"sensor": RESERVOIR, "time": time, "level": round(level, 1)}]
