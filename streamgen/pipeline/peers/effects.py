"""What the time, or a member's age, does to its numbers."""

import math
from typing import Self

import numpy as np

from streamgen.core.kernels import Floats


class Effects(dict[str, tuple[float, float]]):
    """For some fields, the log of a factor and an offset: value = (adjusted + offset) * factor."""

    _arrays: tuple[tuple[str, ...], Floats, Floats] | None = None

    def adjust(self, names: tuple[str, ...], numbers: Floats) -> Floats:
        """Return numbers with the effects taken out."""
        if not self:
            return numbers
        if self._arrays is None or self._arrays[0] != names:
            logs, offsets = (
                np.array([self.get(name, (0.0, 0.0)) for name in names]).reshape(-1, 2).T
            )
            self._arrays = names, np.exp(-logs), offsets
        return numbers * self._arrays[1] - self._arrays[2]

    def restore(self, name: str, adjusted: float) -> float:
        """Undo `adjust` for one value."""
        log_factor, offset = self.get(name, (0.0, 0.0))
        return (adjusted + offset) * math.exp(log_factor)

    def then(self, inner: Self) -> "Effects":
        """Return the effects of taking out these, and then `inner`."""
        both = Effects(self)
        for name, (log_factor, offset) in inner.items():
            own_log, own_offset = self.get(name, (0.0, 0.0))
            both[name] = own_log + log_factor, own_offset * math.exp(-log_factor) + offset
        return both
