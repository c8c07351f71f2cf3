"""What `watch` tells Prometheus: each series' expected range and score, and its own health."""

import functools
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import orjson
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamgen.core.times import parse_time
from streamgen.dashboard.state.board import MAX_ENTITIES
from streamgen.notify.alerts import label_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.watch.paging import Pager
from streamgen.watch.watcher import Watcher

#: A series of Prometheus's is left out once it is so many steps behind the newest.
_STALE_STEPS = 5


class Metrics:
    def __init__(self, config: PipelineConfig, watcher: Watcher, pagers: Sequence[Pager]) -> None:
        self._config, self._watcher, self._pagers = config, watcher, pagers
        #: Each key's latest result, by the start of its line.
        self._latest: dict[bytes, bytes] = {}
        self._lock, self._series = threading.Lock(), b""
        self._has_changed = False

    def add(self, lines: Iterable[bytes]) -> None:
        with self._lock:
            self._latest |= {line[: line.index(b',"time":')]: line for line in lines}
            self._has_changed = True
            for key in list(self._latest)[: max(len(self._latest) - MAX_ENTITIES, 0)]:
                del self._latest[key]

    def render(self) -> bytes:
        """The series' part is made once for each change, as it is far the larger."""
        with self._lock:
            if self._has_changed:
                self._series, self._has_changed = _text(self._each_series()), False
        health = self._watcher.source.health
        is_stale = health.problem or (health.series and not any(health.series.values()))
        return _text(self._health()) + (b"" if is_stale else self._series)

    def _each_series(self) -> list[Metric]:
        score, low, high = (
            GaugeMetricFamily(f"streamgen_{name}", text)
            for name, text in (
                ("score", "The latest event's score, from 0 to 1"),
                ("expected_low", "The low end of the range in which a field was expected"),
                ("expected_high", "The high end of that range"),
            )
        )
        for result in self._fresh():
            labels = self._labels(result)
            if not result["warming_up"]:
                score.add_sample(score.name, labels, result["score"])
            for field, (_, *ends) in result.get("ranges", {}).items():
                for family, end in zip((low, high), ends, strict=True):
                    if end is not None:
                        family.add_sample(family.name, labels | {"field": field}, end)
        return [score, low, high]

    def _fresh(self) -> list[dict[str, Any]]:
        results = {key: orjson.loads(line) for key, line in self._latest.items()}
        if (step := self._watcher.source.health.step) and results:
            seconds = functools.cache(lambda time: parse_time(time) or 0.0)
            since = max(seconds(own["time"]) for own in results.values()) - _STALE_STEPS * step
            results = {key: own for key, own in results.items() if seconds(own["time"]) >= since}
            self._latest = {key: self._latest[key] for key in results}
        return list(results.values())

    def _labels(self, result: dict[str, Any]) -> dict[str, str]:
        if (parts := result.get("entity")) is None:
            parts = dict.fromkeys(self._config.events.key_fields[:1], result["key"])
        names = _label_names(tuple(parts))
        return {names[name]: value for name, value in parts.items() if value}

    def _health(self) -> Iterator[Metric]:
        watcher, name = self._watcher, self._config.name
        health, age = watcher.source.health, time.time() - watcher.committed_at

        def gauge(title: str, text: str, values: dict[str, float] | float, by: str = "") -> Metric:
            family = GaugeMetricFamily(f"streamgen_{title}", text)
            for label, value in values.items() if isinstance(values, dict) else [("", values)]:
                family.add_sample(
                    family.name, {"pipeline": name} | ({by: label} if by else {}), value
                )
            return family

        events = CounterMetricFamily("streamgen_events", "Events taken in", labels=["pipeline"])
        events.add_metric([name], watcher.events)
        yield events
        yield gauge("source_up", "1 if the source can be read", health.problem is None)
        yield gauge("source_gaps", "The things that go unjudged", len(health.gaps))
        yield gauge("behind", "1 while a backlog is being read", watcher.is_behind)
        yield gauge("last_commit_seconds", "The time since anything was stored", age)
        yield gauge(
            "query_series", "The series in a query's last answer", {**health.series}, "query"
        )
        receivers = {pager.title: float(not pager.is_failing) for pager in self._pagers}
        yield gauge("receiver_up", "0 if the last page failed", receivers, "receiver")


@functools.lru_cache(maxsize=256)
def _label_names(fields: tuple[str, ...]) -> dict[str, str]:
    return label_names(fields, taken=["field"])


def _text(families: Iterable[Metric]) -> bytes:
    collector: Any = SimpleNamespace(collect=lambda: families)
    return generate_latest(collector)
