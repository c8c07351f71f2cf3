"""The one road of every event: decode, its key's model, result."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import orjson
from pydantic_core import to_json

from streamgen.anomaly import Result
from streamgen.core.times import format_time
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.decoding import Event, EventDecoder
from streamgen.pipeline.keys.room import Room
from streamgen.pipeline.keys.table import Claim, Entry, KeyTable
from streamgen.pipeline.models.kinds import model_kind
from streamgen.pipeline.state_file import StateFile, StoredModel, check_shape, state_shape

_UNJUDGED = Result(None, 1.0, 0.0, anomalous=False, alert=False, warming_up=True)


class Scorer:
    """One model for each key that `table` has room for. Other keys' results are `unjudged`."""

    def __init__(self, config: PipelineConfig, table: KeyTable | None = None) -> None:
        self.config = config
        self.kind = model_kind(config)
        self.decode = EventDecoder(config).decode
        self.table = KeyTable(Room(config.keys.limit)) if table is None else table
        #: The units that the models' fields are in, where a table wrote them after its numbers.
        self.units: dict[str, list[str]] = {}
        self._position = 0

    def score(self, record: Mapping[str, Any], source: dict[str, Any]) -> dict[str, Any]:
        """Score a record, then learn it. On `BadInput` nothing has changed."""
        return self.score_event(self.decode(record), source)

    def score_event(self, event: Event, source: dict[str, Any]) -> dict[str, Any]:
        """`score`, for a decoded event."""
        result = self.judge(event, source, self._position)
        self._position += 1
        return result

    def judge(self, event: Event, source: dict[str, Any], position: int) -> dict[str, Any]:
        """`score_event`, at a `position` that rises from one record to the next."""
        key, table = event.key, self.table
        entry = table.entries.get(key)
        if entry is not None:
            result, further = self.kind.step(entry.model, event)
            if (growth := table.touch(key, entry, position)) > 0:
                table.shed(growth, position)
        elif table.may_enter(key, position):
            model = self.kind.create()
            result, further = self.kind.step(model, event)
            table.enter(key, Entry(model, 1, position))
        else:
            result, further = _UNJUDGED, {"unjudged": True}
            table.turn_away(key, position)
        reasons = result.explanation
        record = {
            "key": key,
            "time": None if event.time is None else format_time(event.time),
            "log_likelihood": result.log_likelihood,
            "p_value": result.p_value,
            "score": result.score,
            "anomalous": result.anomalous,
            "alert": result.alert,
            "warming_up": result.warming_up,
            "explanation": [asdict(reason) for reason in reasons] if reasons else [],
            "source": source,
            "threshold": result.threshold,
            **further,
        }
        if event.entity is not None:
            record["entity"] = event.entity
        if event.included is not None:
            record["input"] = event.included
        return record

    def models(self) -> Iterator[tuple[str | None, Any]]:
        """Yield each key with its model."""
        return ((key, entry.model) for key, entry in self.table.entries.items())

    def to_bytes(self) -> bytes:
        """Return every key's model: the contents of a state file."""
        entries = sorted(self.table.entries.items(), key=lambda item: item[1].last)
        models = [StoredModel(key, e.seen, self.kind.dump(e.model)) for key, e in entries]
        now = self._position
        lasts = [entry.last - now for _, entry in entries]
        claims = {
            key: Claim(since - now, events, last - now, absence)
            for key, (since, events, last, absence) in self.table.claims.items()
        }
        shape = state_shape(self.config, self.kind)
        return StateFile(shape, models, {}, lasts, claims, self.units).to_bytes()

    def restore(self, data: bytes) -> None:
        """Take over the models of a state file. On an error nothing has changed."""
        state = StateFile.from_bytes(data)
        shape = state_shape(self.config, self.kind)
        check_shape(state.shape, shape, "the state", "start afresh with another state file")
        entries = {
            key: Entry(self.kind.load(model), seen, last)
            for (key, seen, model), last in zip(state.models, state.lasts, strict=True)
        }
        self.table.replace(entries, state.claims)
        self.units, self._position = state.units, 0


def encode_result(result: Mapping[str, Any]) -> bytes:
    """Return a result as one line of strict JSON, with no line break."""
    try:
        # Copied, as orjson's own bytes keep a 4 kB buffer, and a transaction holds thousands.
        return memoryview(orjson.dumps(result)).tobytes()
    except TypeError:  # an included field that orjson will not write, such as a huge integer
        return to_json(result, inf_nan_mode="null", bytes_mode="base64", fallback=str)
