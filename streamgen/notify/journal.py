"""A compacted topic that holds one receiver's pending work, and its place in the incidents."""

from dataclasses import replace

import orjson

from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.kafka.clients.interface import Assignment, Client, Message, Partition, Writer
from streamgen.kafka.topics.creation import TopicMaker
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.kafka.topics.reading import read_until
from streamgen.notify.receiver import Pending
from streamgen.pipeline.config.settings import PipelineConfig

_FORMAT = 2
_HEAD, _ENTRY, _GROUP = b"head", b"entry:", b"group:"


def create_journal(client: Client, config: PipelineConfig, topic: str) -> None:
    """Create the topic if it is missing: a state topic, as durable as the incidents."""
    if not client.partition_count(topic):
        names = topic_names(config)
        roles = replace(names, inputs=(names.incidents,), state=topic)
        copies = kafka_settings(config).replication_factor
        TopicMaker(client, roles, client.topic_config(names.incidents), copies).create(topic, 1)
    if (policy := client.topic_config(topic)["cleanup.policy"]) != "compact":
        raise ConfigError(
            f"the topic {topic} has cleanup.policy={policy}, which would forget open incidents: "
            "set it to compact"
        )


class Journal:
    """`offsets` has the next offset to read in each partition, or is None on a first start."""

    def __init__(self, partition: Partition, writer: Writer, assignment: Assignment) -> None:
        self.pending, self.groups = Pending(), Pending()
        #: False for format 1, whose notifier sent each incident with its record's own group.
        self.has_groups = True
        self._parts = {_ENTRY: self.pending, _GROUP: self.groups}
        self.offsets: dict[int, int] | None = None
        self._partition, self._writer, self._assignment = partition, writer, assignment

    def restore(self, client: Client) -> None:
        """Read what earlier notifiers saved."""
        topic, stored = self._partition.topic, dict[bytes, bytes]()
        for _, records in read_until(client, topic, client.end_offsets([self._partition])):
            for _, name, value, _, _ in records:
                if value is None:
                    stored.pop(name or b"", None)
                else:
                    stored[name or b""] = value
        if not stored:
            return
        try:
            head = orjson.loads(stored.pop(_HEAD))
            if head["format"] not in (1, _FORMAT):
                raise ValueError
            self.offsets, self.has_groups = dict(head["offsets"]), head["format"] > 1
            for name, value in stored.items():
                kind, own = name[: len(_ENTRY)], name[len(_ENTRY) :].decode()
                self._parts[kind].entries[own] = orjson.loads(value)
        except (ValueError, LookupError, TypeError):
            raise SnapshotError(
                f"the topic {topic} is damaged, or was written by a newer release. Delete it to "
                "start afresh from the incidents that are open"
            ) from None

    def save(self, offsets: dict[int, int]) -> None:
        """Store the place together with the work that reading up to it has left."""
        if offsets == self.offsets and not (self.pending.unsaved or self.groups.unsaved):
            return
        messages: list[Message] = [
            (kind + name.encode(), None if entry is None else orjson.dumps(entry), None)
            for kind, part in self._parts.items()
            for name, entry in part.unsaved.items()
        ]
        head = {"format": _FORMAT, "offsets": list(offsets.items())}
        messages.append((_HEAD, orjson.dumps(head), None))
        # The group's offset is never read. Committing one fences a notifier that was replaced.
        self._writer.commit({self._partition: messages}, {self._partition: 0}, self._assignment)
        self.offsets = dict(offsets)
        self.pending.unsaved.clear()
        self.groups.unsaved.clear()
