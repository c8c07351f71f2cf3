"""What a notifier tells of itself."""

import time
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from streamgen.kafka.monitoring.endpoints import STUCK_SECONDS

#: A relay is away while it has no place in its group, as when Kafka is down.
Role: TypeAlias = Literal["away", "standing by", "leading"]


class Status:
    """One relay, as of its loop's last turn."""

    def __init__(self) -> None:
        self.note("away")

    def note(self, role: Role, is_failing: bool = False) -> None:
        self.role, self.is_failing, self._noted_at = role, is_failing, time.monotonic()

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() > self._noted_at + STUCK_SECONDS


class NotifierMetrics(Collector):
    def __init__(self, pipeline: str, relays: Mapping[str, Status]) -> None:
        self._pipeline, self._relays, self.registry = pipeline, relays, CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    @property
    def is_healthy(self) -> bool:
        """An outage of Kafka or of a receiver is not ill health: a restart would not help."""
        return not any(status.is_stuck for status in self._relays.values())

    @property
    def is_ready(self) -> bool:
        return all(status.role != "away" for status in self._relays.values())

    def collect(self) -> Iterator[Metric]:
        labels = ["pipeline", "receiver"]
        leading = GaugeMetricFamily("streamgen_notifier_leading", "1 if it pages", labels=labels)
        up = GaugeMetricFamily("streamgen_receiver_up", "0 if the last page failed", labels=labels)
        for title, own in self._relays.items():
            leading.add_metric([self._pipeline, title], own.role == "leading" and not own.is_stuck)
            up.add_metric([self._pipeline, title], not own.is_failing)
        yield from (leading, up)
