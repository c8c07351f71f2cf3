"""A file or a pipe as numbered lines of text, with a look at what lies ahead."""

import codecs
import gzip
import io
import os
import re
import select
import stat
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias, TypeVar, cast

from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.limits import MAX_EVENT_BYTES

Line: TypeAlias = tuple[int, str | BadInput]
NumberedRecord: TypeAlias = tuple[int, dict[str, Any] | BadInput]
#: Some records, or their faults, after the line of each.
Run: TypeAlias = tuple[Sequence[int], list[Any]]

DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError)

_GZIP = b"\x1f\x8b"
_HEAD_BYTES = 4 << 20
_HEAD_SECONDS = 0.15
_READ_BYTES = 1 << 16
_RUN_CHARACTERS = 4 << 20
# A live pipe's records must not wait behind a line that a reader drops, or holds back.
_NO_RECORD = re.compile(r'[\s,;"]*(#|$|(grand |sub)?totals?\b|sum\b)', re.I)
_T = TypeVar("_T")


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
    `limit` is the most bytes in a record, and `run_items` the most records in a run.
    """

    def __init__(
        self,
        path: Path,
        encoding: str | None = None,
        limit: int = MAX_EVENT_BYTES,
        run_items: int = 1_024,
    ) -> None:
        self.limit, self.run_items = limit, run_items
        piped = str(path) == "-"
        self.path = path
        self.name = "standard input" if piped else str(path)
        self.title = Path(self.name).name  # a report is shared; its folder need not be
        self._encoding = codecs.lookup(encoding or "utf-8").name
        self._codec = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        try:
            self._raw: Any = io.FileIO(0 if piped else path, closefd=not piped)
        except OSError as error:
            raise ConfigError(f"cannot read {self.name}: {error.strerror}") from None
        self.status = os.fstat(self._raw.fileno())
        self.is_pipe = piped or not stat.S_ISREG(self.status.st_mode)
        self.fully_visible = not self.is_pipe
        self._head = bytearray()
        #: How much text has been read, and whether any more of a pipe's must be waited for.
        self.characters, self.is_drained = 0, True

    def close(self) -> None:
        self._raw.close()

    def fraction_read(self) -> float | None:
        """Return how far the reading has come, or None for a pipe."""
        if self.is_pipe:
            return None
        return 1.0 if self._raw.closed else min(self._raw.tell() / max(self.status.st_size, 1), 1.0)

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
        with (
            self.binary(preview) as raw,
            io.TextIOWrapper(raw, self._codec, "surrogateescape") as text,
        ):
            yield text

    def is_zipped(self) -> bool:
        with self.binary(preview=True) as stream:
            return isinstance(stream, gzip.GzipFile)

    def first_bytes(self) -> bytes:
        with suppress(*DAMAGE), self.binary(preview=True) as stream:
            return stream.read(8)
        return b""

    def lines(self, preview: bool = False) -> Iterator[Line]:
        """Yield each line, or why it cannot be read. An overlong line is never held whole."""
        return chain.from_iterable(self._numbered(preview))

    def _numbered(self, preview: bool) -> Iterator[Iterable[Line]]:
        number, may_be_cut = 1, preview and not self.fully_visible
        header = None
        try:
            for lines in self._chunks(preview, may_be_cut):
                last, header = len(lines) - 1, header or lines[0]
                while last > 0 and (lines[last] == header or _NO_RECORD.match(str(lines[last]))):
                    last -= 1
                self.is_drained = False
                yield enumerate(lines[:last], number)
                self.is_drained = True
                yield enumerate(lines[last:], number + last)
                number += len(lines)
        except DAMAGE as error:
            if not may_be_cut:
                yield [(number, damaged(error))]

    def in_runs(self, items: Iterable[_T]) -> Iterator[list[_T]]:
        """Gather what is being read into runs. On a live pipe, none waits for more to arrive."""
        run: list[_T] = []
        most, is_live = self.characters + _RUN_CHARACTERS, not self.fully_visible
        for item in items:
            run.append(item)
            if (
                len(run) == self.run_items
                or self.characters > most
                or (is_live and self.is_drained)
            ):
                yield run
                run, most = [], self.characters + _RUN_CHARACTERS
        if run:
            yield run

    def _chunks(self, preview: bool, may_be_cut: bool) -> Iterator[list[str | BadInput]]:
        """Yield the whole lines that each read brings."""
        decoder = codecs.getincrementaldecoder(self._codec)("surrogateescape")
        decode = io.IncrementalNewlineDecoder(decoder, translate=True).decode
        pieces, size = list[str](), 0  # the start of a line
        with self.binary(preview) as raw:
            while data := cast(io.BufferedIOBase, raw).read1(_READ_BYTES):
                self.characters += len(text := decode(data))
                *whole, rest = text.split("\n")
                if whole:
                    lines: list[Any] = [line + "\n" for line in whole]
                    if not text.isascii():
                        lines = list(map(self.checked, lines))
                    lines[0] = self._ended([*pieces, whole[0], "\n"], size)
                    pieces, size = [], 0
                    yield lines
                if size <= self.limit:
                    pieces.append(rest)
                size += len(rest)
        pieces.append(decode(b"", True))
        if any(pieces) and not may_be_cut:
            yield [self._ended(pieces, size)]

    def _ended(self, pieces: list[str], size: int) -> str | BadInput:
        return too_long(self.limit) if size > self.limit + 1 else self.checked("".join(pieces))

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
