"""Filling and reading topics from outside, with none of streamgen's own code."""

import json
from contextlib import closing

import kafka
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from tests.broker.waiting import PATIENCE, wait_for


class Topics:
    """The topics of the broker at `address`."""

    def __init__(self, address):
        self.settings = {"bootstrap.servers": address, "log_level": 0}

    def admin(self, call, *arguments):
        """Make one call of confluent-kafka's admin client, and return its results."""
        client = AdminClient(self.settings)
        futures = getattr(client, call)(*arguments)
        return [future.result(PATIENCE) for future in futures.values()]

    def partitions(self, topic):
        """Return the number of partitions, or 0 if there is no such topic."""
        client = AdminClient(self.settings)
        found = client.list_topics(timeout=PATIENCE).topics.get(topic)
        return len(found.partitions) if found else 0

    def replicas(self, topic):
        """Return the replicas of each partition, and those that are in sync."""
        found = AdminClient(self.settings).list_topics(timeout=PATIENCE).topics[topic]
        return [(partition.replicas, partition.isrs) for partition in found.partitions.values()]

    def config(self, topic):
        (entries,) = self.admin("describe_configs", [ConfigResource("topic", topic)])
        return {name: entry.value for name, entry in entries.items()}

    def create(self, topic, partitions=1, config=None, copies=-1):
        self.admin("create_topics", [NewTopic(topic, partitions, copies, config=config or {})])
        wait_for(lambda: self.partitions(topic), f"the topic {topic}")

    def delete_before(self, topic, offset):
        """Delete from partition 0. In confluent-kafka 2.12 this call corrupts memory."""
        address = self.settings["bootstrap.servers"]
        with closing(kafka.KafkaAdminClient(bootstrap_servers=address)) as admin:
            admin.delete_records({kafka.TopicPartition(topic, 0): offset})

    def producer(self, **settings):
        defaults = {"partitioner": "murmur2", "enable.idempotence": True}
        defaults |= {"message.max.bytes": 20 << 20, "queue.buffering.max.messages": 0}
        given = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer(self.settings | defaults | given)

    def send(self, topic, values, key=None, partition=-1, **settings):
        """Send dicts as JSON, and anything else as it is. `key` names the field to key by."""
        producer, failures = self.producer(**settings), []
        for value in values:
            is_event = isinstance(value, dict)
            producer.produce(
                topic,
                json.dumps(value) if is_event else value,
                value[key] if key and is_event else None,
                partition,
                on_delivery=lambda error, _: error and failures.append(error),
            )
        assert producer.flush(PATIENCE) == 0
        assert not failures

    def reader(self, topic, isolation="read_committed"):
        """Return a consumer at the start of every partition."""
        count = wait_for(lambda: self.partitions(topic), f"the topic {topic}", pause=0.2)
        settings = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        settings |= {"isolation.level": isolation, "enable.partition.eof": True}
        consumer = Consumer(self.settings | settings | {"auto.offset.reset": "earliest"})
        consumer.assign([TopicPartition(topic, number, 0) for number in range(count)])
        return consumer

    def read(self, topic, at_least=0, isolation="read_committed"):
        """Return all of a topic's messages, once there are `at_least` that many."""
        messages, ended = [], set()

        def read_on():
            for message in consumer.consume(10_000, 0.05):
                if message.error() is None:
                    messages.append(message)
                    ended.discard(message.partition())
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    ended.add(message.partition())
            return len(messages) >= at_least and len(ended) == len(consumer.assignment())

        with closing(self.reader(topic, isolation)) as consumer:
            wait_for(read_on, f"{at_least} records in {topic}", pause=0)
        return messages

    def read_json(self, topic, at_least=0):
        return [json.loads(message.value()) for message in self.read(topic, at_least)]

    def lag(self, group, topic):
        """Return how many offsets of a topic a group has yet to commit."""
        partitions = [TopicPartition(topic, number) for number in range(self.partitions(topic))]
        with closing(Consumer(self.settings | {"group.id": group})) as consumer:
            return sum(
                consumer.get_watermark_offsets(at, PATIENCE)[1] - max(at.offset, 0)
                for at in consumer.committed(partitions, PATIENCE)
            )
