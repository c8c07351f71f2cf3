"""The results of a batch, kept in columns for as long as nobody asks for one as a dict."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import numpy as np
import orjson

from streamgen.anomaly.driver.runs import Runs
from streamgen.anomaly.findings import Evidence
from streamgen.anomaly.verdicts import score
from streamgen.core.kernels import Floats
from streamgen.core.times import format_time
from streamgen.pipeline.events.batches import Batch
from streamgen.pipeline.results import Judged, encode_result, result_record

# Where the ranges go in a line's template, until the row's fields are known.
_RANGES = b"<ranges>"


class _Cells(NamedTuple):
    """One field of many results: its template, and a column of JSON for each place in that."""

    template: bytes
    columns: list[Iterable[bytes]]


def _column(cells: Iterable[bytes]) -> Any:
    return _Cells(b"%b", [cells])


def _numbers(column: Any) -> Any:
    if (column == column[0]).all():
        return _Cells(_json(column[:1])[1:-1], [])
    return _column(_json(column)[1:-1].split(b","))


class BatchResults:
    """Makes the results of a batch's rows: one as a dict, or many as JSON, column by column."""

    #: It holds the verdicts of the rows that were learned in runs.
    runs: Runs

    def __init__(self, batch: Batch, sources: Sequence[dict[str, Any]], ranges: int) -> None:
        self.keys, self._times, self._sources = batch.keys, batch.times, sources
        self._ranges = ranges
        self._stamp = cache(lambda time: None if time is None else format_time(time))
        names = ("entity", "entity"), ("included", "input")
        self._extras = {field: batch.extras[own] for own, field in names if own in batch.extras}

    def judged(self, row: int, charted: int = 0) -> Judged:
        """Return what was found in a row of a run."""
        evidence, ranges = self.runs.judged(row, self._ranges)
        further = {"ranges": ranges} if self._ranges else {}
        if charted:
            further["charted"] = self.runs.judged(row, charted)[1]
        return evidence, further

    def record(self, row: int, judged: Judged, *decided: Any) -> dict[str, Any]:
        time = self._stamp(self._times[row])
        result = result_record(self.keys[row], time, self._sources[row], *judged, *decided)
        for field, column in self._extras.items():
            result[field] = column[row]
        return result

    def lines(self, rows: list[int]) -> Iterator[bytes]:
        """`encode_result` of the `record` of each of some rows of runs."""
        layouts, ranges = self.runs.ranges(np.array(rows), self._ranges)
        fields, width = self._fields(rows, ranges), ranges.shape[1]
        line = orjson.dumps(fields, default=lambda own: orjson.Fragment(own.template))

        @cache
        def template(shape: bytes) -> bytes:
            layout, *has_range = np.frombuffer(shape, np.int64).tolist()
            names = tuple(self.runs.names[layout][:width])
            return line.replace(_RANGES, _ranges_template(names, tuple(has_range)))

        shapes = np.column_stack([layouts, ~np.isnan(ranges[:, :, 1])])
        templates = map(template, shapes.view(f"V{8 * (width + 1)}").ravel().tolist())
        columns = [c for own in fields.values() if isinstance(own, _Cells) for c in own.columns]
        return map(bytes.__mod__, templates, zip(*columns, strict=True))

    def _fields(self, rows: list[int], ranges: Floats) -> dict[str, Any]:
        def own(column: Sequence[Any]) -> Sequence[Any]:
            return column if len(rows) == len(column) else list(map([*column].__getitem__, rows))

        surprises, log_likelihoods, thresholds, importances = self.runs.verdicts(np.array(rows)).T
        is_warming_up, surprises = np.isnan(surprises), np.where(surprises > 0.0, surprises, 0.0)
        p_values = np.fromiter(map(math.exp, (-surprises).tolist()), np.float64, len(rows))
        numbers = (
            log_likelihoods,
            p_values,
            score(surprises),
            is_warming_up,
            thresholds,
            importances,
        )
        columns = list(map(_numbers, numbers))
        further: dict[str, Any] = {}
        if self._ranges:
            cells = iter(_json(ranges.reshape(-1, 3))[2:-2].split(b"],["))
            further["ranges"] = _Cells(_RANGES, [cells] * ranges.shape[1])
        for field, column in self._extras.items():
            further[field] = _column(map(encode_result, own(column)))
        sources = orjson.dumps([*own(self._sources)])  # flat, and with no brace in any text
        return result_record(
            _column(map(cache(encode_result), own(self.keys))),
            _column(map(cache(lambda time: encode_result(self._stamp(time))), own(self._times))),
            _column(sources[1:-1].replace(b"},{", b"}\n{").split(b"\n")),
            Evidence(*cast(Any, (*columns[:3], False, *columns[3:]))),
            further,
        )


class Results:
    """Results in order. Most are ordinary and only ever written, so they are never made dicts."""

    batch: BatchResults

    def __init__(self, items: Iterable[dict[str, Any]] = ()) -> None:
        #: A result, or the row in `batch` of one that is ordinary, and in no incident.
        self.items: list[Any] = list(items)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for own in self.items:
            yield self.batch.record(own, self.batch.judged(own)) if type(own) is int else own

    def of_note(self) -> list[tuple[int, dict[str, Any]]]:
        """Return the results that may not be ordinary, with their places."""
        if len(self._rows) == len(self.items):
            return []
        return [(place, own) for place, own in enumerate(self.items) if type(own) is not int]

    def ordinary_thresholds(self) -> Floats:
        """Return the threshold of each of the others, or NaN if it is warming up."""
        if not (rows := self._rows):
            return np.empty(0)
        surprises, _, thresholds, _ = self.batch.runs.verdicts(np.array(rows)).T
        return np.where(np.isnan(surprises), np.nan, thresholds)

    def keys(self) -> list[str | None]:
        return [self.batch.keys[own] if type(own) is int else own["key"] for own in self.items]

    def lines(self) -> list[bytes]:
        """Return each result as JSON, with no line break."""
        ordinary = self.batch.lines(rows) if (rows := self._rows) else iter(())
        if len(rows) == len(self.items):
            return list(ordinary)
        return [next(ordinary) if type(own) is int else encode_result(own) for own in self.items]

    @cached_property
    def _rows(self) -> list[int]:
        return [own for own in self.items if type(own) is int]


@lru_cache(maxsize=256)
def _ranges_template(names: tuple[Hashable, ...], has_range: tuple[int, ...]) -> bytes:
    """It takes a cell for every place, and writes nothing for one with no range."""
    template, comma = b"{", b""
    for name, has in zip_longest(names, has_range):
        if has and name is not None:
            template += comma + encode_result(name).replace(b"%", b"%%") + b":[%b]"
            comma = b","
        else:
            template += b"%.0b"
    return template + b"}"


def _json(array: Any) -> bytes:
    return orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY)
