"""What a worker tells of itself: Prometheus metrics, health, and warnings in the log."""

import logging
import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.monitoring.endpoints import STUCK_SECONDS
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.keys.unjudged import Unjudged

log = logging.getLogger(__name__)

_COUNTERS = {
    "events": "Results that were committed",
    "judged_events": "Events of keys that were past their warm-up",
    "anomalous": "Anomalous events",
    "alerts": "Results that paged",
    "incidents": "Incidents that opened as critical, or became so",
    "warnings": "Incidents that opened as warnings",
    "forwarded_events": "Events that the repartition step sent on",
    "windowed_events": "Events that were put in a window",
    "late_events": "Events that came after their window had closed",
    "refused_windows": "Windows that the model could not judge",
    "filtered_events": "Events that events.where left out",
    "silences": "Keys that stopped reporting",
    "dead_letters": "Records sent to the dead-letter topic",
    "tombstones": "Records with no value, which are skipped",
    "unjudged_events": "Events of keys that there was no room for",
    "evictions": "Models given up to stay within keys.limit",
    "lost_events": "Offsets that retention deleted before they were scored",
    "reconnects": "Times that an error made the worker drop its clients and restore",
    "checkpoint_bytes": "Bytes of snapshots written to the state topic",
}
_LATENCY_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)
_IDLE_WARNING_SECONDS = 300.0
_WARNING_INTERVAL = 60.0


class Metrics:
    """Counts only what was committed. Every series is labelled with the pipeline's name."""

    def __init__(self, config: PipelineConfig) -> None:
        self.registry = CollectorRegistry()
        self.is_ready = False
        self._name = config.name
        ProcessCollector(registry=self.registry)
        self._counters = {
            name: Counter(f"streamgen_{name}", text, ["pipeline"], registry=self.registry).labels(
                config.name
            )
            for name, text in _COUNTERS.items()
        }
        self.keys = self._gauge("keys", "Keys with a model in this worker")
        self._restore_remaining = self._gauge(
            "restore_remaining_records", "Records left in the present step of a restore"
        )
        self._restoring = self._gauge("restoring_partitions", "Partitions waiting for their state")
        # The records that a restore has left, and since when.
        self._restore_step: tuple[int, float] | None = None
        self._gauge(
            "restore_stalled_seconds", "Time for which a restore has made no progress"
        ).set_function(self._restore_stalled_seconds)
        self._open_transaction = self._partition_gauge(
            "open_transaction_seconds", "Time for which one transaction has held back readers"
        )
        self._realised = self._gauge(
            "false_alarm_rate_realised", "Anomalous over judged events, since the worker started"
        )
        self._promised = self._gauge(
            "false_alarm_rate_promised", "The mean threshold of those judged events"
        )
        self._thresholds = 0.0
        self._lag = self._partition_gauge("lag_events", "Offsets not yet scored")
        self._idle = self._partition_gauge("idle_seconds", "Wall-clock time since the last record")
        self._latency = Histogram(
            "streamgen_latency_seconds",
            "From the timestamp of a commit's oldest event to the commit",
            ["pipeline"],
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        ).labels(config.name)
        self._totals: Tally[str] = Tally()
        self._warned: dict[str, tuple[float, int]] = {}
        self._last_reason = self._last_refusal = self._budget = ""
        self._unjudged = Unjudged()
        self._heard_at: dict[Partition, float] = {}
        self._reported_idle: set[Partition] = set()
        self._beat_at = time.monotonic()

    @property
    def is_healthy(self) -> bool:
        """The main loop turns. An outage of Kafka is not ill health: a restart would not help."""
        return time.monotonic() < self._beat_at + STUCK_SECONDS

    def beat(self) -> None:
        """Note a turn of the main loop."""
        self._beat_at = time.monotonic()

    def interrupted(self) -> None:
        """Note that the clients and the state were dropped."""
        self._counters["reconnects"].inc()
        self.assigned(())

    def assigned(self, partitions: Iterable[Partition] | None) -> None:
        """Note new partitions, none of which is restored yet. None stands for a rebalance."""
        self.is_ready, self._restore_step = False, None
        if partitions is not None:
            self._heard_at = {at: self._heard_at.get(at, time.monotonic()) for at in partitions}
            self._restoring.set(len(self._heard_at))
            self.keys.set(0)
            self._lag.clear()
            self._idle.clear()

    def restoring(self, remaining: int | None) -> None:
        """Note the records left in the present step of a restore, or None at its end."""
        self._restore_remaining.set(remaining or 0)
        if remaining is None:
            self._restore_step = None
        elif self._restore_step is None or self._restore_step[0] != remaining:
            self._restore_step = remaining, time.monotonic()

    def held_back(self, seconds: dict[Partition, float]) -> None:
        """Note how long an open transaction has held back each of these partitions."""
        self._open_transaction.clear()
        for partition, age in seconds.items():
            self._open_transaction.labels(self._name, *partition).set(age)

    def restored(self, waiting: int, lost: int) -> None:
        """Note that one more partition is being read, and that `waiting` are not."""
        self._restoring.set(waiting)
        self._restore_step = None
        self._counters["lost_events"].inc(lost)

    def committed(
        self, outgoing: Outgoing, heard: Iterable[Partition], oldest: float | None
    ) -> None:
        """Note a transaction, which held records of `heard`, the oldest from that epoch time."""
        for name, count in (counts := outgoing.counts()).items():
            self._counters[name].inc(count)
        self._totals.update(counts)
        self._thresholds += outgoing.thresholds
        judged = max(self._totals["judged_events"], 1)
        self._realised.set(self._totals["anomalous"] / judged)
        self._promised.set(self._thresholds / judged)
        if oldest is not None and oldest > 0:
            self._latency.observe(max(time.time() - oldest, 0))
        self._heard_at |= dict.fromkeys(heard, time.monotonic())
        self._last_reason = outgoing.last_reason or self._last_reason
        self._last_refusal = outgoing.last_refusal or self._last_refusal
        self._warn()

    def turned_away(self, events: Tally[str | None], budget: str) -> None:
        """Note the committed events of each key that did not fit within `budget`."""
        self._counters["unjudged_events"].inc(events.total())
        self._totals["unjudged_events"] += events.total()
        self._budget = budget
        for key, count in events.items():
            self._unjudged.add(key, count)

    def probed(self, lags: dict[Partition, int]) -> None:
        """Note each partition's lag, and report those that are idle: they have no stream time."""
        for partition, lag in lags.items():
            idle = time.monotonic() - self._heard_at[partition]
            self._lag.labels(self._name, *partition).set(max(lag, 0))
            self._idle.labels(self._name, *partition).set(idle)
            if idle < _IDLE_WARNING_SECONDS:
                self._reported_idle.discard(partition)
            elif partition not in self._reported_idle:
                self._reported_idle.add(partition)
                log.warning("%s has had no records for %.0f s", partition, idle)
        self._warn()

    def _restore_stalled_seconds(self) -> float:
        return time.monotonic() - step[1] if (step := self._restore_step) else 0.0

    def _warn(self) -> None:
        """Log each kind of loss when it begins, and then once a minute."""
        texts: dict[str, Callable[[int], str]] = {
            "evictions": lambda n: f"{n} keys were evicted to stay within keys.limit",
            "dead_letters": lambda n: (
                f"{n} records became dead letters, the last because {self._last_reason}"
            ),
            "refused_windows": lambda n: (
                f"{n} windows went unjudged, the last because {self._last_refusal}"
            ),
            "unjudged_events": lambda _: self._describe_unjudged(),
        }
        for name, text in texts.items():
            warned_at, told = self._warned.get(name, (-_WARNING_INTERVAL, 0))
            count = self._totals[name] - told
            if count and time.monotonic() >= warned_at + _WARNING_INTERVAL:
                log.warning("%s", text(count), extra={"facts": {name: count}})
                self._warned[name] = (time.monotonic(), told + count)

    def _describe_unjudged(self) -> str:
        unjudged, self._unjudged = self._unjudged, Unjudged()
        return unjudged.describe(self._budget)

    def _gauge(self, name: str, text: str) -> Gauge:
        family = Gauge(f"streamgen_{name}", text, ["pipeline"], registry=self.registry)
        return family.labels(self._name)

    def _partition_gauge(self, name: str, text: str) -> Gauge:
        labels = ["pipeline", "topic", "partition"]
        return Gauge(f"streamgen_{name}", text, labels, registry=self.registry)
