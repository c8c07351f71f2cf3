"""A file's records, with their line numbers."""

import csv
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamgen.core.errors import BadInput, ConfigError
from streamgen.files.options import ReadOptions
from streamgen.pipeline.config import PipelineConfig
from streamgen.pipeline.events import parse_record


def read_records(
    path: Path, config: PipelineConfig, options: ReadOptions | None = None
) -> Iterator[tuple[int, dict[str, Any] | BadInput]]:
    """Yield each record of a file (`-` is standard input), or why its line cannot be read."""
    try:
        stream = sys.stdin.buffer if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    with stream:
        first = stream.readline()
        lines = itertools.chain([first], stream)
        if not first.startswith(b"{"):
            rows = csv.DictReader(line.decode() for line in lines)
            yield from ((rows.line_num, row) for row in rows)
            return
        for number, line in enumerate(lines, 1):
            try:
                yield number, parse_record(line)
            except BadInput as error:
                yield number, error
