"""A sliding window that only ever merges."""

import copy
from typing import Any

from streamgen.core.errors import ConfigError
from streamgen.stats.checks import settings
from streamgen.stats.model import teach


class Window:
    """The model of the latest `size` events, for any model with an exact `merge`.

    river's `utils.Rolling` subtracts old events and is faster. This takes a few merges an event and
    holds up to `size` small models (two stacks; Tangwongsan, Hirzel and Schneider, 2017). In return
    nothing that has left the window, however large or partial, leaves any trace.

    >>> from streamgen import mle, stats
    >>> window = stats.Window(mle.Gaussian(), size=2)
    >>> for x in (5.0, 1e90, 1.0, 3.0):
    ...     window.update(x)
    >>> window.get().mean, window.get().variance
    (2.0, 1.0)
    """

    def __init__(self, model: Any, size: int) -> None:
        if getattr(model, "half_life", None) is not None or not hasattr(model, "revert"):
            raise ConfigError("a window needs a model with an exact merge and no half_life")
        if getattr(model, "n_samples", 0):
            raise ConfigError("a window needs a model that has learned nothing yet")
        self.model = model
        self.size = settings.whole("size", size, 1, 10_000_000)
        self._newer_events: list[Any] = []
        self._newer = copy.deepcopy(model)
        # Each entry is the model of one older event and all the older events after it.
        self._older: list[Any] = []

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Learn an event, given as the model's `update` or `learn_one` takes it."""
        teach(self._newer, *args, **kwargs)
        self._newer_events.append(copy.deepcopy((args, kwargs)))
        if len(self._older) + len(self._newer_events) <= self.size:
            return
        if not self._older:
            for arguments, options in reversed(self._newer_events):
                self._older.append(copy.deepcopy(self._older[-1] if self._older else self.model))
                teach(self._older[-1], *arguments, **options)
            self._newer_events, self._newer = [], copy.deepcopy(self.model)
        self._older.pop()

    def get(self) -> Any:
        """Return a new model of the events in the window."""
        model = copy.deepcopy(self._newer)
        if self._older:
            model.merge(self._older[-1])
        return model
