"""Records from delimited text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.limits import MAX_FIELDS
from streamgen.files.read.names import renamings
from streamgen.files.read.options import ReadOptions
from streamgen.files.read.source import DeadEnd, Line, NumberedRecord, Source
from streamgen.files.read.table.columns import (
    NumberColumn,
    holds_codes,
    read_code,
    read_name,
    read_text,
)
from streamgen.files.read.table.dates import TimeColumn
from streamgen.files.read.table.influx import group_columns, label_check
from streamgen.files.read.table.layout import ANNOTATIONS, DELIMITERS, TableLayout
from streamgen.files.read.table.rows import Row, split_rows
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Block, Marks, Table, convert
from streamgen.pipeline.events.named_fields import covers

_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum)\s*:?\s*", re.I)
_SAMPLE_CELLS = 6_000


class DelimitedReader:
    """A table whose layout is known. `head` holds its first lines, which tell how to read cells."""

    def __init__(
        self,
        source: Source,
        layout: TableLayout,
        head: list[Line],
        config: PipelineConfig,
        options: ReadOptions,
        wanted: list[str],
    ) -> None:
        self._source, self._layout, self._config, self._options = source, layout, config, options
        self.fields, self.header_line = _column_names(layout, wanted), layout.header_line
        self._labels = group_columns(head[: layout.header_line], layout.delimiter, self.fields)
        self.description = "CSV"
        if layout.delimiter != "," and len(self.fields) > 1:
            self.description += f" with {DELIMITERS.get(layout.delimiter, layout.delimiter)}"
        self.notes: list[str] = []
        if layout.has_title:
            self.notes.append(f"The header is on line {layout.header_line}; above it is a title.")
        for line in layout.skipped_lines:
            self.notes.append(f"Line {line} was skipped as a row of units or other headings.")
        self.unnamed = {
            name
            for name, cell in zip(self.fields, layout.header, strict=True)
            if not cell.strip() and name not in wanted
        }
        whole = (cells for _, cells in self._body(head) if isinstance(cells, list))
        rows = list(islice(whole, max(_SAMPLE_CELLS // len(self.fields), 50)))
        self.sample = {name: [row[i] for row in rows] for i, name in enumerate(self.fields)}
        self.units = dict(options.units)
        self._numbers: dict[str, NumberColumn] = {}
        self._times = TimeColumn(config.events, options, self._times_ahead)
        self._times.judge_numbers(self.sample, from_spreadsheet=True)
        self._readers = [
            (name, index, self._reader(name))
            for index, name in enumerate(self.fields)
            if name not in self.unnamed
        ]
        numeric = self._numbers.values()
        if len(marks := {column.mark for column in numeric if column.mark}) == 1:
            for column in numeric:
                column.mark_of_file = min(marks)

    def remarks(self, name: str) -> list[str]:
        if name in self._config.events.time_fields[:1]:
            return self._times.remarks()
        return self._numbers[name].remarks() if name in self._numbers else []

    def tables(self) -> Iterator[tuple[Sequence[int], Table]]:
        """Yield the rows by the column, after the line of each."""
        check_labels = label_check(self._labels, self._config.events)
        for run in self._source.in_runs(self._without_total(self._body(self._source.lines()))):
            marks: Marks = {at: own for at, (_, own) in enumerate(run) if isinstance(own, BadInput)}
            rows: Sequence[int] = [at for at in range(len(run)) if at not in marks]
            cells = list(zip(*(own for _, own in run if isinstance(own, list)), strict=False))
            block = Block(rows, {})
            for name, index, read in self._readers if rows else ():
                if name in self._numbers:
                    block.columns[name] = self._numbers[name].read_all(cells[index], rows, marks)
                else:
                    block.columns[name] = convert(read, cells[index], rows, marks)
            self._times.settle(block, marks)
            lines, table = [line for line, _ in run], Table(len(run), [block] * bool(rows), marks)
            if self._labels:
                check_labels(zip(lines, table.records(), strict=True))
            yield lines, table

    def records(self) -> Iterator[NumberedRecord]:
        for lines, table in self.tables():
            yield from zip(lines, table.records(), strict=True)

    def _reader(self, name: str) -> Callable[[str], object]:
        events, sample = self._config.events, self.sample[name]
        kind = events.fields.get(name)
        if name in events.key_fields:
            return read_name
        if name in events.time_fields:
            return str
        ignored = any(covers(prefix, name) for prefix in events.ignore)
        if name == events.label or kind == "category" or ignored:
            return read_text
        if kind is None and holds_codes(sample):
            return read_code
        numbers = NumberColumn(
            name, sample, self._layout.delimiter, self._options.decimal, self.units.get(name, ())
        )
        if kind is None and numbers.is_text:
            return read_text
        units = list(numbers.units.by_base.values())
        # Where each key is a measure of its own, so is its unit.
        if len(units) > 1 and events.key is None:
            mixed = ", ".join(filter(None, units))
            raise ConfigError(
                f"{name} mixes units that cannot be converted ({mixed}): name the column that "
                "tells them apart with --key, or make it a category in events.fields"
            )
        self._numbers[name] = numbers
        if units:
            self.units[name] = list(dict.fromkeys([*self.units.get(name, ()), *units]))
        return numbers.read

    def _times_ahead(self) -> Iterator[list[str]]:
        columns = [self.fields.index(name) for name in self._config.events.time_fields]
        for _, cells in self._body(self._source.lines(preview=True)):
            if isinstance(cells, list):
                yield [cells[column] for column in columns]

    def _body(self, lines: Iterable[Line]) -> Iterator[Row]:
        """Yield the rows of data. Joined files repeat the header, which is no data."""
        layout, width = self._layout, len(self.fields)
        last_name, header = layout.header[-1], [read_name(cell) for cell in layout.header]
        has_names = not last_name.isdecimal()
        follows_annotations = False
        for line, cells in split_rows(lines, layout.delimiter):
            if line <= layout.header_line or line in layout.skipped_lines:
                continue
            if isinstance(cells, BadInput):
                yield line, cells
            elif cells[0] in ANNOTATIONS:
                follows_annotations = True
            elif follows_annotations:
                follows_annotations = False
                if list(map(read_name, cells)) != header:
                    yield line, DeadEnd("a table with other columns starts; export it by itself")
                    return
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


def _column_names(layout: TableLayout, wanted: list[str]) -> list[str]:
    if len(layout.header) > MAX_FIELDS:
        raise BadInput(f"the table has {len(layout.header):,} columns; the limit is {MAX_FIELDS:,}")
    names = [read_name(cell) or f"column {i}" for i, cell in enumerate(layout.header, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise BadInput(f"line {layout.header_line}: {count} columns are named {name[:60]!r}")
    renamed = renamings(names, wanted)
    return [renamed.get(name, name) for name in names]
