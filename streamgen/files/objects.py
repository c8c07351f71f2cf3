"""Records whose values have types of their own, from JSON or Parquet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.times import find_zone
from streamgen.core.values import flatten
from streamgen.files.dates import TimeColumn
from streamgen.files.names import covers, renamings
from streamgen.files.options import ReadOptions
from streamgen.files.source import Record
from streamgen.pipeline.config import PipelineConfig

_SAMPLE_RECORDS, _SAMPLE_VALUES, _SAMPLE_LENGTH = 1_000, 20_000, 200


class Objects:
    """Passes records on as Kafka would, but for the spelling of names and of the time.

    `read(preview)` yields the records from the start.
    """

    def __init__(
        self,
        description: str,
        read: Callable[[bool], Iterator[Record]],
        config: PipelineConfig,
        options: ReadOptions,
        wanted: list[str],
    ) -> None:
        self.description, self._read = description, read
        self.notes: list[str] = []
        self.unnamed: set[str] = set()
        self._renamed: dict[str, str] = {}
        sample = _columns_of(islice(self._flat_preview(), _SAMPLE_RECORDS))
        self._renamed = renamings(sample, wanted)
        self.sample = {self._renamed.get(name, name): cells for name, cells in sample.items()}
        self.fields = list(self.sample)
        self._time = time = config.events.time
        self._times = TimeColumn(
            time or "",
            options,
            find_zone(config.events.timezone),
            lambda: (record.get(time) for record in self._flat_preview()),
        )
        self._times.judge_numbers(self.sample.get(time or "", ()), from_spreadsheet=False)
        nested_time = time is not None and "." in time
        self._must_flatten = bool(self._renamed) or nested_time

    def appears_later(self, name: str) -> bool:
        """Say whether any record that can be previewed has this field."""
        return any(covers(name, field) for record in self._flat_preview() for field in record)

    def remarks(self, name: str) -> list[str]:
        return self._times.remarks() if name == self._time else []

    def records(self) -> Iterator[Record]:
        time, read_time = self._time, self._times.read
        for line, record in self._read(False):
            if not isinstance(record, BadInput):
                try:
                    if self._must_flatten:
                        record = self._flat(record)
                    if time is not None and time in record:
                        record[time] = read_time(record[time])
                except BadInput as error:
                    record = error
            yield line, record

    def _flat(self, record: dict[str, Any]) -> dict[Any, Any]:
        flat = flatten(record)
        for found, name in self._renamed.items():
            if found in flat and name not in flat:
                flat = {name if own == found else own: value for own, value in flat.items()}
        return flat

    def _flat_preview(self) -> Iterator[dict[Any, Any]]:
        for _, record in self._read(True):
            if not isinstance(record, BadInput):
                with suppress(BadInput):
                    yield self._flat(record)


def _columns_of(records: Iterable[dict[str, Any]]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    size = 0
    for record in records:
        for name, value in record.items():
            columns.setdefault(name, []).append(
                "" if value is None else str(value)[:_SAMPLE_LENGTH]
            )
        if (size := size + len(record)) > _SAMPLE_VALUES:
            break
    return columns
