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
from streamgen.core.values import flatten
from streamgen.stats.checks.inputs import checked_mapping, read_category


class KeyedDetector(base.AnomalyDetector, Storable):
    """Gives each value of the field `key` a clone of `detector`, as `streamgen score --key` does.

    `detectors` has them by key. Events whose key is missing share the one under None. All follow
    `detector`'s importance model, and expect aggregates if it does.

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
        if not isinstance(key, Hashable):
            raise ConfigError(f"key must name one field, not {key!r:.60}: join several into one")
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
        for row, key in enumerate(keys):
            groups.setdefault(read_category(key, "a key"), []).append(row)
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
        """Return an event's key, that key's detector, and the other fields."""
        fields = dict(x) if self.key in checked_mapping(x) else flatten(x)
        key = read_category(fields.pop(self.key, None), "a key")
        return key, self._of(key), fields

    def _of(self, key: Hashable) -> Detector:
        """Return the key's detector, or a new one, which is kept only once it has learned."""
        if key in self.detectors:
            return self.detectors[key]
        new: Detector = self.detector.clone()
        new.importance = self.detector.importance  # a copy would miss later verdicts
        if self.detector.expects_aggregates:
            new.expect_aggregates()
        return new

    def _state(self) -> dict[str, Any]:
        return {"detectors": [[key, describe(own)] for key, own in self.detectors.items()]}

    def _restore(self, state: dict[str, Any]) -> None:
        self.detectors = {key: rebuild(own) for key, own in state["detectors"]}
        shared = self.detector.importance
        for own in self.detectors.values():  # each was stored with a copy
            if shared and own.importance and own.importance.weights == shared.weights:
                own.importance = shared
