"""Checks of the records that a snapshot holds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_finite(array: NDArray[Any], low: float = -np.inf) -> None:
    """Refuse records or numbers unless every member is finite, and at least `low`."""
    for name in array.dtype.names or ():
        check_finite(array[name], low)
    if not (array.dtype.names or (np.isfinite(array) & (array >= low)).all()):
        raise ValueError("a record holds impossible numbers")
