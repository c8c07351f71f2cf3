"""The fast client: confluent-kafka, over librdkafka."""

import contextlib
import logging
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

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
from streamgen.kafka.clients.guards import (
    OTHER_MEMBERS,
    close_quietly,
    security,
    unreachable,
    within,
)
from streamgen.kafka.clients.interface import (
    BATCH_BYTES,
    MAX_RECORD_BYTES,
    PATIENCE,
    Assignment,
    Headers,
    Interrupted,
    Outbox,
    Partition,
    Record,
    Refused,
    SettingRefused,
)
from streamgen.pipeline.config.kafka import KafkaSettings

_T = TypeVar("_T")
# A new topic reaches the brokers one by one, and its partitions then elect their leaders.
_NOT_YET = {
    "_NOENT",
    "LEADER_NOT_AVAILABLE",
    "NOT_LEADER_FOR_PARTITION",
    "UNKNOWN_TOPIC_OR_PART",
    "_UNKNOWN_PARTITION",
    "_UNKNOWN_TOPIC",
}
# The one option that librdkafka spells with an underscore.
_UNDOTTED = "log_level"
_LASTING = {
    "CLUSTER_AUTHORIZATION_FAILED",
    "GROUP_AUTHORIZATION_FAILED",
    "INVALID_RECORD",
    "INVALID_REPLICATION_FACTOR",
    "INVALID_SESSION_TIMEOUT",
    "INVALID_TRANSACTION_TIMEOUT",
    "MSG_SIZE_TOO_LARGE",
    "SASL_AUTHENTICATION_FAILED",
    "TOPIC_AUTHORIZATION_FAILED",
    "TOPIC_EXCEPTION",
    "TRANSACTIONAL_ID_AUTHORIZATION_FAILED",
}
# The group's metadata is opaque bytes that start with a tag and the generation.
_PROOF_TAG, _PROOF = b"CGMDv2:", struct.Struct("=7si")


def _failure(error: KafkaError) -> Refused | Interrupted:
    if error.name() == "INCONSISTENT_GROUP_PROTOCOL":
        return Refused(OTHER_MEMBERS)
    kind: type[Refused | Interrupted] = Refused if error.name() in _LASTING else Interrupted
    if error.name() in ("INVALID_CONFIG", "POLICY_VIOLATION"):
        kind = SettingRefused
    return kind(f"Kafka: {error.name().lstrip('_')}: {error.str()}")


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _failure(error.args[0]) from None


def _patiently(call: Callable[[], _T]) -> _T:
    """Ask again while the answer is "not yet"."""
    deadline = time.monotonic() + PATIENCE
    with _translated():
        while True:
            try:
                return call()
            except KafkaException as error:
                if error.args[0].name() not in _NOT_YET or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


class ConfluentClient:
    """See `interface.Client`."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        causes: deque[str] = deque(maxlen=20)

        def note(error: KafkaError) -> None:
            if error.name() != "_ALL_BROKERS_DOWN":
                causes.append(error.str())

        self._admin = self._make(AdminClient, {"error_cb": note})
        try:
            self._admin.describe_cluster(request_timeout=PATIENCE / 2).result()
        except KafkaException:
            self._admin.poll(0)
            raise unreachable(settings, causes) from None

    def partition_count(self, topic: str) -> int:
        self._admin.poll(0)  # its queue of logs would otherwise grow
        with _translated():
            found = self._admin.list_topics(topic, PATIENCE).topics[topic]
        if found.error and found.error.name() != "UNKNOWN_TOPIC_OR_PART":
            raise _failure(found.error)
        return len(found.partitions)

    def topic_config(self, topic: str) -> dict[str, str]:
        wanted = ConfigResource(ConfigResource.Type.TOPIC, topic)

        def describe() -> Any:
            return self._admin.describe_configs([wanted], request_timeout=PATIENCE)[wanted].result()

        return {name: entry.value for name, entry in _patiently(describe).items()}

    def replication(self, topic: str) -> int:
        def describe() -> Any:
            found = self._admin.list_topics(topic, PATIENCE).topics[topic]
            if found.error:
                raise KafkaException(found.error)
            return found.partitions.values()

        # A partition that is being moved has its old replicas and its new.
        return min(len(partition.replicas) for partition in _patiently(describe))

    def broker_count(self) -> int:
        with _translated():
            return len(self._admin.describe_cluster(request_timeout=PATIENCE).result().nodes)

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in config.items()
        ]
        wanted = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=entries)
        alter = self._admin.incremental_alter_configs
        _patiently(lambda: alter([wanted], request_timeout=PATIENCE)[wanted].result())

    def create_topic(
        self, topic: str, partitions: int, copies: int | None, config: Mapping[str, str]
    ) -> None:
        new = NewTopic(topic, partitions, copies or -1, config={**config})
        try:
            self._admin.create_topics([new], request_timeout=PATIENCE)[topic].result()
        except KafkaException as error:
            if error.args[0].name() != "TOPIC_ALREADY_EXISTS":
                raise _failure(error.args[0]) from None

    def first_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())

    def end_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.latest())

    def group_size(self, group: str) -> int:
        with _translated():
            found = self._admin.describe_consumer_groups([group], request_timeout=PATIENCE)
            return len(found[group].result().members)

    def reader(self, group: str) -> "_Reader":
        # The library wants a group's name even of a reader that never joins or commits.
        return _Reader(self._consumer({"group.id": group}))

    def member(self, group: str, topics: list[str]) -> "_Member":
        timeout = int(self._settings.session_timeout * 1000)
        # Its sticky assignor is not eager.
        assignors = "range,roundrobin" if len(topics) == 1 else "roundrobin"
        own = {
            "group.id": group,
            "group.protocol": "classic",
            "partition.assignment.strategy": assignors,
            "session.timeout.ms": timeout,
            "heartbeat.interval.ms": timeout // 10,
        }
        return _Member(self._consumer(own), topics)

    def writer(self, transactional_id: str | None = None) -> "_Writer":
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
        if transactional_id is not None:
            own["transactional.id"] = transactional_id
            own["transaction.timeout.ms"] = int(settings.transaction_timeout * 1000)
        failures: list[KafkaError] = []
        own["on_delivery"] = lambda error, _: failures.append(error)
        producer = self._make(Producer, own)
        if transactional_id is not None:
            with _translated():
                producer.init_transactions(3 * PATIENCE)
        return _Writer(producer, failures, settings.transaction_timeout + PATIENCE)

    def close(self) -> None:
        self._admin = None  # the library closes a client when it is dropped

    def _offsets(self, partitions: list[Partition], which: Any) -> dict[Partition, int]:
        def ask() -> dict[Partition, int]:
            found = self._admin.list_offsets(
                {TopicPartition(*partition): which for partition in partitions},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=PATIENCE,
            )
            return {Partition(at.topic, at.partition): f.result().offset for at, f in found.items()}

        return _patiently(ask)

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
            **security(self._settings),
            **own,
        }
        for name, value in self._settings.options.items():
            options[name if name == _UNDOTTED else name.replace("_", ".")] = value
        try:
            return kind(options)
        except KafkaException as error:
            fault = error.args[0].str()
            raise ConfigError(f"confluent-kafka refuses the kafka settings: {fault}") from None


logging.getLogger("confluent_kafka").addHandler(logging.NullHandler())


class _Reader:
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
        with _translated():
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
                    raise _failure(error)
                ended = Partition(message.topic(), message.partition())
                positions[ended] = max(positions[ended], message.offset())
                continue
            if message.partition() != number or message.topic() != topic:
                topic, number = message.topic(), message.partition()
                add = polled.setdefault(Partition(topic, number), []).append
            timestamp = message.timestamp()[1]
            add((message.offset(), message.key(), message.value(), timestamp, _headers(message)))
        for partition, records in polled.items():
            positions[partition] = max(positions[partition], records[-1][0] + 1)
        return polled

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def close(self) -> None:
        close_quietly(self._consumer.close)


def _headers(message: Any) -> Headers:
    try:
        headers: Headers = message.headers()
    except (UnicodeError, SystemError):  # a name that is not UTF-8 must not stop the stream
        return None
    return headers


class _Member(_Reader):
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
        raise _failure(fault)

    def _assigned(self, consumer: Any, assigned: list[TopicPartition]) -> None:
        self._revoked(consumer, assigned)
        consumer.assign([])  # nothing is fetched until it is started
        proof = consumer.consumer_group_metadata()
        tag, generation = _PROOF.unpack_from(proof)
        if tag != _PROOF_TAG:
            raise Refused("this release of confluent-kafka is not supported: use kafka-python")
        partitions = frozenset(Partition(at.topic, at.partition) for at in assigned)
        self.assignment = Assignment(partitions, generation, proof)

    def _revoked(self, consumer: Any, revoked: list[TopicPartition]) -> None:
        self.assignment = None
        self._positions = {}
        self._is_assigned = True


class _Writer:
    def __init__(self, producer: Any, failures: list[KafkaError], deadline: float) -> None:
        self._producer = producer
        self._failures = failures
        self._deadline = deadline

    def write(self, outbox: Outbox) -> None:
        with _translated():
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
        with _translated():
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
            raise _failure(self._failures[0])
        if unsent:
            raise Interrupted(f"Kafka did not answer within {self._deadline:g} s")
