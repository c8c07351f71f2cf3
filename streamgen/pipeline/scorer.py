"""The one road of every event: decode, its key's model, result."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from pydantic_core import to_json

from streamgen.core.errors import SnapshotError
from streamgen.core.packing import pack, unpack
from streamgen.core.times import format_time
from streamgen.pipeline.config import PipelineConfig
from streamgen.pipeline.events import EventDecoder
from streamgen.pipeline.models import model_kind


class Scorer:
    """One model for each key."""

    def __init__(self, config: PipelineConfig) -> None:
        self.config = config
        self._decoder = EventDecoder(config)
        self._kind = model_kind(config)
        self._models: dict[str | None, Any] = {}

    def score(self, record: Mapping[str, Any], source: dict[str, Any]) -> dict[str, Any]:
        """Score a record, then learn it. On `BadInput` nothing has changed."""
        event = self._decoder.decode(record)
        model = self._models.get(event.key)
        if model is None:
            model = self._kind.create()
        result, further = self._kind.step(model, event)
        self._models[event.key] = model
        if event.included is not None:
            further["input"] = event.included
        return {
            "key": event.key,
            "time": None if event.time is None else format_time(event.time),
            "log_likelihood": result.log_likelihood,
            "p_value": result.p_value,
            "score": result.score,
            "anomalous": result.anomalous,
            "alert": result.alert,
            "warming_up": result.warming_up,
            "explanation": [asdict(reason) for reason in result.explanation],
            "source": source,
            "threshold": self.config.model.false_alarm_rate,
            **further,
        }

    def models(self) -> Iterator[tuple[str | None, Any]]:
        """Yield each key with its model."""
        return iter(self._models.items())

    def to_bytes(self) -> bytes:
        """Return every key's model: the contents of a state file."""
        return pack({key: self._kind.dump(model) for key, model in self._models.items()})

    def restore(self, data: bytes) -> None:
        """Take over the models of a state file."""
        snapshots = unpack(data)
        if not isinstance(snapshots, dict):
            raise SnapshotError("this is not a state file")
        self._models = {key: self._kind.load(snapshot) for key, snapshot in snapshots.items()}


def encode_result(result: Mapping[str, Any]) -> bytes:
    """Return a result as one line of strict JSON, with no line break."""
    return to_json(result, inf_nan_mode="null")
