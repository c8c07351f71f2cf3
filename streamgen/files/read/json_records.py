"""Records from JSON Lines, and from JSON that spans lines: an array, or indented objects."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_NESTING
from streamgen.files.read.source import (
    DAMAGE,
    DeadEnd,
    Line,
    Run,
    Source,
    damaged,
    too_long,
)
from streamgen.pipeline.events.json_codec import parse_record, parse_records

_SPANS_LINES = re.compile(r'\s*(//.*\n\s*)*+(\[\s*(\{|\]\s*$)|\{ *\n\s*")')
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]|//.*\n)*+")
_CHUNK = 1 << 16
# A fault this near the end of what is held may be only a word cut in two, such as -Infinity.
_LONGEST_WORD = 16


def spans_lines(start: str) -> bool:
    """Say whether text that starts so is JSON that cannot be read a line at a time."""
    return bool(_SPANS_LINES.match(start))


def read_json_lines(source: Source, preview: bool = False) -> Iterator[Run]:
    return _parse(source, source.lines(preview))


def read_json_document(source: Source, preview: bool = False) -> Iterator[Run]:
    """Each object has the line that it starts on. Nothing past a syntax error is sure."""
    return _parse(source, _values(source, preview))


def _parse(source: Source, lines: Iterable[Line]) -> Iterator[Run]:
    for run in source.in_runs(lines):
        numbers, texts = zip(*run, strict=True)
        if (records := parse_records(texts)) is not None:
            yield numbers, records
        elif run := [line for line in run if isinstance(line[1], BadInput) or line[1].strip()]:
            yield [number for number, _ in run], [_parsed(text, source.limit) for _, text in run]


def _values(source: Source, preview: bool) -> Iterator[Line]:
    with source.text(preview) as text:
        window, source.is_drained = _Window(text, source.limit), True
        try:
            while window.skip_to_value():
                line, value = window.line, window.take_value()
                source.characters += len(value)
                yield line, source.checked(value)
            if window.open_arrays:
                yield window.line, DeadEnd("the array is not closed: the file is cut short")
        except BadInput as error:
            yield window.line, DeadEnd(f"{error}; the rest of the file cannot be read")
        except DAMAGE as error:
            yield window.line, damaged(error)


def _parsed(text: str | BadInput, limit: int) -> dict[str, Any] | BadInput:
    if isinstance(text, BadInput):
        return text
    try:
        return parse_record(text.rstrip("\n, ").encode(), limit)
    except BadInput as error:
        return error


class _Window:
    """The part of a long document that is being decoded."""

    def __init__(self, text: TextIO, limit: int) -> None:
        self._limit = limit
        self._text, self._held, self._at = text, "", 0
        self._decode = json.JSONDecoder().raw_decode
        self.line, self.open_arrays = 1, 0

    def skip_to_value(self) -> bool:
        while True:
            gap = _BETWEEN_RECORDS.match(self._held, self._at)
            skipped = self._advance(gap.end() if gap else self._at)
            self.open_arrays += skipped.count("[") - skipped.count("]")
            if self._at < len(self._held):
                return True
            if not self._read_on():
                return False

    def take_value(self) -> str:
        while True:
            try:
                _, end = self._decode(self._held, self._at)
            except RecursionError:
                raise BadInput(f"the event is nested more than {MAX_NESTING} levels deep") from None
            except json.JSONDecodeError as error:
                self._read_past(error)
            except ValueError as error:
                raise BadInput(f"not valid JSON: {error}") from None
            else:
                return self._advance(end)

    def _read_past(self, error: json.JSONDecodeError) -> None:
        """Take more text if that may mend the value. Otherwise move to the fault, and raise."""
        offset = error.pos - self._at
        in_text = error.msg.startswith("Unterminated string")
        if in_text or len(self._held) - error.pos <= _LONGEST_WORD:
            if len(self._held) - self._at > self._limit:
                raise too_long(self._limit)
            if self._read_on():
                return
        # An array may be one long line, so its number alone would not find the place.
        before = " ".join(self._advance(self._at + offset)[-40:].split())
        place = f" after {before!r}" if before else ""
        raise BadInput(f"not valid JSON{place}: {error.msg.removesuffix(' at')}")

    def _advance(self, end: int) -> str:
        passed, self._at = self._held[self._at : end], end
        self.line += passed.count("\n")
        return passed

    def _read_on(self) -> bool:
        """Take more, and stop early if an object ends: its writer may now pause."""
        pieces, size = [self._held[self._at :]], 0
        # A value is decoded again after each read, so what is held of a long one doubles.
        while size < max(_CHUNK, len(pieces[0])) and (piece := self._text.readline(_CHUNK)):
            pieces.append(piece)
            size += len(piece)
            if piece == "}\n":
                break
        self._held, self._at = "".join(pieces), 0
        return size > 0
