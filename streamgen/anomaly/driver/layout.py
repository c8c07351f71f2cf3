"""Making, growing and storing the block of bytes that holds one key's engine."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly.engine.predictors.categories import LEVELS, RELATED
from streamgen.anomaly.engine.state import KINDS, PLAN, State
from streamgen.core import structs
from streamgen.robust.kernels import joint

JOINT_FIELDS = 256  # later fields are modelled one by one
LEARNED = State._fields[: State._fields.index("notes")]
#: The version of each stored array. Raise one when a member's meaning changes, and migrate.
VERSIONS = dict.fromkeys(LEARNED, 1)
_BY_PLACE = "subjects", "presences", "bursts"
_SINCE_V3 = "presences", "plains", "bursts"


class BlockLayout:
    """Where the arrays lie in the block of a key with room for so many fields."""

    def __init__(self, numbers: int, categories: int, timed: bool) -> None:
        self.numbers, self.subjects = numbers, numbers + categories + 1
        width, related = min(numbers, JOINT_FIELDS), min(categories, RELATED)
        shapes = {
            "key": (1,),
            "numbers": (numbers,),
            "cycles": (numbers * timed,),
            "examples": (width * (not timed),),
            "categories": (categories,),
            "subjects": (self.subjects,),
            "joint": (joint.MODEL_VECTORS + 2 * width, width),
            "contexts": (related, LEVELS, width),
            "pairs": (related * (related > 1),) * 2 + (LEVELS, LEVELS),
            "presences": (self.subjects,),
            "plains": (numbers,),
            "bursts": (self.subjects,),
            "notes": (1,),
            "number_notes": (numbers,),
            "choices": (categories,),
            "findings": (self.subjects,),
            "neighbours": (int(not timed),),
            "joint_event": (joint.EVENT_VECTORS + width, width),
            "ranges": (numbers,),
        }
        self._plan = np.zeros(PLAN, np.int32)
        self.size = self._plan.nbytes
        self._places = {}
        for entry, name, kind in zip(self._plan, State._fields, KINDS, strict=True):
            shape = shapes[name]
            entry[: 1 + len(shape)] = self.size, *shape
            self._places[name] = shape, kind, self.size
            self.size += math.prod(shape) * kind.itemsize

    def new_block(self) -> NDArray[np.int32]:
        """Return the block of a key that has learned nothing."""
        block = np.zeros(self.size // 4, np.int32)
        block[: self._plan.size] = self._plan.ravel()
        return block

    def array(self, block: NDArray[np.int32], name: str) -> NDArray[Any]:
        shape, kind, offset = self._places[name]
        return np.ndarray(shape, kind, buffer=block, offset=offset)

    def grow(self, smaller: "BlockLayout", old_block: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return a block that holds what one with room for fewer fields has learned."""
        block = self.new_block()
        for name in LEARNED:
            old, new = smaller.array(old_block, name), self.array(block, name)
            if name == "joint":  # its second matrix starts further down
                start, new_start = (joint.MODEL_VECTORS + a.shape[1] for a in (old, new))
                new[new_start : new_start + old.shape[1], : old.shape[1]] = old[start:]
                old = old[:start]
            elif name in _BY_PLACE:  # the categories' start further down, and the event's is last
                start, new_start = smaller.numbers, self.numbers
                new[new_start : new_start + len(old) - start - 1], new[-1] = old[start:-1], old[-1]
                old = old[:start]
            new[tuple(map(slice, old.shape))] = old
        return block

    def clear(self, block: NDArray[np.int32], place: int) -> None:
        """Forget a field, so that another can take its place. The joint model lets it go itself."""
        arrays = {name: self.array(block, name) for name in LEARNED}
        own = slice(place, place + 1)
        parts = [arrays[name][own] for name in _BY_PLACE]
        if place < self.numbers:
            parts += [arrays[name][own] for name in ("numbers", "cycles", "examples", "plains")]
            parts.append(arrays["contexts"][:, :, own])
        else:
            own = slice(place - self.numbers, place - self.numbers + 1)
            parts += [arrays[name][own] for name in ("categories", "contexts", "pairs")]
            parts += [arrays["pairs"][:, own], arrays["numbers"]["narrowing"][:, own]]
        for part in parts:
            part[...] = 0

    def dump(self, block: NDArray[np.int32]) -> dict[str, Any]:
        arrays = {name: self.array(block, name) for name in LEARNED}
        return {name: structs.store(a, VERSIONS[name]) for name, a in arrays.items() if a.size}

    def restore(self, stored: dict[str, Any]) -> NDArray[np.int32]:
        """Undo `dump`. Kernels bound every index that they derive, so any values are safe."""
        block = self.new_block()
        for name in LEARNED:
            is_later = name in _SINCE_V3 and name not in stored
            if (array := self.array(block, name)).size and not is_later:
                structs.load(stored[name], array, VERSIONS[name])
        return block
