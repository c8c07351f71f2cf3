"""From surprise to the result's p-value, score and flags."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

from streamgen.anomaly.engine.common import OUTLIER
from streamgen.anomaly.engine.episodes import QUIET
from streamgen.anomaly.result import Result
from streamgen.core.errors import ConfigError
from streamgen.core.kernels import Floats

_MUCH_WORSE = 2.0
_ALONE = 0.4  # a field with this share of the blame is a fault of its own
_Surprise = TypeVar("_Surprise", float, Floats)


def threshold(false_alarm_rate: float) -> float:
    """Return a surprise just short of that from which events are anomalous."""
    if isinstance(false_alarm_rate, str) or not 0.0 < false_alarm_rate < 1.0:
        raise ConfigError(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate!r}")
    return -math.log(false_alarm_rate) * (1.0 - 1e-12)


def score(surprise: _Surprise) -> _Surprise:
    """Map surprise onto [0, 1), with one half at p = 1e-4."""
    return surprise / (surprise + OUTLIER)


class Incidents:
    """Groups anomalous events: one alerts if it is the first, much worse, or another field's."""

    def __init__(self, last: float = -QUIET, peak: float = 0.0, places: Iterable[int] = ()) -> None:
        self._last, self._peak, self._places = float(last), float(peak), tuple(map(int, places))

    def dump(self) -> list[object]:
        """Return the constructor's arguments."""
        return [self._last, self._peak, self._places]

    def result(
        self,
        event: int,
        surprise: float,
        log_likelihood: float | None,
        rate: float,
        blamed: Mapping[int, float],
        learn: bool,
    ) -> Result:
        """Return the result of the `event`-th event, which is past warm-up."""
        result = ordinary(surprise, log_likelihood, rate)
        if result.p_value < rate:
            result.anomalous = True
            # The bar that a further alert must clear holds for a while, and then sinks to nothing.
            peak = self._peak * min(max(2.0 - 2.0 * (event - self._last) / QUIET, 0.0), 1.0)
            known = self._places if peak else ()
            spread = any(share > _ALONE and place not in known for place, share in blamed.items())
            bar = min(peak, -math.log(rate)) if spread else peak
            result.alert = surprise > _MUCH_WORSE * bar
            if learn:
                self._last, self._peak = float(event), max(peak, surprise)
                self._places = tuple(sorted({*known, *blamed}))
        return result


def ordinary(surprise: float, log_likelihood: float | None, rate: float) -> Result:
    return Result(
        log_likelihood, math.exp(-surprise), score(surprise), False, False, False, [], rate
    )


def warming_up(log_likelihood: float | None, rate: float) -> Result:
    return Result(log_likelihood, 1.0, 0.0, False, False, True, [], rate)
