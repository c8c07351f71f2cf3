"""The records of the state topic. Each value is packed, and so versioned and checksummed.

    head             where the partition stands; the last record of every transaction
    model:KEY        a key's counts and the start of its compressed snapshot
    part:N:KEY       the rest of a snapshot that is too large for one record
    silence:KEY      the event that a reported silence followed
    claim:KEY        how long a key with no model has waited for one
    side:KIND:NAME   an incident, a mute, a group's prior or the like, as of the last transaction

KEY is JSON. A key gets its `model` record, with no snapshot, in the transaction of its first
event, and loses it in the one that evicts it. So the topic always lists exactly the live keys.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import zstandard

from streamgen.core.errors import SnapshotError
from streamgen.core.limits import MAX_SNAPSHOT_BYTES
from streamgen.core.storage.packing import pack, unpack
from streamgen.kafka.clients.interface import BATCH_BYTES, Message, Partition, Record
from streamgen.kafka.state.in_force import InForce
from streamgen.pipeline.keys.table import Claim
from streamgen.pipeline.operator import NO_TIME
from streamgen.pipeline.side_state import Item
from streamgen.pipeline.state_file import Shape

# Records by their Kafka key. None is a tombstone.
Changes: TypeAlias = dict[bytes, bytes | None]

_VERSION = 1
_HEAD, _MODEL, _SILENCE, _CLAIM = b"head", b"model:", b"silence:", b"claim:"
_SIDE = b"side:"
_PART_BYTES = BATCH_BYTES - (16 << 10)
_compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
_decompress = zstandard.ZstdDecompressor().decompress


@dataclass
class Head:
    """Events before `offset` are scored. Those from `replay_from` on may be in no snapshot yet.

    They were all learned under `settings`.
    """

    shape: Shape
    partitions: int
    offset: int
    replay_from: int
    keys: int
    settings: InForce | None = None
    #: The offset of the first command that it has not obeyed.
    commands_from: int = 0
    #: How far stream time has come, as `Operator.dump_time` gives it.
    time: dict[str, Any] = field(default_factory=lambda: dict(NO_TIME))
    #: In a repartition topic, the merger's. The events that it held are read again too.
    bookmark: tuple[int, int, dict[int, int]] | None = None

    def replay_at(self, bookmark: tuple[int, int, dict[int, int]] | None) -> None:
        if bookmark:
            self.replay_from, offset, passed = bookmark
            self.bookmark = self.replay_from, offset, passed


class StoredKey(NamedTuple):
    """A key as it stood at the offset `through`. One that was never saved has no snapshot."""

    through: int
    seen: int = 0
    last: int = 0
    rhythm: tuple[float, ...] | None = None
    snapshot: bytes | None = None


def model_records(key: str | None, stored: StoredKey) -> Changes:
    """Return the records that hold one key."""
    name = _name(key)
    body = b"" if stored.snapshot is None else _compress(stored.snapshot)
    rest = [body[at : at + _PART_BYTES] for at in range(_PART_BYTES, len(body), _PART_BYTES)]
    records: Changes = {_MODEL + name: pack((*stored[:-1], len(rest), body[:_PART_BYTES]))}
    return records | {_part(name, index): part for index, part in enumerate(rest)}


def silence_record(key: str, last: int) -> Changes:
    """Return the record that keeps a silence from being reported twice."""
    return {_SILENCE + _name(key): pack(last)}


def claim_record(key: str | None, claim: Claim | None) -> Changes:
    """Return the record of a waiting key, or what deletes it."""
    return {_CLAIM + _name(key): None if claim is None else pack(tuple(claim))}


def side_records(items: Iterable[Item]) -> Changes:
    """Return the records of side state, or what deletes them."""
    return {
        b"%s%s:%s" % (_SIDE, kind.encode(), _name(name)): None if data is None else pack(data)
        for kind, name, data in items
    }


def tombstones(key: str | None, parts: int, has_silence: bool) -> Changes:
    """Return what deletes a key whose snapshot has `parts` records besides the first."""
    name = _name(key)
    names = [_MODEL + name, *(_part(name, index) for index in range(parts))]
    return dict.fromkeys([*names, _SILENCE + name] if has_silence else names)


def messages(changes: Changes, head: Head | None) -> list[Message]:
    """Return a transaction's records. Without `head`, readers do not yet take them for state."""
    last = {} if head is None else {_HEAD: pack({"version": _VERSION, **vars(head)})}
    return [(name, value, None) for name, value in (changes | last).items()]


class StoredPartition:
    """The latest of each record in one partition of the state topic."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        # Records after the last head: part of a transaction, or of a seeding, not yet complete.
        self.pending: Changes = {}
        self._records: dict[bytes, bytes] = {}

    def __contains__(self, key: str | None) -> bool:
        return _MODEL + _name(key) in self._records

    def add(self, records: list[Record]) -> None:
        """Take in the next records."""
        for _, name, value, _, _ in records:
            self.pending[name or b""] = value
            if name == _HEAD:
                for changed, latest in self.pending.items():
                    if latest is None:
                        self._records.pop(changed, None)
                    else:
                        self._records[changed] = latest
                self.pending = {}

    def head(self) -> Head | None:
        """Return where the partition stands, or None if nothing was ever committed."""
        if _HEAD not in self._records:
            return None
        try:
            fields = unpack(self._records[_HEAD])
            if fields["version"] != _VERSION:
                raise SnapshotError("it was written by a newer streamgen")
            numbers = (
                int(fields[name]) for name in ("partitions", "offset", "replay_from", "keys")
            )
            if (time := fields.get("time")) is None:  # format versions 1 and 2
                time = NO_TIME | {"times": fields["stream_times"]} | (fields.get("windows") or {})
            partitions, offset, replay_from, keys = numbers
            shape, settings = dict(fields["shape"]), fields.get("settings")
            settings = None if settings is None else dict(settings)
            later = int(fields.get("commands_from", 0)), dict(time)
            head = Head(shape, partitions, offset, replay_from, keys, settings, *later)
            head.replay_at(fields.get("bookmark"))
            return head
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise SnapshotError(
                f"the head of {self.partition} cannot be read: {error}. "
                "Give the pipeline a new name to start afresh"
            ) from None

    def keys(self) -> Iterator[str | None]:
        """Yield every live key."""
        return self._keys_under(_MODEL)

    def claims(self) -> dict[str | None, Claim]:
        """Return the keys that wait for a model. One whose record is damaged waits afresh."""
        claims = {}
        for key in self._keys_under(_CLAIM):
            with suppress(ValueError, TypeError, OverflowError, KeyError):
                claims[key] = Claim(*map(int, unpack(self._records[_CLAIM + _name(key)])))
        return claims

    def side_items(self) -> Iterator[Item]:
        """Yield the side state, and forget it."""
        for record in [name for name in self._records if name.startswith(_SIDE)]:
            try:
                _, kind, name = record.split(b":", 2)
                yield kind.decode(), json.loads(name), unpack(self._records.pop(record))
            except ValueError as error:
                raise SnapshotError(
                    f"{record[:200]!r} in {self.partition} is damaged: {error}"
                ) from None

    def parts(self, key: str | None) -> int:
        """Return the number of records that a key's snapshot has besides the first."""
        name, count = _name(key), 0
        while _part(name, count) in self._records:
            count += 1
        return count

    def take(self, key: str | None) -> tuple[StoredKey, int | None]:
        """Return a key and the event that its last reported silence followed, and forget them."""
        name, take = _name(key), self._records.pop
        try:
            through, seen, last, rhythm, parts, start = unpack(take(_MODEL + name))
            body = b"".join([start, *(take(_part(name, index)) for index in range(parts))])
            if body and not 0 <= zstandard.frame_content_size(body) <= 2 * MAX_SNAPSHOT_BYTES:
                raise ValueError("it claims an impossible size")
            snapshot = _decompress(body) if body else None
            silence = take(_SILENCE + name, None)
            timing = None if rhythm is None else tuple(map(float, rhythm))
            stored = StoredKey(int(through), int(seen), int(last), timing, snapshot)
            return stored, None if silence is None else int(unpack(silence))
        except KeyError:
            raise SnapshotError("a part of it is missing") from None
        except (ValueError, TypeError, OverflowError, zstandard.ZstdError) as error:
            raise SnapshotError(str(error)) from None

    def _keys_under(self, prefix: bytes) -> Iterator[str | None]:
        for name in [name for name in self._records if name.startswith(prefix)]:
            try:
                key = json.loads(name.removeprefix(prefix))
            except ValueError:
                continue  # not ours; were it a damaged name, the head's count would tell
            if isinstance(key, str | None):
                yield key


def _name(key: str | None) -> bytes:
    return json.dumps(key).encode()


def _part(name: bytes, index: int) -> bytes:
    return b"part:%d:%s" % (index + 1, name)
