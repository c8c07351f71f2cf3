"""A file or a pipe as numbered lines of text, with a look at what lies ahead."""

import codecs
import gzip
import io
import os
import select
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias, cast

from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.limits import MAX_EVENT_BYTES

Line: TypeAlias = tuple[int, str | BadInput]
NumberedRecord: TypeAlias = tuple[int, dict[str, Any] | BadInput]

DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError)

_GZIP = b"\x1f\x8b"
_HEAD_BYTES = 4 << 20
_HEAD_SECONDS = 0.15


class Undecodable(BadInput):
    """A line that is not in the file's encoding."""


class DeadEnd(BadInput):
    """A fault that ends the reading: nothing after it can be trusted."""


def too_long(limit: int = MAX_EVENT_BYTES) -> BadInput:
    return BadInput(f"the event is longer than the limit of {limit:,} bytes")


class Source:
    """The input, unzipped and decoded.

    A file can be previewed to its end. A pipe can be previewed as far as its head: what arrived
    in its first moments. The head is kept, and read again before the rest.
    `limit` is the most bytes in a record.
    """

    def __init__(
        self, path: Path, encoding: str | None = None, limit: int = MAX_EVENT_BYTES
    ) -> None:
        self.limit = limit
        piped = str(path) == "-"
        self.path = path
        self.name = "standard input" if piped else str(path)
        self.title = Path(self.name).name  # a report is shared; its folder need not be
        self._encoding = codecs.lookup(encoding or "utf-8").name
        try:
            self._raw = io.FileIO(0 if piped else path, closefd=not piped)
        except OSError as error:
            raise ConfigError(f"cannot read {self.name}: {error.strerror}") from None
        self.status = os.fstat(self._raw.fileno())
        self.is_pipe = piped or not stat.S_ISREG(self.status.st_mode)
        self.fully_visible = not self.is_pipe
        self._head = bytearray()

    def close(self) -> None:
        self._raw.close()

    def fraction_read(self) -> float | None:
        """Return how far the reading has come, or None for a pipe."""
        return None if self.is_pipe else self._raw.tell() / max(self.status.st_size, 1)

    def wait_for_more(self) -> bool:
        """Lengthen a pipe's head. Return False if no more can be previewed."""
        if self.fully_visible or len(self._head) >= _HEAD_BYTES:
            return False
        deadline = None
        while chunk := self._raw.read(1 << 16):
            self._head += chunk
            deadline = deadline or time.monotonic() + _HEAD_SECONDS
            if len(self._head) >= _HEAD_BYTES or not self._more_comes_by(deadline):
                return True
        self.fully_visible = True
        return True

    def _more_comes_by(self, deadline: float) -> bool:
        try:
            return bool(select.select([self._raw], [], [], max(deadline - time.monotonic(), 0))[0])
        except OSError:  # Windows cannot ask this of a pipe
            return False

    @contextmanager
    def binary(self, preview: bool = False) -> Iterator[BinaryIO]:
        """Open the input from its start: once to read it, and any number of times to preview."""
        raw: Any
        if self.is_pipe:
            raw = _Joined(self._head, None if preview or self.fully_visible else self._raw)
        else:
            raw = io.FileIO(self.path) if preview else self._raw
        with io.BufferedReader(raw, 1 << 16) as stream:
            zipped = stream.peek(2).startswith(_GZIP)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream) if zipped else stream)

    @contextmanager
    def text(self, preview: bool = False) -> Iterator[TextIO]:
        """Open the input as text. A byte that cannot be decoded becomes a lone surrogate."""
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        with (
            self.binary(preview) as raw,
            io.TextIOWrapper(raw, encoding, "surrogateescape") as text,
        ):
            yield text

    def first_bytes(self) -> bytes:
        with suppress(*DAMAGE), self.binary(preview=True) as stream:
            return stream.read(8)
        return b""

    def lines(self, preview: bool = False) -> Iterator[Line]:
        """Yield each line, or why it cannot be read. An overlong line is never held whole."""
        number, may_be_cut = 0, preview and not self.fully_visible
        with self.text(preview) as text:
            try:
                while line := text.readline(self.limit + 2):
                    number += 1
                    if len(line) > self.limit + 1:
                        yield number, too_long(self.limit)
                        while line and not line.endswith("\n"):
                            line = text.readline(MAX_EVENT_BYTES)
                    elif may_be_cut and not line.endswith("\n"):
                        return
                    else:
                        yield number, line if line.isascii() else self.checked(line)
            except DAMAGE as error:
                if not may_be_cut:
                    yield number + 1, damaged(error)

    def checked(self, text: str) -> str | BadInput:
        """Return `text` if all of it could be decoded, and it is within the limit in bytes too."""
        try:
            return text if len(text.encode()) <= self.limit + 1 else too_long(self.limit)
        except UnicodeError:
            return self.wrong_encoding()

    def wrong_encoding(self) -> Undecodable:
        return Undecodable(
            f"the text is not {self._encoding.upper()}; name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        )


def damaged(error: Exception) -> DeadEnd:
    return DeadEnd(f"the file is damaged or cut short, and cannot be read from here on: {error}")


class _Joined(io.RawIOBase):
    """The bytes already taken from a pipe, and then the pipe."""

    def __init__(self, head: bytearray, rest: io.FileIO | None) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or (self._rest and self._rest.readinto(buffer)) or 0
