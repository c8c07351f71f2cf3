"""Which partition of a topic a key belongs in."""

import functools

from kafka.partitioner import murmur2


@functools.lru_cache(maxsize=1 << 18)
def partition_of(key: bytes, count: int) -> int:
    """Place a key as Java's producer does. librdkafka's default would place it elsewhere."""
    return int(murmur2(key) & 0x7FFF_FFFF) % count
