"""A worker's log: JSON lines, or plain text on a terminal. Secrets are blanked in both."""

import json
import logging
import sys

from streamgen.core.times import format_time
from streamgen.core.wording import printable
from streamgen.pipeline.config.settings import PipelineConfig


def start_logging(config: PipelineConfig, verbose: bool = False) -> None:
    """Log to standard error. With `verbose`, the Kafka client's own messages are included."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(config, as_json=not sys.stderr.isatty()))
    for name in ("streamgen", "kafka", "confluent_kafka") if verbose else ("streamgen",):
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def __init__(self, config: PipelineConfig, as_json: bool) -> None:
        super().__init__()
        self._config, self._as_json = config, as_json

    def format(self, record: logging.LogRecord) -> str:
        message = self._config.redact(super().format(record))
        time, level = format_time(record.created), record.levelname.lower()
        if not self._as_json:
            shown = "\n".join(map(printable, message.split("\n")))
            return f"{time[11:19]} {level:7} {shown}"
        line = {"time": time, "level": level, "pipeline": self._config.name, "message": message}
        return json.dumps(line | getattr(record, "facts", {}))
