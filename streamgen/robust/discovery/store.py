"""The cycles and the jobs that one series has, as Python sees them, and as one array of bytes."""

import ctypes
import math
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamgen.core.durations import DAY, HOUR, MINUTE, WEEK
from streamgen.core.kernels import Floats
from streamgen.robust.kernels.calendar import (
    MEAN_MONTH,
    MEAN_YEAR,
    WORKDAY,
    clock_for,
    mean_seconds,
)
from streamgen.robust.kernels.cycles import Cycle, rings_wanted
from streamgen.robust.kernels.jobs import Job, is_proven
from streamgen.robust.kernels.profiles import ENABLING_NATS, Slot
from streamgen.robust.kernels.seasons import HEAD_BYTES, MOST_CYCLES, MOST_JOBS

Bytes: TypeAlias = NDArray[np.uint8]

_HEAD = struct.Struct("<4i")
_KINDS = {"shape": "a cycle", "noise": "a cycle of noise", "job": "a job"}
_UNITS = (WEEK, "week"), (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (1.0, "second")


class Period(NamedTuple):
    """A cycle that has been found.

    `kind` is "shape" if the level follows it, "noise" if only the spread does, and "job" for a
    run that comes once in each. `size` is how far it moves the level, and 0 for noise.
    """

    seconds: float
    kind: str
    size: float

    def __str__(self) -> str:
        """Return it in words, such as "a job every 5 hours"."""
        name = {MEAN_MONTH: "month", MEAN_YEAR: "year"}.get(self.seconds)
        if name is None:
            fitting = [own for own in _UNITS if self.seconds >= 0.99 * own[0]] or [_UNITS[-1]]
            is_whole = (own for own in fitting[:2] if abs(_remainder(self.seconds / own[0])) < 0.01)
            unit, name = next(is_whole, fitting[0])
            count = f"{self.seconds / unit:.3g}"
            name = name if count == "1" else f"{count} {name}s"
        return f"{_KINDS[self.kind]} every {name}"


@dataclass(eq=False)
class Rings:
    """A cycle's record, and its slots with a row for each ring. The last row is the spread's."""

    cycle: Any
    slots: NDArray[Any]

    @classmethod
    def new(cls, period: float, origin: float, size: int) -> Self:
        cycle = np.zeros((), Cycle.dtype)
        cycle["period"], cycle["origin"], cycle["clock"] = period, origin, clock_for(period)
        return cls(cycle, np.zeros((rings_wanted(period, WORKDAY) + 1, size), Slot.dtype))

    @property
    def period(self) -> float:
        return float(self.cycle["period"])

    def middles(self) -> Floats:
        """Return the time in the middle of each slot, by the cycle's clock."""
        size = self.slots.shape[1]
        middles: Floats = self.cycle["origin"] + self.period * (np.arange(size) + 0.5) / size
        return middles

    def is_enabled(self, profile: str) -> bool:
        has_evidence = self.cycle[profile]["evidence"].max() > ENABLING_NATS
        return bool(has_evidence and not self.cycle["probation"] > 0.0)


@dataclass
class Contents:
    cycles: list[Rings] = field(default_factory=list)
    jobs: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, store: Bytes | None) -> Self:
        """Return a copy of what is in a store."""
        if store is None:
            return cls()
        parts, at = [], HEAD_BYTES
        for count, kind in zip(_HEAD.unpack_from(store.data), (Cycle, Job, Slot), strict=False):
            parts.append(np.frombuffer(store, kind.dtype, count, at).copy())
            at += parts[-1].nbytes
        records, jobs, slots = parts
        cycles = []
        for c, (start, rings, size) in enumerate(records[["start", "rings", "size"]].tolist()):
            own = slots[max(start, 0) :][: (rings + 1) * size]
            if rings > 0 and size > 0 and len(own) == (rings + 1) * size:  # unless it is forged
                cycles.append(Rings(records[c, ...], own.reshape(-1, size)))
        return cls(cycles, [jobs[k, ...] for k in range(len(jobs))])

    def store(self) -> Bytes | None:
        if not (self.cycles or self.jobs):
            return None
        self.cycles.sort(key=lambda own: own.period)
        start = 0
        for own in self.cycles:
            rows, own.cycle["size"] = own.slots.shape
            own.cycle["rings"], own.cycle["start"], start = rows - 1, start, start + own.slots.size
        parts = [*(own.cycle for own in self.cycles), *self.jobs, *(o.slots for o in self.cycles)]
        head = _HEAD.pack(len(self.cycles), len(self.jobs), start, 0)
        return checked_store(b"".join([head, *(part.tobytes() for part in parts)]))

    def periods(self) -> list[Period]:
        """Return those that have proved themselves, the shortest first."""
        found = [
            Period(mean_seconds(float(job["period"])), "job", float(job["size"]))
            for job in self.jobs
            if is_proven(job["runs"], job["nats"])
        ]
        for own in self.cycles:
            known = own.slots[:-1]["value"][own.slots[:-1]["visits"] > 0]
            if own.is_enabled("centre") and len(known):
                found.append(Period(mean_seconds(own.period), "shape", float(np.ptp(known))))
            elif own.is_enabled("spread"):
                found.append(Period(mean_seconds(own.period), "noise", 0.0))
        return sorted(found)


def checked_store(data: bytes) -> Bytes:
    """Return a store. Kernels trust its counts, and bound every other index themselves."""
    cycles, jobs, slots, _ = _HEAD.unpack_from(data.ljust(HEAD_BYTES))
    size = cycles * Cycle.dtype.itemsize + jobs * Job.dtype.itemsize + slots * Slot.dtype.itemsize
    are_possible = 0 <= cycles <= MOST_CYCLES and 0 <= jobs <= MOST_JOBS and slots >= 0
    if not are_possible or len(data) != HEAD_BYTES + size:
        raise ValueError("the cycles do not match their counts")
    return np.frombuffer(data, np.uint8).copy()


def address_of(array: NDArray[Any] | None) -> int:
    return 0 if array is None else ctypes.addressof(ctypes.c_char.from_buffer(array.data))


def _remainder(count: float) -> float:
    return math.remainder(count, 1.0) if math.isfinite(count) else 1.0
