"""The demo's events, through three real pipelines, as a source for the dashboard."""

import copy
import threading
import time
from collections import defaultdict, deque
from typing import Any

from streamgen.cli.demo import events
from streamgen.cli.demo.boosters import boosters
from streamgen.cli.demo.requests import requests
from streamgen.dashboard.sources.source import Found, Source
from streamgen.dashboard.state.board import LIVE, Board
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.models.kinds import innermost
from streamgen.pipeline.results import encode_result
from streamgen.pipeline.scorer import Scorer

_RESULTS_KEPT = 4_000  # of each key


class DemoSource(Source):
    """The models learn their history at once, so that the page opens on an incident."""

    models = "ready"

    def __init__(self) -> None:
        super().__init__(Board("Demo", LIVE))
        self.board.condition.notes.append(events.NOTE)
        sensors, service = {"key": "sensor", "time": "time"}, {"key": "service", "time": "time"}
        self._sensors = Scorer(build_config({"events": sensors}))
        self._peers = Scorer(build_config({"events": sensors | {"peers": True}}))
        window = {"every": events.STEP.total_seconds()}
        self._service = Scorer(build_config({"events": service, "window": window}))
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
        work = [(self._sensors, reading) for reading in readings]
        work += [(self._peers, reading) for reading in boosters(number, now)]
        work += [(self._service, request) for request in requests(number, now)]
        lines = []
        with self._lock:
            for scorer, record in work:
                for result in scorer.feed(scorer.decode(record), {}):
                    lines.append(encode_result(result))
                    self._kept[result["key"]].append(lines[-1])
        for scorer in (self._sensors, self._peers, self._service):
            for change in scorer.take_changes():
                self.board.add_change(change)
        self.board.add_lines(lines, at)

    def results(self, key: str | None, start: float, end: float, written: float | None) -> Found:
        with self._lock:
            lines = list(self._kept.get(key, ()))
        gap = f"The demo keeps each entity's last {_RESULTS_KEPT:,} results."
        return Found(lines, gap if len(lines) == _RESULTS_KEPT else None)

    def model(self, key: str | None) -> Any:
        with self._lock:
            for scorer in (self._sensors, self._peers, self._service):
                if entry := scorer.table.entries.get(key):
                    return copy.deepcopy(innermost(entry.model))
        return None
