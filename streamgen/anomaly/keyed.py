"""One detector for each entity."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from river import base

from streamgen.anomaly.detector import Detector
from streamgen.anomaly.result import Result
from streamgen.core import frames
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.storage.snapshot import Storable, describe, rebuild


class KeyedDetector(base.AnomalyDetector, Storable):
    """Gives each value of the field `key` a clone of `detector`, as `streamgen score --key` does.

    `detectors` has them by key. Events whose key is missing share the one under None.

    >>> from streamgen import anomaly
    >>> hosts = anomaly.KeyedDetector("host", anomaly.Detector(time="t"))
    >>> for t in range(600):
    ...     hosts.learn_one({"t": 60 * t, "host": t % 2, "ms": 100 * (t % 2) + t % 7})
    >>> hosts.score_learn_one({"t": 36_000, "host": 0, "ms": 100}).alert
    True
    """

    def __init__(self, key: Hashable, detector: Detector | None = None) -> None:
        if not isinstance(detector, Detector | None):
            raise ConfigError(f"detector must be an anomaly.Detector, not {detector!r:.60}")
        self.key, self.detector = key, Detector() if detector is None else detector
        self.detectors: dict[Hashable, Detector] = {}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"key": "host"}

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        key, detector, fields = self._find(x)
        detector.learn_one(fields)
        self.detectors[key] = detector

    def score_one(self, x: Mapping[Any, Any]) -> float:
        _, detector, fields = self._find(x)
        return detector.score_one(fields)

    def score_learn_one(self, x: Mapping[Any, Any]) -> Result:
        key, detector, fields = self._find(x)
        result, self.detectors[key] = detector.score_learn_one(fields), detector
        return result

    def score_learn_many(self, X: Any, details: bool = False) -> Any:
        """`Detector.score_learn_many` of each entity's rows, in the order of `X`."""
        columns = frames.read_columns(X)
        if self.key not in columns:
            raise BadInput(f"the frame has no column {self.key!r} to take keys from")
        # As floats, long integer keys would run together.
        keys = frames.read_list(frames.column_of(X, self.key))
        groups: dict[Hashable, list[int]] = {}
        for row, key in enumerate(map(_present, keys)):
            groups.setdefault(key, []).append(row)
        del columns[self.key]
        # All are read first, so that a bad time is refused before any row is learned.
        runs = []
        for key, rows in groups.items() or [(None, [])]:
            at = np.array(rows, np.int64)
            own = {name: column[at] for name, column in columns.items()}
            runs.append((key, at, self.detector.prepare_frame(own, len(at), details)))
        results: dict[str, Any] = {}
        for key, at, run in runs:
            detector = self._of(key)
            for name, column in detector.run_frame(run).items():
                if name not in results:
                    results[name] = np.full(len(keys), np.nan).astype(column.dtype)
                results[name][at] = column
            self.detectors |= {key: detector} if len(at) else {}
        return frames.frame_like(X, results)

    def _find(self, x: Mapping[Any, Any]) -> tuple[Hashable, Detector, dict[Any, Any]]:
        fields = dict(x)
        return (key := _present(fields.pop(self.key, None))), self._of(key), fields

    def _of(self, key: Hashable) -> Detector:
        return self.detectors.get(key) or self.detector.clone()

    def _state(self) -> dict[str, Any]:
        return {"detectors": [[key, describe(own)] for key, own in self.detectors.items()]}

    def _restore(self, state: dict[str, Any]) -> None:
        self.detectors = {key: rebuild(own) for key, own in state["detectors"]}


def _present(key: Any) -> Hashable:
    """NaN equals nothing, and pandas's NA cannot even be compared."""
    try:
        return key if key == key else None
    except TypeError:
        return None
