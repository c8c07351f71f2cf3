"""Noticing that a field has settled in a small part of the range that it has learned.

That follows a large shift, or a spell of garbage, and would leave it blind. Each renewal lengthens
the wait for the next, so that regimes which alternate are in the end all kept.
"""

from streamgen.anomaly.engine.common import Record, record
from streamgen.core.kernels import subkernel

_DOUBTED_WINDOWS = 4.0
_CALM_EVENTS = 96.0

RENEWAL = record(
    count=float,
    doubts=float,  # windows still to check since a change was adopted
    # The range of the latest window of events.
    low=float,
    high=float,
    events=float,
    # How many changes in a row have stayed very near one value.
    calm_value=float,
    calm_events=float,
)


@subkernel
def doubt(renewal: Record) -> None:
    """Look more closely for a while, as a change has just been adopted."""
    renewal.doubts, renewal.events, renewal.calm_events = _DOUBTED_WINDOWS, 0.0, 0.0


@subkernel
def is_obsolete(
    field: Record, signal: float, level: Record, sharpest: Record, window: float
) -> bool:
    """Follow the field's latest value, and say whether it should start afresh.

    `level` and `sharpest` are the peaks of its values, and of its most sensitive statistic.
    """
    renewal = field.renewal
    renewal.low = min(renewal.low, signal) if renewal.events else signal
    renewal.high = max(renewal.high, signal) if renewal.events else signal
    renewal.events += 1.0
    # Garbage strays to both sides, so a brief calm settles it. Bursts may return after a long lull.
    room = min(level.anchor[0] - signal, level.anchor[1] + signal)
    if renewal.doubts > 0.0 and abs(signal - renewal.calm_value) < 0.02 * room:
        renewal.calm_events += field.run == 0.0
    else:
        renewal.calm_value, renewal.calm_events = signal, 0.0
    patience = (1.0 + renewal.count) ** 2
    obsolete = bool(renewal.calm_events >= _CALM_EVENTS * patience)
    if not obsolete and renewal.events < window * patience:
        return False
    usual_width = sharpest.anchor[0] + sharpest.anchor[1]
    narrow = 0.4 * usual_width if renewal.doubts > 0.0 else 0.01 * field.spread
    obsolete |= bool(0.0 < renewal.high - renewal.low < narrow)
    renewal.events, renewal.doubts = 0.0, 0.0 if obsolete else max(renewal.doubts - 1.0, 0.0)
    renewal.count += obsolete
    return obsolete
