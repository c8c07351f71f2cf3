"""Keys and categories as text, so that every format spells one value alike."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_KEY_LENGTH
from streamgen.core.values import read_value

_EXACT_FLOATS = 2.0**53


def join_key(parts: Iterable[str | None]) -> str | None:
    """Return one text for a key of several fields, which no other values share.

    >>> print(join_key(["web-1", "cpu"]), join_key(["a/b", None]))
    web-1/cpu a%2Fb/
    """
    escaped = [(part or "").replace("%", "%25").replace("/", "%2F") for part in parts]
    return "/".join(escaped) if any(escaped) else None


def split_key(key: str) -> list[str | None]:
    """Undo `join_key`."""
    return [part.replace("%2F", "/").replace("%25", "%") or None for part in key.split("/")]


def key_of(fields: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    """Return the key that the fields called `names` make."""
    parts = [as_key(fields.get(name)) for name in names]
    return parts[0] if len(parts) == 1 else join_key(parts)


def as_key(value: object) -> str | None:
    """`as_text`, unless the value has lost the digits that tell one entity from the next."""
    if type(value) is float and _EXACT_FLOATS <= abs(value) < math.inf:
        raise BadInput(
            f"the key {value!r} has been rounded to a float: write it as text or as an integer"
        )
    return as_text(value)


def as_text(value: object) -> str | None:
    """Spell a key or category so that a CSV cell and a JSON value agree; `007` stays `007`."""
    if isinstance(value, str):
        return (value if value.isascii() else normalize("NFC", value)) or None
    if type(value) is int:
        return str(value)
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < MAX_KEY_LENGTH:
        digits = f"{value:f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    if isinstance(value, np.integer) and not isinstance(value, np.timedelta64):
        return str(value)
    plain = read_value(value)
    return repr(plain).removesuffix(".0") if isinstance(plain, float) else plain
