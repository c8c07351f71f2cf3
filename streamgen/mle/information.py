"""Entropy, cross-entropy and divergence, in nats."""

import abc
import math
from typing import Any, Self

from river import base

from streamgen.core.errors import BadInput
from streamgen.core.storage.snapshot import Storable
from streamgen.stats import Moments
from streamgen.stats.checks import settings
from streamgen.stats.model import NOTHING_LEARNED, Model


class Comparable(Model):
    """A fitted distribution that can be set against another of its family."""

    def entropy(self) -> float:
        """Return E[-log p(x)], for x drawn from this model."""
        return self.cross_entropy(self)

    def cross_entropy(self, other: Self) -> float:
        """Return E[-log q(x)], for x drawn from this model and q the `other`."""
        if type(other) is not type(self):
            raise BadInput(f"cannot compare a {type(self).__name__} with a {type(other).__name__}")
        if not (self.n_samples and other.n_samples):
            raise BadInput(NOTHING_LEARNED)
        return self._cross_entropy(other)

    def kl_divergence(self, other: Self) -> float:
        """Return KL(this model ‖ `other`): the cross-entropy less the entropy."""
        return max(self.cross_entropy(other) - self.entropy(), 0.0)

    @abc.abstractmethod
    def _cross_entropy(self, other: Self) -> float: ...


class RunningNLL(base.Base, Storable):
    """A distribution's average negative log-likelihood, scoring each value before learning it.

    That estimates the cross-entropy from the stream to the model. Values are only learned until
    `warm_up` have been, as a fit to so few says little. Values that the model held impossible would
    make the average infinite for good, so they are counted apart, in `n_impossible`.

    >>> from streamgen import mle
    >>> nll = mle.RunningNLL(mle.Bernoulli())
    >>> for i in range(10_000):
    ...     nll.update(i % 2 == 0)
    >>> round(nll.get(), 2), round(nll.model.entropy(), 2)
    (0.69, 0.69)
    """

    def __init__(self, model: Any, warm_up: int = 20, half_life: float | None = None) -> None:
        self.model = model
        self.warm_up = settings.whole("warm_up", warm_up, 0, 10**9)
        self.half_life = half_life
        self.n_impossible = 0
        self._seen = 0
        self._losses = Moments(half_life=half_life)

    def update(self, x: Any, w: float = 1.0) -> None:
        """Score `x`, then let the model learn it."""
        loss = -self.model.log_pdf(x)
        self.model.update(x, w)
        self._seen += 1
        if self._seen <= self.warm_up:
            return
        if loss == math.inf:
            self.n_impossible += 1
        elif loss or self.model.impute(x) == x:  # a missing value has no loss to average
            self._losses.update({0: min(loss, 1e100)}, w)

    def get(self) -> float:
        """Return the average, which is 0 until something has been scored."""
        return self._losses.of_field(0)[1]

    def _state(self) -> dict[str, Any]:
        return {"seen": self._seen, "impossible": self.n_impossible, "sum": self._losses._state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._seen, self.n_impossible = int(state["seen"]), int(state["impossible"])
        self._losses._restore(state["sum"])
