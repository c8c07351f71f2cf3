"""Writing, with or without a transaction."""

from collections.abc import Mapping
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition

from streamgen.kafka.clients.guards import close_quietly, within
from streamgen.kafka.clients.interface import Assignment, Outbox, Partition
from streamgen.kafka.clients.kafka_python.errors import translated
from streamgen.kafka.clients.kafka_python.insides import stop_sending


class Writer:
    def __init__(self, producer: Any, deadline: float) -> None:
        self._producer = producer
        self._deadline = deadline

    def write(self, outbox: Outbox) -> None:
        with translated():
            within(self._deadline, lambda: self._send(outbox))

    def commit(
        self, outbox: Outbox, offsets: Mapping[Partition, int], assignment: Assignment
    ) -> None:
        positions = {TopicPartition(*at): OffsetAndMetadata(n) for at, n in offsets.items()}

        def transact() -> None:
            self._producer.begin_transaction()
            self._send(outbox)
            self._producer.send_offsets_to_transaction(positions, assignment.proof)
            self._producer.commit_transaction()

        with translated():
            within(self._deadline, transact)

    def close(self) -> None:
        stop_sending(self._producer)
        close_quietly(lambda: self._producer.close(timeout=1))

    def _send(self, outbox: Outbox) -> None:
        receipts = [
            self._producer.send(topic, value, key, headers, number)
            for (topic, number), messages in outbox.items()
            for key, value, headers in messages
        ]
        self._producer.flush()
        for receipt in receipts:
            if receipt.exception is not None:
                raise receipt.exception
