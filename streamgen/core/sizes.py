"""Sizes of a change, as settings spell them."""

import math
from contextlib import suppress
from numbers import Real
from typing import NamedTuple

from streamgen.core.errors import ConfigError


class Size(NamedTuple):
    """An amount in a field's own units, or a share of its expected value."""

    amount: float = 0.0
    is_share: bool = False


def read_size(size: object) -> Size:
    """Read a number, or a percentage such as "50%".

    >>> read_size("50%")
    Size(amount=0.5, is_share=True)
    """
    amount, is_share = math.nan, isinstance(size, str) and size.rstrip().endswith("%")
    if isinstance(size, Real | str) and not isinstance(size, bool):
        with suppress(ValueError, OverflowError):
            amount = float(str(size).rstrip()[:-1]) / 100.0 if is_share else float(size)
    if not amount >= 0.0:
        raise ConfigError(f"must be a number from 0 up or a percentage, not {size!r:.60}")
    return Size(amount, is_share)
