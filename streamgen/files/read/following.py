"""Following a JSON Lines file as it grows."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json

from streamgen.core.errors import ConfigError
from streamgen.core.limits import MAX_EVENT_BYTES

_CHUNK, _IDLE_SECONDS = 1 << 18, 0.1
_LONGEST_LINE = 4 * MAX_EVENT_BYTES  # a result may carry its event


def follow_lines(path: Path) -> Iterator[list[bytes]]:
    """Yield batches of whole lines, empty while idle, until the file is replaced or truncated."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    with stream:
        unfinished = b""
        while True:
            if chunk := stream.read1(_CHUNK):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                unfinished = unfinished[:_LONGEST_LINE]
                yield [line for line in lines if line.strip()]
                continue
            if _is_whole(unfinished):  # a last line with no line end
                yield [unfinished]
                unfinished = b""
            with suppress(OSError):  # a file that is gone may come back
                status = path.stat()
                is_same = os.path.samestat(status, os.fstat(stream.fileno()))
                if not is_same or status.st_size < stream.tell():
                    return
            yield []
            time.sleep(_IDLE_SECONDS)


def _is_whole(line: bytes) -> bool:
    try:
        return isinstance(from_json(line), dict)
    except ValueError:
        return False
