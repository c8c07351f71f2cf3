"""Reading a pipeline's committed incidents, from outside its consumer group."""

import heapq
import logging
from collections.abc import Iterable, Iterator
from operator import itemgetter

from streamgen.core.errors import BadInput
from streamgen.kafka.clients.interface import Client, Partition, Record
from streamgen.kafka.topics.reading import read_until
from streamgen.pipeline.incidents.ledger import Incident, parse_change

log = logging.getLogger(__name__)


def read_changes(
    client: Client, group: str, ends: dict[Partition, int]
) -> list[tuple[Incident, float]]:
    """Return the changes that lie before the offsets `ends`, as `in_order` does."""
    return in_order(read_until(client, group, ends))


def in_order(batches: Iterable[tuple[Partition, list[Record]]]) -> list[tuple[Incident, float]]:
    """Return changes as they were written, so that all readers make the same problems of them."""
    each: dict[Partition, list[tuple[Incident, float]]] = {}
    for partition, records in batches:
        each.setdefault(partition, []).extend(_changes(partition, records))
    return list(heapq.merge(*map(each.__getitem__, sorted(each)), key=itemgetter(1)))


def _changes(partition: Partition, records: Iterable[Record]) -> Iterator[tuple[Incident, float]]:
    """Yield each change, and when it was written. A stray record must not hide those after it."""
    for offset, _, value, timestamp, _ in records:
        try:
            yield parse_change(value or b""), timestamp / 1000
        except BadInput as error:
            log.warning("skipping offset %d of %s: %s", offset, partition, error)
