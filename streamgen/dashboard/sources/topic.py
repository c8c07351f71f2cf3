"""A pipeline's topics."""

import threading
from contextlib import closing
from typing import Any

from pydantic_core import from_json

from streamgen.dashboard.sources.source import Found, Source
from streamgen.dashboard.state.board import LIVE, Board
from streamgen.dashboard.state.reading import MALFORMED, place_of
from streamgen.kafka.admin.commanding import KafkaLog
from streamgen.kafka.admin.follow import follow
from streamgen.kafka.admin.look_up import Wanted, look_up
from streamgen.kafka.topics.names import topic_names
from streamgen.pipeline.config.settings import PipelineConfig, redacting_errors

_WINDOWS_TO_GO_STALE = 3


class TopicSource(Source):
    """Only with `allows_commands` does it write anything."""

    def __init__(self, config: PipelineConfig, allows_commands: bool = False) -> None:
        topic_names(config)  # a wrong setting fails before the server starts
        super().__init__(Board(config.name, LIVE, config.depends_on, has_log=True))
        self._config, condition = config, self.board.condition
        if config.model.type == "detector" and config.events.time is not None:
            self.models = "stored"
        if allows_commands:
            self.log = KafkaLog(config)
        if config.window:
            wait = _WINDOWS_TO_GO_STALE * config.window.every + config.window.grace_seconds
            condition.stale_after = max(condition.stale_after, wait)
        condition.loading = True

    def run(self, stopping: threading.Event) -> None:
        board, condition = self.board, self.board.condition
        with redacting_errors(self._config), closing(follow(self._config)) as batches:
            for batch in batches:
                board.add_change_lines(batch.changes)
                board.add_lines(batch.results, batch.timestamp)
                board.add_write_times(batch.seconds)
                board.add_commands(batch.commands)
                condition.has_earlier |= batch.skips_results
                condition.problem = batch.problem and self._config.redact(batch.problem)
                condition.loading, condition.workers = batch.is_behind, batch.workers
                if stopping.is_set():
                    return

    def results(self, key: str | None, start: float, end: float, written: float | None) -> Found:
        with redacting_errors(self._config):
            return Found(*look_up(self._config, Wanted(key, start, end, _place, written)))

    def model(self, key: str | None) -> Any:
        # Late, as the models' libraries would add a third to the dashboard's memory.
        from streamgen.kafka.admin.inspection import inspecting_state
        from streamgen.pipeline.models.kinds import model_kind

        with redacting_errors(self._config), inspecting_state(self._config) as state:
            return model_kind(self._config).load(state.export_model(key))


def _place(line: bytes) -> float | None:
    try:
        place = place_of(from_json(line, cache_strings="keys"))
    except MALFORMED:
        return None
    return place[1] if place else None
