"""The memory in which one thread judges an event, which all keys of one shape share."""

import array
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly.engine.step import VERDICT
from streamgen.core.kernels import Floats

Values = dict[Hashable, float | str]
NO_VALUES: Values = {}


class Workspace:
    """All that it holds is about its `owner`'s event, until another engine takes it."""

    def __init__(self, plan: NDArray[np.int32], size: int, width: int) -> None:
        self.memory = np.zeros(size // 8, np.int64)
        self.memory.view(np.int32)[: plan.size] = plan.ravel()
        self.address = int(self.memory.ctypes.data)
        self.owner: Any = None
        #: The address of the owner's block, as kernels take it.
        self.blocks = np.zeros(1, np.int64)
        self.row_bytes = bytearray(8 * width)
        self.row: Floats = np.ndarray((1, width), buffer=self.row_bytes)
        self.verdict = array.array("d", [0.0] * VERDICT)  # far quicker to read than its view
        self.out: Floats = np.ndarray((1, VERDICT), buffer=self.verdict)
        #: The event's row, and whether the notes describe it.
        self.loaded, self.is_judged = b"", False
        #: The event's values, unless it is a flat dict of known numbers; and if each has a place.
        self.values, self.is_complete = NO_VALUES, True
