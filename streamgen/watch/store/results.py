"""Results in compressed blocks, each of a few keys and a stretch of time."""

import functools
import math
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson
import zstandard

from streamgen.dashboard.state.reading import place_of
from streamgen.pipeline.result_batches import Results
from streamgen.watch.store.database import Database

#: Reading one key's results means reading those of its bucket.
_BUCKETS, _BLOCK_LINES = 16, 4_000


@dataclass
class _Block:
    lines: list[bytes] = field(default_factory=list)
    low: float = math.inf
    high: float = -math.inf


@functools.lru_cache(maxsize=1 << 17)
def _bucket_of(key: str | None) -> int:
    return zlib.crc32(ascii(key).encode()) % _BUCKETS


class ResultWriter:
    """Holds results until the next commit."""

    def __init__(self) -> None:
        self._blocks = [_Block() for _ in range(_BUCKETS)]
        self._rows: list[tuple[Any, ...]] = []

    def add(self, results: Results) -> None:
        if not (lines := results.lines()):
            return
        # Results come nearly in order, so the ends and the odd ones give the span.
        some = (orjson.loads(lines[0]), orjson.loads(lines[-1]), *(r for _, r in results.of_note()))
        places = [place[1] for own in some if (place := place_of(own))] or [0.0]
        adders = [block.lines.append for block in self._blocks]
        for bucket, line in zip(map(_bucket_of, results.keys()), lines, strict=True):
            adders[bucket](line)
        low, high = min(places), max(places)
        for bucket, block in enumerate(self._blocks):
            if block.lines:
                block.low, block.high = min(block.low, low), max(block.high, high)
            if len(block.lines) >= _BLOCK_LINES:
                self._close(bucket)

    def write(self, database: Database) -> None:
        for bucket in range(_BUCKETS):
            self._close(bucket)
        rows, self._rows = self._rows, []
        database.write_many("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)

    def _close(self, bucket: int) -> None:
        if (block := self._blocks[bucket]).lines:
            data, self._blocks[bucket] = zstandard.compress(b"\n".join(block.lines), 1), _Block()
            own = block.low, block.high, time.time(), len(block.lines), len(data)
            self._rows.append((bucket, *own, bytes(memoryview(data))))  # without its spare room


def forget_results(database: Database, before: float, most_bytes: float) -> None:
    """Delete the blocks that were written before a time, or that leave no room for later ones."""
    kept = 0
    newest_first = "SELECT number, written, size FROM results ORDER BY number DESC"
    for number, written, size in database.rows(newest_first):
        if written < before or (kept := kept + size) > most_bytes:
            database.rows("DELETE FROM results WHERE number <= ?", number)
            return


def newest_results(
    database: Database, after: int, most: int
) -> Iterator[tuple[int, float, list[bytes]]]:
    """Yield the blocks after a number, or the last that hold `most` results, in order."""
    first, count = after + 1, 0
    newest_first = "SELECT number, count FROM results WHERE number > ? ORDER BY number DESC LIMIT ?"
    for number, own in database.rows(newest_first, after, most):
        first = number
        if (count := count + own) >= most:
            break
    asked = "SELECT number, written, lines FROM results WHERE number >= ? ORDER BY number"
    for number, written, data in database.rows(asked, first) if count else ():
        yield number, written, zstandard.decompress(data).split(b"\n")


def results_of(
    database: Database, key: str | None, start: float, end: float
) -> tuple[list[bytes], bool]:
    """Return a key's results between two places, and whether earlier ones have been deleted."""
    mark, bucket, found = b'{"key":%b,' % orjson.dumps(key), _bucket_of(key), list[bytes]()
    asked = "SELECT lines FROM results WHERE bucket = ? AND high >= ? AND low <= ? ORDER BY number"
    for (data,) in database.each_row(asked, bucket, start, end):
        found += [own for own in zstandard.decompress(data).split(b"\n") if own.startswith(mark)]
    oldest = database.rows("SELECT number, low FROM results ORDER BY number LIMIT 1")
    return found, not oldest or (oldest[0][0] > 1 and oldest[0][1] > start)
