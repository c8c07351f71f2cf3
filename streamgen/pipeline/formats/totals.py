"""What a counter or a histogram has added up, and what it added between two reports."""

from dataclasses import dataclass, replace
from statistics import median_low
from typing import Self

from pydantic import ConfigDict, TypeAdapter, ValidationError

from streamgen.core.errors import BadInput
from streamgen.pipeline.formats.buckets import Bucket, quantile, subtract

_GAPS_KEPT = 5
# A gap this close to the usual leaves a count whole: the detector judges rare events best so.
_JITTER = 0.1
_SHORTEST_SHARE = 0.5
# With fewer observations, one or two move the percentile by a whole bucket and raise false alerts.
_FEWEST_FOR_P95 = 100


@dataclass(frozen=True, slots=True)
class Totals:
    """What the metric `name` added up from `start` to `time`, in one `stream` of reports."""

    __pydantic_config__ = ConfigDict(ser_json_inf_nan="constants")

    name: str
    stream: str
    start: float
    time: float
    #: A counter's value, or else the number of observations.
    amount: float
    is_counter: bool = False
    sum: float | None = None
    buckets: list[Bucket] | None = None
    #: The latest gaps between reports, once there is an earlier report to compare with.
    gaps: tuple[float, ...] = ()

    def to_text(self) -> str:
        """Return one text, which travels in an event without becoming hundreds of fields."""
        return _JSON.dump_json(self, exclude_defaults=True).decode()

    @staticmethod
    def from_text(text: str) -> "Totals":
        try:
            return _JSON.validate_json(text)
        except ValidationError:
            raise BadInput("a metric's cumulative totals cannot be read") from None

    def measures(self, scale: float | None = 1.0) -> dict[str, float | None]:
        """Return what is judged. The amount is multiplied by `scale`, or is missing with it."""
        amount = None if scale is None else self.amount * scale
        if self.is_counter:
            return {"increase": amount}
        measures = {"count": amount}
        if self.sum is not None:
            measures["mean"] = self.sum / self.amount if self.amount else None
        if self.buckets is not None:
            measures["p95"] = (
                quantile(self.buckets, 0.95) if self.amount >= _FEWEST_FOR_P95 else None
            )
        return measures

    def since(self, last: Self | None) -> tuple[dict[str, float | None], Self]:
        """Return the measures of the interval since `last`, and the report to keep in its place."""
        if last is None:
            return {}, self
        if self.start != last.start and last.time <= self.start < self.time:
            added, gap = self, self.time - self.start  # it restarted, and says when
        elif self.time > last.time and self.amount >= last.amount:
            added, gap = self._minus(last), self.time - last.time
        else:
            return {}, replace(self, gaps=last.gaps)
        gaps = (*last.gaps, gap)[-_GAPS_KEPT:]
        # After a lost report the amount covers two intervals, and would look like a surge.
        share = gap / median_low(gaps)
        scale = 1.0 if abs(share - 1) <= _JITTER else 1 / share if share > _SHORTEST_SHARE else None
        return added.measures(scale), replace(self, gaps=gaps)

    def _minus(self, last: Self) -> Self:
        return replace(
            self,
            amount=self.amount - last.amount,
            sum=None if self.sum is None or last.sum is None else self.sum - last.sum,
            buckets=self.buckets and subtract(self.buckets, last.buckets or ()),
        )


_JSON = TypeAdapter(Totals)
