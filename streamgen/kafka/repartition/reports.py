"""The records of the offsets topic, by which forwarders hear of each other and take over."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from streamgen.core.storage.packing import unpack
from streamgen.kafka.clients.interface import Partition
from streamgen.kafka.records.envelope import LOWEST, Rank

#: Each partition has an equal share of this. A worker pauses some once it has twice as much held.
MOST_HELD_BYTES = 32 << 20
#: What it costs to hold an event, besides its own bytes.
OVERHEAD_BYTES = 400
#: One release lets about so many events go, so that a shard can commit between releases.
EVENTS_A_RELEASE = 1_000

#: The kinds of record. Each name is a kind, then its numbers, with a slash before each.
REPORT, SAMPLES, RELEASED, VOTES, CLOCK = b"report", b"samples", b"released", b"votes", b"clock"

#: Records to write, or that have been read, by name.
Named: TypeAlias = Mapping[bytes, Any]


class Report(NamedTuple):
    """How far an input partition has been forwarded."""

    #: The next offset to read, and the next event's serial number.
    position: int = 0
    serial: int = 0
    #: Without windows: the rank that it has come to, the runs that shards hold, and its time.
    rank: Rank = LOWEST
    held: Sequence[tuple[Any, ...]] = ()
    clock: tuple[float, dict[str, Any]] | None = None


class Run(NamedTuple):
    """Events of one partition that were forwarded together. The first has the number `serial`."""

    origin: int
    serial: int
    timestamps: list[int]
    times: list[float | None]
    keys: list[str | None]
    nbytes: int
    last_offset: int

    @property
    def end(self) -> int:
        return self.serial + len(self.keys)


def record_name(kind: bytes, *numbers: int) -> bytes:
    """Return the key of a record. A topic's name has no "/", so `offset_name` never gives it."""
    return kind + b"".join(b"/%d" % number for number in numbers)


def parts_of(name: bytes) -> tuple[bytes, list[int]]:
    """Undo `record_name`."""
    kind, *numbers = name.split(b"/")
    return kind, list(map(int, numbers))


def offset_name(partition: Partition) -> bytes:
    """Return the key of the copy of an input partition's committed offset."""
    return f"{partition.topic}:{partition.number}".encode()


def read_offset(value: bytes) -> int:
    """Return the offset in that copy."""
    return int(unpack(value))
