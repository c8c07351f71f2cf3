"""The least that any consumer does: read with confluent-kafka, parse the JSON, and commit."""

import sys

import orjson
from confluent_kafka import Consumer


def main(broker, source, _, group):
    settings = {"bootstrap.servers": broker, "group.id": group, "auto.offset.reset": "earliest"}
    consumer = Consumer(settings | {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10})
    consumer.subscribe([source])
    while True:
        if messages := consumer.consume(10_000, 0.1):
            for message in messages:
                orjson.loads(message.value())
            consumer.commit(asynchronous=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
