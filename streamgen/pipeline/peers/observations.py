"""Events as peers read them: an array of numbers, and the categories' values."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from streamgen.anomaly.driver.columns import Cells, is_context
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_MAGNITUDE
from streamgen.pipeline.events.batches import Batch, Block, Event

_LONGEST_TEXT = 80


class Observation(NamedTuple):
    """One event, without its missing values. Fields are in the order of their names."""

    key: str | None
    group: str
    time: float | None
    #: The fields that `numbers` are of.
    names: tuple[str, ...]
    numbers: Floats
    categories: dict[str, str]


def observe(event: Event) -> Observation:
    """Return one event's observation."""
    block = Block([0], {name: [value] for name, value in event.fields.items()})
    return Observation(event.key, event.peers or "", event.time, *map(next, _read(block)))


def without_context(event: Observation, context: tuple[str, ...]) -> Observation:
    """Return it without the fields that only explain the others."""
    names, is_kept = _judged(event.names, context)
    categories = {n: own for n, own in event.categories.items() if not is_context(n, context)}
    return event._replace(names=names, numbers=event.numbers[is_kept], categories=categories)


@lru_cache(maxsize=256)
def _judged(names: tuple[str, ...], context: tuple[str, ...]) -> tuple[tuple[str, ...], Any]:
    is_kept = np.array([not is_context(name, context) for name in names], bool)
    return tuple(compress(names, is_kept)), is_kept


def observer(batch: Batch) -> Callable[[int], Observation]:
    """Read a batch by the column. Return a function that gives a row's observation."""
    read: dict[int, Observation] = {}
    groups, filled = batch.extras.get("peers") or [""] * len(batch), batch.filled
    for block in (block for block in batch.blocks if block.rows):
        roles = (map(own.__getitem__, block.rows) for own in (batch.keys, groups, batch.times))
        rows = zip(*roles, *_read(block), strict=False)
        read.update(zip(block.rows, map(partial(tuple.__new__, Observation), rows), strict=True))
    # The fields of a cumulative metric are filled in later, as its model judges it.
    return lambda row: observe(filled[row]) if row in filled else read[row]


def _read(block: Block) -> tuple[Iterator[Any], ...]:
    """Return each row's names, numbers and categories."""
    cells = {name: Cells.of(block.columns[name], _LONGEST_TEXT) for name in sorted(block.columns)}
    texts = {name: own.texts for name, own in cells.items() if own.texts}
    categories = (
        {name: text for name, text in zip(texts, row, strict=True) if text is not None}
        for row in zip(*texts.values(), strict=True)
    )
    table = np.array([own.numbers for own in cells.values()]).reshape(-1, len(block.rows)).T
    is_number, table = np.isfinite(table), table.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    if (is_number == is_number[0]).all():
        names: Any = repeat(tuple(compress(cells, is_number[0])))
        numbers: Any = iter(table[:, is_number[0]].copy())
    else:
        names = (tuple(compress(cells, own)) for own in is_number.tolist())
        numbers = map(np.ndarray.__getitem__, table, is_number)
    return names, numbers, categories if texts else repeat({})
