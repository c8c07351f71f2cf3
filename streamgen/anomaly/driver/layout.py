"""Making, growing and storing the block of bytes that holds one key's engine."""

import math
import threading
import weakref
import zlib
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly.driver.workspace import Workspace
from streamgen.anomaly.engine.predictors.categories import LEVELS, RELATED
from streamgen.anomaly.engine.regression import INPUTS
from streamgen.anomaly.engine.state import FIRST_FIELD, KINDS, PLAN, State
from streamgen.core import structs
from streamgen.core.errors import SnapshotError
from streamgen.robust.kernels import joint
from streamgen.robust.kernels.cycles import Cycle
from streamgen.robust.kernels.jobs import Job
from streamgen.robust.kernels.profiles import Slot

Block: TypeAlias = NDArray[np.int64]

JOINT_FIELDS = 256  # later fields are modelled one by one
_FIRST_LEARNED, _FIRST_NOTE = State._fields.index("key"), State._fields.index("notes")
LEARNED, NOTES = State._fields[_FIRST_LEARNED:_FIRST_NOTE], frozenset(State._fields[_FIRST_NOTE:])
_STORED_KINDS = *KINDS[_FIRST_LEARNED:_FIRST_NOTE], Cycle.dtype, Job.dtype, Slot.dtype
#: A checksum of the stored records' members. A release that changes one must migrate from this.
MEMBERS = zlib.crc32("".join(map(structs.members_of, _STORED_KINDS)).encode())
_BY_PLACE = "subjects", "presences", "bursts"
_BY_NUMBER = "numbers", "seasonalities", "examples", "plains", "regressions", "factors"


class BlockLayout:
    """Where the arrays lie, for a key with room for so many fields."""

    _in_use: ClassVar["weakref.WeakValueDictionary[Any, Any]"] = weakref.WeakValueDictionary()

    def __init__(self, numbers: int, categories: int, timed: bool, has_context: bool) -> None:
        self.numbers, self.subjects = numbers, numbers + categories + 1
        self.width, self.has_context = FIRST_FIELD + numbers + categories, has_context
        width, related = min(numbers, JOINT_FIELDS), min(categories, RELATED)
        shapes = {
            "head": (1,),
            "stores": (numbers * timed,),
            "roles": (self.subjects * has_context,),
            "ranges": (numbers,),
            "key": (1,),
            "numbers": (numbers,),
            "seasonalities": (numbers * timed,),
            "examples": (width * (not timed),),
            "categories": (categories,),
            "subjects": (self.subjects,),
            "joint": (joint.MODEL_VECTORS + 2 * width, width),
            "contexts": (related, LEVELS, width),
            "pairs": (related * (related > 1),) * 2 + (LEVELS, LEVELS),
            "presences": (self.subjects,),
            "plains": (numbers,),
            "bursts": (self.subjects,),
            "inputs": (int(has_context),),
            "regressions": (numbers * has_context,),
            "factors": (numbers * has_context, INPUTS + 1, INPUTS + 1),
            "notes": (1,),
            "number_notes": (numbers,),
            "choices": (categories,),
            "findings": (self.subjects,),
            "neighbours": (int(not timed),),
            "joint_event": (joint.EVENT_VECTORS + width, width),
            "given": (1,),
            "whole_row": (self.width,),
            "judged_row": (self.width,),
            "scratch": (INPUTS + 1,),
        }
        self._plan, self._places = np.zeros(PLAN, np.int32), {}
        ends = [0, self._plan.nbytes]  # of the block, and of the workspace
        for entry, name, kind in zip(self._plan, State._fields, KINDS, strict=True):
            shape, start = shapes[name], ends[name in NOTES]
            entry[: 1 + len(shape)] = start, *shape
            self._places[name] = shape, kind, start
            ends[name in NOTES] += -(-math.prod(shape) * kind.itemsize // 8) * 8
        self.size, self._workspace_size = ends
        self._learned = slice(self._places["key"][2] // 8, None)
        #: The word of a block that says whether its cycles need the driver.
        self.needs_at = self._learned.start
        self._threads = threading.local()

    @classmethod
    def of(cls, *shape: Any) -> Self:
        """Return the one layout of this shape, so that its keys share a workspace."""
        layout: Self = cls._in_use.get(shape) or cls._in_use.setdefault(shape, cls(*shape))
        return layout

    def workspace(self) -> Workspace:
        """Return this thread's."""
        try:
            own: Workspace = self._threads.workspace
        except AttributeError:
            own = self._threads.workspace = Workspace(self._plan, self._workspace_size, self.width)
        return own

    def new_block(self) -> Block:
        """Return the block of a key that has learned nothing."""
        return np.zeros(self.size // 8, np.int64)

    def array(self, memory: Block, name: str) -> NDArray[Any]:
        """Return an array of a block, or one of the `NOTES` of a workspace's memory."""
        shape, kind, offset = self._places[name]
        return np.ndarray(shape, kind, buffer=memory, offset=offset)

    def grow(self, smaller: "BlockLayout", old_block: Block) -> Block:
        """Return a block that holds what one with room for fewer fields has learned."""
        block = self.new_block()
        for name in ("stores", *LEARNED):
            old, new = smaller.array(old_block, name), self.array(block, name)
            if name == "joint":  # its second matrix starts further down
                start, new_start = (joint.MODEL_VECTORS + a.shape[1] for a in (old, new))
                new[new_start : new_start + old.shape[1], : old.shape[1]] = old[start:]
                old = old[:start]
            elif name in _BY_PLACE:  # the categories' start further down, and the event's is last
                start, new_start = smaller.numbers, self.numbers
                new[new_start : new_start + len(old) - start - 1], new[-1] = old[start:-1], old[-1]
                old = old[:start]
            new[tuple(map(slice, old.shape))] = old[: len(new)]
        places = self.array(block, "inputs")["each"]["place"]
        places[places >= smaller.numbers] += self.numbers - smaller.numbers
        return block

    def clear(self, block: Block, place: int) -> None:
        """Forget a field, so that another can take its place. The joint model lets it go itself."""
        arrays = {name: self.array(block, name) for name in ("stores", *LEARNED)}
        own = slice(place, place + 1)
        parts = [arrays[name][own] for name in _BY_PLACE]
        if place < self.numbers:
            parts += [arrays[name][own] for name in ("stores", *_BY_NUMBER)]
            parts.append(arrays["contexts"][:, :, own])
        else:
            own = slice(place - self.numbers, place - self.numbers + 1)
            parts += [arrays[name][own] for name in ("categories", "contexts", "pairs")]
            parts += [arrays["pairs"][:, own], arrays["numbers"]["narrowing"][:, own]]
        for part in parts:
            part[...] = 0

    def dump(self, block: Block) -> dict[str, Any]:
        return {"members": MEMBERS, "block": block[self._learned].tobytes()}

    def restore(self, stored: dict[str, Any]) -> Block:
        """Undo `dump`. Kernels bound every index that they derive, so any values are safe."""
        if stored["members"] != MEMBERS:
            raise SnapshotError("the detector has other parts than this release's: upgrade")
        block = self.new_block()
        if len(stored["block"]) != block[self._learned].nbytes:
            raise ValueError("the arrays do not match the model's fields")
        block[self._learned] = np.frombuffer(stored["block"], np.int64)
        return block
