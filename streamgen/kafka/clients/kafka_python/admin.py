"""The connection: questions about the cluster, and the settings of its readers and writers."""

import contextlib
import logging
import ssl
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec, OffsetTimestamp
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from pydantic import TypeAdapter, ValidationError

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients.connection import security, unreachable
from streamgen.kafka.clients.guards import close_quietly, within
from streamgen.kafka.clients.interface import (
    BATCH_BYTES,
    MAX_RECORD_BYTES,
    PATIENCE,
    Interrupted,
    Partition,
    Refused,
)
from streamgen.kafka.clients.kafka_python.errors import translated
from streamgen.kafka.clients.kafka_python.reader import LoneReader, Member
from streamgen.kafka.clients.kafka_python.repetition import Repetition
from streamgen.kafka.clients.kafka_python.writer import Writer
from streamgen.kafka.clients.tokens import Tokens, tokens_for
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


class _BootstrapFailures(logging.Handler):
    """kafka-python tells why it could not connect only to its log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.causes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to"):
            _, error, *_ = record.args or ()
            self.causes.append(str(error))


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Is asked each time that a connection authenticates."""

    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens = tokens
        self._extensions = extensions

    def token(self) -> str:
        try:
            return self._tokens.current().value
        except Interrupted as error:  # the client retries only after errors of its own
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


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
        self._security: dict[str, Any] = {
            _SECURITY_NAMES[name]: value for name, value in security(settings).items()
        }
        if (sasl := settings.sasl) and (tokens := tokens_for(sasl)):
            self._security["sasl_oauth_token_provider"] = _TokenProvider(tokens, sasl.extensions)
        self._admin = self._make(KafkaAdminClient)

    def partition_count(self, topic: str) -> int:
        (found,) = self._ask(lambda: self._admin.describe_topics([topic]))
        fault = errors.for_code(found["error_code"])
        if fault not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            with translated():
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
        self,
        topic: str,
        partitions: int,
        copies: int | None,
        config: Mapping[str, str],
        validate_only: bool = False,
    ) -> None:
        new = {"num_partitions": partitions, "replication_factor": copies or -1, "configs": config}

        def create() -> None:
            with contextlib.suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics({topic: new}, validate_only=validate_only)

        self._ask(create)

    def first_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def end_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST)

    def offsets_at(self, partitions: list[Partition], time: float) -> dict[Partition, int]:
        found = self._offsets(partitions, OffsetTimestamp(int(max(time, 0) * 1000)))
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def stable_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST, "read_committed")

    def delete_records(self, before: Mapping[Partition, int]) -> None:
        """Delete each partition's records before its offset."""
        for partition, offset in before.items():  # of several errors, the client keeps only text
            self._ask(partial(self._admin.delete_records, {TopicPartition(*partition): offset}))

    def group_size(self, group: str) -> int:
        return len(self._ask(lambda: self._admin.describe_groups([group]))[group]["members"])

    def reader(self, group: str) -> LoneReader:
        return LoneReader(self._consumer())

    def member(self, group: str, topics: list[str]) -> Member:
        # Both are eager: a cooperative member can rejoin without hearing what it lost. Range is
        # what confluent-kafka speaks too. Sticky evens out all topics together, so with a
        # repartition topic it could leave one worker all the scoring.
        sticky = [StickyPartitionAssignor] if len(topics) == 1 else []
        timeout = int(self._settings.session_timeout * 1000)
        consumer = self._consumer(
            group_id=group,
            partition_assignment_strategy=[*sticky, RangePartitionAssignor],
            session_timeout_ms=timeout,
            heartbeat_interval_ms=timeout // 10,
        )
        return Member(consumer, topics)

    def writer(self, transactional_id: str | None = None) -> Writer:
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
        writer = Writer(producer, settings.transaction_timeout + PATIENCE)
        if transactional_id is not None:
            try:
                self._ask(producer.init_transactions, 3 * PATIENCE)
            except BaseException:
                writer.close()
                raise
        return writer

    def transactional_ids(self) -> list[str]:
        """Return all that the account may see."""
        listed = self._ask(self._admin.list_transactions)
        return [found.transactional_id for of_broker in listed.values() for found in of_broker]

    def repeat_outcome(
        self, transactional_id: str, partitions: list[Partition], group: str
    ) -> None:
        """End an empty transaction on `partitions` and `group` as the id's last one ended."""
        self._ask(Repetition(self._admin, transactional_id, partitions, group).run, 3 * PATIENCE)

    def close(self) -> None:
        close_quietly(self._admin.close)

    def _offsets(
        self, partitions: list[Partition], which: int, isolation: str = "read_uncommitted"
    ) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): which for partition in partitions}
        found = self._ask(lambda: self._admin.list_partition_offsets(wanted, isolation))
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def _ask(self, call: Callable[[], _T], seconds: float = PATIENCE) -> _T:
        """Ask again while the answer is "not yet", as from a new topic or a new broker."""
        deadline = time.monotonic() + seconds
        with translated():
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
        with translated(), contextlib.ExitStack() as undo:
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


def connect_for_upkeep(settings: KafkaSettings) -> PythonClient:
    """Connect with kafka-python, whichever client is set.

    confluent-kafka cannot describe a transaction, and its `delete_records` corrupts memory in 2.12.
    """
    is_foreign = settings.client != "kafka-python"
    return PythonClient(settings.model_copy(update={"options": {}}) if is_foreign else settings)
