"""What streamgen needs of a Kafka client.

Every method may raise `Interrupted` or `Refused`, and none waits without bound.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from streamgen.core.errors import StreamgenError

# How long the cluster may take to answer one question, in seconds.
PATIENCE = 10.0
# The largest record written, and so the `max.message.bytes` of the topics that we create.
MAX_RECORD_BYTES = 8 << 20
# Records are sent in batches of this size, which must fit a topic with Kafka's default limit.
BATCH_BYTES = 512 << 10


class Interrupted(StreamgenError):
    """A failure that new clients may get past: an outage, a timeout or a fenced transaction."""


class Refused(StreamgenError):
    """A failure that will repeat until someone acts, such as a wrong password."""


class SettingRefused(Refused):
    """The cluster does not let a topic have one of the settings that it was given."""


class Partition(NamedTuple):
    """One partition of a topic."""

    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


Headers: TypeAlias = list[tuple[str, bytes]] | None
# Plain tuples, as millions are made. (offset, key, value, timestamp in milliseconds, headers):
Record: TypeAlias = tuple[int, bytes | None, bytes | None, int, Headers]
# (key, value, headers):
Message: TypeAlias = tuple[bytes | None, bytes | None, Headers]
Outbox: TypeAlias = dict[Partition, list[Message]]


@dataclass(frozen=True, eq=False)
class Assignment:
    """A member's partitions in one generation of its group, and its proof of that."""

    partitions: frozenset[Partition]
    generation: int
    proof: object


class Reader(Protocol):
    """Reads committed records, and never moves to another offset unasked."""

    def start(self, partition: Partition, offset: int) -> None:
        """Read `partition` from `offset`, besides those already started."""

    def pause(self, partition: Partition) -> None:
        """Read no more of `partition` until it is started again. It keeps its position."""

    def poll(self, seconds: float, limit: int) -> dict[Partition, list[Record]]:
        """Return up to `limit` records, waiting up to `seconds` for them."""

    def position(self, partition: Partition) -> int:
        """Return the next offset to read. It passes commit markers and aborted records."""

    def close(self) -> None:
        """Let go of the connections, without raising."""


class LoneReader(Reader, Protocol):
    """A reader outside any group."""

    def stop(self) -> None:
        """Stop reading every partition."""


class Member(Reader, Protocol):
    """A reader in a group. Each rebalance stops all its partitions, until they are started."""

    @property
    def assignment(self) -> Assignment | None:
        """A new object after each rebalance, and None during one. Only `poll` changes it."""

    def committed(self, partition: Partition) -> int | None:
        """Return the group's offset. Raises `TimeoutError` while a transaction may change it."""


class Writer(Protocol):
    """Writes records. After any error it must be closed, never used again."""

    def write(self, outbox: Outbox) -> None:
        """Write with no transaction."""

    def commit(
        self, outbox: Outbox, offsets: Mapping[Partition, int], assignment: Assignment
    ) -> None:
        """Write all of this or none. The group refuses it if `assignment` is out of date."""

    def close(self) -> None:
        """Let go of the connections, without raising."""


class Client(Protocol):
    """A connection to the cluster."""

    def partition_count(self, topic: str) -> int:
        """Return the number of partitions, or 0 if there is no such topic."""

    def topic_config(self, topic: str) -> dict[str, str]:
        """Return the topic's settings, defaults included."""

    def replication(self, topic: str) -> int:
        """Return the number of replicas that the topic's partitions have."""

    def broker_count(self) -> int:
        """Return the number of brokers that are up."""

    def create_topic(
        self,
        topic: str,
        partitions: int,
        copies: int | None,
        config: Mapping[str, str],
        validate_only: bool = False,
    ) -> None:
        """Create a topic, unless it exists. With no `copies`, it has the cluster's default."""

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        """Change these of a topic's settings, and no others."""

    def first_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        """Return the oldest offset that each partition still holds."""

    def end_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        """Return the end of each partition, past any open transaction."""

    def offsets_at(self, partitions: list[Partition], time: float) -> dict[Partition, int]:
        """Return each partition's first offset from an epoch time on, if it has one."""

    def stable_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        """Return where each partition's oldest open transaction begins, or else its end."""

    def group_size(self, group: str) -> int:
        """Return the number of members that `group` has now."""

    def reader(self, group: str) -> LoneReader:
        """Return a new reader. It never joins `group`, but may have to look it up."""

    def member(self, group: str, topics: list[str]) -> Member:
        """Return a new member of `group`. It joins as it is polled."""

    def writer(self, transactional_id: str | None = None) -> Writer:
        """Return a new writer. It fences any earlier one with the same id."""

    def close(self) -> None:
        """Let go of the connections, without raising."""
