"""Joining the dashboard to a source of results: a topic or a file."""

import os
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from streamgen.cli.pipeline_file import is_pipeline, read_pipeline
from streamgen.core.errors import ConfigError
from streamgen.dashboard.page import SERVER_PACKAGES, require_extra
from streamgen.dashboard.sources.file import FileSource
from streamgen.dashboard.sources.source import Source


def serve(source: Source, host: str, port: int) -> None:
    """Serve until interrupted. If the source fails, stop: a page that looks alive would mislead."""
    require_extra(*SERVER_PACKAGES)
    from streamgen.dashboard.server import TOKEN_VARIABLE, Server

    server = Server(source, host, port, os.environ.get(TOKEN_VARIABLE))
    failure: Future[None] = Future()

    def fill() -> None:
        try:
            source.run(threading.Event())
        except Exception as error:
            failure.set_exception(error)
            server.stop()

    threading.Thread(target=fill, daemon=True).start()
    print(f"The dashboard is at {server.url} (Ctrl-C stops it)", file=sys.stderr, flush=True)
    with suppress(KeyboardInterrupt):
        server.run()
    if failure.done():
        failure.result()


def open_source(path: Path, incidents: Path | None, allows_commands: bool) -> Source:
    if path.is_dir():
        raise ConfigError(
            f"{path} is a folder; `streamgen watch` serves a store's dashboard itself"
        )
    if not is_pipeline(path):
        if allows_commands:
            raise ConfigError("--allow-commands needs a pipeline, as a file has no workers to obey")
        return FileSource(path, incidents)
    if incidents:
        raise ConfigError("--incidents is for a file of results; a pipeline has a topic of them")
    from streamgen.dashboard.sources.topic import TopicSource

    return TopicSource(read_pipeline(path), allows_commands)
