"""Records from delimited text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.times import find_zone
from streamgen.files.columns import NumberColumn, holds_codes, read_code, read_name, read_text
from streamgen.files.dates import TimeColumn
from streamgen.files.layout import DELIMITERS, Layout
from streamgen.files.names import covers, renamings
from streamgen.files.options import ReadOptions
from streamgen.files.rows import Row, split_rows
from streamgen.files.source import Line, Record, Source
from streamgen.pipeline.config import PipelineConfig

_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum)\s*:?\s*", re.I)
_SAMPLE_CELLS = 6_000


class Table:
    """A table whose layout is known. `head` holds its first lines, which tell how to read cells."""

    def __init__(
        self,
        source: Source,
        layout: Layout,
        head: list[Line],
        config: PipelineConfig,
        options: ReadOptions,
        wanted: list[str],
    ) -> None:
        self._source, self._layout, self._config, self._options = source, layout, config, options
        self.fields = _column_names(layout, wanted)
        self.description = "CSV"
        if layout.delimiter != "," and len(self.fields) > 1:
            self.description += f" with {DELIMITERS.get(layout.delimiter, layout.delimiter)}"
        self.notes: list[str] = []
        if layout.has_title:
            self.notes.append(f"The header is on line {layout.header_line}; above it is a title.")
        if layout.units_line:
            self.notes.append(f"Line {layout.units_line} was skipped as a row of units.")
        self.unnamed = {
            name
            for name, cell in zip(self.fields, layout.header, strict=True)
            if not cell.strip() and name not in wanted
        }
        whole = (cells for _, cells in self._body(head) if isinstance(cells, list))
        rows = list(islice(whole, max(_SAMPLE_CELLS // len(self.fields), 50)))
        self.sample = {name: [row[i] for row in rows] for i, name in enumerate(self.fields)}
        self._spelled: dict[str, NumberColumn | TimeColumn] = {}
        self._readers = [
            (name, index, self._reader(name, index))
            for index, name in enumerate(self.fields)
            if name not in self.unnamed
        ]
        numeric = [column for column in self._spelled.values() if isinstance(column, NumberColumn)]
        if len(marks := {column.mark for column in numeric if column.mark}) == 1:
            for column in numeric:
                column.mark_of_file = min(marks)

    def remarks(self, name: str) -> list[str]:
        return self._spelled[name].remarks() if name in self._spelled else []

    def records(self) -> Iterator[Record]:
        readers = self._readers
        for line, cells in self._without_total(self._body(self._source.lines())):
            if isinstance(cells, BadInput):
                yield line, cells
                continue
            try:
                yield line, {name: read(cells[index]) for name, index, read in readers}
            except BadInput as error:
                yield line, error

    def _reader(self, name: str, index: int) -> Callable[[str], object]:
        events, sample = self._config.events, self.sample[name]
        kind = events.fields.get(name)
        if name == events.key:
            return read_name
        if name == events.time:
            times = TimeColumn(
                name, self._options, find_zone(events.timezone), lambda: self._ahead(index)
            )
            times.judge_numbers(sample, from_spreadsheet=True)
            self._spelled[name] = times
            return times.read
        ignored = any(covers(prefix, name) for prefix in events.ignore)
        if name == events.label or kind == "category" or ignored:
            return read_text
        if kind is None and holds_codes(sample):
            return read_code
        numbers = NumberColumn(name, sample, self._layout.delimiter, self._options.decimal)
        if kind is None and numbers.is_text:
            return read_text
        self._spelled[name] = numbers
        return numbers.read

    def _ahead(self, index: int) -> Iterator[str]:
        rows = self._body(self._source.lines(preview=True))
        return (cells[index] for _, cells in rows if isinstance(cells, list))

    def _body(self, lines: Iterable[Line]) -> Iterator[Row]:
        """Yield the rows of data. Joined files repeat the header, which is no data."""
        layout, width = self._layout, len(self.fields)
        last_name, header = layout.header[-1], [read_name(cell) for cell in layout.header]
        has_names = not last_name.isdecimal()
        for line, cells in split_rows(lines, layout.delimiter):
            if line <= layout.header_line or line == layout.units_line:
                continue
            if isinstance(cells, BadInput):
                yield line, cells
            elif len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                yield line, BadInput(f"the row has {len(cells)} cells and the header has {width}")
            elif not (
                cells[width - 1] == last_name
                and has_names
                and [read_name(cell) for cell in cells[:width]] == header
            ):
                yield line, cells

    def _without_total(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Drop a last row that starts with Total, unless an earlier one did too."""
        for line, cells in rows:
            if isinstance(cells, list) and _TOTAL.fullmatch(cells[0]):
                if (following := next(rows, None)) is None:
                    self.notes.append(f"Line {line} was skipped as a row of totals.")
                else:
                    yield from ((line, cells), following)
                    yield from rows
                return
            yield line, cells


def _column_names(layout: Layout, wanted: list[str]) -> list[str]:
    if len(layout.header) > MAX_FIELDS:
        raise BadInput(f"the table has {len(layout.header):,} columns; the limit is {MAX_FIELDS:,}")
    names = [read_name(cell) or f"column {i}" for i, cell in enumerate(layout.header, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise BadInput(f"line {layout.header_line}: {count} columns are named {name[:60]!r}")
    renamed = renamings(names, wanted)
    return [renamed.get(name, name) for name in names]
