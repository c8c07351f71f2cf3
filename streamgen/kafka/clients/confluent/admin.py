"""The connection: questions about the cluster, and the settings of its readers and writers."""

import logging
from collections import deque
from collections.abc import Mapping
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients.confluent.errors import failure, patiently, translated
from streamgen.kafka.clients.confluent.reader import Member, Reader
from streamgen.kafka.clients.confluent.writer import Writer
from streamgen.kafka.clients.connection import security, unreachable
from streamgen.kafka.clients.interface import BATCH_BYTES, MAX_RECORD_BYTES, PATIENCE, Partition
from streamgen.kafka.clients.tokens import tokens_for
from streamgen.pipeline.config.kafka import KafkaSettings

# The one option that librdkafka spells with an underscore.
_UNDOTTED = "log_level"


class ConfluentClient:
    """See `interface.Client`."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._security = security(settings)
        self._tokens = tokens_for(settings.sasl)
        causes: deque[str] = deque(maxlen=20)

        def note(error: KafkaError) -> None:
            if error.name() != "_ALL_BROKERS_DOWN":
                causes.append(error.str())

        self._admin_client = self._make(AdminClient, {"error_cb": note})
        try:
            self._admin.describe_cluster(request_timeout=PATIENCE / 2).result()
        except KafkaException:
            self._admin_client.poll(0)
            raise unreachable(settings, causes) from None

    @property
    def _admin(self) -> Any:
        """The admin client, just polled: only then does it renew its token and empty its logs."""
        self._admin_client.poll(0)
        return self._admin_client

    def partition_count(self, topic: str) -> int:
        with translated():
            found = self._admin.list_topics(topic, PATIENCE).topics[topic]
        if found.error and found.error.name() != "UNKNOWN_TOPIC_OR_PART":
            raise failure(found.error)
        return len(found.partitions)

    def topic_config(self, topic: str) -> dict[str, str]:
        wanted = ConfigResource(ConfigResource.Type.TOPIC, topic)

        def describe() -> Any:
            return self._admin.describe_configs([wanted], request_timeout=PATIENCE)[wanted].result()

        return {name: entry.value for name, entry in patiently(describe).items()}

    def replication(self, topic: str) -> int:
        def describe() -> Any:
            found = self._admin.list_topics(topic, PATIENCE).topics[topic]
            if found.error:
                raise KafkaException(found.error)
            return found.partitions.values()

        # A partition that is being moved has its old replicas and its new.
        return min(len(partition.replicas) for partition in patiently(describe))

    def broker_count(self) -> int:
        with translated():
            return len(self._admin.describe_cluster(request_timeout=PATIENCE).result().nodes)

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in config.items()
        ]
        wanted = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=entries)
        alter = self._admin.incremental_alter_configs
        patiently(lambda: alter([wanted], request_timeout=PATIENCE)[wanted].result())

    def create_topic(
        self,
        topic: str,
        partitions: int,
        copies: int | None,
        config: Mapping[str, str],
        validate_only: bool = False,
    ) -> None:
        new = NewTopic(topic, partitions, copies or -1, config={**config})
        try:
            created = self._admin.create_topics(
                [new], request_timeout=PATIENCE, validate_only=validate_only
            )
            created[topic].result()
        except KafkaException as error:
            if error.args[0].name() != "TOPIC_ALREADY_EXISTS":
                raise failure(error.args[0]) from None

    def first_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())

    def end_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.latest())

    def offsets_at(self, partitions: list[Partition], time: float) -> dict[Partition, int]:
        found = self._offsets(partitions, OffsetSpec.for_timestamp(int(max(time, 0) * 1000)))
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def stable_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)

    def group_size(self, group: str) -> int:
        with translated():
            found = self._admin.describe_consumer_groups([group], request_timeout=PATIENCE)
            return len(found[group].result().members)

    def reader(self, group: str) -> Reader:
        # The library wants a group's name even of a reader that never joins or commits.
        return Reader(self._consumer({"group.id": group}))

    def member(self, group: str, topics: list[str]) -> Member:
        timeout = int(self._settings.session_timeout * 1000)
        own = {
            "group.id": group,
            "group.protocol": "classic",
            "partition.assignment.strategy": "range",  # its sticky assignor is not eager
            "session.timeout.ms": timeout,
            "heartbeat.interval.ms": timeout // 10,
        }
        return Member(self._consumer(own), topics)

    def writer(self, transactional_id: str | None = None) -> Writer:
        settings = self._settings
        own: dict[str, Any] = {
            "enable.idempotence": True,
            "compression.type": settings.compression,
            "batch.size": BATCH_BYTES,
            "message.max.bytes": MAX_RECORD_BYTES,
            "queue.buffering.max.messages": 0,  # the caller bounds a write
            "linger.ms": 500,  # for full batches; every write ends in a flush, which does not wait
            "delivery.report.only.error": True,
        }
        if settings.compression == "zstd":
            own["compression.level"] = 1  # on results, faster than its default and no larger
        if transactional_id is not None:
            own["transactional.id"] = transactional_id
            own["transaction.timeout.ms"] = int(settings.transaction_timeout * 1000)
        failures: list[KafkaError] = []
        own["on_delivery"] = lambda error, _: failures.append(error)
        producer = self._make(Producer, own)
        if transactional_id is not None:
            with translated():
                producer.init_transactions(3 * PATIENCE)
        return Writer(producer, failures, settings.transaction_timeout + PATIENCE)

    def close(self) -> None:
        self._admin_client = None  # the library closes a client when it is dropped

    def _offsets(
        self,
        partitions: list[Partition],
        which: Any,
        isolation: Any = IsolationLevel.READ_UNCOMMITTED,
    ) -> dict[Partition, int]:
        def ask() -> dict[Partition, int]:
            found = self._admin.list_offsets(
                {TopicPartition(*partition): which for partition in partitions},
                isolation_level=isolation,
                request_timeout=PATIENCE,
            )
            return {Partition(at.topic, at.partition): f.result().offset for at, f in found.items()}

        return patiently(ask)

    def _consumer(self, own: dict[str, Any]) -> Any:
        reading = {
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
        }
        return self._make(Consumer, reading | own)

    def _make(self, kind: Any, own: dict[str, Any]) -> Any:
        options = {
            "bootstrap.servers": self._settings.bootstrap_servers,
            "client.id": "streamgen",
            "logger": logging.getLogger("confluent_kafka"),
            "retry.backoff.ms": 10,
            "reconnect.backoff.max.ms": 1000,
            "topic.metadata.refresh.interval.ms": 10_000,  # to notice new partitions soon
            "allow.auto.create.topics": False,
            **self._security,
            **own,
        }
        if (tokens := self._tokens) and (sasl := self._settings.sasl):
            options["oauth_cb"] = lambda _: (*tokens.current(), "streamgen", sasl.extensions)
        for name, value in self._settings.options.items():
            options[name if name == _UNDOTTED else name.replace("_", ".")] = value
        try:
            client = kind(options)
        except KafkaException as error:
            fault = error.args[0].str()
            raise ConfigError(f"confluent-kafka refuses the kafka settings: {fault}") from None
        if tokens:
            client.poll(0)  # before 2.13, it would wait for its first token for ever
        return client


logging.getLogger("confluent_kafka").addHandler(logging.NullHandler())
