"""Parquet, read a batch at a time."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from streamgen.core.errors import BadInput, missing_extra
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.files.read.source import DAMAGE, Run, Source, damaged, too_long
from streamgen.pipeline.events.batches import Marks, Table, convert_each

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ModuleNotFoundError:
    raise missing_extra("Parquet", "parquet") from None

_LEAST_ROWS, _MOST_ROWS, _BYTES_A_READ = 64, 4_096, 512 << 10
_DIGITS_OF_A_FLOAT = 15


class ParquetReader:
    """Rows count as lines, from 1."""

    def __init__(self, source: Source) -> None:
        self.fraction_read = 0.0
        self._place: Any = source.path
        try:
            if source.is_pipe or source.is_zipped():
                self._place = _spooled(source)
            row_bytes = _row_bytes(pq.read_metadata(self._place))
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (pa.ArrowException, OSError, *DAMAGE) as error:
            raise damaged(error) from None
        self._rows_a_read = min(max(_BYTES_A_READ // row_bytes, _LEAST_ROWS), _MOST_ROWS)

    def read(self, preview: bool) -> Iterator[Run]:
        for lines, columns, marks in self._columns(preview):
            rows = zip(*columns.values(), strict=True) if columns else [()] * len(lines)
            records = (dict(zip(columns, row, strict=True)) for row in rows)
            yield lines, [marks.get(row, record) for row, record in enumerate(records)]

    def tables(self) -> Iterator[tuple[Sequence[int], Table]]:
        for lines, columns, marks in self._columns(False):
            yield lines, Table.of_columns(len(lines), columns, marks)

    def _columns(self, preview: bool) -> Iterator[tuple[range, dict[str, list[Any]], Marks]]:
        lines = range(1, 1)
        try:
            with pq.ParquetFile(self._place, buffer_size=1 << 16, pre_buffer=False) as file:
                for batch in file.iter_batches(self._rows_a_read, use_threads=False):
                    rows = range(len(batch) * (batch.nbytes > MAX_EVENT_BYTES))
                    marks: Marks = {
                        row: too_long() for row in rows if _size(batch, row) > MAX_EVENT_BYTES
                    }
                    columns = {name: _values(own, marks) for name, own in _plain(batch).items()}
                    yield (lines := range(lines.stop, lines.stop + len(batch))), columns, marks
                    if not preview:
                        self.fraction_read = lines[-1] / file.metadata.num_rows
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            yield range(lines.stop, lines.stop + 1), {}, {0: damaged(error)}


def _spooled(source: Source) -> IO[bytes]:
    """Parquet is read from its end, which a stream cannot offer."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as its reader
    with source.binary() as stream:
        shutil.copyfileobj(stream, copy)
    return copy


def _row_bytes(metadata: Any) -> int:
    """Return the size of a row by the file's own figures, and refuse huge ones unread."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    most = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    if most > MAX_EVENT_BYTES:
        raise BadInput(f"its rows are longer than the limit of {MAX_EVENT_BYTES:,} bytes")
    return max(int(most), 1)


def _size(batch: Any, index: int) -> int:
    return sum(column.slice(index, 1).nbytes for column in batch.columns if not _is_coded(column))


def _is_coded(column: Any) -> bool:
    return bool(pa.types.is_dictionary(column.type))


def _values(column: Any, marks: Marks) -> list[Any]:
    """A map's entries go by their keys, as an object's do."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if (is_number and not column.null_count) or pa.types.is_string(column.type):
        return list(column.to_numpy(zero_copy_only=False).tolist())  # which is much quicker

    def value(cell: Any) -> Any:
        try:
            return cell.as_py(maps_as_pydicts="strict")
        except KeyError:
            raise BadInput("a map has the same key twice") from None

    return convert_each(value, column, range(len(column)), marks)


def _plain(batch: Any) -> dict[str, Any]:
    """Give columns the types that JSON has, and drop the row numbers that pandas stores."""
    columns = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name in columns:
            raise BadInput(f"two columns are named {name[:60]!r}")
        kind = column.type
        if pa.types.is_timestamp(kind):
            column = column.cast(pa.timestamp("us", kind.tz), safe=False).cast("string")
        elif pa.types.is_date(kind) or pa.types.is_time(kind):
            column = column.cast("string")
        elif pa.types.is_duration(kind):
            column = column.cast("int64")
        elif pa.types.is_decimal(kind) and kind.scale and kind.precision <= _DIGITS_OF_A_FLOAT:
            column = column.cast("string").cast("float64")
        elif name.startswith("__index_level_") and pa.types.is_integer(kind):
            continue
        columns[name] = column
    return columns
