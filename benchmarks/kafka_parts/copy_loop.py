"""The most that kafka-python can do: read JSON and write it back, in transactions, tuned."""

import json
import sys

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata


def main(broker, source, target, group):
    shared = {"bootstrap_servers": broker, "metrics_enabled": False, "retry_backoff_ms": 10}
    consumer = KafkaConsumer(
        source,
        group_id=group,
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        **shared,
    )
    producer = KafkaProducer(transactional_id=group, batch_size=512 << 10, linger_ms=1000, **shared)
    producer.init_transactions()
    while True:
        if polled := consumer.poll(1000, 10_000):
            producer.begin_transaction()
            for partition, records in polled.items():
                for record in records:
                    value = json.dumps(json.loads(record.value)).encode()
                    producer.send(target, value, record.key, partition=partition.partition)
            producer.flush()
            offsets = {at: OffsetAndMetadata(got[-1].offset + 1) for at, got in polled.items()}
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    main(*sys.argv[1:])
