"""A file's events as batches, with the line that each came from."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from streamgen.files.read.event_file import EventFile
from streamgen.pipeline.events.batches import Batch, Table


class Part(NamedTuple):
    """A batch, and each row's place in the input, its line, and its index among that record's."""

    batch: Batch
    places: Sequence[int]
    lines: Sequence[int]
    items: Sequence[int] | None

    def sources(self) -> Sequence[dict[str, int]]:
        if self.items is None:
            return _Lines(self.lines)
        return [{"line": n, "item": item} for n, item in zip(self.lines, self.items, strict=True)]

    def only(self, rows: Sequence[int]) -> Self:
        """Return some rows, none of which is marked."""
        own: list[Any] = [column and [column[row] for row in rows] for column in self[1:]]
        return type(self)(Batch.of_events(list(map(self.batch.event, rows))), *own)


def read_parts(file: EventFile, decode: Callable[[Table], Batch], is_split: bool) -> Iterator[Part]:
    """With `is_split`, a record may hold several events."""
    rows, item, last_line = 0, 0, 0
    for lines, table in file.reader.tables():
        items: list[int] | None = None
        if is_split:
            items = []
            for line in lines:
                item, last_line = item + 1 if line == last_line else 0, line
                items.append(item)
        yield Part(decode(table), range(rows, rows := rows + table.size), lines, items)


class _Lines(Sequence[dict[str, int]]):
    """Sources that are made when they are asked for, as a window wants only its last event's."""

    def __init__(self, lines: Sequence[int]) -> None:
        self._lines = lines

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, row: Any) -> Any:
        return {"line": self._lines[row]}

    def __iter__(self) -> Iterator[dict[str, int]]:
        return iter([{"line": line} for line in self._lines])
