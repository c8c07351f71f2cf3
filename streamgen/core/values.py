"""How the values of an event are read: as numbers, as categories, or as missing."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_FIELDS, MAX_NAME_LENGTH, MAX_NESTING


class Category(str):
    """Text that is a category even if it spells a number, such as a status code."""

    __slots__ = ()


SCALARS = frozenset({float, int, str, bool, type(None), Category})
NESTED = (Mapping, list, tuple, np.ndarray)
#: The categories that `read_value` makes of booleans.
FLAGS: Mapping[Any, bool] = {"true": True, "false": False}
_TEXT = frozenset({str, type(None)})


def read_value(value: object) -> float | str | None:
    """Return a finite number, a category, or None for a missing value.

    A duration is its seconds.

    >>> [read_value(v) for v in (3, " 2.5", "idle", True, float("inf"), "", Category("404"))]
    [3.0, 2.5, 'idle', 'true', None, None, '404']
    """
    if type(value) is float:  # first, as the commonest
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, Category):
        return value
    if isinstance(value, str):
        return _read_text(value)
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, np.timedelta64):  # before Real, which numpy counts it as
        return read_value(value.astype("timedelta64[us]").item())
    if isinstance(value, bytes):
        return bytes_as_text(value) or None
    if isinstance(value, (int, Real, Decimal)):
        try:
            number = float(value)
        except (OverflowError, ValueError):  # too large, or a signalling NaN
            return None
        return number if math.isfinite(number) else None
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    return str(value)


def read_column(column: Sequence[object]) -> list[float | str | None]:
    """`read_value`, for many values. Text that recurs is read once."""
    if not _TEXT.issuperset(map(type, column)):
        return list(map(read_value, column))
    return list(map({text: read_value(text) for text in set(column)}.__getitem__, column))


def bytes_as_text(value: bytes) -> str:
    """Return the text that bytes hold, or else their hexadecimal digits.

    >>> bytes_as_text(b"pump-7"), bytes_as_text(bytes([0, 255]))
    ('pump-7', '0x00ff')
    """
    with suppress(UnicodeError):
        if (text := value.decode()).isprintable():
            return text
    return f"0x{value.hex()}"


def _read_text(text: str) -> float | str | None:
    try:
        number = float(text)
    except ValueError:
        return text.strip() or None
    if "_" in text:  # Python reads 2024_01 as a number; people do not
        return text.strip()
    return number if math.isfinite(number) else None


def find_value(record: Any, name: Any) -> object:
    """Return the value of a field, which may be nested, or None."""
    try:
        return record[name] if name in record else flatten(record).get(name)
    except TypeError:
        raise BadInput(f"an event is a dict of fields, not a {type(record).__name__}") from None


def flatten(record: Mapping[Any, Any]) -> dict[Any, Any]:
    """Give nested objects and arrays dotted names.

    >>> flatten({"m": {"cpu": 0.5}, "axis": [1, 2]})
    {'m.cpu': 0.5, 'axis.0': 1, 'axis.1': 2}
    """
    flat: dict[Any, Any] = {}
    _flatten_into(flat, record, "", 1)
    return flat


def _flatten_into(flat: dict[Any, Any], node: Any, prefix: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise BadInput(f"the event is nested more than {MAX_NESTING} levels deep")
    for own_name, value in node.items() if isinstance(node, Mapping) else enumerate(node):
        name = f"{prefix}{own_name}" if prefix else own_name
        if isinstance(name, str) and len(name) > MAX_NAME_LENGTH:
            raise BadInput(f"a field's name is longer than {MAX_NAME_LENGTH:,} characters")
        if type(value) not in SCALARS and isinstance(value, NESTED):
            _flatten_into(flat, value, f"{name}.", depth + 1)
        elif name in flat:
            raise BadInput(f"the event has two fields named {name!r}")
        elif len(flat) == MAX_FIELDS:
            raise BadInput(f"the event has more than {MAX_FIELDS:,} fields")
        else:
            flat[name] = value


def figure_of(reason: Mapping[str, Any]) -> Any:
    """Return what a reason's `expected` and range are of: the value, or its recent average."""
    return reason.get("average", reason.get("value"))
