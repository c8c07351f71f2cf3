"""Following Prometheus step by step, from its past into the present."""

import logging
import math
import threading
import time
from collections.abc import Iterator

from streamgen.core.durations import MINUTE
from streamgen.core.errors import ConfigError
from streamgen.core.times import format_time
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.keys.silence import Tick
from streamgen.watch.sources.prometheus.api import Unavailable
from streamgen.watch.sources.prometheus.queries import Queries, Range
from streamgen.watch.sources.source import Deliver, Delivery, Health, Position
from streamgen.watch.steps import Events, Step

log = logging.getLogger(__name__)

# A step is read this long after its time, or two steps if that is less, so that its scrapes are in.
_DELAY, _LEAST_DELAY, _LONGEST_DELAY = 30.0, 5.0, 5.0 * MINUTE
#: A delay that has grown is halved after so many steps in which nothing came late.
_CALM_STEPS = 500
#: An answer that is partial, or a query that fails, is asked again for this long.
_PATIENCE = 5.0 * MINUTE
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0


class PrometheusSource:
    """Its position has the time of the `next` step, of the `last` with any sample, and of the
    first that is `live`, which ends the first history.
    """

    is_timed_by_arrival = False

    def __init__(self, config: PipelineConfig) -> None:
        self._config, self._settings, self._queries = config, config.prometheus, Queries(config)
        self._step = step = self._settings.step
        self.title, self.health = self._queries.api.name, Health(step=step)
        self._least_delay = self._settings.delay or min(_DELAY, max(2.0 * step, _LEAST_DELAY))
        self._delay, self._calm = self._least_delay, 0
        #: The latest step that was read live, and its `Samples.summary`.
        self._summary: tuple[float, tuple[int, float]] | None = None
        self._incomplete_since: float | None = None

    def check(self) -> None:
        try:
            self._queries.check()
        except Unavailable as error:
            raise ConfigError(str(error)) from None

    def read(self, position: Position | None, deliver: Deliver, stopping: threading.Event) -> None:
        if position is not None and "next" not in position:
            raise ConfigError("the store has watched a file: give Prometheus another --store")
        pause, is_checked = 0.0, False
        while not stopping.wait(pause):
            try:
                if not is_checked:
                    self._queries.check(skips_faults=True)
                    position = position or self.start_at(self.latest() - self._settings.history)
                    deliver(self._delivery(position, is_behind=(is_checked := True)))
                assert position is not None
                for delivery in self.catch_up(position):
                    position = delivery.position
                    deliver(delivery)
            except Unavailable as error:
                if error.status == 400 and not is_checked:
                    raise ConfigError(str(error)) from None
                if self.health.problem is None:
                    log.warning("%s; trying again until it answers", error)
                self.health.problem = str(error)
                pause = min(max(2.0 * pause, _FIRST_PAUSE), _LONGEST_PAUSE, self._step)
            else:
                deliver(self._delivery(position, is_behind=False))
                due = position["next"] + self._delay - self._queries.api.now()
                pause = min(max(due, 0.01), self._step)

    def latest(self) -> float:
        """Return the time of the newest step that may be read."""
        return (self._queries.api.now() - self._delay) // self._step * self._step

    def start_at(self, start: float) -> Position:
        return {"next": start, "last": None, "live": self.latest() + self._step}

    def catch_up(self, position: Position, until: float | None = None) -> Iterator[Delivery]:
        """Yield the steps that are due. A gap is filled, as far back as `history` reaches."""
        step, began = self._step, None
        while True:
            latest, start = self.latest() if until is None else until, position["next"]
            if position["next"] >= position["live"]:
                start = max(start, latest - self._settings.history)
            if (start := math.ceil(start / step) * step) > latest:
                return
            began = start if began is None else began
            end = min(latest, position["live"] - 1.0) if start < position["live"] else latest
            found, first = self._fetch(start, int((end - start) // step) + 1, start == latest)
            for at, batch in found.samples.batches(self._config, first):
                is_history, last = at < position["live"], position["last"]
                position = position | {"next": at + step, "last": at if batch else last}
                steps: list[Step] = [Events(batch, [{}] * len(batch))] if batch else []
                if not batch and last is not None:  # every series has stopped: that is one outage
                    steps = [Tick(0, at, True, format_time(last))]
                self.health.fraction = (at - began) / max(latest - began, step)
                if steps:
                    yield Delivery(steps, position, is_history, is_behind=at < latest)
            if position["last"] is None:
                yield self._delivery(position, is_behind=True)

    def _fetch(self, start: float, count: int, is_live: bool) -> tuple[Range, int]:
        """Also return how many steps before `start` were read again, to look for late samples."""
        again = int(
            is_live and self._summary is not None and self._summary[0] == start - self._step
        )
        since = self._incomplete_since or time.monotonic()
        is_old = start < self._queries.api.now() - _PATIENCE - self._delay
        has_waited = time.monotonic() >= since + _PATIENCE
        try:
            found = self._queries.fetch(
                start - again * self._step, count + again, skips_faults=is_old or has_waited
            )
        except Unavailable as error:
            self._incomplete_since = since if error.status == 422 else self._incomplete_since
            raise
        self._incomplete_since = since if found.warnings or found.faults else None
        for name, warning in () if has_waited else found.warnings.items():
            raise Unavailable(f"the query {name} has a partial answer: {warning}")
        if again:
            self._adjust_delay(found.samples.summary(0))
        if is_live:
            last = start + (found.steps - 1 - again) * self._step
            self._summary = (
                (last, found.samples.summary(found.steps - 1)) if last >= start else None
            )
        self._note(found, is_live or start + found.steps * self._step > self.latest())
        return found, again

    def _adjust_delay(self, summary: tuple[int, float]) -> None:
        count, total = self._summary[1] if self._summary else summary
        self._calm += 1
        if count != summary[0] or not math.isclose(total, summary[1], rel_tol=1e-10):
            self._calm, longest = 0, max(_LONGEST_DELAY, self._least_delay)
            if self._delay < longest:
                self._delay = min(2.0 * self._delay, longest)
                log.info("samples came late, so steps are now read after %g s", self._delay)
        elif self._calm % _CALM_STEPS == 0:
            self._delay = max(self._delay / 2.0, self._least_delay)

    def _note(self, found: Range, is_present: bool) -> None:
        if self.health.problem is not None:
            log.info("%s answers again", self.title)
        empty = (name for name, size in found.sizes.items() if is_present and not size)
        told = dict.fromkeys(empty, "gives no series, or only NaN")
        told |= {name: f"has a partial answer: {why}" for name, why in found.warnings.items()}
        told |= {name: f"fails: {why}" for name, why in found.faults.items()}
        gaps = {name: f"The query {name} {what}." for name, what in told.items()}
        for name in gaps.keys() - self.health.gaps.keys():
            log.warning("%s", gaps[name])
        self.health.problem, self.health.gaps, self.health.series = None, gaps, found.sizes

    def _delivery(self, position: Position, is_behind: bool) -> Delivery:
        return Delivery([], position, position["next"] < position["live"], is_behind)
