"""Runs of outliers, and how much to learn from them.

A spike or a burst barely counts. An episode that outlasts the model's patience is real change,
and is adopted: learned at once, as the new normal. Outliers that keep returning are routine, and
are learned like any event.
"""

from streamgen.anomaly.engine.common import MEMORY, OUTLIER, Record, record
from streamgen.core.kernels import subkernel

QUIET = 72  # an episode, or an incident, is over after this many ordinary events
SERIES_PATIENCE = 24.0
_FIRST_WEIGHT = 0.25
_LATER_WEIGHT = 0.01
_ADOPTING_MEMORY, _ADOPTING_REACH = 256.0, 1e3
_APART = 8.0  # ordinary events between outliers that count as separate returns
_ROUTINE, _ROUTINE_MEMORY = 5.0, 1_500.0  # so many returns in so many events are routine

EPISODE = record(
    outliers=float,
    quiet=float,
    patience=float,
    returns=float,
    # About the event being learned:
    suspect=bool,
    adopting=bool,
    weight=float,
    memory=float,  # how many events the models look back over
    reach=float,  # how many times further than usual the event may pull them
)


@subkernel
def follow_episode(episode: Record, surprise: float, patience: float, is_blip: bool) -> None:
    """Count an event, and decide whether it is `suspect` or `adopting`, and its `weight`.

    A blip is a departure of the usual size in a field that mostly rests.
    """
    episode.returns *= 1.0 - 1.0 / _ROUTINE_MEMORY
    episode.suspect = episode.adopting = False
    episode.weight, episode.memory, episode.reach = 1.0, MEMORY, 1.0
    if not surprise > OUTLIER:
        episode.quiet += 1.0
        if episode.quiet >= QUIET:
            episode.outliers = 0.0
        return
    if episode.outliers == 0.0:
        episode.patience = patience
    episode.returns += episode.quiet >= _APART
    episode.outliers += 1.0
    episode.adopting = episode.outliers > episode.patience
    routine = (is_blip or episode.returns > _ROUTINE) and episode.quiet >= _APART
    episode.quiet = 0.0
    if episode.adopting:
        episode.memory, episode.reach = _ADOPTING_MEMORY, _ADOPTING_REACH
    elif not routine:
        episode.suspect = True
        episode.weight = _FIRST_WEIGHT if episode.outliers == 1.0 else _LATER_WEIGHT


@subkernel
def rank_weight(episode: Record) -> float:
    """Return the event's weight in calibration, which waits for the models to adopt a change."""
    settling = episode.adopting and episode.outliers <= episode.patience + 2 * QUIET
    return _LATER_WEIGHT if settling else float(episode.weight)


@subkernel
def record_patience(events: float) -> float:
    """Return the patience for independent records: the longer the past, the longer a burst."""
    return min(max(events / 4.0, 100.0), 2_000.0)
