"""Joining the dashboard to a source of results: a topic, a file or the demo."""

import os
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamgen.cli.pipeline_file import read_pipeline
from streamgen.core.errors import BadInput, ConfigError, StreamgenError
from streamgen.dashboard.board import LIVE, WHOLE_FILE, Board
from streamgen.dashboard.page import require_extra
from streamgen.files.read.following import follow_lines
from streamgen.pipeline.config.settings import build_config

_SERVER_PACKAGES = ("plotly", "starlette", "uvicorn")


@dataclass(frozen=True)
class Feed:
    """A board, and the work that fills it for as long as the server runs."""

    board: Board
    run: Callable[[], None]


def serve(feed: Feed, host: str, port: int, open_browser: bool = False) -> None:
    """Serve until interrupted. If the feed fails, stop: a page that looks alive would mislead."""
    require_extra(*_SERVER_PACKAGES)
    from streamgen.dashboard.server import TOKEN_VARIABLE, Server

    server = Server(feed.board, host, port, os.environ.get(TOKEN_VARIABLE))
    failure: Future[None] = Future()

    def fill() -> None:
        try:
            feed.run()
        except Exception as error:
            failure.set_exception(error)
            server.stop()

    threading.Thread(target=fill, daemon=True).start()
    print(f"The dashboard is at {server.url} (Ctrl-C stops it)", file=sys.stderr, flush=True)
    if open_browser:
        # A text browser would not return until it is closed.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
    if failure.done():
        failure.result()


def topic_feed(pipeline: Path) -> Feed:
    from streamgen.kafka.admin.follow import follow
    from streamgen.kafka.topics.names import topic_names

    config = read_pipeline(pipeline)
    topic_names(config)  # a wrong setting fails before the server starts
    board = Board(config.name, LIVE)

    def run() -> None:
        try:
            for batch in follow(config):
                board.problem = batch.problem and config.redact(batch.problem)
                board.add_lines(batch.results + batch.silences, batch.timestamp)
        except StreamgenError as error:
            raise StreamgenError(config.redact(str(error))) from None

    return Feed(board, run)


def file_feed(path: Path) -> Feed:
    if path.exists() and not path.is_file():
        raise ConfigError(f"cannot read {path}: it is not a regular file")
    first = next(follow_lines(path))[:100]
    if first and not any(b'"p_value":' in line and b"{" in line[:8] for line in first):
        raise BadInput(
            f"{path} does not hold results as JSON Lines; "
            "make them with: streamgen score FILE -o results.jsonl"
        )
    board = Board(path.name, WHOLE_FILE)

    def run() -> None:
        while True:
            for lines in follow_lines(path):
                board.add_lines(lines)
            board.clear()

    return Feed(board, run)


def demo_feed() -> Feed:
    """The models learn their history before the page opens, so it starts with an incident."""
    require_extra(*_SERVER_PACKAGES)
    from streamgen.cli.demo import events as demo_events
    from streamgen.pipeline.results import encode_result
    from streamgen.pipeline.scorer import Scorer

    scorer = Scorer(build_config({"events": {"key": "sensor", "time": "time"}}))
    board = Board("Demo", LIVE, demo_events.NOTE)
    steps = demo_events.steps()

    def score(events: list[dict[str, Any]], at: float | None = None) -> None:
        board.add_lines([encode_result(scorer.score(event, {})) for event in events], at)

    print("Learning from the demo's history.", file=sys.stderr)
    for steps_ago in range(demo_events.HISTORY_STEPS, 0, -1):
        score(next(steps), time.time() - steps_ago * demo_events.SECONDS_A_STEP)

    def run() -> None:
        for events in steps:
            score(events)
            time.sleep(demo_events.SECONDS_A_STEP)

    return Feed(board, run)
