"""Results as JSON Lines, CSV or Parquet."""

import codecs
import csv
import gzip
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeAlias, cast

from pydantic_core import to_json

from streamgen.core.errors import ConfigError
from streamgen.core.wording import explain
from streamgen.files.write.atomic import replacing
from streamgen.pipeline.result_batches import Results

Write: TypeAlias = Callable[[Results], object]

_FORMATS = {"": "json", ".jsonl": "json", ".ndjson": "json", ".json": "json", ".txt": "json"}
_FORMATS |= {".out": "json", ".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"}
_COLUMN_TYPES = {
    "key": "string",
    "time": "time",
    "log_likelihood": "float64",
    "p_value": "float64",
    "score": "float64",
    "anomalous": "bool",
    "alert": "bool",
    "warming_up": "bool",
    "reason": "string",
    "explanation": "string",
    "line": "int64",
    "threshold": "float64",
    "incident": "string",
    "muted": "bool",
    "importance": "float64",
    "severity": "string",
}
_MOST_WAITING = 100_000
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


@contextmanager
def open_results(path: Path, live: bool) -> Iterator[Write]:
    """Yield a writer of results, in the format that the extension names.

    `-` is standard output. A file takes its name only once it is complete, unless
    it is `live`: then each result can be read at once.
    """
    suffixes = [suffix.lower() for suffix in path.suffixes]
    zipped = suffixes[-1:] == [".gz"]
    extension = (["", *suffixes[:-1]] if zipped else ["", *suffixes])[-1]
    if extension not in _FORMATS:
        raise ConfigError(f"-o: cannot write {extension}; use .jsonl, .csv, .tsv or .parquet")
    kind = _FORMATS[extension]
    with ExitStack() as stack:
        if str(path) == "-":
            stream = sys.stdout.buffer
            # Under PYTHONUNBUFFERED it is slow, and its writes may be partial.
            if isinstance(stream, io.RawIOBase):
                stream = stack.enter_context(open(stream.fileno(), "wb", closefd=False))
            stack.callback(stream.flush)
        else:
            stream = stack.enter_context(replacing(path, at_once=live and kind != "parquet"))
        if zipped:
            stream = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, stream, 0)))
        write = _json_lines(stream) if kind == "json" else stack.enter_context(_table(stream, kind))

        def write_at_once(results: Results) -> None:
            write(results)
            stream.flush()

        yield write_at_once if live and not zipped else write


@contextmanager
def open_json_lines(path: Path, live: bool) -> Iterator[Write]:
    """`open_results`, for records that are no results and so fit no table."""
    if {".csv", ".tsv", ".parquet"}.intersection(map(str.lower, path.suffixes[-2:])):
        raise ConfigError(f"{path}: incidents are written as JSON Lines; name it .jsonl")
    with open_results(path, live) as write:
        yield write


def _json_lines(stream: BinaryIO) -> Write:
    return lambda results: stream.write(b"\n".join([*results.lines(), b""]))


class _Rows(Protocol):
    def write(self, row: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


@contextmanager
def _table(stream: BinaryIO, kind: str) -> Iterator[Write]:
    """The first judged result sets the columns, as a pipeline may add its own."""
    if kind == "parquet":  # pyarrow is an extra, and slow to load
        from streamgen.files.write.parquet import ParquetRows
    rows: _Rows | None = None
    waiting: list[dict[str, Any]] = []

    def begin(columns: list[str]) -> _Rows:
        if kind == "parquet":
            return ParquetRows(stream, columns, _COLUMN_TYPES)
        return _CsvRows(stream, columns, "\t" if kind == "tsv" else ",")

    def write_waiting() -> _Rows:
        nonlocal rows
        rows = rows or begin(list(waiting[-1] if waiting else _COLUMN_TYPES))
        for row in waiting:
            rows.write(row)
        waiting.clear()
        return rows

    def write(results: Results) -> None:
        for result in results:
            waiting.append(_flat(result, all_text=kind == "parquet"))
            if rows or "unjudged" not in result or len(waiting) == _MOST_WAITING:
                write_waiting()

    try:
        yield write
    finally:
        write_waiting().close()


def _flat(result: dict[str, Any], all_text: bool) -> dict[str, Any]:
    """Give a result one level. A further column's type is unknown, and text holds any."""
    row = {name: result.get(name) for name in _COLUMN_TYPES}
    row["line"] = result["source"]["line"]
    row["reason"] = (
        "unjudged: no room for this key" if "unjudged" in result else explain(result) or None
    )
    row["explanation"] = _json(result["explanation"]) if result["explanation"] else None
    left_out = (*row, "source", "unjudged", "values", "template_texts")
    further = {name: value for name, value in result.items() if name not in left_out}
    further |= {f"entity.{name}": value for name, value in further.pop("entity", {}).items()}
    further |= {f"input.{name}": value for name, value in further.pop("input", {}).items()}
    for name, value in further.items():
        is_plain = isinstance(value, str | None) or (
            not all_text and isinstance(value, int | float)
        )
        row[name] = value if is_plain else _json(value)
    return row


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


class _CsvRows:
    def __init__(self, stream: BinaryIO, columns: list[str], delimiter: str) -> None:
        self._columns = columns
        # Quoted text cannot be split into a formula by a spreadsheet that expects semicolons.
        self._writer = csv.writer(
            codecs.getwriter("utf-8")(stream), delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC
        )
        self._writer.writerow(map(_cell, columns))

    def write(self, row: dict[str, Any]) -> None:
        self._writer.writerow([_cell(row.get(name)) for name in self._columns])

    def close(self) -> None:
        """Every row is already written."""


def _cell(value: object) -> object:
    """A leading apostrophe tells a spreadsheet that what follows is not a formula."""
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value[:1] < " "):
        return value and f"'{value}"
    return value
