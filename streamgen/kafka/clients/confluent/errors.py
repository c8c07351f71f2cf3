"""The library's errors, as those that `interface` names."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException

from streamgen.kafka.clients.guards import CODEC_REFUSED, OTHER_MEMBERS
from streamgen.kafka.clients.interface import PATIENCE, Interrupted, Refused, SettingRefused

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


def failure(error: KafkaError) -> Refused | Interrupted:
    if error.name() == "INCONSISTENT_GROUP_PROTOCOL":
        return Refused(OTHER_MEMBERS)
    if error.name() in ("UNSUPPORTED_COMPRESSION_TYPE", "UNSUPPORTED_FOR_MESSAGE_FORMAT"):
        return Refused(f"{CODEC_REFUSED} ({error.name()})")
    kind: type[Refused | Interrupted] = Refused if error.name() in _LASTING else Interrupted
    if error.name() in ("INVALID_CONFIG", "POLICY_VIOLATION"):
        kind = SettingRefused
    return kind(f"Kafka: {error.name().lstrip('_')}: {error.str()}")


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(error.args[0]) from None


def patiently(call: Callable[[], _T]) -> _T:
    """Ask again while the answer is "not yet"."""
    deadline = time.monotonic() + PATIENCE
    with translated():
        while True:
            try:
                return call()
            except KafkaException as error:
                if error.args[0].name() not in _NOT_YET or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
