import time

import pytest

from streamgen.kafka.repartition import interleaver
from streamgen.kafka.repartition.interleaver import Arrival, Interleaver

FIRST, SECOND = 0, 1


def add(merger, partition, timestamps):
    for offset, timestamp in enumerate(timestamps):
        record = (offset, None, b"{}", timestamp, None)
        merger.add(Arrival(timestamp, 0.0, partition, record, [], 2))


def released(merger, positions, limit=100):
    return [arrival.rank for arrival in merger.release(positions, limit)]


@pytest.fixture
def waiting():
    """One partition has been read to its end, and the other not at all."""
    merger = Interleaver()
    merger.expect({FIRST: 3, SECOND: 3})
    add(merger, FIRST, [1, 3, 5])
    assert released(merger, {FIRST: 3}) == []
    return merger


def test_events_wait_for_a_partition_until_it_reaches_its_end(waiting):
    add(waiting, SECOND, [2, 4])
    assert released(waiting, {FIRST: 3, SECOND: 2}, limit=1) == [1]
    assert released(waiting, {FIRST: 3, SECOND: 2}) == [2, 3, 4]
    assert [waiting.first_held(0), waiting.first_held(1)] == [2, None]
    assert released(waiting, {FIRST: 3, SECOND: 3}) == [5]  # its last offset was a commit marker


@pytest.mark.parametrize("limit", ["_PATIENCE_SECONDS", "_MAX_HELD_BYTES"])
def test_a_partition_that_gives_nothing_is_not_awaited_for_ever(waiting, monkeypatch, limit):
    monkeypatch.setattr(interleaver, limit, 0)
    assert released(waiting, {FIRST: 3}) == [1, 3, 5]


def test_events_linger_for_a_partition_that_has_nothing_yet():
    merger, record = Interleaver(linger=1_000), (0, None, b"{}", 0, None)
    merger.add(Arrival(2, 0.0, FIRST, record, [], 2, time.monotonic()))
    assert released(merger, {FIRST: 1, SECOND: 0}) == []
    merger.add(Arrival(1, 0.0, SECOND, record, [], 2, time.monotonic()))
    assert released(merger, {FIRST: 1, SECOND: 1}) == [1]
