"""Learning the event that was just judged."""

import math

from streamgen.anomaly.engine import categories, joint
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.clock import learn_clock
from streamgen.anomaly.engine.common import OUTLIER, Record, clip
from streamgen.anomaly.engine.episodes import (
    SERIES_PATIENCE,
    follow_episode,
    rank_weight,
    record_patience,
)
from streamgen.anomaly.engine.examples import choose_example
from streamgen.anomaly.engine.fields import SEEDS, is_blip
from streamgen.anomaly.engine.learn_numbers import learn_numbers
from streamgen.anomaly.engine.peaks import BLOCK, close_block, forget_peaks, learn_peak
from streamgen.anomaly.engine.ranks import learn_rank
from streamgen.anomaly.engine.streaks import learn_streak
from streamgen.core.kernels import Floats, subkernel

_VIEW_SETTLING = 24.0
# Examples are renewed much faster than ranks, so that the luck of one sample averages out.
_EXAMPLE_MEMORY = 1_000.0
# A field joins the joint models when this share of events has it, and leaves below the second.
_JOINING, _LEAVING = 0.1, 0.02


@subkernel
def learn(state: s.State, row: Floats) -> None:
    key, notes = state.key[0], state.notes[0]
    episode = key.episode
    patience = SERIES_PATIENCE if s.is_series(state) else record_patience(key.events)
    follow_episode(episode, notes.surprise, patience, notes.surprise > OUTLIER and _is_blip(state))
    key.events += 1.0
    _learn_surprise(key, notes)
    for w in range(len(state.event_peaks)):
        peaks = state.event_peaks[w]
        learn_peak(peaks, notes.statistics[w], notes.surprises[w] > 0.0, episode)
        if peaks.filled >= BLOCK:
            close_block(peaks, episode)
    _learn_categories(state, row)
    for m in range(len(state.joints)):
        model, event = state.joint_models[m], state.joint_events[m]
        joint.learn_joint(state.joints[m], model, event, state.fits[m], episode)
    example = -1
    if notes.neighbours.size:
        _learn_density_weights(key, notes)
        if not episode.suspect:
            example = choose_example(key.offered, min(episode.memory, _EXAMPLE_MEMORY))
            key.offered += 1.0
    learn_numbers(state, row, example)
    _update_joints(state)
    learn_clock(key.clock, notes.tick)


@subkernel
def _is_blip(state: s.State) -> bool:
    """Say whether all that is odd in the event's numbers is a resting field's usual departure."""
    found = False
    for j in range(len(state.fields)):
        note = state.field_notes[j]
        if is_blip(state.fields[j], note.signal):
            found = True
        elif abs(note.z) > 3.0:
            return False
    return found


@subkernel
def _learn_surprise(key: Record, notes: Record) -> None:
    """Learn each view's usual distance and spread, and the rank of their combination."""
    if math.isnan(notes.combined):
        return
    key.settled += 1.0
    gain = key.episode.weight * clip(3.0 / key.settled, 1.0 / key.episode.memory, 1.0)
    root = math.sqrt(notes.size)
    for view in range(s.VIEWS):
        if not math.isnan(notes.views[view]):
            limit = 4.0 * key.view_spread[view] + 0.2 if key.settled > 8.0 else 2.0 * root
            deviation = clip((notes.views[view] - key.view_centre[view]) * root, -limit, limit)
            key.view_centre[view] += gain * deviation / root
            key.view_spread[view] += gain * (abs(deviation) - key.view_spread[view])
    if key.settled > _VIEW_SETTLING:
        learn_rank(key.ranks, notes.combined, rank_weight(key.episode))


@subkernel
def _learn_categories(state: s.State, row: Floats) -> None:
    episode, first = state.key[0].episode, s.FIRST_FIELD + len(state.fields)
    for c in range(len(state.categories)):
        category, choice, code = state.categories[c], state.choices[c], row[first + c]
        if not choice.present:
            continue
        # A known value that opens an episode counts in full, or it would stay too rare for ever.
        weight = 1.0 if choice.slot >= 0 and episode.outliers == 1.0 else episode.weight
        if categories.learn_category(category, choice, code, weight):
            categories.forget_level(state.contexts, state.pairs, c, choice.slot)
        if s.is_series(state):
            learn_streak(category.streak, choice, code, category.count, episode)
    categories.learn_pairs(state.choices, state.pairs, episode.weight)


@subkernel
def _learn_density_weights(key: Record, notes: Record) -> None:
    """Take a step of online EM, keeping every density a small share to come back from."""
    gain = key.episode.weight * max(2.0 / (key.offered + 10.0), 0.002)
    for k in range(s.DENSITIES):
        share = 0.999 * notes.responsibilities[k] + 0.001 / s.DENSITIES
        key.density_weights[k] += gain * (share - key.density_weights[k])


@subkernel
def _update_joints(state: s.State) -> None:
    """Let fields join and leave the joint models, and renew those that are stale."""
    values, changed = state.joint_models[s.VALUES], False
    for j in range(values.shape[1]):
        field, was_member = state.fields[j], values[joint.UNIT, j] != 0.0
        usable = field.count >= SEEDS and not field.is_ignored
        is_member = usable and field.presence > (_LEAVING if was_member else _JOINING)
        if is_member != was_member:
            changed = True
            for m in range(len(state.joints)):
                mean, unit = (field.centre, field.scale) if m == s.VALUES else (0.0, 1.0)
                joint.set_member(state.joints[m], state.joint_models[m], j, mean, unit * is_member)
            if is_member:
                _restart_calibration(state.key[0], state.event_peaks)
    for m in range(len(state.joints)):
        model = state.joint_models[m]
        if changed or joint.is_stale(state.joints[m], state.key[0].episode):
            for j in range(values.shape[1] if m == s.VALUES else 0):
                joint.rescale(model, j, state.fields[j].scale)
            joint.refresh(state.joints[m], model, state.joint_events[m])


@subkernel
def _restart_calibration(key: Record, event_peaks: Record) -> None:
    """Forget how large the joint distances were, as they now span another field."""
    key.settled = key.offered = key.ranks.count = 0.0
    key.ranks.size = 0
    for k in range(s.DENSITIES):
        key.density_weights[k] = 1.0 / s.DENSITIES
    for w in range(len(event_peaks)):
        forget_peaks(event_peaks[w])
