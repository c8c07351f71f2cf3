"""The demo's events, through three real pipelines, as a source for the dashboard."""

import copy
import threading
import time
from collections import defaultdict, deque
from typing import Any

from streamgen.cli.demo import events
from streamgen.cli.demo.boosters import boosters
from streamgen.cli.demo.requests import requests
from streamgen.cli.demo.services import DEPENDS_ON, LIMITS, services
from streamgen.dashboard.sources.source import Found, Source
from streamgen.dashboard.state.board import LIVE, Board
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.results import encode_result

_RESULTS_KEPT = 4_000  # of each key


class DemoSource(Source):
    """The models learn their history at once, so that the page opens on an incident."""

    models = "ready"

    def __init__(self) -> None:
        super().__init__(Board("Demo", LIVE, DEPENDS_ON, has_log=True))
        self.board.condition.notes.append(events.NOTE)
        sensors, service = {"key": "sensor", "time": "time"}, {"key": "service", "time": "time"}
        self._sensors = Operator(build_config({"events": sensors, "model": {"limits": LIMITS}}))
        self._peers = Operator(build_config({"events": sensors | {"peers": True}}))
        window = {"every": events.STEP.total_seconds()}
        self._service = Operator(build_config({"events": service, "window": window}))
        self._steps, self._lock = enumerate(events.steps()), threading.Lock()
        self._kept: dict[str | None, deque[bytes]] = defaultdict(
            lambda: deque(maxlen=_RESULTS_KEPT)
        )
        for steps_ago in range(events.HISTORY_STEPS, 0, -1):
            self.step(time.time() - steps_ago * events.SECONDS_A_STEP)

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(events.SECONDS_A_STEP):
            self.step()

    def step(self, at: float | None = None) -> None:
        """Score the next quarter of an hour."""
        number, readings = next(self._steps)
        now = readings[0]["time"]
        work = {self._sensors: readings + services(number, now), self._peers: boosters(number, now)}
        work[self._service] = [*requests(number, now)]
        lines = []
        with self._lock:
            outputs = [output for own, records in work.items() for output in own.feed(records)]
            for result in (result for output in outputs for result in output.results):
                lines.append(encode_result(result))
                self._kept[result["key"]].append(lines[-1])
        for change in (change for output in outputs for change in output.changes):
            self.board.add_change(change)
        self.board.add_lines(lines, at)

    def results(self, key: str | None, start: float, end: float, written: float | None) -> Found:
        with self._lock:
            lines = list(self._kept.get(key, ()))
        gap = f"The demo keeps each entity's last {_RESULTS_KEPT:,} results."
        return Found(lines, gap if len(lines) == _RESULTS_KEPT else None)

    def model(self, key: str | None) -> Any:
        with self._lock:
            for operator in (self._sensors, self._peers, self._service):
                if key in operator.table.entries:
                    return copy.deepcopy(operator.model(key))
        return None
