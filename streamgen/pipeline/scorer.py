"""The one road of every event: decode, its key's model, result."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import orjson
from pydantic_core import to_json

from streamgen.core.times import format_time
from streamgen.pipeline.config import PipelineConfig
from streamgen.pipeline.events import Event, EventDecoder
from streamgen.pipeline.keys import Entry, KeyTable
from streamgen.pipeline.models import model_kind
from streamgen.pipeline.state import StateFile, StoredModel, check_shape, state_shape


class Scorer:
    """One model for each key, up to `limit` keys: by default, `keys.limit`.

    `evictions` counts the keys given up for newer ones, and `on_eviction` hears of each.
    """

    def __init__(
        self,
        config: PipelineConfig,
        limit: int | None = None,
        on_eviction: Callable[[str | None], None] = lambda key: None,
    ) -> None:
        self.config = config
        self.kind = model_kind(config)
        self.decode = EventDecoder(config).decode
        self.table = KeyTable(limit or config.keys.limit)
        self.evictions = 0
        self._on_eviction = on_eviction
        self._positions = itertools.count()

    def score(self, record: Mapping[str, Any], source: dict[str, Any]) -> dict[str, Any]:
        """Score a record, then learn it. On `BadInput` nothing has changed."""
        return self.judge(self.decode(record), source, next(self._positions))

    def judge(self, event: Event, source: dict[str, Any], position: int) -> dict[str, Any]:
        """`score`, for a decoded event. `position` rises from one event to the next."""
        key, table = event.key, self.table
        entry = table.entries.get(key)
        if entry is None:
            model = self.kind.create()
            result, further = self.kind.step(model, event)
            self._admit(key, Entry(model, 1, position))
        else:
            result, further = self.kind.step(entry.model, event)
            table.touch(key, entry, position)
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
        return StateFile(state_shape(self.config, self.kind), models).to_bytes()

    def restore(self, data: bytes) -> None:
        """Take over the models of a state file. On an error nothing has changed."""
        state = StateFile.from_bytes(data)
        shape = state_shape(self.config, self.kind)
        check_shape(state.shape, shape, "the state", "start afresh with another state file")
        ranked = enumerate(state.models, -len(state.models))  # all before the first new event
        self.table.replace(
            {key: Entry(self.kind.load(model), seen, rank) for rank, (key, seen, model) in ranked}
        )

    def _admit(self, key: str | None, entry: Entry) -> None:
        for evicted in self.table.make_room():
            self.evictions += 1
            self._on_eviction(evicted)
        self.table.add(key, entry)


def encode_result(result: Mapping[str, Any]) -> bytes:
    """Return a result as one line of strict JSON, with no line break."""
    try:
        # Copied, as orjson's own bytes keep a 4 kB buffer, and a transaction holds thousands.
        return memoryview(orjson.dumps(result)).tobytes()
    except TypeError:  # an included field that orjson will not write, such as a huge integer
        return to_json(result, inf_nan_mode="null", bytes_mode="base64", fallback=str)
