"""Steps as the bytes that the store keeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import zstandard

from streamgen.core.storage.packing import pack, unpack
from streamgen.core.values import SCALARS, Category, read_value
from streamgen.pipeline.events.batches import Batch, Block, Column
from streamgen.pipeline.incidents.commands import Command
from streamgen.pipeline.keys.silence import Tick
from streamgen.watch.steps import Events, Idle, Step

_PLAIN = SCALARS - {Category} | {dict}


def dump_steps(steps: Sequence[Step]) -> bytes:
    return zstandard.compress(pack(list(map(_dumped, steps))), 1)


def load_steps(data: bytes) -> list[Step]:
    return [_loaded(*parts) for parts in unpack(zstandard.decompress(data))]


def _dumped(step: Step) -> list[Any]:
    if isinstance(step, Command):
        return ["command", step.model_dump()]
    if not isinstance(step, Events):
        return ["idle" if isinstance(step, Idle) else "tick", *step]
    batch = step.batch
    blocks = [
        [np.array(rows, np.int64), {name: _dumped_column(own) for name, own in columns.items()}]
        for rows, columns in batch.blocks
    ]
    extras = {name: own for name, own in batch.extras.items() if name != "included"}
    roles = {"keys": batch.keys, "times": batch.times, "offsets": batch.offsets} | extras
    own = {name: _dumped_column(column) for name, column in roles.items()}
    return ["events", own, blocks, list(batch.marks), list(step.sources), step.arrived]


def _loaded(kind: str, *parts: Any) -> Step:
    if kind == "command":
        return Command.model_validate(parts[0])
    if kind != "events":
        return Idle(*parts) if kind == "idle" else Tick(*parts)
    own, stored, marked, sources, arrived = parts
    roles = {name: _loaded_column(column) for name, column in own.items()}
    blocks = [
        Block(rows.tolist(), {name: _loaded_column(column) for name, column in columns.items()})
        for rows, columns in stored
    ]
    keys, times, offsets = (roles.pop(name) for name in ("keys", "times", "offsets"))
    return Events(
        Batch(keys, times, offsets, blocks, dict.fromkeys(marked), roles), sources, arrived
    )


def _dumped_column(column: Column) -> Any:
    """Text that must stay a category is wrapped in a list, which no flat value is."""
    kinds = set(map(type, column))
    if kinds == {float}:
        return np.array(column)
    if kinds <= _PLAIN:
        return list(column)
    values = (
        own if type(own) in _PLAIN or type(own) is Category else read_value(own) for own in column
    )
    return [[own] if type(own) is Category else own for own in values]


def _loaded_column(stored: Any) -> list[Any]:
    if isinstance(stored, np.ndarray):
        return list(stored.tolist())
    return [Category(own[0]) if type(own) is list else own for own in stored]
