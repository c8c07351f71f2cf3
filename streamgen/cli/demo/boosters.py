"""The demo's peers: booster pumps that run at a steady load, and a new one that runs hot."""

import random
from typing import Any

from streamgen.cli.demo.events import HISTORY_STEPS

BOOSTERS = [f"booster-{number} (simulated)" for number in range(1, 10)]
#: It is hot from its first reading, so only its peers can show that anything is wrong.
ODD_BOOSTER, ODD_STEP = BOOSTERS[-1], HISTORY_STEPS - 4

_FIRST_STEP = HISTORY_STEPS - 160


def boosters(step: int, time: float) -> list[dict[str, Any]]:
    """Return the readings of one step."""
    noise, readings = random.Random(f"boosters {step}").gauss, []
    for name in BOOSTERS:
        if step >= (ODD_STEP if name == ODD_BOOSTER else _FIRST_STEP):
            own = random.Random(name).gauss
            temperature = (61 if name == ODD_BOOSTER else own(48, 1)) + noise(0, 0.5)
            vibration = own(2.5, 0.1) + noise(0, 0.08)
            fields = {"temperature": round(temperature, 2), "vibration": round(vibration, 3)}
            readings.append({"sensor": name, "time": time, **fields})
    return readings
