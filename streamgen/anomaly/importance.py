"""The probability that an operator would call an event an incident."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from streamgen.anomaly.engine import features as f
from streamgen.anomaly.engine.departures import LATELY
from streamgen.anomaly.engine.predictors.fields import RECORD_MEMORY
from streamgen.core.durations import DAY
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.storage.snapshot import Storable, checked_array
from streamgen.core.values import read_value

#: `python -m benchmarks.importance` writes it.
PRIOR_FILE = Path(__file__).with_name("importance.json")
_PRIOR = json.loads(PRIOR_FILE.read_text())
SHIPPED_WEIGHTS = np.array([_PRIOR["weights"][name] for name in f.FEATURES])
_NODES, _MASSES = hermegauss(96)


class Importance(Storable):
    """A Bayesian logistic regression on the features of `Detector.features_one`.

    Its Gaussian prior was fitted to labelled incidents. Each verdict updates it by Bayes' rule, and
    the posterior is kept as the Gaussian with the same mean and covariance. Give it to a
    `Detector`, or to several, which then follow what it learns.

    >>> model = Importance()
    >>> blip = {"surprise": 1.0, "jump": 1.5, "range": 3.0, "calm": 0.5}
    >>> before = model.predict_proba_one(blip)[True]
    >>> for _ in range(3):
    ...     model.learn_one(blip, False)
    >>> model.predict_proba_one(blip)[True] < before
    True
    """

    def __init__(self) -> None:
        #: Both go by the order of `weights`. They are changed in place.
        self.mean: Floats = SHIPPED_WEIGHTS.copy()
        self.covariance: Floats = np.array(_PRIOR["covariance"])

    @property
    def weights(self) -> dict[str, float]:
        """What one unit of each feature adds to the log odds."""
        return dict(zip(f.FEATURES, self.mean.tolist(), strict=True))

    def predict_proba_one(self, x: Mapping[str, float]) -> dict[bool, float]:
        """Return the chance of an incident under the mean weights. An absent feature is 0."""
        chance = f.logistic(float(self.mean @ _vector(x)))
        return {False: 1.0 - chance, True: chance}

    def learn_one(self, x: Mapping[str, float], y: bool) -> None:
        """Learn that an event with the features `x` was an incident, or was not."""
        if not isinstance(y, int | np.integer | np.bool_) or y not in (0, 1):
            raise BadInput(f"a verdict is True for an incident or False, not {y!r:.60}")
        observe(self.mean, self.covariance, _vector(x), bool(y))

    def _state(self) -> dict[str, Any]:
        return {"features": f.FEATURES, "mean": self.mean, "covariance": self.covariance}

    def _restore(self, state: dict[str, Any]) -> None:
        if tuple(state["features"]) != f.FEATURES:
            raise ValueError("its features are not those of this release")
        self.mean[:] = checked_array(state["mean"], (f.SIZE,))
        self.covariance[:] = checked_array(state["covariance"], (f.SIZE, f.SIZE))


def observe(
    mean: Floats, covariance: Floats, x: Floats, y: bool, odds: float = 0.0, slip: float = 0.0
) -> None:
    """Update a Gaussian over weights in place, by a verdict whose log odds are `odds` + weights·x.

    A share `slip` of verdicts say the opposite of the truth.
    """
    # The likelihood depends on the weights only through the log odds, so one integral will do.
    direction = covariance @ x
    scale = math.sqrt(x @ direction)
    logs = -np.logaddexp(0.0, (odds + mean @ x + scale * _NODES) * (-1.0 if y else 1.0))
    if slip:
        logs = np.log(slip + (1.0 - 2.0 * slip) * np.exp(logs))
    logs += np.log(_MASSES)
    shift = np.average(_NODES, weights=(posterior := np.exp(logs - logs.max())))
    variance = np.average((_NODES - shift) ** 2, weights=posterior)
    mean += direction * (shift / scale)
    covariance -= np.outer(direction, direction) * ((1.0 - variance) / scale**2)


def log_odds(chance: float) -> float:
    """Invert the logistic function, as far as a float can tell a chance from 0 or 1."""
    chance = min(max(chance, 1e-15), 1.0 - 1e-15)
    return math.log(chance / (1.0 - chance))


def importance_of_surprise(surprise: float, threshold: float, bursts: float = 0.0) -> float:
    """Return the importance of an event of which a model says only how surprising it is.

    It is weighed as a Gaussian value with that surprise would be, in a key that is no longer young.
    """
    x, nats, z = [1.0] + [0.0] * (f.SIZE - 1), -math.log(threshold), math.sqrt(2.0 * surprise)
    if surprise <= f.LEAST_SURPRISE * nats:
        return _AT_REST
    x[f.SURPRISE], x[f.BURSTS] = f.surprise_feature(surprise, nats), math.log1p(bursts)
    x[f.JUMP], x[f.RANGE] = f.jump_feature(z), f.range_feature(z)
    if surprise > nats:
        x[f.CALM] = f.calm(bursts, _DAYS)
        x[f.TRUSTED] = f.trust(bursts, bursts, RECORD_MEMORY, 1.0, x[f.SURPRISE])
    return f.logistic(float(SHIPPED_WEIGHTS @ x))


def _vector(x: Mapping[str, float]) -> Floats:
    if not isinstance(x, Mapping) or not x.keys() <= set(f.FEATURES):
        raise BadInput(f"expected a dict of the features {', '.join(f.FEATURES)}, not {x!r:.60}")
    values = [read_value({"base": 1.0, **x}.get(name, 0.0)) for name in f.FEATURES]
    if not (all(isinstance(own, float) and abs(own) <= _LARGEST for own in values) and values[0]):
        raise BadInput(f"a feature is a number of at most {_LARGEST:g}, and the base is not 0")
    return np.array(values)


_LARGEST, _DAYS = 100.0, LATELY / DAY
_AT_REST = f.logistic(float(SHIPPED_WEIGHTS[f.BASE]))
