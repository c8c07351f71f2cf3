"""Runs of outliers, and how much to learn from them.

A spike or a burst barely counts. An episode that outlasts the model's patience is real change,
and is adopted: learned at once, as the new normal.
"""

from streamgen.anomaly.engine.common import OUTLIER, Record, record
from streamgen.core.kernels import subkernel

QUIET = 100  # an episode, or an incident, is over after this many ordinary events
_FIRST_WEIGHT = 0.25  # what recurs in separate episodes becomes normal in time
_LATER_WEIGHT = 0.01

EPISODE = record(
    outliers=float,
    quiet=float,
    patience=float,
    # About the event being learned:
    outlier=bool,
    adopting=bool,
    weight=float,
)


@subkernel
def follow_episode(episode: Record, surprise: float, patience: float) -> None:
    """Count an event, and decide its `weight` and whether the model is `adopting` it."""
    episode.outlier = surprise > OUTLIER
    episode.weight = 1.0
    if episode.outlier:
        if episode.outliers == 0.0:
            episode.patience = patience
        episode.outliers += 1.0
        episode.quiet = 0.0
        if episode.outliers <= episode.patience:
            episode.weight = _FIRST_WEIGHT if episode.outliers == 1.0 else _LATER_WEIGHT
    else:
        episode.quiet += 1.0
        if episode.quiet >= QUIET:
            episode.outliers = 0.0
    episode.adopting = episode.outlier and episode.outliers > episode.patience


@subkernel
def rank_weight(episode: Record) -> float:
    """Return the event's weight in calibration, which waits for the models to adopt a change."""
    settling = episode.adopting and episode.outliers <= episode.patience + 2 * QUIET
    return _LATER_WEIGHT if settling else float(episode.weight)


@subkernel
def record_patience(events: float) -> float:
    """Return the patience for independent records: the longer the past, the longer a burst."""
    return min(max(events / 4.0, QUIET), 2_000.0)
