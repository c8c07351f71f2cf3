"""Checks of what a snapshot holds."""

import math
from typing import Any

import numpy as np

from streamgen.core.storage.snapshot import checked_array
from streamgen.stats.fields import Fields


def restore_fields(names: Any) -> Fields:
    """Return a snapshot's fields."""
    fields = Fields(names)
    if fields.names != names:
        raise ValueError("the fields are repeated or out of order")
    return fields


def checked_numbers(value: object, shape: tuple[int, ...], low: float = -math.inf) -> Any:
    """Return a snapshot's array, if it has this shape and only finite numbers from `low` up."""
    array = checked_array(value, shape)
    if not (np.isfinite(array) & (array >= low)).all():
        raise ValueError("an array holds impossible numbers")
    return array
