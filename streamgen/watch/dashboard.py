"""The store, and the watcher that fills it, as a source for the dashboard."""

import copy
import threading
from typing import Any

from streamgen.dashboard.sources.source import Found, Source
from streamgen.dashboard.state.board import LIVE, Board
from streamgen.watch.metrics import Metrics
from streamgen.watch.store.log import StoreLog
from streamgen.watch.store.results import newest_results, results_of
from streamgen.watch.watcher import Watcher

_LOOK_SECONDS = 0.25
#: Of a backlog, only so many of the last results are shown at once. Zooming in reads others.
_MOST_RESULTS = 100_000


class WatchSource(Source):
    """It shows only what has been committed."""

    models = "ready"

    def __init__(self, log: StoreLog, watcher: Watcher, metrics: Metrics, title: str) -> None:
        super().__init__(Board(title, LIVE, log.config.depends_on, has_log=True))
        self._log, self._watcher, self._metrics, config = log, watcher, metrics, log.config
        self.metrics, condition = metrics.render, self.board.condition
        step = watcher.source.health.step or 0.0
        if config.window:
            step = config.window.every + config.window.grace_seconds
        condition.stale_after, condition.loading = max(condition.stale_after, 3.0 * step), True

    def run(self, stopping: threading.Event) -> None:
        board, watcher, change, command, block = self.board, self._watcher, 0, 0, 0
        condition, health = board.condition, watcher.source.health
        while True:
            # Asked first, so that a page which has finished loading has all that was committed.
            is_loading = not (watcher.has_caught_up or health.problem)
            for number, record, written in self._log.changes_after(change):
                board.add_change(record, written)
                change = number
            for number, order in self._log.commands_after(command):
                board.add_commands([order])
                command = number
            blocks = () if is_loading else newest_results(self._log.database, block, _MOST_RESULTS)
            for number, written, lines in blocks:
                condition.has_earlier |= number > block + 1
                board.add_lines(lines, written)
                self._metrics.add(lines)
                block = number
            condition.problem = health.problem and self._log.config.redact(health.problem)
            condition.gaps, condition.loading = list(health.gaps.values()), is_loading
            if stopping.wait(_LOOK_SECONDS):
                return

    def results(self, key: str | None, start: float, end: float, written: float | None) -> Found:
        lines, is_cut = results_of(self._log.database, key, start, end)
        return Found(lines, "The store no longer holds the earlier results." if is_cut else None)

    def model(self, key: str | None) -> Any:
        with self._watcher.lock:
            return copy.deepcopy(self._watcher.operator.model(key))
