"""The widest stretches within a field's range in which no value has fallen: between its modes."""

from streamgen.anomaly.engine.common import Record, record
from streamgen.core.kernels import subkernel

_KEPT = 6

HOLES = record(lowest=float, highest=float, start=_KEPT, end=_KEPT)


@subkernel
def start_holes(holes: Record, value: float) -> None:
    holes.lowest = holes.highest = value
    for k in range(_KEPT):
        holes.start[k] = holes.end[k] = 0.0


@subkernel
def depth(holes: Record, value: float) -> float:
    """Return how far inside a hole `value` lies, or 0."""
    deepest = 0.0
    for k in range(_KEPT):
        deepest = max(deepest, min(value - holes.start[k], holes.end[k] - value))
    return deepest


@subkernel
def learn_holes(holes: Record, value: float) -> None:
    if value < holes.lowest:
        _offer(holes, value, holes.lowest)
        holes.lowest = value
    elif value > holes.highest:
        _offer(holes, holes.highest, value)
        holes.highest = value
    else:
        for k in range(_KEPT):
            if holes.start[k] < value < holes.end[k]:
                end, holes.end[k] = holes.end[k], value
                _offer(holes, value, end)
                return


@subkernel
def _offer(holes: Record, start: float, end: float) -> None:
    narrowest = 0
    for k in range(_KEPT):
        if holes.end[k] - holes.start[k] < holes.end[narrowest] - holes.start[narrowest]:
            narrowest = k
    if end - start > holes.end[narrowest] - holes.start[narrowest]:
        holes.start[narrowest], holes.end[narrowest] = start, end
