"""`streamgen watch` and `demo`: choosing the source and the store, and running until a signal."""

import hashlib
import os
import sys
import tempfile
import threading
import webbrowser
from functools import partial
from pathlib import Path
from typing import NamedTuple

from streamgen.cli.pipeline_file import is_pipeline, store_of
from streamgen.cli.terminal import progress_bar, stop_on_signals
from streamgen.core.errors import ConfigError
from streamgen.dashboard.page import SERVER_PACKAGES, require_extra
from streamgen.files import ReadOptions
from streamgen.kafka.monitoring.logs import start_logging
from streamgen.pipeline.config.settings import PipelineConfig, redacting_errors
from streamgen.watch.sources.file import FileSource
from streamgen.watch.sources.prometheus.source import PrometheusSource
from streamgen.watch.sources.source import Source


class Serving(NamedTuple):
    host: str
    port: int
    opens_browser: bool
    allows_commands: bool


def sort_arguments(source: Path | None, pipeline: Path | None) -> tuple[Path | None, Path | None]:
    """Return the pipeline file and the file of events."""
    if source is None or not is_pipeline(source):
        return pipeline, source
    if pipeline is not None:
        raise ConfigError("--pipeline is for a file of events, and that is a pipeline already")
    return source, None


def watch(
    config: PipelineConfig,
    pipeline: Path | None,
    file: Path | None,
    reading: ReadOptions,
    folder: Path | None,
    serving: Serving,
) -> None:
    if bool(file) == bool(config.prometheus.queries):
        raise ConfigError(
            "watch takes either a file, or queries: give --prometheus URL and --query, or set "
            "prometheus.url and prometheus.queries"
        )
    with redacting_errors(config):
        source: Source = FileSource(file, config, reading) if file else PrometheusSource(config)
        folder = folder or (
            store_of(pipeline, config) if pipeline else _default_store(config, file)
        )
        _run(config, source, folder, serving)


def demo(serving: Serving) -> None:
    from streamgen.cli.demo.events import NOTE
    from streamgen.cli.demo.source import CONFIG, DemoSource

    with tempfile.TemporaryDirectory(suffix=".store") as folder:
        _run(CONFIG, DemoSource(), Path(folder), serving, NOTE)


def _default_store(config: PipelineConfig, file: Path | None) -> Path:
    """Name it after the source, so that the same command goes on where it stopped."""
    # Not resolved, as a link may lead to another file after each rotation.
    asked = os.path.abspath(file) if file else (config.prometheus.url, config.prometheus.queries)
    mark = hashlib.blake2b(ascii(asked).encode(), digest_size=3).hexdigest()
    name = "prometheus" if file is None else "stdin" if str(file) == "-" else file.stem
    return Path(f"{name}-{mark}.store")


def _run(
    config: PipelineConfig, source: Source, folder: Path, serving: Serving, note: str = ""
) -> None:
    require_extra(*SERVER_PACKAGES)
    from streamgen.dashboard.server import TOKEN_VARIABLE, Server
    from streamgen.watch.run import Watch, own_store
    from streamgen.watch.store.database import is_store

    start_logging(config)
    if not is_store(folder):  # a later start waits for its source, and a first one must find it
        source.check()
    # Only now, as Ctrl-C must also end a wait for a source that never answers.
    stopping, token = stop_on_signals(), os.environ.get(TOKEN_VARIABLE)
    with own_store(folder) as database:
        serve = partial(Server, host=serving.host, port=serving.port, token=token)
        own = Watch(config, database, source, serve, serving.allows_commands)
        own.page.board.condition.notes += filter(None, [note])
        print(f"The dashboard is at {own.server.url} (Ctrl-C stops it)", file=sys.stderr)
        print(f"The store is {folder}", file=sys.stderr, flush=True)

        def show_progress() -> None:
            with progress_bar(lambda: source.health.fraction, lambda: own.watcher.events):
                while not (own.watcher.has_caught_up or stopping.wait(0.1)):
                    pass
            if serving.opens_browser and not stopping.is_set():
                webbrowser.open(own.server.url)

        # A daemon, as a text browser would not return until it is closed.
        threading.Thread(target=show_progress, daemon=True).start()
        own.run(stopping)
