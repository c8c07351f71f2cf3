"""Names, and patterns of names as a shell has them."""

import fnmatch
import functools
import re
from collections.abc import Callable


@functools.lru_cache(maxsize=2_048)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    """Return a test for text that is one of `patterns`, or matches one with *, ? or [...].

    >>> [bool(matcher(("db-*", "x[1]"))(name)) for name in ("db-7", "x[1]", "web")]
    [True, True, False]
    """
    spellings = (spell(pattern) for pattern in patterns for spell in (re.escape, fnmatch.translate))
    return re.compile("|".join(spellings) or "(?!)").fullmatch
