"""Making a pipeline's topics, and checking that they can keep its guarantees."""

import time
from dataclasses import dataclass

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients.interface import (
    BATCH_BYTES,
    MAX_RECORD_BYTES,
    PATIENCE,
    Client,
    Interrupted,
    Partition,
)
from streamgen.kafka.names import TopicNames

_PLAIN = {"cleanup.policy": "delete", "max.message.bytes": str(MAX_RECORD_BYTES)}
_COMPACTED = _PLAIN | {
    "cleanup.policy": "compact",
    # The newest segment is never compacted, and a restore reads all of it.
    "segment.bytes": str(64 << 20),
    "segment.ms": str(10 * 60_000),
    "min.cleanable.dirty.ratio": "0.3",
    # Lets `streamgen state` finish reading while workers write.
    "min.compaction.lag.ms": str(60_000),
}
# Kafka's limit covers a record's key and headers, and the framing of its batch.
_ALLOWANCE = 16 << 10
_SMALLEST_LIMIT = BATCH_BYTES + _ALLOWANCE


@dataclass(frozen=True)
class Layout:
    """The topics that exist: the partitions of each, and the largest value that it takes."""

    names: TopicNames
    counts: dict[str, int]
    value_limits: dict[str, int]
    # Compaction drops events, so a model could not be brought up to date by reading them again.
    can_replay: bool

    def partitions(self, topic: str) -> list[Partition]:
        """Return all the partitions of `topic`."""
        return [Partition(topic, number) for number in range(self.counts[topic])]


def survey(client: Client, names: TopicNames, create: bool) -> Layout:
    """Check the pipeline's topics. With `create`, first make those that are missing."""
    counts = {names.input: client.partition_count(names.input)}
    if not counts[names.input]:
        raise ConfigError(
            f"the input topic {names.input} does not exist: check kafka.input, or create it"
        )
    limits, can_replay = {}, "compact" not in client.topic_config(names.input)["cleanup.policy"]
    for topic in names.written:
        holds_state = topic in (names.state, names.offsets)
        count = client.partition_count(topic)
        if create and not count:
            wanted = 1 if topic == names.offsets else counts.get(names.scored, counts[names.input])
            count = create_topic(client, topic, wanted, _COMPACTED if holds_state else _PLAIN)
        if count:
            config = client.topic_config(topic)
            _check_config(topic, config, holds_state, topic == names.repartition)
            counts[topic] = count
            limits[topic] = min(int(config["max.message.bytes"]), MAX_RECORD_BYTES) - _ALLOWANCE
    if names.state in counts and names.scored in counts:
        check_partition_count(names, counts[names.state], counts[names.scored])
    return Layout(names, counts, limits, can_replay or names.repartition is not None)


def create_topic(client: Client, topic: str, partitions: int, config: dict[str, str]) -> int:
    """Create a topic, wait until it is known, and return the partitions that it has."""
    client.create_topic(topic, partitions, config)
    deadline = time.monotonic() + 3 * PATIENCE
    while not (count := client.partition_count(topic)):
        if time.monotonic() > deadline:
            raise Interrupted(f"the new topic {topic} did not appear")
        time.sleep(0.05)
    return count


def check_partition_count(names: TopicNames, stored: int, present: int) -> None:
    """Refuse to go on once keys have moved to other partitions, away from their models."""
    if stored != present:
        raise ConfigError(
            f"{names.scored} has {present} partitions, but the state in {names.state} is laid out "
            f"for {stored}, so most keys would lose their models. Run `streamgen state export`, "
            "give the pipeline a new name, and run `streamgen state seed`"
        )


def _check_config(topic: str, config: dict[str, str], holds_state: bool, is_queue: bool) -> None:
    policy = config["cleanup.policy"]
    needed = "compact" if holds_state else "delete" if is_queue else policy
    if policy != needed:
        raise ConfigError(
            f"the topic {topic} has cleanup.policy={policy}, which would lose data: "
            f"set it to {needed}"
        )
    if int(config["max.message.bytes"]) < _SMALLEST_LIMIT:
        raise ConfigError(
            f"the topic {topic} needs a max.message.bytes of {_SMALLEST_LIMIT} or more"
        )
