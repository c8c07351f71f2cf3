"""Reading, alone or in a group."""

from operator import itemgetter
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from streamgen.kafka.clients.guards import close_quietly
from streamgen.kafka.clients.interface import Assignment, Interrupted, Partition, Record
from streamgen.kafka.clients.kafka_python.errors import translated
from streamgen.kafka.clients.kafka_python.insides import let_joins_finish

_RECORD_FIELDS = ("offset", "key", "value", "timestamp", "headers")
_as_record = itemgetter(*map(ConsumerRecord._fields.index, _RECORD_FIELDS))


class _Reader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def start(self, partition: Partition, offset: int) -> None:
        self._consumer.seek(TopicPartition(*partition), offset)
        self._consumer.resume(TopicPartition(*partition))

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(TopicPartition(*partition))

    def poll(self, seconds: float, limit: int) -> dict[Partition, list[Record]]:
        with translated():
            polled = self._consumer.poll(seconds * 1000, limit)
        return {Partition(*source): list(map(_as_record, got)) for source, got in polled.items()}

    def position(self, partition: Partition) -> int:
        with translated():
            offset: int | None = self._consumer.position(TopicPartition(*partition), 1000)
        if offset is None:
            raise Interrupted(f"Kafka lost the position in {partition}")
        return offset

    def close(self) -> None:
        close_quietly(lambda: self._consumer.close(autocommit=False, timeout_ms=2000))


class LoneReader(_Reader):
    def start(self, partition: Partition, offset: int) -> None:
        self._consumer.assign(list(self._consumer.assignment() | {TopicPartition(*partition)}))
        super().start(partition, offset)

    def stop(self) -> None:
        with translated():
            self._consumer.unsubscribe()


class Member(_Reader, ConsumerRebalanceListener):  # type: ignore[misc]
    """The listener's methods run on the client's I/O thread, during `poll`, and must not block."""

    def __init__(self, consumer: Any, topics: list[str]) -> None:
        super().__init__(consumer)
        self.assignment: Assignment | None = None
        self._unanswered: set[Partition] = set()
        consumer.subscribe(topics, listener=self)
        let_joins_finish(consumer)

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.assignment = None

    def on_partitions_assigned(self, assigned: Any) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)  # never read: it only stops a search for a position
        # Taken now, since an evicted member's later metadata would not be fenced.
        proof = self._consumer.group_metadata()
        partitions = frozenset(Partition(*partition) for partition in assigned)
        self.assignment = Assignment(partitions, proof.generation_id, proof)

    def committed(self, partition: Partition) -> int | None:
        # After a timeout the client keeps its request, and later hands out that old answer.
        if partition in self._unanswered:
            self._fetch_committed(partition)
        return self._fetch_committed(partition)

    def _fetch_committed(self, partition: Partition) -> int | None:
        self._unanswered.add(partition)
        with translated():
            try:
                offset: int | None = self._consumer.committed(
                    TopicPartition(*partition), timeout_ms=500
                )
            except errors.KafkaTimeoutError:
                raise TimeoutError from None
        self._unanswered.discard(partition)
        return offset
