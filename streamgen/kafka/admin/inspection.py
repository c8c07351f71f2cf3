"""Reading and changing a pipeline's stored models, from outside its workers."""

import contextlib
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from streamgen.core.errors import ConfigError
from streamgen.core.times import format_time
from streamgen.kafka.admin.exclusive import as_only_member
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import Client, Outbox
from streamgen.kafka.state import snapshots
from streamgen.kafka.state.restore import Restorer, finish
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.state.snapshots import Head, StoredPartition
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.models.kinds import innermost, model_kind
from streamgen.pipeline.side_state import Item
from streamgen.pipeline.state_file import StateFile, StoredModel, state_shape


@contextlib.contextmanager
def inspecting_state(config: PipelineConfig) -> Iterator["StateInspector"]:
    """Connect to the pipeline's cluster."""
    with (
        closing(connect(kafka_settings(config))) as client,
        closing(client.reader(config.name)) as reader,
    ):
        yield StateInspector(config, client, Restorer(config, client, reader))


class StateInspector:
    """Reading works beside running workers. A change needs them stopped."""

    def __init__(self, config: PipelineConfig, client: Client, restorer: Restorer) -> None:
        self._config, self._client, self._restorer = config, client, restorer
        self._names = topic_names(config)

    def summary(self) -> Iterator[dict[str, Any]]:
        """Yield where each partition stands, having checked that these settings fit it."""
        for state, head, shard in self._states():
            self._restorer.check_fit(shard, head)
            yield {
                "partition": state.partition.number,
                "offset": head.offset,
                "keys": head.keys,
                "events_to_replay": head.offset - head.replay_from,
            }

    def inspect(self, key: str | None) -> Iterator[dict[str, Any]]:
        """Yield the facts of a key's model. Only the missing key can be in several partitions."""
        for shard in self._shards_with(key):
            entry = shard.operator.table.entries[key]
            own = shard.operator.state.watch.reporters.get(key or "")
            facts: dict[str, Any] = {
                "key": key,
                "partition": shard.partition.number,
                "model": self._config.model.type,
                "events_learned": entry.seen,
                "last_offset": entry.last if entry.last >= 0 else None,
                "snapshot_bytes": len(shard.operator.store.dump(entry.model)),
            }
            if hasattr(model := innermost(entry.model), "field_kinds"):
                facts["fields"] = model.field_kinds()
            if own is not None and (rhythm := own.rhythm).gaps:
                facts["last_seen"], facts["interval"] = format_time(rhythm.time), rhythm.interval
                facts["silent"] = own.reported == own.last
            yield facts

    def export_model(self, key: str | None) -> bytes:
        """Return the snapshot of one key's model, with every committed event learned."""
        shard = next(self._shards_with(key))
        if (model := innermost(shard.operator.table.entries[key].model)) is None:
            raise ConfigError(
                f"{key!r} has sent too few events to have a model apart from its peers'"
            )
        return model_kind(self._config).dump(model)

    def export(self) -> StateFile:
        """Return every model, with every committed event learned."""
        models: dict[str | None, StoredModel] = {}
        offsets, bookmarks, side = {}, {}, list[Item]()
        for state, head, shard in self._states():
            finish(self._restorer.rebuild(shard, state, head, state.keys()))
            if shard.is_outdated:  # for its keys' spelling; nothing is committed
                deque(shard.adopt(), maxlen=0)
            offsets[shard.partition.number], kind = head.offset, shard.operator.store
            if bookmark := shard.bookmark(head.offset):
                bookmarks[shard.partition.number] = tuple(bookmark)
            # A mute names positions in this topic, which mean nothing in another.
            side += [item for item in shard.operator.state.side.dump() if item[0] != "mute"]
            for key, entry in shard.operator.table.entries.items():
                if key not in models or entry.seen > models[key].seen:
                    models[key] = StoredModel(key, entry.seen, kind.dump(entry.model))
        if not offsets:
            raise ConfigError(f"{self._names.state} holds no state yet")
        shape = state_shape(self._config, kind)
        reached = {self._names.scored: offsets}
        return StateFile(shape, list(models.values()), reached, side=side, bookmarks=bookmarks)

    def reset(self, key: str | None) -> None:
        """Delete a key's model, even a damaged one, so that its next event starts a new one."""
        outbox: Outbox = {}
        offsets = {}
        self._state_partitions()
        with as_only_member(self._config, self._client) as commit:
            for state, head, shard in self._states():
                if key in state:
                    head.keys -= 1
                    changes = snapshots.tombstones(key, state.parts(key), has_silence=True)
                    outbox[state.partition] = snapshots.messages(changes, head)
                    offsets[shard.partition] = head.offset
            if not offsets:
                raise self._no_such_key(key)
            commit(outbox, offsets)

    def _state_partitions(self) -> int:
        if count := self._client.partition_count(self._names.state):
            return count
        raise ConfigError(f"the pipeline has never run: there is no topic {self._names.state}")

    def _states(self) -> Iterator[tuple[StoredPartition, Head, Shard]]:
        """Yield each partition that has state, with an empty shard for it."""
        count = self._state_partitions()
        for number in range(count):
            state = finish(self._restorer.read_state(number))
            if head := state.head():
                yield state, head, Shard(self._config, number, count)

    def _shards_with(self, key: str | None) -> Iterator[Shard]:
        is_found = False
        for state, head, shard in self._states():
            if key in state:
                finish(self._restorer.rebuild(shard, state, head, [key]))
                is_found = True
                yield shard
        if not is_found:
            raise self._no_such_key(key)

    def _no_such_key(self, key: str | None) -> ConfigError:
        return ConfigError(f"the pipeline {self._config.name} has no model for the key {key!r}")
