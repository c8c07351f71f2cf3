"""A file that is read as it grows, until another takes its name."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from streamgen.files.read.source import Source

_MARK_BYTES = 256


class Rotated(Exception):
    """The reading ends short of a whole line: the file was cut or overwritten, or it must stop."""


class SequelSource(Source):
    """A file that may have been cut under its writer, which then repeats no table's `header`."""

    def __init__(self, *arguments: Any, header: bytes) -> None:
        super().__init__(*arguments)
        self._header = header

    @contextmanager
    def binary(self, preview: bool = False) -> Iterator[BinaryIO]:
        with super().binary(preview) as stream:
            skip_hole(stream)
            yield io.BufferedReader(_Headed(self._header, stream)) if self._header else stream


def skip_hole(stream: Any) -> None:
    """A writer that does not append goes on at its old place in a cut file, after zeros."""
    if stream.peek(4).startswith(bytes(4)):
        while (ahead := stream.peek(1)).startswith(b"\0"):
            stream.read(len(ahead) - len(ahead.lstrip(b"\0")))


class _Headed(io.RawIOBase):
    def __init__(self, header: bytes, rest: Any) -> None:
        self._header, self._rest = io.BytesIO(header), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._header.readinto(buffer):
            return count
        data = self._rest.read1(len(buffer))  # `readinto1` would wait for more than it holds
        buffer[: len(data)] = data
        return len(data)


class GrowingSource(SequelSource):
    """`pause` is called whenever there is nothing more to read. It returns True to stop."""

    def __init__(self, *arguments: Any, header: bytes, pause: Callable[[], bool]) -> None:
        super().__init__(*arguments, header=header)
        self._raw, self.fully_visible = _Follower(self._raw, self.path, pause), False
        self._previewed = -1

    def wait_for_more(self) -> bool:
        follower = self._raw
        while (size := os.fstat(follower.fileno()).st_size) in (0, self._previewed):
            follower.wait()
            if follower.is_replaced():
                raise Rotated
        self._previewed = size
        return True


class _Follower(io.RawIOBase):
    def __init__(self, file: Any, path: Path, pause: Callable[[], bool]) -> None:
        self._file, self._path, self._pause = file, path, pause
        self.fileno, self.tell = file.fileno, file.tell  # type: ignore[method-assign]
        self._tail = b""

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        is_last_look = False
        while True:
            start = self._file.tell()
            count: int = self._file.readinto(buffer)
            # Checked after the read, so that what was overwritten meanwhile is never taken.
            self._file.seek(start - len(self._tail))
            if self._file.read(len(self._tail)) != self._tail:
                raise Rotated
            self._file.seek(start + count)
            if count or is_last_look:
                latest = bytes(buffer[max(count - _MARK_BYTES, 0) : count])
                self._tail = (self._tail + latest)[-_MARK_BYTES:]
                return count
            # Its writer may add to it for a moment after it has been renamed.
            is_last_look = self.is_replaced()
            self.wait()

    def wait(self) -> None:
        if self._pause():
            raise Rotated

    def is_replaced(self) -> bool:
        """Say whether a new file has its name, and is being written to."""
        try:
            status = self._path.stat()
        except OSError:
            return False
        return status.st_size > 0 and not os.path.samestat(status, os.fstat(self.fileno()))
