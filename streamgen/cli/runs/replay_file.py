"""One run of `streamgen replay`: a file, to a pipeline's input topic."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from streamgen.cli.commands.flags import SettingFlags
from streamgen.cli.pipeline_file import open_pipeline
from streamgen.core.errors import BadInput
from streamgen.core.wording import printable
from streamgen.files import EventFile, ReadOptions
from streamgen.kafka.admin.replay import keyed_metrics, keyed_record, replay
from streamgen.kafka.topics.names import kafka_settings


def replay_file(
    pipeline: Path,
    path: Path,
    reading: ReadOptions,
    key: list[str] | None,
    rate: float | None,
    partitions: int,
) -> int:
    """Send a file's events, report each bad line, and return the exit status."""
    keyed, bad_lines = SettingFlags(key=key).configure(pipeline), 0

    def events(file: EventFile) -> Iterator[tuple[str | None, bytes]]:
        nonlocal bad_lines
        for line, record in (file.metrics or file.reader).records():
            try:
                if isinstance(record, BadInput):
                    raise record
                if isinstance(record, bytes):
                    yield keyed_metrics(record, keyed.events)
                else:
                    yield keyed_record(record, keyed.events)
            except BadInput as error:
                print(printable(f"{file.source.name}: line {line}: {error}"), file=sys.stderr)
                bad_lines += 1

    with open_pipeline(pipeline) as config:
        settings = kafka_settings(config)
        # Opened first, so that a wrong file leaves no new topic behind.
        with closing(EventFile(path, keyed, reading)) as file:
            sent = replay(settings, events(file), rate, partitions, not file.source.fully_visible)
    noun = "records" if file.metrics else "events"
    print(f"sent {sent:,} {noun} to {settings.inputs[0]}", file=sys.stderr)
    return int(bad_lines > 0)
