"""Reading, alone or in a group."""

import struct
import time
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from streamgen.kafka.clients.confluent.errors import failure, translated
from streamgen.kafka.clients.guards import close_quietly
from streamgen.kafka.clients.interface import Assignment, Partition, Record, Refused

# The group's metadata is opaque bytes that start with a tag and the generation.
_METADATA_TAG, _METADATA_HEAD = b"CGMDv2:", struct.Struct("=7si")


class Reader:
    """Keeps its own positions: the library's do not pass aborted records, or follow a seek."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._positions: dict[Partition, int] = {}
        self._paused: set[Partition] = set()
        self._is_assigned = True

    def start(self, partition: Partition, offset: int) -> None:
        self._positions[partition] = offset
        self._paused.discard(partition)
        self._is_assigned = False

    def pause(self, partition: Partition) -> None:
        self._paused.add(partition)
        self._is_assigned = False

    def stop(self) -> None:
        self._positions = {}
        self._is_assigned = False

    def poll(self, seconds: float, limit: int) -> dict[Partition, list[Record]]:
        positions = self._positions
        with translated():
            if not self._is_assigned:
                wanted = [at for at in positions if at not in self._paused]
                self._consumer.assign([TopicPartition(*at, positions[at]) for at in wanted])
                self._is_assigned = True
            # Asked for many, the library waits out its time even when it has some.
            messages = self._consumer.consume(limit, 0) or self._consumer.consume(1, seconds)
        if positions is not self._positions:  # a rebalance came between
            return {}
        polled: dict[Partition, list[Record]] = {}
        topic = number = None
        for message in messages:
            if (error := message.error()) is not None:
                if error.code() != KafkaError._PARTITION_EOF:
                    raise failure(error)
                ended = Partition(message.topic(), message.partition())
                positions[ended] = max(positions[ended], message.offset())
                continue
            if message.partition() != number or message.topic() != topic:
                topic, number = message.topic(), message.partition()
                add = polled.setdefault(Partition(topic, number), []).append
            try:
                headers = message.headers()
            except (UnicodeError, SystemError):  # a name that is not UTF-8 must not stop the stream
                headers = None
            add((message.offset(), message.key(), message.value(), message.timestamp()[1], headers))
        for partition, records in polled.items():
            positions[partition] = max(positions[partition], records[-1][0] + 1)
        return polled

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def close(self) -> None:
        close_quietly(self._consumer.close)


class Member(Reader):
    def __init__(self, consumer: Any, topics: list[str]) -> None:
        super().__init__(consumer)
        self.assignment: Assignment | None = None
        consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked)

    def committed(self, partition: Partition) -> int | None:
        try:
            (found,) = self._consumer.committed([TopicPartition(*partition)], 0.5)
            fault = found.error
        except KafkaException as error:
            fault = error.args[0]
        if fault is None:
            return int(found.offset) if found.offset >= 0 else None
        if fault.name() in ("_TIMED_OUT", "UNSTABLE_OFFSET_COMMIT", "_WAIT_COORD"):
            time.sleep(0.01)
            raise TimeoutError
        raise failure(fault)

    def _assigned(self, consumer: Any, assigned: list[TopicPartition]) -> None:
        self._revoked(consumer, assigned)
        consumer.assign([])  # nothing is fetched until it is started
        proof = consumer.consumer_group_metadata()
        tag, generation = _METADATA_HEAD.unpack_from(proof)
        if tag != _METADATA_TAG:
            raise Refused("this release of confluent-kafka is not supported: use kafka-python")
        partitions = frozenset(Partition(at.topic, at.partition) for at in assigned)
        self.assignment = Assignment(partitions, generation, proof)

    def _revoked(self, consumer: Any, revoked: list[TopicPartition]) -> None:
        self.assignment = None
        self._positions = {}
        self._is_assigned = True
