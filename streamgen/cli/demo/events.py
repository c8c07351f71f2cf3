"""The demo's events: river's real WaterFlow series, and a simulated fleet of pumps with faults."""

import itertools
import math
import random
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from river import datasets

NOTE = (
    "A replay at high speed. All is simulated but the water flow, "
    "which is from river's WaterFlow data (Tecnojest s.r.l.)."
)
HISTORY_STEPS, SECONDS_A_STEP = 700, 0.5
PUMPS = [f"pump-{number:02} (simulated)" for number in range(1, 13)]
FAULTS = ("spike", "level shift", "frozen sensor", "broken relation")

STEP = timedelta(minutes=15)
STEPS_A_DAY = timedelta(days=1) / STEP

_FAULT_STEPS = {"spike": 1, "level shift": 400, "frozen sensor": 60, "broken relation": 40}


def faults() -> Iterator[tuple[int, str, str]]:
    """Yield the step, pump and kind of each fault: four close together, then now and again."""
    step = HISTORY_STEPS - 12
    for count, kind in enumerate(itertools.cycle(FAULTS)):
        yield step, PUMPS[(2 + 7 * count + count // len(PUMPS)) % len(PUMPS)], kind
        step += 40 if count < len(FAULTS) - 1 else 240


def steps() -> Iterator[list[dict[str, Any]]]:
    """Yield the events of each quarter of an hour. The pumps go on after the real series ends."""
    real = {x["Time"].timestamp(): flow for x, flow in datasets.WaterFlow()}  # type: ignore[no-untyped-call]
    pumps = {name: _Pump(name) for name in PUMPS}
    start, planned = min(real), faults()
    due, victim, kind = next(planned)
    for step in itertools.count():
        if step == due:
            pumps[victim].break_down(kind)
            due, victim, kind = next(planned)
        now = start + step * STEP.total_seconds()
        events = [{"sensor": name, "time": now, **pump.read(step)} for name, pump in pumps.items()]
        if now in real:
            events.append({"sensor": "water flow (real)", "time": now, "flow": real[now]})
        yield events


class _Pump:
    """Demand has a daily cycle. Pressure and power follow the flow."""

    def __init__(self, name: str) -> None:
        self._random = random.Random(name)
        self._size = self._random.uniform(30, 60)
        self._drift, self._pressure = 0.0, 0.0
        self._fault, self._steps_left = "", 0

    def break_down(self, kind: str) -> None:
        self._fault, self._steps_left = kind, _FAULT_STEPS[kind]

    def read(self, step: int) -> dict[str, float]:
        fault = self._fault if self._steps_left > 0 else None
        self._steps_left -= 1
        noise = self._random.gauss
        self._drift = 0.8 * self._drift + noise(0, 0.02)
        swing = 0.25 * math.sin(2 * math.pi * step / STEPS_A_DAY) + self._drift
        if fault != "frozen sensor":
            self._pressure = 2 + 0.8 * swing + noise(0, 0.03)
        # Power stays within its usual bounds, but falls as the flow rises.
        load = -swing if fault == "broken relation" else swing
        return {
            "flow": round(self._size * (1 + swing + noise(0, 0.01)), 2),
            "pressure": round(self._pressure + (1.5 if fault == "spike" else 0), 3),
            "power": round(0.3 * self._size * (1 + load + noise(0, 0.015)), 2),
            "temperature": round(55 + noise(0, 0.5) + (6 if fault == "level shift" else 0), 2),
        }
