"""The results of a run of ordinary events, encoded by the column and never made into dicts."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from streamgen.anomaly.verdicts import p_values, score
from streamgen.core.kernels import Floats
from streamgen.core.times import format_time

# As `encode_result` writes a `result_record`.
_LINE = (
    b'{"key":%b,"time":"%b","log_likelihood":%b,"p_value":%b,"score":%b,"anomalous":false,'
    b'"alert":false,"warming_up":%b,"explanation":[],"source":%b,"threshold":%b,"incident":null,'
    b'"muted":false%b}'
)


class OrdinaryResults:
    """None is anomalous. `verdicts` and `ranges` are the engine's, and `names` the fields shown."""

    def __init__(
        self,
        keys: Sequence[Any],
        times: Sequence[float],
        sources: Iterable[dict[str, Any]],
        verdicts: Floats,
        names: tuple[str, ...],
        ranges: Floats,
    ) -> None:
        self.keys, self.times, self._sources = keys, times, sources
        self._verdicts, self._names, self._ranges = verdicts, names, ranges
        surprises, _, thresholds = verdicts.T
        self._is_warming_up = np.isnan(surprises)
        #: The threshold of each event that was judged.
        self.thresholds = thresholds[~self._is_warming_up]

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(orjson.loads, self.lines)

    @functools.cached_property
    def lines(self) -> list[bytes]:
        """Each result as JSON, with no line break."""
        surprises, log_likelihoods, thresholds = self._verdicts.T
        surprises = np.where(surprises > 0.0, surprises, 0.0)
        judgements = log_likelihoods, p_values(surprises), score(surprises), self._is_warming_up
        keys = {key: orjson.dumps(key) for key in set(self.keys)}
        times = {time: format_time(time).encode() for time in set(self.times)}
        columns = (
            map(keys.__getitem__, self.keys),
            map(times.__getitem__, self.times),
            *map(_cells, judgements),
            map(orjson.dumps, self._sources),
            _cells(thresholds),
            self._encoded_ranges() if self._names else [b""] * len(self),
        )
        return list(map(_LINE.__mod__, zip(*columns, strict=True)))

    def _encoded_ranges(self) -> list[bytes]:
        has_range = ~np.isnan(self._ranges[:, :, 1])
        usual = np.count_nonzero(has_range, axis=0) > 0
        template = _ranges_template(self._names, tuple(usual.tolist()))
        columns = [_json(self._ranges[:, j])[2:-2].split(b"],[") for j in np.flatnonzero(usual)]
        rows = zip(*columns, strict=True) if columns else [()] * len(self)
        encoded = list(map(template.__mod__, rows))
        for at in np.flatnonzero((has_range != usual).any(axis=1)):
            own = tuple(_json(span)[1:-1] for span in self._ranges[at, has_range[at]])
            encoded[at] = _ranges_template(self._names, tuple(has_range[at].tolist())) % own
        return encoded


@functools.lru_cache(maxsize=64)
def _ranges_template(names: tuple[str, ...], has_range: tuple[bool, ...]) -> bytes:
    shown = (orjson.dumps(name) for name, has in zip(names, has_range, strict=True) if has)
    return b',"ranges":{%b}' % b",".join(name.replace(b"%", b"%%") + b":[%b]" for name in shown)


def _cells(column: np.ndarray[Any, Any]) -> list[bytes]:
    return _json(column)[1:-1].split(b",")


def _json(array: np.ndarray[Any, Any]) -> bytes:
    return orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY)
