"""Where a table is in its file: the delimiter, the header, and what surrounds them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from streamgen.core.errors import BadInput
from streamgen.files.read.names import fold
from streamgen.files.read.source import Line
from streamgen.files.read.table.numbers import is_missing, looks_like_number
from streamgen.files.read.table.rows import split_rows
from streamgen.files.read.table.units import is_known, split_unit
from streamgen.pipeline.times import looks_like_time

# On a tie the first wins: commas turn up inside other tables' cells, and the reverse is rare.
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}

_ROWS_TO_JUDGE, _MOST_EXTRA_HEADERS = 100, 3
# InfluxDB writes these above the header of each of its tables.
ANNOTATIONS = frozenset({"#group", "#datatype", "#default"})
# Campbell's loggers name their format, and so the number of rows below the header.
_LOGGER_FORMATS = {"TOA5": 2, "TOACI1": 0}
_REMARK = re.compile(r"#|//|```|sep=")
_HOLDS_NUMBER = re.compile(r"(?<![\w^])\d(?!/[a-z])")
_SURE_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/°%].*|[kmM]?(?:[sgmlAVWB]|Wh|Pa|Hz|bar)|[hCFK]|sec|min|rpm|psi|ppm|dB|hPa"
)
_UNIT = re.compile(rf"{_SURE_UNIT.pattern}|.{{0,3}}")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.I)
_Cells = tuple[int, list[str]]


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    header: list[str]
    header_line: int
    has_title: bool
    # Rows of units and the like, between the header and the data.
    skipped_lines: tuple[int, ...]
    has_data: bool


def find_layout(
    lines: Sequence[Line], delimiter: str | None, named: Collection[str]
) -> TableLayout:
    """Judge a table by its first `lines`. `named` are fields that the header should hold."""
    lines = lines[: 3 * _ROWS_TO_JUDGE]
    if hint := re.fullmatch(r'"?sep=(.)"?\n', str(lines[0][1])):
        delimiter = delimiter or hint[1]
    wanted = {fold(name) for name in named}
    tried = []
    for candidate in delimiter or DELIMITERS:
        rows = [(n, row) for n, row in split_rows(lines, candidate) if isinstance(row, list)]
        tried += [_Reading(rows, candidate, wanted)] if rows else []
    best = max(tried, key=_Reading.fit, default=None)
    if best is None or best.layout is None:
        raise BadInput("the table has no header; add a first line that names its columns")
    return best.layout


class _Reading:
    """The first rows as one delimiter splits them. `layout` is None if they start with data."""

    def __init__(self, rows: list[_Cells], delimiter: str, wanted: set[str]) -> None:
        self._rows, self._delimiter, self._wanted = rows, delimiter, wanted
        body = [cells for _, cells in rows[len(rows) // 2 :][-_ROWS_TO_JUDGE:]]
        self._width = Counter(map(len, body)).most_common(1)[0][0]
        counts = Counter(i for cells in body for i, cell in enumerate(cells) if _is_value(cell))
        self._valued = {column for column, count in counts.items() if 2 * count > len(body)}
        self._data_cells = {
            (i, cell)
            for _, cells in rows
            if self._is_data(cells)
            for i, cell in enumerate(cells)
            if cell and i not in self._valued
        }
        self.layout = self._find_header()

    def fit(self) -> tuple[bool, bool, int]:
        """Rank by how many rows have the header's width. One column is the last resort."""
        width = len(self.layout.header) if self.layout else self._width
        agreeing = sum(len(row) >= width and not any(row[width:]) for _, row in self._rows)
        by_spaces = self._delimiter == " "
        # A lone column counts if its header, like its rows, ends in the delimiter.
        header = dict(self._rows)[self.layout.header_line] if self.layout else self._rows[0][1]
        is_table = min(len(header), self._width) > 1 and (
            not by_spaces or 2 * agreeing > len(self._rows)
        )
        return is_table, not by_spaces, agreeing

    def _find_header(self) -> TableLayout | None:
        rows = self._rows
        if len(rows) > 1 and (extra := _LOGGER_FORMATS.get(rows[0][1][0])) is not None:
            return self._layout(1, extra)
        if rows[0][1][0] in ANNOTATIONS:
            headers = [i for i, (_, cells) in enumerate(rows) if cells[0] not in ANNOTATIONS]
            return self._layout(headers[0], 0) if headers else None
        data = (index for index, (_, cells) in enumerate(rows) if self._is_data(cells))
        start = next(data, min(len(rows), _ROWS_TO_JUDGE))
        if start == 0:  # a header or a title may hold numbers too
            named = [i for i, (_, cells) in enumerate(rows) if self._wanted & set(map(fold, cells))]
            headers = [i for i in named if not self._is_data(rows[i][1])] or named
            start = headers[0] + 1 if headers else _is_numbered(rows[0][1])
        if start == 0:
            return None
        at = max(range(start), key=self._merit_as_header)
        between = [cells for _, cells in rows[at + 1 : start]]
        has_units = (
            len(between) <= _MOST_EXTRA_HEADERS
            and len(rows) > start + 1
            and any(map(self._is_units, between))
            and all(map(self._is_apart_from_data, between))
        )
        return self._layout(at, len(between) if has_units else 0)

    def _layout(self, at: int, extra_headers: int) -> TableLayout:
        (line, header), *below = self._rows[at:]
        while not header[-1].strip():
            header = header[:-1]
        skipped = tuple(number for number, _ in below[:extra_headers])
        return TableLayout(
            self._delimiter, header, line, at > 0, skipped, len(below) > extra_headers
        )

    def _is_data(self, cells: list[str]) -> bool:
        filled = [
            cell for i, cell in enumerate(cells) if i in self._valued and not is_missing(cell)
        ]
        return len(cells) >= self._width and bool(filled) and all(map(_is_value, filled))

    def _merit_as_header(self, index: int) -> tuple[int, ...]:
        """Rank a row above the data. Earlier criteria decide first."""
        line, cells = self._rows[index]
        names = {fold(cell) for cell in cells if cell.strip()}
        spans_table = len(cells) >= self._width and 2 * len(names) >= min(self._width, 4)
        basics = len(self._wanted & names), spans_table, not _REMARK.match(cells[0])
        if not self._valued:  # data is words too, so the first such row it is
            return basics
        words = sum(not (is_missing(name) or _HOLDS_NUMBER.search(name)) for name in names)
        # Details of an export stand apart from the table, above an empty line.
        empty_lines_above = line - index
        # Group names stand above the header, and units below it.
        could_be_units = self._width == 1 or all(_UNIT.fullmatch(name) for name in names)
        return (
            *basics,
            self._data_cells.isdisjoint(enumerate(cells)),
            min(words, self._width),
            len(cells) == self._width,
            empty_lines_above,
            -index if could_be_units else index,
        )

    def _is_units(self, cells: list[str]) -> bool:
        """Say whether a row has units where values belong.

        A row that may be data, with a word such as ERR for its numbers, is kept.
        """
        filled = (cell for i, cell in enumerate(cells) if i in self._valued)
        words = {cell.strip() for cell in filled if not is_missing(cell)}
        return len(words) > 1 or any(map(_SURE_UNIT.fullmatch, words)) or set(cells) <= {"-", ""}

    def _is_apart_from_data(self, cells: list[str]) -> bool:
        has_number = any(_HOLDS_NUMBER.search(cell) for cell in cells)
        return not has_number and self._data_cells.isdisjoint(enumerate(cells))


def _is_value(cell: str) -> bool:
    digits, unit = split_unit(cell)
    is_number = looks_like_number(digits) and is_known(unit)
    return is_number or looks_like_time(cell) or bool(_INFINITY.fullmatch(cell))


def _is_numbered(cells: list[str]) -> bool:
    """Say whether these are the names 0, 1, 2, ... that a data frame gives by default."""
    names = [cell for cell in cells if cell]
    return len(names) > 1 and names == [str(i) for i in range(len(names))]
