"""The demo's web service: single requests, whose errors rise on one route now and then."""

import math
import random
from typing import Any

from streamgen.cli.demo.events import HISTORY_STEPS, STEP, STEPS_A_DAY

SERVICE = "web shop (simulated)"
FIRST_FAULT = HISTORY_STEPS + 8

_FAULT_STEPS, _STEPS_BETWEEN_FAULTS = 24, 900
_REQUESTS_A_STEP = 100
_FIRST_STEP = HISTORY_STEPS - 300
_ROUTES = {"/": 0.4, "/search": 0.35, "/pay": 0.25}


def requests(step: int, start: float) -> list[dict[str, Any]]:
    """Return the requests of one step, which begins at the time `start`."""
    if step < _FIRST_STEP:
        return []
    rng = random.Random(step)
    is_broken = step >= FIRST_FAULT and (step - FIRST_FAULT) % _STEPS_BETWEEN_FAULTS < _FAULT_STEPS
    demand = _REQUESTS_A_STEP * (1 + 0.3 * math.sin(2 * math.pi * step / STEPS_A_DAY))
    count = round(rng.gauss(demand, math.sqrt(demand)))
    times = sorted(start + rng.random() * STEP.total_seconds() for _ in range(count))
    routes = rng.choices(list(_ROUTES), list(_ROUTES.values()), k=count)
    return [
        {
            "service": SERVICE,
            "time": time,
            "route": route,
            "status": 500
            if rng.random() < (0.8 if is_broken and route == "/pay" else 0.01)
            else 200,
            "latency": round(rng.lognormvariate(4.0, 0.3), 1),
        }
        for time, route in zip(times, routes, strict=True)
    ]
