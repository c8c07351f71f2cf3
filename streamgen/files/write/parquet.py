"""Parquet, written a group of rows at a time."""

from typing import Any, BinaryIO

from streamgen.core.errors import missing_extra

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ModuleNotFoundError:
    raise missing_extra("Parquet", "parquet") from None

_ROWS_WRITTEN = 16_384


class ParquetRows:
    """Writes flat rows. Columns that `types` does not name hold text."""

    def __init__(self, stream: BinaryIO, columns: list[str], types: dict[str, str]) -> None:
        self._texts = pa.schema(
            (name, types.get(name, "string").replace("time", "string")) for name in columns
        )
        moment = pa.timestamp("us", "UTC")
        self._schema = pa.schema(
            field.with_type(moment) if types.get(field.name) == "time" else field
            for field in self._texts
        )
        self._writer = pq.ParquetWriter(stream, self._schema)
        self._rows: list[dict[str, Any]] = []

    def write(self, row: dict[str, Any]) -> None:
        self._rows.append(row)
        if len(self._rows) == _ROWS_WRITTEN:
            self._write_group()

    def close(self) -> None:
        if self._rows:
            self._write_group()
        self._writer.close()

    def _write_group(self) -> None:
        self._writer.write_table(pa.Table.from_pylist(self._rows, self._texts).cast(self._schema))
        self._rows.clear()
