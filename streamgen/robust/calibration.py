"""The public form of the life table in `tail`."""

import math
from typing import Any

import numpy as np

from streamgen.core import structs
from streamgen.core.errors import BadInput
from streamgen.core.kernels import kernel
from streamgen.core.storage.snapshot import Storable
from streamgen.core.structs import Array
from streamgen.robust.kernels import tail
from streamgen.robust.stored import check_finite
from streamgen.stats.checks.inputs import read_number


class Tail(Storable):
    """Corrects a model's p-values by how often it has given ones as small.

    Where there are few such values the model is believed, so a few incidents change little.

    >>> import numpy as np
    >>> from streamgen import robust
    >>> tail = robust.Tail()
    >>> for p_value in np.random.default_rng(0).random(20_000) ** 2:  # an overconfident model
    ...     tail.update(p_value)
    >>> round(tail.calibrate(0.04), 2)  # the truth is 0.2
    0.18
    """

    def __init__(self) -> None:
        self._record: Any = np.zeros(1, tail.Tail.dtype)

    def update(self, p_value: float | None) -> None:
        """Learn one of the model's p-values. A missing one is skipped."""
        if not math.isnan(surprise := _read_surprise(p_value)):
            _learn(self._record, surprise)

    def calibrate(self, p_value: float) -> float:
        """Return the chance that the model gives a p-value as small as this one."""
        if math.isnan(surprise := _read_surprise(p_value)):
            raise BadInput(f"p_value must be from 0 to 1, not {p_value!r:.60}")
        return math.exp(-max(_calibrated(self._record, surprise), 0.0))

    def _state(self) -> dict[str, Any]:
        return {"tail": structs.store(self._record, version=1)}

    def _restore(self, state: dict[str, Any]) -> None:
        structs.load(state["tail"], self._record, version=1)
        check_finite(self._record)
        for name in ("total", "fitted", "counts"):
            check_finite(self._record[name], low=0.0)


def _read_surprise(p_value: object) -> float:
    """Return -ln p, or NaN if it is missing. A 0 has underflowed, and is the smallest float."""
    p = read_number(p_value, "p_value")
    if p < 0.0 or p > 1.0:
        raise BadInput(f"p_value must be from 0 to 1, not {p_value!r:.60}")
    return abs(math.log(p or math.ulp(0.0)))


@kernel
def _learn(record: Array[tail.Tail], surprise: float) -> None:
    tail.learn_tail(record[0], surprise, 1.0)


@kernel
def _calibrated(record: Array[tail.Tail], surprise: float) -> float:
    return tail.calibrated(record[0], surprise)
