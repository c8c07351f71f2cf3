"""Changes that EM cannot make by itself: births, splits, merges and deaths.

Each is judged on the latest rows, in nats a row. A new component must gain more than chance
would give it, and if no slot is free, several times what merging two others loses.
"""

import itertools
import math

import numpy as np

from streamgen.mixture import batch
from streamgen.mixture.components import Components, Rows

# The fewest rows that can found a component.
FOUNDERS = 4
# The old components have the evidence of a longer past than the latest rows.
_CAUTION = 4.0
# With no free slot, splits are tried only if two components are nearly redundant.
_CHEAP_MERGE = 0.02
_SPLIT_EFFORT = batch.Effort(restarts=2, max_iterations=50, tolerance=1e-3)
_MERGE_SAMPLE = 256
# The nats that the best of many splits of one true cluster can gain by luck.
_LUCK = 8.0


def bury(components: Components) -> bool:
    """Free the slots of components that have faded to less than half a row."""
    alive, rows = components.alive(), components.rows()
    dead = alive[rows[alive] < min(0.5, rows.max())]
    if len(dead):
        components.free(dead)
    return len(dead) > 0


def give_birth(
    current: Components, before: Components, rows: Rows, seen: int, rng: np.random.Generator
) -> Components | None:
    """Return what `rows` would have made of `before`, had their novel ones had a new component.

    By now they have stretched some old component, so the rows are learned again from `before`,
    which had `seen` rows. Returns None unless that is clearly better than `current`.
    """
    novel = rows.take(before.copy().expect(rows)[1] > 0)
    if len(novel.weights) < FOUNDERS:
        return None
    candidate = before.copy()
    slot, loss = _make_room(candidate, rng)
    if slot is None:
        return None
    newborn = batch.fit(before, novel, 1, _SPLIT_EFFORT, rng)[0]
    candidate.put([slot], newborn, [0], 0.5)
    candidate.step(rows, seen)
    gain = (candidate.log_likelihood(rows) - current.log_likelihood(rows)) / rows.weights.sum()
    return candidate if gain > _CAUTION * loss + _penalty(current, len(rows.weights)) else None


def split(
    current: Components, rows: Rows, fill: bool, rng: np.random.Generator
) -> Components | None:
    """Return `current` with one component split, if that pays or, to `fill` a free slot, at all."""
    candidate = current.copy()
    slot, loss = _make_room(candidate, rng)
    if slot is None or loss > _CHEAP_MERGE:
        return None
    spare = fill and len(current.alive()) < len(current)
    needed, best = -math.inf if spare else _CAUTION * loss, None
    # Three clusters in a line gain little from being cut in two.
    slots = [slot] if fill else _free_slots(candidate)[:2]
    shares = candidate.density.evaluate_rows(rows.values)[1]
    for parent in candidate.alive().tolist():
        own = Rows(rows.values, rows.weights * shares[:, parent]).take(shares[:, parent] > 1e-3)
        if shares[:, parent].sum() < 2 * FOUNDERS:
            continue
        one = batch.fit(candidate, own, 1, _SPLIT_EFFORT, rng)[0]
        for count in range(2, len(slots) + 2):
            children = batch.fit(candidate, own, count, _SPLIT_EFFORT, rng)[0]
            if len(children.alive()) < count or batch.collapsed(children):
                break
            if (merit := _merit(one, children, own, rows)) > needed:
                needed, best = merit, (parent, children)
    if best is None:
        return None
    parent, children = best
    scale = candidate.rows()[parent] / children.rows().sum()
    candidate.put([parent, *slots][: len(children)], children, np.argsort(-children.rows()), scale)
    return candidate


def merge_redundant(components: Components, size: int, rng: np.random.Generator) -> bool:
    """Merge components while the loss is well under what a split must gain on `size` rows."""
    merged = False
    while len(components.alive()) > 1:
        pair = closest_pair(components)
        if _merge_loss(components, pair, rng) > _penalty(components, size, tied=True) / 2:
            break
        components.merge(*pair)
        merged = True
    return merged


def closest_pair(components: Components) -> tuple[int, int]:
    """Return the two components, heavier first, whose merger has the least lower bound on its loss.

    That is Runnalls' (2007) bound less the entropy of choosing between the two, and so is lowest
    where they overlap.
    """
    density, alive = components.density, components.alive().tolist()
    weights, centres = density.weights(), density.locations()
    full = components.full
    spreads = {k: density.matrix(k) if full else np.square(density.scales(k)) for k in alive}

    def bound(pair: tuple[int, int]) -> float:
        a, b = pair
        total, gap = weights[a] + weights[b], centres[a] - centres[b]
        p, q = weights[a] / total, weights[b] / total
        joint = p * spreads[a] + q * spreads[b] + p * q * (np.outer(gap, gap) if full else gap**2)
        log_det = np.linalg.slogdet(joint)[1] if full else np.log(joint).sum()
        widening = 0.5 * (log_det - p * density.log_det(a) - q * density.log_det(b))
        return float(total * (max(widening, 0.0) + p * math.log(p) + q * math.log(q)))

    alive.sort(key=lambda k: -weights[k])
    return min(itertools.combinations(alive, 2), key=bound)


def _merit(parent: Components, children: Components, own: Rows, rows: Rows) -> float:
    """Return what `children` gain on their parent's `own` part of `rows`, less their penalty."""
    size, added, before = len(rows.weights), len(children) - 1, parent.log_likelihood(own)
    by_chance = (_optimism(children) - _optimism(parent) + _LUCK) / size
    # With many fields a second covariance costs more than a buffer can pay, but clusters that are
    # far apart show even with one covariance between them.
    options = (
        (children, min(added * _penalty(parent, size), by_chance)),
        (children.tied(), added * _penalty(parent, size, tied=True)),
    )
    total = float(rows.weights.sum())
    return max((fit.log_likelihood(own) - before) / total - penalty for fit, penalty in options)


def _free_slots(components: Components) -> list[int]:
    return sorted(set(range(len(components))) - set(components.alive().tolist()))


def _make_room(components: Components, rng: np.random.Generator) -> tuple[int | None, float]:
    """Return a free slot, merging two components if need be, and the nats a row that this lost."""
    if free := _free_slots(components):
        return free[0], 0.0
    if len(components) == 1:
        return None, math.inf
    pair = closest_pair(components)
    loss = _merge_loss(components, pair, rng)
    components.merge(*pair)
    return pair[1], loss


def _merge_loss(components: Components, pair: tuple[int, int], rng: np.random.Generator) -> float:
    """Estimate the KL divergence that merging a pair would cause, from draws of each."""
    apart = components.select(list(pair))
    merged = apart.copy()
    merged.merge(0, 1)
    draws = np.vstack([apart.density.sample(rng, k, _MERGE_SAMPLE) for k in range(2)])
    weights = np.repeat(components.density.weights()[list(pair)], _MERGE_SAMPLE) / _MERGE_SAMPLE
    rows = Rows(draws, weights)
    return max(apart.log_likelihood(rows) - merged.log_likelihood(rows), 0.0)


def _penalty(components: Components, size: int, tied: bool = False) -> float:
    parameters = len(components.density.fields) + 1 if tied else components.parameters_each()
    return parameters * math.log(size) / (2 * size)


def _optimism(fitted: Components) -> float:
    """Return the nats by which a fit flatters its own rows: AICc (Hurvich and Tsai, 1989)."""
    rows = fitted.rows()[fitted.alive()]
    spare = rows - (len(fitted.density.fields) if fitted.full else 1) - 2
    return float(fitted.parameters_each() * (rows / np.maximum(spare, 1e-3)).sum())
