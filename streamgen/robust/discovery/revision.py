"""Giving a series' store what its kernels have asked for."""

import math
from typing import Any

import numpy as np

from streamgen.robust.discovery.instant import Instant
from streamgen.robust.discovery.schedules import add_job
from streamgen.robust.discovery.shapes import add_cycle, add_noisy_hours
from streamgen.robust.discovery.store import Bytes, Contents
from streamgen.robust.kernels import history, seasons
from streamgen.robust.kernels.clock import LEAST_PACE
from streamgen.robust.kernels.cycles import is_useless, rings_wanted
from streamgen.robust.kernels.jobs import has_stopped
from streamgen.robust.kernels.profiles import Slot


def revise(known: Any, store: Bytes | None, now: Instant) -> Bytes | None:
    """Return the store that the `Seasonality` record `known` needs, and bring that up to date."""
    needs, known["needs"] = int(known["needs"]), 0
    contents = Contents.of(store)
    kept = [own for own in contents.cycles if not is_useless(own.cycle["idle"])]
    if any(own.cycle["centre"]["is_proven"] and own not in kept for own in contents.cycles):
        known["history"]["windows"]["width"][history.SHORT] = 0.0  # it may be back, or have changed
    contents.cycles = kept
    contents.jobs = [
        job
        for job in contents.jobs
        if not has_stopped(*job[["period", "clock", "nats", "idle"]].item())
    ]
    if LEAST_PACE <= now.pace < math.inf and math.isfinite(now.local_time):
        with np.errstate(all="ignore"):
            if needs & seasons.NEW_CYCLE:
                add_cycle(contents, known, now)
            if needs & seasons.NOISY_HOURS:
                add_noisy_hours(contents, known["hours"], now)
            if needs & seasons.NEW_JOB:
                add_job(contents, known, now)
    for own in contents.cycles:
        if len(own.slots) <= rings_wanted(own.period, now.day):
            own.slots = np.insert(own.slots, -1, np.zeros((), Slot.dtype), axis=0)
    return contents.store()
