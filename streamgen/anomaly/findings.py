"""Evidence: what a model, peers, a window and limits found in one event. It decides nothing."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

from streamgen.anomaly import verdicts
from streamgen.anomaly.engine.departures import NEAR_NOTHING
from streamgen.anomaly.importance import importance_of_surprise
from streamgen.anomaly.result import Reason, Result
from streamgen.core.values import figure_of

#: Each level of severity, as results name it.
SEVERITIES = (None, "warning", "critical")
NONE, WARNING, CRITICAL = range(3)


class Sign(NamedTuple):
    """One field that departs, with its surprise in nats."""

    field: Hashable
    surprise: float
    #: The event's, if the field is anomalous or has a large part in it, and otherwise 0.
    importance: float
    #: If the field is in an outage, what was expected of it.
    outage: float = 0.0
    #: It has lasted only seconds so far, in a field that is apt to do that.
    is_blip: bool = False


class Evidence(NamedTuple):
    """A stage that has more to say returns a changed copy. docs/results.md has the first seven."""

    log_likelihood: float | None
    p_value: float
    score: float
    anomalous: bool
    warming_up: bool
    threshold: float
    importance: float = 0.0
    #: The entries of the result's explanation.
    reasons: tuple[Mapping[str, Any], ...] = ()
    signs: tuple[Sign, ...] = ()
    #: The usual seconds between the key's events, or 0 if that is not known.
    pace: float = 0.0
    #: Each field that is past its limit, with 2, or that soon will be, with 1.
    breaches: tuple[tuple[str, int], ...] = ()
    #: The key has sent nothing for longer than chance or habit explains.
    is_silent: bool = False
    #: The event is ordinary for its key, which is still unlike its peers.
    is_held: bool = False
    #: It departs in a way that is known to be no fault.
    is_excused: bool = False
    #: What the detector weighed, if it departs; and its importance before operators' verdicts.
    features: tuple[float, ...] = ()
    shipped_importance: float | None = None

    @classmethod
    def of(
        cls,
        surprise: float,
        log_likelihood: float | None,
        threshold: float,
        importance: float | None = None,
    ) -> Self:
        """A surprise of NaN stands for warm-up. With no `importance`, the surprise gives it."""
        if log_likelihood != log_likelihood:
            log_likelihood = None
        if surprise != surprise:
            return cls(log_likelihood, 1.0, 0.0, False, True, threshold)
        surprise = surprise if surprise > 0.0 else 0.0
        if importance is None:
            importance = importance_of_surprise(surprise, threshold)
        p_value, score = math.exp(-surprise), verdicts.score(surprise)
        return cls(
            log_likelihood, p_value, score, p_value < threshold, False, threshold, importance
        )

    @property
    def departs(self) -> bool:
        """The policy must hear of it, even if the key has no incident."""
        return self.anomalous or bool(self.signs)

    def result(self, severity: int = NONE, alert: bool = False) -> Result:
        """Return it as the library gives it to a user."""
        log_likelihood, p_value, score, anomalous, warming_up, threshold, importance = self[:7]
        reasons = [Reason(**reason) for reason in self.reasons] if self.reasons else []
        return Result(
            log_likelihood, p_value, score, anomalous, alert, warming_up, reasons, threshold,
            importance, SEVERITIES[severity],
        )  # fmt: skip


def is_outage(reason: Mapping[str, Any]) -> bool:
    """Say whether a reason is a silence, or a fall to near nothing."""
    figures = reason.get("rate") or reason
    value, expected, low = figure_of(figures), figures.get("expected"), figures.get("low")
    if not (isinstance(value, int | float) and isinstance(expected, int | float)):
        return reason.get("aspect") == "silence"
    return abs(value) < NEAR_NOTHING * expected and (low is None or value < low)
