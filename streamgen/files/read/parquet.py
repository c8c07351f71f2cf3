"""Parquet, read a batch at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from streamgen.core.errors import BadInput, missing_extra
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.files.read.source import DAMAGE, NumberedRecord, Source, damaged, too_long

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ModuleNotFoundError:
    raise missing_extra("Parquet", "parquet") from None

_ROWS_READ = 512
_DIGITS_OF_A_FLOAT = 15


class ParquetReader:
    """Rows count as lines, from 1."""

    def __init__(self, source: Source) -> None:
        self.fraction_read = 0.0
        self._place: Any = source.path
        try:
            if source.is_pipe or source.path.suffix.lower() == ".gz":
                self._place = _spooled(source)
            _check_sizes(pq.read_metadata(self._place))
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (pa.ArrowException, OSError, *DAMAGE) as error:
            raise damaged(error) from None

    def read(self, preview: bool) -> Iterator[NumberedRecord]:
        line = 0
        try:
            with pq.ParquetFile(self._place, buffer_size=1 << 16, pre_buffer=False) as file:
                for batch in file.iter_batches(_ROWS_READ, use_threads=False):
                    may_be_long = batch.nbytes > MAX_EVENT_BYTES
                    for index, record in enumerate(_records(_plain(batch))):
                        line += 1
                        is_long = may_be_long and _size(batch, index) > MAX_EVENT_BYTES
                        yield line, too_long() if is_long else record
                    if not preview:
                        self.fraction_read = line / file.metadata.num_rows
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            yield line + 1, damaged(error)


def _spooled(source: Source) -> IO[bytes]:
    """Parquet is read from its end, which a stream cannot offer."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as its reader
    with source.binary() as stream:
        shutil.copyfileobj(stream, copy)
    return copy


def _check_sizes(metadata: Any) -> None:
    """Refuse huge rows by the file's own figures, before any is unpacked."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if group.total_byte_size > max(group.num_rows, 1) * MAX_EVENT_BYTES:
            raise BadInput(f"its rows are longer than the limit of {MAX_EVENT_BYTES:,} bytes")


def _size(batch: Any, index: int) -> int:
    return sum(column.slice(index, 1).nbytes for column in batch.columns if not _is_coded(column))


def _is_coded(column: Any) -> bool:
    return bool(pa.types.is_dictionary(column.type))


def _records(batch: Any) -> list[dict[str, Any] | BadInput]:
    """A map's entries go by their keys, as an object's do."""
    try:
        return list(batch.to_pylist(maps_as_pydicts="strict"))
    except KeyError:
        if len(batch) == 1:
            return [BadInput("a map has the same key twice")]
        return [record for row in range(len(batch)) for record in _records(batch.slice(row, 1))]


def _plain(batch: Any) -> Any:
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
    return pa.RecordBatch.from_pydict(columns)
