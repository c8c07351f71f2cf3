"""Any of the library's models, as a river anomaly detector."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from river import base

from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.storage.snapshot import Storable
from streamgen.stats.checks.inputs import checked_mapping
from streamgen.stats.model import teach

#: Stands in for the log of an impossible event: that of the smallest float.
IMPOSSIBLE = math.log(5e-324)
_FIRST_CLASS = "(unlabelled)"


class LikelihoodScorer(base.AnomalyDetector, Storable):
    """Scores an event by -log_pdf under `model`. A model of single values takes one-field events.

    The score is always finite, and is 0 until the model has learned `warm_up` events. By default
    that is three more than the event has fields, as a fit to fewer is wildly overconfident. Scores
    are not calibrated: river's `QuantileFilter` can set a threshold, or use `Detector`.

    >>> from streamgen import anomaly, mle
    >>> scorer = anomaly.LikelihoodScorer(mle.Gaussian())
    >>> for value in (9.0, 11.0, 9.0, 11.0):
    ...     scorer.learn_one({"kPa": value})
    >>> round(scorer.score_one({"kPa": 10.0}), 2), round(scorer.score_one({"kPa": 20.0}), 2)
    (0.92, 50.92)
    """

    def __init__(self, model: Any, warm_up: int | None = None) -> None:
        if isinstance(model, type) or not hasattr(model, "log_pdf"):
            raise ConfigError(f"expected a model with log_pdf, such as mle.Gaussian(): {model!r}")
        if not (warm_up is None or (isinstance(warm_up, int) and warm_up >= 0)):
            raise ConfigError(f"warm_up must be a number of events, not {warm_up!r:.60}")
        self.model = model
        self.warm_up = warm_up
        self._learned = 0

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from streamgen import mle

        yield {"model": mle.MultivariateGaussian()}

    def learn_one(self, x: Mapping[Any, Any], y: Any = None, w: float = 1.0) -> None:
        """Let the model learn `x`, with its class or target `y` if it takes one.

        An unlabelled row cannot teach a classifier with no classes, so it founds "(unlabelled)".
        """
        if y is None and getattr(self.model, "classes", None) == {}:
            y = _FIRST_CLASS
        teach(self.model, *self._arguments(x, y), w=w)
        self._learned += bool(w)

    def score_one(self, x: Mapping[Any, Any], y: Any = None) -> float:
        """Return -log_pdf(x), or with a label -log_pdf(x, y). The model does not change."""
        log_pdf: float = self.model.log_pdf(*self._arguments(x, y))
        needed = min(len(x), 100) + 3 if self.warm_up is None else self.warm_up
        if self._learned < needed and self.model.n_samples < needed:
            return 0.0
        return -IMPOSSIBLE if log_pdf == -math.inf else 0.0 - log_pdf

    def _arguments(self, x: Mapping[Any, Any], y: Any) -> tuple[Any, ...]:
        x = checked_mapping(x)
        if y is None:
            return (self.model.from_event(x) if hasattr(self.model, "from_event") else x,)
        if not isinstance(self.model, base.Classifier | base.Regressor):
            raise BadInput(f"{type(self.model).__name__} takes no label; pass a weight as w=")
        return x, y

    def _state(self) -> dict[str, Any]:
        return {"learned": self._learned}

    def _restore(self, state: dict[str, Any]) -> None:
        self._learned = int(state["learned"])
