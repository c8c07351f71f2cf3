"""One draw or many. A model writes only the draw of many."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamgen.core.kernels import Ints
from streamgen.stats.checks import settings


def drawn(n: int | None, draw: Callable[[int], Any]) -> Any:
    """Return `draw(n)`, or with no `n` one value by itself."""
    if n is not None:
        return draw(settings.whole("n", n, 0, 10**9))
    (value,) = draw(1)
    return value.item() if isinstance(value, np.generic) else value


def from_each(components: Ints, draw: Callable[[int, int], list[Any]]) -> list[Any]:
    """Return an event of each of `components`, with one call of `draw(component, n)` for a kind."""
    kinds = np.bincount(components).tolist()
    events = {component: iter(draw(component, n)) for component, n in enumerate(kinds) if n}
    return [next(events[component]) for component in components.tolist()]
