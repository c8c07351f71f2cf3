"""Lines of delimited text as rows of cells."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.files.read.source import Line

Row: TypeAlias = tuple[int, list[str] | BadInput]

MAX_LINES_IN_ROW = 1_000


def split_rows(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """Yield each row that is not empty, with the line that it starts on.

    A quote that is never closed spoils only its own line: those it swallowed are read again.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_EVENT_BYTES))
    feed = _Feed(iter(lines))
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        feed.taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except (csv.Error, BadInput):
            (number, first), *swallowed = feed.taken
            feed.again.extendleft(reversed(swallowed))
            fault = BadInput("a quoted cell is not closed, or has text after its closing quote")
            yield number, first if isinstance(first, BadInput) else fault
        else:
            if any(map(str.strip, cells)):
                yield feed.taken[0][0], cells


class _Feed:
    """Hands lines to the CSV reader, and remembers those of the row in hand."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines, self._size = lines, 0
        self.taken: list[Line] = []
        self.again: deque[Line] = deque()

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        line = self.again.popleft() if self.again else next(self._lines)
        self.taken.append(line)
        text = line[1]
        if isinstance(text, BadInput):
            raise text
        if len(self.taken) == 1:
            self._size = 0
        self._size += len(text)
        if self._size > MAX_EVENT_BYTES + 1 or len(self.taken) > MAX_LINES_IN_ROW:
            raise csv.Error
        return text
