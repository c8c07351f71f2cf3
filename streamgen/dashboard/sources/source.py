"""What the server needs of a source of results."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from streamgen.dashboard.state.board import Board
from streamgen.pipeline.desk import Log


@dataclass
class Found:
    """Results as JSON, in order, and perhaps others among them. `gap` says what is missing."""

    lines: list[bytes] = field(default_factory=list)
    gap: str | None = None


class Source:
    """A board that nothing fills, and that has nothing behind it. Real sources add to this."""

    #: Its models are "ready" in memory, or "stored" and so slow to ask.
    models: Literal["ready", "stored"] | None = None
    #: Where commands go, if the page may give them.
    log: Log | None = None
    #: Returns what to serve as /metrics, if anything.
    metrics: Callable[[], bytes] | None = None

    def __init__(self, board: Board) -> None:
        self.board = board

    def run(self, stopping: threading.Event) -> None:
        """Fill the board until `stopping` is set."""

    def results(self, key: str | None, start: float, end: float, written: float | None) -> Found:
        """Read a key's results between two places again. Some were `written` at about that time."""
        return Found(gap="These results cannot be read again.")

    def model(self, key: str | None) -> Any:
        """Return a key's model, which nothing else is using, or None."""
        return None
