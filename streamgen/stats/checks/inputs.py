"""Reading and checking what the library's models are given, before anything is learned."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_MAGNITUDE, MAX_WEIGHT
from streamgen.core.values import flatten, read_value

_LEAST_WEIGHT = 1 / MAX_WEIGHT


def read_number(value: Any, name: Hashable = "x") -> float:
    """Return a float, or NaN for a missing value. Booleans are 0 and 1."""
    if type(value) is float and abs(value) <= MAX_MAGNITUDE:
        return value
    number = float(value) if isinstance(value, bool | np.bool_) else read_value(value)
    if number is None:
        return math.nan
    if isinstance(number, str):
        raise BadInput(f"{name!s:.60} must be a number, not {value!r:.60}")
    if abs(number) > MAX_MAGNITUDE:
        raise BadInput(f"{name!s:.60} is {number:g}; numbers are limited to ±{MAX_MAGNITUDE:g}")
    return number


def read_count(value: Any, name: Hashable = "x") -> float:
    """Return a whole number that is not negative, or NaN for a missing value."""
    count = read_number(value, name)
    if count < 0 or count % 1 > 0:
        raise BadInput(f"{name!s:.60} must be a count (0, 1, 2...), not {value!r:.60}")
    return count


def read_category(value: Any, name: Hashable = "x") -> Any:
    """Return a category or class label as it is, or None if it is missing."""
    if type(value) is int or type(value) is bool:
        return value
    try:
        hash(value)
    except TypeError:
        raise BadInput(f"{name!s:.60} must be one category, not {value!r:.60}") from None
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return value or None
    return None if read_value(value) is None else value


def read_event(x: Any) -> dict[Any, Any]:
    """Return an event's fields, with dotted names for nested ones."""
    return flatten(checked_mapping(x))


def checked_mapping(x: Any) -> Mapping[Any, Any]:
    """Return `x` if it has the form of an event."""
    if not isinstance(x, Mapping):
        raise BadInput(f"an event must be a dict of fields, not {type(x).__name__}")
    return x


def read_weight(w: Any) -> float:
    """Return a sample weight."""
    try:
        if _LEAST_WEIGHT <= w <= MAX_WEIGHT or w == 0:
            return float(w)
    except (TypeError, ValueError):
        pass
    raise BadInput(f"a weight must be 0, or {_LEAST_WEIGHT:g} to {MAX_WEIGHT:g}, not {w!r:.60}")


def read_weights(w: Any, size: int) -> Floats:
    """Return `size` weights, from None, one number or a column."""
    if not hasattr(w, "__len__"):
        return np.full(size, read_weight(1.0 if w is None else w))
    weights = np.array(read_numbers(frames.read_column(w), "w"))
    if len(weights) != size:
        raise BadInput(f"there are {size:,} rows but {len(weights):,} weights")
    used = weights[weights != 0]
    for extreme in (used.min(initial=1), used.max(initial=1)):
        read_weight(float(extreme))
    return weights


def read_numbers(column: Any, name: Hashable) -> Floats:
    """Apply `read_number` to a column from `frames`."""
    if column.dtype == object:
        return np.array([read_number(value, name) for value in column], float)
    extremes = np.fmin.reduce(column, initial=0), np.fmax.reduce(column, initial=0)
    if max(-extremes[0], extremes[1]) > MAX_MAGNITUDE:
        column = np.where(np.isinf(column), np.nan, column)
        read_number(float(np.fmax.reduce(abs(column), initial=0)), name)
    return np.asarray(column)


def read_table(X: Any) -> dict[Hashable, Floats]:
    """Return a frame's columns as numbers."""
    return {name: read_numbers(column, name) for name, column in frames.read_columns(X).items()}


def check_columns(columns: Collection[Hashable], known: Collection[Hashable]) -> None:
    """Refuse to answer for a batch that has no `known` field: every row would get one answer."""
    if columns and known and set(columns).isdisjoint(known):
        raise BadInput(
            f"the columns {list(columns)[:3]} include none of the model's fields, such as "
            f"{list(known)[:3]}; a numpy array's columns are named 0, 1, 2..."
        )
