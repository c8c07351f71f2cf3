"""Learning an event's categorical fields."""

import math

from streamgen.anomaly.engine import adapt, evidence, trends
from streamgen.anomaly.engine import state as s
from streamgen.anomaly.engine.adapt import OUTLIER
from streamgen.anomaly.engine.evidence import PAST_MEMORY
from streamgen.anomaly.engine.judge import is_own_outlier
from streamgen.anomaly.engine.predictors import categories
from streamgen.anomaly.engine.predictors.fit import (
    scale_memory,
)
from streamgen.core.kernels import Floats, subkernel


@subkernel
def learn_categories(state: s.State, row: Floats, event_weight: float) -> None:
    key, notes, first = state.key[0], state.notes[0], len(state.numbers)
    patience, memory = adapt.patience(notes.tick, key.events), scale_memory(notes.tick)
    for c in range(len(state.categories)):
        category, choice = state.categories[c], state.choices[c]
        code = row[s.FIRST_FIELD + first + c]
        subject, findings = state.subjects[first + c], state.findings[first + c]
        if not choice.is_present:
            continue
        is_outlier = notes.surprise > OUTLIER and is_own_outlier(key, notes, findings)
        weight = adapt.follow(subject.episode, is_outlier) ** 2
        if categories.learn_category(category, choice, code, weight):
            _forget_value(state, c, choice.slot)
        if findings.made >> evidence.FREQUENCY & 1:
            category.sequence.rarity = choice.average_rarity
            least = findings.measures[evidence.FREQUENCY].least
            evidence.expect_no_bursts(subject.pasts[evidence.FREQUENCY], least)
            trends.learn_sequence(
                subject, category.sequence, code, choice.slot, choice.chance, memory
            )
        evidence.learn_pasts(subject, findings, weight, PAST_MEMORY * memory, 1.0)
        if adapt.has_outlasted(subject.episode, patience):
            categories.fade_category(category, min(patience / category.total, 1.0))
            category.sequence.stay = -math.inf
            evidence.forget(subject, evidence.FREQUENCY)
    categories.learn_pairs(state.choices, state.pairs, event_weight)


@subkernel
def _forget_value(state: s.State, a: int, slot: int) -> None:
    if a < len(state.contexts) and slot < categories.LEVELS:
        for j in range(state.joint.shape[1]):
            state.contexts[a][slot][j].count = 0.0
        for b in range(len(state.pairs)):
            for k in range(categories.LEVELS):
                state.pairs[a, b, slot, k] = state.pairs[b, a, k, slot] = 0.0
