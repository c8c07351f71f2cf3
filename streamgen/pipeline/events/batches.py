"""Decoding many records at once into columns, where all have the same flat shape of numbers.

That is the commonest shape of metrics. Any other batch is decoded a record at a time.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from streamgen.core.limits import MAX_EVENT_BYTES, MAX_FIELDS, MAX_KEY_LENGTH, MAX_NAME_LENGTH
from streamgen.core.times import find_zone
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.spelling import as_key
from streamgen.pipeline.times import TimeReader

_NUMBERS = frozenset({float, int})
#: A smaller batch would not repay its own cost.
LEAST_RECORDS = 32


class Batch(NamedTuple):
    """`moments` holds each time with its offset, and `values` the numbers that `names` name."""

    keys: list[Any]
    moments: list[tuple[float, float]]
    names: tuple[str, ...]
    values: list[tuple[float, ...]]


def takes_batches(config: PipelineConfig) -> bool:
    """Say whether the settings do nothing to an event but take its key and time out."""
    events = config.events
    others = (events.label, events.peers, events.where, events.use, events.fields, events.is_split)
    return (
        not any((*others, config.results.include, config.calendar, config.model.limits))
        and config.model.type == "detector"
        and len(events.time_fields) == 1
        and len(events.key_fields) <= 1
    )


class BatchDecoder:
    """Gives what `EventDecoder` would. `settle` respells a time first, as a file's reader does."""

    def __init__(self, config: PipelineConfig, settle: Callable[[Any], Any] = lambda t: t) -> None:
        events = config.events
        self._key, self._time = next(iter(events.key_fields), None), events.time_fields[0]
        self._apart = {*events.role_fields, *events.ignore}
        self._read_time = TimeReader(find_zone(events.timezone), events.time_format).moment
        self._settle = settle

    def decode(self, texts: Sequence[Any], with_values: bool = True) -> Batch | None:
        """Return None unless every one of `texts` is a sound record, of the first one's shape."""
        try:
            # A character may take four bytes.
            if len(texts) < LEAST_RECORDS or 4 * max(map(len, texts)) > MAX_EVENT_BYTES:
                return None
            records = list(map(orjson.loads, texts))
            keys = [None] * len(texts) if self._key is None else self._keys(records)
            moments = self._moments(list(map(itemgetter(self._time), records)))
            names, values = self._numbers(records) if with_values else ((), [])
        except (ValueError, TypeError, LookupError):
            return None
        return Batch(keys, moments, names, values)

    def _keys(self, records: list[Any]) -> list[Any]:
        raw = list(map(itemgetter(self._key), records))
        _require(set(map(type, raw)) <= {str, int})
        spelled = {key: as_key(key) for key in set(raw)}
        _require(all(key and len(key) <= MAX_KEY_LENGTH for key in spelled.values()))
        return list(map(spelled.__getitem__, raw))

    def _moments(self, raw: list[Any]) -> list[Any]:
        _require(len(kinds := set(map(type, raw))) == 1 and kinds <= {str, *_NUMBERS})
        read = {time: self._read_time(self._settle(time)) for time in dict.fromkeys(raw)}
        _require(all(seconds is not None for seconds, _ in read.values()))
        return list(map(read.__getitem__, raw))

    def _numbers(self, records: list[Any]) -> tuple[tuple[str, ...], list[Any]]:
        first = records[0]
        names = tuple(sorted(first.keys() - self._apart, key=repr))
        _require(0 < len(names) <= len(first) <= MAX_FIELDS)
        _require(max(map(len, first)) <= MAX_NAME_LENGTH and set(map(len, records)) == {len(first)})
        for name in first.keys() & self._apart - {self._key, self._time}:
            _require(not {dict, list} & set(map(type, map(itemgetter(name), records))))
        _require(not any(name.startswith(f"{apart}.") for name in names for apart in self._apart))
        columns: Any = map(itemgetter(*names), records)
        values = list(columns if len(names) > 1 else zip(columns))
        _require(_NUMBERS.issuperset(map(type, chain.from_iterable(values))))
        return names, values


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
