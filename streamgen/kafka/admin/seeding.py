"""Starting a pipeline from the models of a state file, so that history warms it."""

import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.kafka.admin.exclusive import as_only_member
from streamgen.kafka.admin.placement import place
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import Client, Outbox, Partition
from streamgen.kafka.state import snapshots
from streamgen.kafka.state.restore import Restorer, finish
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.state.snapshots import Changes, Head, StoredKey
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.kafka.topics.partitioner import partition_of
from streamgen.kafka.topics.start import record_latest_start, start_record
from streamgen.kafka.topics.survey import Topology, survey
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.models.kinds import ModelStore
from streamgen.pipeline.side_state import Item
from streamgen.pipeline.state_file import StateFile, StoredModel, check_shape, state_shape

_SLICE_BYTES = 8 << 20


def seed(config: PipelineConfig, source: StateFile, partitioner: str | None = None) -> None:
    """Write the models of `source` to the state topic of a pipeline that has never run."""
    names, shard = topic_names(config), Shard(config, 0, 1)
    _check_models(config, shard.operator.store, source)
    with (
        closing(connect(kafka_settings(config))) as client,
        closing(client.reader(config.name)) as reader,
    ):
        topology, restorer = survey(client, config, create=True), Restorer(config, client, reader)
        partitions = topology.partitions(names.scored)
        reached = source.offsets.get(names.scored) or source.offsets.get(names.input)
        if config.window and reached is None:
            source = _without_a_gap(source, shard.operator.store)
        homes = _homes(config, client, topology, source, partitioner)
        heads: Outbox = {}
        # An export of the same topic goes on where it left off, and reads new partitions whole.
        if reached is None:
            record_latest_start(config, client, topology)
            offsets = {at: finish(restorer.first_offset(at)) for at in partitions}
        elif names.scored in source.offsets:
            first = client.first_offsets(partitions)
            offsets = {at: reached.get(at.number, first[at]) for at in partitions}
        else:  # the input was not repartitioned then, and is now
            offsets = client.first_offsets(partitions)
            heads = start_record(names, {Partition(names.input, n): reached[n] for n in reached})
        with as_only_member(config, client) as commit:
            states = [finish(restorer.read_state(at.number)) for at in partitions]
            if any(state.head() for state in states):
                raise ConfigError(
                    f"{config.name} has state already: seed a pipeline with a new name"
                )
            for at, state, models in zip(partitions, states, homes, strict=True):
                leftovers: Changes = dict.fromkeys(state.pending)  # of a seeding cut short
                for changes in _slices(leftovers, models, _side_of(source, models)):
                    commit({state.partition: snapshots.messages(changes, None)}, {at: offsets[at]})
                head = Head(shard.shape, len(partitions), offsets[at], offsets[at], len(models))
                head.settings = shard.settings
                if names.scored in source.offsets:
                    head.replay_at(source.bookmarks.get(at.number))
                heads[state.partition] = snapshots.messages({}, head)
            commit(heads, offsets)  # only this makes the models count


def _check_models(config: PipelineConfig, kind: ModelStore, source: StateFile) -> None:
    # A file names its key column, where a topic may have the entity as its records' key.
    may_differ = {} if config.events.key is not None else {"events.key": None}
    stored_shape, shape = source.shape | may_differ, state_shape(config, kind)
    check_shape(stored_shape, shape, "the state file", "score the history with --pipeline")
    for key, _, snapshot in source.models:
        try:
            kind.load(snapshot)
        except SnapshotError as error:
            raise SnapshotError(f"the model of key {key!r} cannot be used: {error}") from None


def _without_a_gap(source: StateFile, kind: ModelStore) -> StateFile:
    """The time from the history's end to the topic's start is no outage, and gets no windows."""

    def afresh(snapshot: bytes) -> bytes:
        series = kind.load(snapshot)
        series.open, series.last, series.last_busy = {}, None, None
        return kind.dump(series)

    return replace(source, models=[m._replace(snapshot=afresh(m.snapshot)) for m in source.models])


def _homes(
    config: PipelineConfig,
    client: Client,
    topology: Topology,
    source: StateFile,
    partitioner: str | None,
) -> list[list[StoredModel]]:
    """Put each model in the partition that its events will arrive in."""
    partitions = topology.partitions(topology.names.scored)
    keys = [model.key for model in source.models if model.key is not None]
    if is_regrouped := topology.names.repartition is not None:
        groups = _groups(source)
        by = {key: groups.get(key, key).encode() for key in keys}
        numbers = {key: partition_of(by[key], len(partitions)) if by[key] else 0 for key in keys}
    else:
        numbers = place(config, client, partitions, keys, partitioner)
    homes: list[list[StoredModel]] = [[] for _ in partitions]
    for model in source.models:
        if model.key is not None:
            homes[numbers[model.key]].append(model)
        else:  # events with no key have a model in each partition that they arrive in
            for home in homes[:1] if is_regrouped else homes:
                home.append(model)
    return homes


def _groups(source: StateFile) -> dict[str | None, str]:
    """Return each member's group."""
    return {key: data[1] for kind, key, data in source.side if kind == "member"}


def _side_of(source: StateFile, models: list[StoredModel]) -> Iterator[Item]:
    """Yield the side state that belongs with `models`: their own, and their groups'."""
    keys, groups = {model.key for model in models}, _groups(source)
    names = {groups[key] for key in keys & groups.keys()}
    for kind, name, data in source.side:
        if kind in ("cycles", "ballot", "grouping"):
            is_wanted = json.loads(str(name))[0] in names
        else:
            is_wanted = name in (names if kind == "group" else keys)
        if is_wanted:
            yield kind, name, data


def _slices(changes: Changes, models: list[StoredModel], side: Iterable[Item]) -> Iterator[Changes]:
    """Yield `changes` and the models' records, in amounts that fit a transaction."""
    size = 0
    of_models = (
        snapshots.model_records(key, StoredKey(0, seen, rank, None, snapshot))
        for rank, (key, seen, snapshot) in enumerate(models, -len(models))
    )
    for records in itertools.chain(of_models, (snapshots.side_records([item]) for item in side)):
        changes |= records
        if (size := size + sum(len(value or b"") for value in records.values())) > _SLICE_BYTES:
            yield changes
            changes, size = {}, 0
    yield changes
