"""The default client: kafka-python."""

import contextlib
import logging
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeVar

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource, OffsetSpec
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.net.compat import KafkaNetClient
from pydantic import TypeAdapter, ValidationError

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
    Interrupted,
    Outbox,
    Partition,
    Record,
    Refused,
    SettingRefused,
)
from streamgen.pipeline.config.kafka import KafkaSettings

_T = TypeVar("_T")
_KINDS = (KafkaAdminClient, KafkaConsumer, KafkaProducer)
_SECURITY_NAMES = {
    "security.protocol": "security_protocol",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
}
_LASTING = (
    errors.AuthorizationError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.KafkaConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.SaslAuthenticationFailedError,
)
_RECORD_FIELDS = ("offset", "key", "value", "timestamp", "headers")
_as_record = itemgetter(*map(ConsumerRecord._fields.index, _RECORD_FIELDS))


class _BootstrapFailures(logging.Handler):
    """kafka-python tells why it could not connect only to its log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.causes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to"):
            _, error, *_ = record.args or ()
            self.causes.append(str(error))


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        if isinstance(error, errors.InconsistentGroupProtocolError):
            raise Refused(OTHER_MEMBERS) from None
        if isinstance(error, (errors.InvalidConfigurationError, errors.PolicyViolationError)):
            raise SettingRefused(f"Kafka: {error}") from None
        # A failed transaction wraps the error that doomed it.
        lasting = any(isinstance(part, _LASTING) for part in (error, *error.args))
        raise (Refused if lasting else Interrupted)(f"Kafka: {error}") from None


def _typed(name: str, value: Any) -> Any:
    """The environment gives only text, and the client would take the text "false" for true."""
    defaults = [kind.DEFAULT_CONFIG[name] for kind in _KINDS if name in kind.DEFAULT_CONFIG]
    if not defaults:
        raise ConfigError(f"kafka.options.{name} is not an option of kafka-python")
    kinds = {type(default) for default in defaults}
    wanted: Any
    if bool in kinds:
        wanted, words = bool, "true or false"
    elif kinds & {int, float} or name.endswith(("_ms", "_bytes")):
        wanted, words = int | float, "a number"
    else:
        return value
    try:
        return value if value is None else TypeAdapter(wanted).validate_python(value)
    except ValidationError:
        raise ConfigError(f"kafka.options.{name} should be {words}") from None


class PythonClient:
    """See `interface.Client`."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._options = {name: _typed(name, value) for name, value in settings.options.items()}
        self._settings = settings
        self._security = {_SECURITY_NAMES[name]: v for name, v in security(settings).items()}
        self._admin = self._make(KafkaAdminClient)

    def partition_count(self, topic: str) -> int:
        (found,) = self._ask(lambda: self._admin.describe_topics([topic]))
        fault = errors.for_code(found["error_code"])
        if fault not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            with _translated():
                raise fault(topic)
        return len(found["partitions"])

    def topic_config(self, topic: str) -> dict[str, str]:
        wanted = [ConfigResource("topic", topic)]

        def describe() -> Any:
            # The client drops this call's errors, and gives no settings instead.
            if found := self._admin.describe_configs(wanted, config_filter="all")["topic"][topic]:
                return found
            raise errors.RetriableError(f"{topic} is gone, or the account lacks DescribeConfigs")

        return {name: entry["value"] for name, entry in self._ask(describe).items()}

    def replication(self, topic: str) -> int:
        def describe() -> Any:
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"]:
                raise errors.for_code(found["error_code"])(topic)
            return found["partitions"]

        # A partition that is being moved has its old replicas and its new.
        return min(len(partition["replica_nodes"]) for partition in self._ask(describe))

    def broker_count(self) -> int:
        return len(self._ask(self._admin.describe_cluster)["brokers"])

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        wanted = [ConfigResource("topic", topic, dict(config))]
        outcome = self._ask(lambda: self._admin.alter_configs(wanted, raise_on_unknown=False))
        if (answer := outcome["topic"][topic]) != "OK":
            raise Refused(f"Kafka: {answer}")

    def create_topic(
        self, topic: str, partitions: int, copies: int | None, config: Mapping[str, str]
    ) -> None:
        new = {"num_partitions": partitions, "replication_factor": copies or -1, "configs": config}

        def create() -> None:
            with contextlib.suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics({topic: new})

        self._ask(create)

    def first_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def end_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST)

    def group_size(self, group: str) -> int:
        return len(self._ask(lambda: self._admin.describe_groups([group]))[group]["members"])

    def reader(self, group: str) -> "_LoneReader":
        return _LoneReader(self._consumer())

    def member(self, group: str, topics: list[str]) -> "_Member":
        # All are eager: a cooperative member can rejoin without hearing what it lost. The last two
        # are what confluent-kafka speaks too. A group that repartitions takes only round robin,
        # which keeps out workers of the first release: they would forward events a second time.
        assignors = [StickyPartitionAssignor, RangePartitionAssignor] if len(topics) == 1 else []
        timeout = int(self._settings.session_timeout * 1000)
        consumer = self._consumer(
            group_id=group,
            partition_assignment_strategy=[*assignors, RoundRobinPartitionAssignor],
            session_timeout_ms=timeout,
            heartbeat_interval_ms=timeout // 10,
        )
        return _Member(consumer, topics)

    def writer(self, transactional_id: str | None = None) -> "_Writer":
        settings = self._settings
        producer = self._make(
            KafkaProducer,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(settings.transaction_timeout * 1000),
            compression_type=None if settings.compression == "none" else settings.compression,
            batch_size=BATCH_BYTES,
            max_request_size=MAX_RECORD_BYTES,
            linger_ms=1000,  # every write ends with a flush
        )
        writer = _Writer(producer, settings.transaction_timeout + PATIENCE)
        if transactional_id is not None:
            try:
                self._ask(producer.init_transactions, 3 * PATIENCE)
            except BaseException:
                writer.close()
                raise
        return writer

    def close(self) -> None:
        close_quietly(self._admin.close)

    def _offsets(self, partitions: list[Partition], which: int) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): which for partition in partitions}
        found = self._ask(lambda: self._admin.list_partition_offsets(wanted))
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def _ask(self, call: Callable[[], _T], seconds: float = PATIENCE) -> _T:
        """Ask again while the answer is "not yet", as from a new topic or a new broker."""
        deadline = time.monotonic() + seconds
        with _translated():
            while True:
                try:
                    return within(seconds, call)
                except errors.RetriableError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

    def _consumer(self, **own: Any) -> Any:
        return self._make(
            KafkaConsumer,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            fetch_max_wait_ms=50,
            **own,
        )

    def _make(self, kind: Any, **own: Any) -> Any:
        options = {
            "bootstrap_servers": self._settings.bootstrap_servers.split(","),
            "client_id": "streamgen",
            "bootstrap_timeout_ms": PATIENCE * 1000 / 2,
            "retry_backoff_ms": 10,
            "reconnect_backoff_max_ms": 1000,
            "metadata_max_age_ms": 10_000,  # to notice new partitions soon
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
            **self._security,
            **own,
            **self._options,
        }
        failures, log = _BootstrapFailures(), logging.getLogger("kafka.net.manager")
        with _translated(), contextlib.ExitStack() as undo:
            # A constructor that fails leaves its thread and sockets open, at every retry.
            def network(**given: Any) -> Any:
                made = KafkaNetClient(**given)
                undo.callback(close_quietly, made.close)
                return made

            options["kafka_client"] = network
            log.addHandler(failures)
            try:
                client = kind(**{k: v for k, v in options.items() if k in kind.DEFAULT_CONFIG})
            except errors.KafkaTimeoutError:
                raise unreachable(self._settings, failures.causes) from None
            except (TypeError, ValueError, ssl.SSLError) as error:
                raise ConfigError(f"kafka-python refuses the kafka settings: {error}") from None
            finally:
                log.removeHandler(failures)
            undo.pop_all()
        return client


class _Reader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def start(self, partition: Partition, offset: int) -> None:
        self._consumer.seek(TopicPartition(*partition), offset)
        self._consumer.resume(TopicPartition(*partition))

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(TopicPartition(*partition))

    def poll(self, seconds: float, limit: int) -> dict[Partition, list[Record]]:
        with _translated():
            polled = self._consumer.poll(seconds * 1000, limit)
        return {Partition(*source): list(map(_as_record, got)) for source, got in polled.items()}

    def position(self, partition: Partition) -> int:
        with _translated():
            offset: int | None = self._consumer.position(TopicPartition(*partition), 1000)
        if offset is None:
            raise Interrupted(f"Kafka lost the position in {partition}")
        return offset

    def close(self) -> None:
        close_quietly(lambda: self._consumer.close(autocommit=False, timeout_ms=2000))


class _LoneReader(_Reader):
    def start(self, partition: Partition, offset: int) -> None:
        self._consumer.assign(list(self._consumer.assignment() | {TopicPartition(*partition)}))
        super().start(partition, offset)

    def stop(self) -> None:
        with _translated():
            self._consumer.unsubscribe()


class _Member(_Reader, ConsumerRebalanceListener):  # type: ignore[misc]
    """The listener's methods run on the client's I/O thread, during `poll`, and must not block."""

    def __init__(self, consumer: Any, topics: list[str]) -> None:
        super().__init__(consumer)
        self.assignment: Assignment | None = None
        self._unanswered: set[Partition] = set()
        consumer.subscribe(topics, listener=self)
        # A join that ends between two polls is thrown away and begun again, which costs the whole
        # group a second rebalance. So let a poll that is joining outstay its time.
        join = consumer._coordinator.ensure_active_group
        consumer._coordinator.ensure_active_group = lambda timeout_ms: join(PATIENCE * 1000 / 2)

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
        with _translated():
            try:
                offset: int | None = self._consumer.committed(
                    TopicPartition(*partition), timeout_ms=500
                )
            except errors.KafkaTimeoutError:
                raise TimeoutError from None
        self._unanswered.discard(partition)
        return offset


class _Writer:
    def __init__(self, producer: Any, deadline: float) -> None:
        self._producer = producer
        self._deadline = deadline

    def write(self, outbox: Outbox) -> None:
        with _translated():
            within(self._deadline, lambda: self._flush(self._send_each(outbox)))

    def commit(
        self, outbox: Outbox, offsets: Mapping[Partition, int], assignment: Assignment
    ) -> None:
        positions = {TopicPartition(*at): OffsetAndMetadata(n) for at, n in offsets.items()}

        def transact() -> None:
            self._producer.begin_transaction()
            self._flush(self._send_in_batches(outbox))
            self._producer.send_offsets_to_transaction(positions, assignment.proof)
            self._producer.commit_transaction()

        with _translated():
            within(self._deadline, transact)

    def close(self) -> None:
        # `close` alone flushes first, and leaves its thread running if that times out.
        self._producer._sender.force_close()
        close_quietly(lambda: self._producer.close(timeout=1))

    def _send_each(self, outbox: Outbox) -> list[Any]:
        return [
            self._producer.send(topic, value, key, headers, number)
            for (topic, number), messages in outbox.items()
            for key, value, headers in messages
        ]

    def _send_in_batches(self, outbox: Outbox) -> list[Any]:
        """Let `send` open each batch, and fill it directly: that takes a quarter of the time.

        Only first records get receipts. That is enough in a transaction, which any failure dooms.
        """
        accumulator, now, receipts = self._producer._accumulator, int(time.time() * 1000), []
        for (topic, number), messages in outbox.items():
            partition, unsent = TopicPartition(topic, number), deque(messages)
            while unsent:
                key, value, headers = unsent.popleft()
                receipts.append(self._producer.send(topic, value, key, headers, number, now))
                with accumulator._tp_lock(partition):
                    if batches := accumulator._batches[partition]:
                        append = batches[-1].records.append  # gives None if it is full or sealed
                        while unsent and append(now, *unsent[0]) is not None:
                            unsent.popleft()
        return receipts

    def _flush(self, receipts: list[Any]) -> None:
        self._producer.flush()
        for receipt in receipts:
            if receipt.exception is not None:
                raise receipt.exception
