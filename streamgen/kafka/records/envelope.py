"""The records of the repartition topic: events with where they came from, and notices."""

import json
import math
import struct
from typing import NamedTuple, TypeAlias

from streamgen.core.errors import SnapshotError
from streamgen.kafka.records.outgoing import Place
from streamgen.pipeline.keys.silence import Tick
from streamgen.pipeline.windows.clock import Closing

#: Where an event belongs among those of other input partitions: its timestamp, then its time.
Rank: TypeAlias = tuple[float, float]
LOWEST: Rank = (-math.inf, -math.inf)

# Before an event's own bytes: a version; its partition, offset and timestamp in the input; its
# index in a record that was unwrapped, or -1; its serial number in that partition; and its time.
# A shard holds it until a `Release`.
HELD, HELD_VERSION = struct.Struct("<BIqqiqd"), 3
# Earlier envelopes end after the timestamp, or after the index. A shard takes those at once.
_PLAIN, _PLAIN_VERSION = struct.Struct("<BIqq"), 1
_ITEM, _ITEM_VERSION = struct.Struct("<BIqqI"), 2
# A notice has a plain envelope with one of these offsets. A tick's timestamp is its partition's
# stream time. Without ticks, time would stop with a key that no other accompanies from there.
# An idle tick is followed by "!", and by the name of an outage if there is one.
_TICK, _CLOSING, _RELEASE = -1, -2, -3
_RELEASE_PREFIX = _PLAIN.pack(_PLAIN_VERSION, 0, _RELEASE, 0)


class Release(NamedTuple):
    """Lets a shard take held events. `through` and `before` give serial numbers by origin.

    An origin's events before `through` go. So do those that follow, up to `rank` and, if there is
    a `before`, only before that.
    """

    through: dict[int, int]
    rank: Rank = LOWEST
    before: dict[int, int] | None = None


Notice: TypeAlias = Closing | Tick | Release


def open_envelope(value: bytes) -> tuple[Place, int, bytes]:
    """Return a forwarded event's place and timestamp in the input, and its bytes."""
    if len(value) >= HELD.size and value[0] == HELD_VERSION:
        _, origin, offset, timestamp, item, _, _ = HELD.unpack_from(value)
        if offset == _TICK:
            return open_envelope(value[HELD.size :])
        return (origin, offset, None if item < 0 else item), timestamp, value[HELD.size :]
    if len(value) >= _ITEM.size and value[0] == _ITEM_VERSION:
        _, origin, offset, timestamp, item = _ITEM.unpack_from(value)
        return (origin, offset, item), timestamp, value[_ITEM.size :]
    if len(value) < _PLAIN.size or value[0] != _PLAIN_VERSION:
        raise SnapshotError(
            "the repartition topic holds a record that this streamgen did not write: "
            "only workers may write to it, and none may be of a newer release"
        )
    _, origin, offset, timestamp = _PLAIN.unpack_from(value)
    return (origin, offset, None), timestamp, value[_PLAIN.size :]


def notice_record(notice: Notice) -> bytes:
    """Return a record that holds no event, but tells how far the stream has come."""
    if isinstance(notice, Release):
        return _RELEASE_PREFIX + json.dumps(notice).encode()
    if isinstance(notice, Closing):
        return _PLAIN.pack(_PLAIN_VERSION, 0, _CLOSING, 0) + json.dumps(notice).encode()
    origin, time, is_idle, outage = notice
    idle = f"!{outage or ''}".encode() if is_idle else b""
    return _PLAIN.pack(_PLAIN_VERSION, origin, _TICK, int(time * 1000)) + idle


def held_tick(tick: Tick, serial: int, rank: Rank) -> bytes:
    """Return a tick that waits its turn among its origin's events."""
    head = HELD.pack(HELD_VERSION, tick.origin, _TICK, int(rank[0]), -1, serial, rank[1])
    return head + notice_record(tick)


def read_notice(place: Place, timestamp: int, value: bytes) -> Closing | Tick:
    """Undo `notice_record`, for an opened envelope whose offset is negative."""
    if place[1] == _TICK:
        return Tick(place[0], timestamp / 1000, bool(value), value[1:].decode() or None)
    until, outages = json.loads(value)
    return Closing(until, list(map(tuple, outages)))


def read_release(value: bytes) -> Release | None:
    """Return the release that a record holds, if it is one."""
    if not value.startswith(_RELEASE_PREFIX):
        return None
    through, rank, before = json.loads(value[len(_RELEASE_PREFIX) :])
    return Release(_by_origin(through), tuple(rank), None if before is None else _by_origin(before))


def _by_origin(serials: dict[str, int]) -> dict[int, int]:
    return {int(origin): serial for origin, serial in serials.items()}
