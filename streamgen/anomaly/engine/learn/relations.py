"""Learning how an event's numbers go together: the joint model, and the sample of records."""

import math

from streamgen.anomaly.engine import evidence
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.evidence import Subject
from streamgen.anomaly.engine.predictors import fields
from streamgen.anomaly.engine.predictors.fit import (
    scale_memory,
)
from streamgen.anomaly.engine.predictors.predict import (
    SEEDS,
)
from streamgen.core.kernels import seldom, subkernel
from streamgen.robust.kernels import joint
from streamgen.robust.kernels.neighbours import choose_example
from streamgen.robust.kernels.student import WINSOR, clip, gain

#: A field joins the joint model when this share of events has it, and leaves below the second.
_JOINING, LEAVING = 0.1, 0.02


@subkernel
def learn_relations(state: s.State, weight: float, is_sampled: bool) -> None:
    """Learn the joint model, the sample, and each view's usual distance."""
    key, notes, event = state.key[0], state.notes[0], state.joint_event
    if not notes.fit.size:
        return
    if is_sampled:
        example = choose_example(key.offered)
        key.offered += 1.0
        for j in range(len(state.examples) if example >= 0 else 0):
            if not math.isnan(event[joint.VALUE, j]):
                state.examples[j].values[example] = event[joint.VALUE, j]
    memory = scale_memory(notes.tick)
    joint.learn_joint(
        key.joint, state.joint, event, notes.fit, weight, max(memory, fields.RECORD_MEMORY)
    )
    step, root = weight * gain(key.views_seen, memory), math.sqrt(notes.fit.size)
    key.joint_share += step * (notes.joint_share - key.joint_share)
    key.views_seen += 1.0
    for view in range(s.VIEWS):
        if not math.isnan(notes.views[view]):
            limit = WINSOR * (key.view_spreads[view] + 0.05) if key.views_seen > 8.0 else 2.0 * root
            deviation = clip((notes.views[view] - key.view_centres[view]) * root, -limit, limit)
            key.view_centres[view] += step * deviation / root
            key.view_spreads[view] += step * (abs(deviation) - key.view_spreads[view])


@seldom
def restart_joint(key: s.Key, subject: Subject) -> None:
    """Forget how large the event's distances were, as they are about to change."""
    key.joint.count, key.joint_share = min(key.joint.count, 100.0 + 4.0 * key.joint.members), 0.5
    key.views_seen = key.offered = 0.0
    for test in (evidence.DISTANCE, evidence.ISOLATION, evidence.DRIFT):
        evidence.forget(subject, test)


@subkernel
def update_joint(state: s.State) -> None:
    """Let fields join and leave the joint model, and renew its inverse if that is stale."""
    key, model, has_changed = state.key[0], state.joint, False
    for j in range(model.shape[1]):
        number, was_member = state.numbers[j], model[joint.UNIT, j] != 0.0
        field = number.field
        is_usable = number.predictor.seeded >= SEEDS and not field.is_ignored
        is_member = is_usable and field.presence > (LEAVING if was_member else _JOINING)
        if is_member != was_member:
            has_changed = True
            joint.set_member(key.joint, model, j, field.centre, fields.unit_of(field) * is_member)
            if is_member:
                restart_joint(key, state.subjects[-1])
    if has_changed or joint.is_stale(key.joint):
        for j in range(model.shape[1]):
            joint.rescale(model, j, fields.unit_of(state.numbers[j].field))
        joint.refresh(key.joint, model, state.joint_event)
