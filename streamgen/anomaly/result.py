"""What a detector says about one event."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamgen.core.wording import explain

#: The threshold where no setting and no pace of events gives another.
FALSE_ALARM_RATE = 1e-4
#: However slow a series is, a p-value above this is never anomalous by its interval.
LOOSEST_RATE = 1e-3
#: From these levels of importance on, an event is a warning, and may be critical.
WARNING_FROM, CRITICAL_FROM = 0.25, 0.5


class Forecast(NamedTuple):
    """A field's expected value at a later time, and the range that is likely to hold it."""

    expected: float
    low: float
    high: float


@dataclass(slots=True)
class Reason:
    """One field's part in an anomaly.

    `expected`, `low` and `high` are given the other fields and the past. For a category,
    `expected` is the likeliest one and there is no range. `aspect` is what was odd: "level",
    "relation", "change", "time of day", "date", "volatility", "stuck", "new category",
    "rare category", "frequency", "no rest" or "missing". A missing field's `value` and
    `expected` are None.
    """

    field: Hashable
    value: float | str | None
    expected: float | str | None
    share: float
    low: float | None = None
    high: float | None = None
    aspect: str = "level"
    #: For a lasting departure: the field's recent average, which the range is of, and its span.
    average: float | None = None
    seconds: float | None = None
    #: For a running total: `value`, `expected`, `low`, `high` and `average` of its rate, and `per`.
    rate: dict[str, Any] | None = None

    def record(self) -> dict[str, Any]:
        """Return it as a result's explanation has it: the last three only where they are set."""
        own = {name: getattr(self, name) for name in self.__slots__}
        return {name: v for at, (name, v) in enumerate(own.items()) if at < 7 or v is not None}


@dataclass(slots=True)
class Result:
    """The judgement of one event, made before learning it. docs/results.md defines each field."""

    log_likelihood: float | None
    p_value: float
    score: float
    anomalous: bool
    alert: bool
    warming_up: bool
    explanation: list[Reason] = field(default_factory=list)
    threshold: float = FALSE_ALARM_RATE
    importance: float = 0.0
    severity: str | None = None

    @property
    def message(self) -> str:
        """The explanation as a page would word it, or nothing."""
        return explain({"explanation": [reason.record() for reason in self.explanation]})
