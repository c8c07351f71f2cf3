"""`streamgen run`, `check` and `replay`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgen.cli.commands.flags import ReadFlags, with_flag_groups
from streamgen.cli.commands.options import EventFile, PipelineFile
from streamgen.cli.terminal import stop_on_signals

if TYPE_CHECKING:
    from streamgen.pipeline.config.settings import PipelineConfig

Verbose = Annotated[
    bool, typer.Option("--verbose", help="Log the Kafka client's own messages too.")
]


def run(pipeline: PipelineFile, verbose: Verbose = False) -> None:
    """Score a Kafka topic, exactly once. Start more copies to share the work."""
    with service(pipeline, verbose) as (config, stopping):
        from streamgen.kafka.worker.run import run_worker

        run_worker(config, stopping)


@contextmanager
def service(pipeline: Path, verbose: bool) -> Iterator[tuple["PipelineConfig", threading.Event]]:
    """Yield a pipeline's settings, and an event that a signal sets. Logging is on."""
    stopping = stop_on_signals()

    from streamgen.cli.pipeline_file import open_pipeline
    from streamgen.kafka.monitoring.logs import start_logging

    with open_pipeline(pipeline) as config:
        start_logging(config, verbose)
        yield config, stopping


def check(pipeline: PipelineFile) -> None:
    """Check a Kafka pipeline against its broker, topics, events and state. Changes nothing."""
    from streamgen.cli.pipeline_file import open_pipeline
    from streamgen.kafka.admin.checkup import check_pipeline

    with open_pipeline(pipeline) as config:
        for finding in check_pipeline(config):
            print(finding, flush=True)


@with_flag_groups
def replay(
    pipeline: PipelineFile,
    file: EventFile,
    *,
    rate: Annotated[
        float | None, typer.Option(min=1e-6, help="Events a second. By default, no limit.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="The field to key records by, if not events.key."),
    ] = None,
    partitions: Annotated[int, typer.Option(min=1, help="For a topic that must be created.")] = 1,
    reading: ReadFlags,
) -> None:
    """Send a file's events to a pipeline's input topic."""
    from streamgen.cli.runs.replay_file import replay_file

    raise typer.Exit(replay_file(pipeline, file, reading.options(), key, rate, partitions))
