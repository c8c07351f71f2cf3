"""Writing, with or without a transaction."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, TopicPartition

from streamgen.kafka.clients.confluent.errors import failure, translated
from streamgen.kafka.clients.guards import close_quietly, within
from streamgen.kafka.clients.interface import Assignment, Interrupted, Outbox, Partition


class Writer:
    def __init__(self, producer: Any, failures: list[KafkaError], deadline: float) -> None:
        self._producer = producer
        self._failures = failures
        self._deadline = deadline

    def write(self, outbox: Outbox) -> None:
        with translated():
            self._send(outbox)

    def commit(
        self, outbox: Outbox, offsets: Mapping[Partition, int], assignment: Assignment
    ) -> None:
        positions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]

        def transact() -> None:
            self._producer.begin_transaction()
            self._send(outbox)
            self._producer.send_offsets_to_transaction(positions, assignment.proof, self._deadline)
            self._producer.commit_transaction(self._deadline)

        # If the coordinator dies during a call, the library may wait past the time it was given.
        with translated():
            within(self._deadline, transact)

    def close(self) -> None:
        close_quietly(self._producer.purge)
        self._producer = None

    def _send(self, outbox: Outbox) -> None:
        produce = self._producer.produce
        for (topic, number), messages in outbox.items():
            for key, value, headers in messages:
                if headers is None:
                    produce(topic, value, key, number)
                else:
                    produce(topic, value, key, number, headers=headers)
        unsent = self._producer.flush(self._deadline)
        if self._failures:
            raise failure(self._failures[0])
        if unsent:
            raise Interrupted(f"Kafka did not answer within {self._deadline:g} s")
