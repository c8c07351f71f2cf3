"""Following a JSON Lines file as it grows."""

import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pydantic_core import from_json

from streamgen.core.limits import MAX_EVENT_BYTES

_CHUNK, _MARK = 1 << 18, 4_096
_LONGEST_LINE = 4 * MAX_EVENT_BYTES  # a result may carry its event


@dataclass
class Lines:
    """Whole lines, from the bytes between `start` and `end`."""

    lines: list[bytes] = field(default_factory=list)
    start: int = 0
    end: int = 0
    #: There is nothing more to read for now; and what there is ends within a line.
    is_idle: bool = True
    is_cut: bool = False
    problem: str | None = None


def follow_lines(path: Path) -> Generator[Lines, None, None]:
    """Yield batches without waiting, until the file is replaced, cut or overwritten."""
    while True:
        try:
            stream = path.open("rb", buffering=0)
            break
        except OSError as error:
            yield Lines(problem=f"cannot read {path}: {error.strerror}")
    with stream:
        yield from _batches(path, stream)


def _batches(path: Path, stream: BinaryIO) -> Iterator[Lines]:
    unfinished = head = tail = b""
    start = position = 0
    idle_since: int | None = None  # the file's time of change, when it last had nothing new
    while True:
        status = os.fstat(stream.fileno())
        # Read first: what was overwritten meanwhile then fails the check, and is never yielded.
        chunk = _read(stream, position, _CHUNK)
        for mark, at in ((head, 0), (tail, position - len(tail))):
            if _read(stream, at, len(mark)) != mark:
                return
        if chunk:
            position, idle_since = position + len(chunk), None
            head, tail = head or chunk[:_MARK], (tail + chunk)[-_MARK:]
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            end = position - len(unfinished) if lines else start
            yield Lines([line for line in lines if line.strip()], start, end, is_idle=False)
            start, unfinished = end, unfinished[:_LONGEST_LINE]
        elif _is_whole(unfinished):  # a last line with no line end
            yield Lines([unfinished], start, position, is_idle=False)
            start, unfinished = position, b""
        elif idle_since not in (None, status.st_mtime_ns):  # it changed, and did not grow
            return
        else:
            idle_since, problem = status.st_mtime_ns, None
            try:
                if not os.path.samestat(path.stat(), status):
                    return
            except OSError:  # it may come back
                problem = f"the file {path.name} has been deleted or moved"
            yield Lines(is_cut=bool(unfinished.strip()), problem=problem)


def _read(stream: BinaryIO, start: int, size: int) -> bytes:
    stream.seek(start)
    return stream.read(size)


def _is_whole(line: bytes) -> bool:
    try:
        return isinstance(from_json(line), dict)
    except ValueError:
        return False
