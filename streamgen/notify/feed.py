"""Following the incidents topic from a saved place."""

import logging
import time

from streamgen.kafka.admin.incident_log import in_order
from streamgen.kafka.clients.interface import PATIENCE, Client, LoneReader, Partition
from streamgen.kafka.topics.reading import topic_ends
from streamgen.pipeline.incidents.ledger import Incident

log = logging.getLogger(__name__)

_POLL_SECONDS, _POLL_RECORDS = 0.25, 1_000
_PROBE_SECONDS = 5.0


class Feed:
    """`offsets` has the next offset to read in each partition."""

    def __init__(
        self, client: Client, reader: LoneReader, topic: str, offsets: dict[int, int]
    ) -> None:
        self.offsets = dict(offsets)
        self._client, self._reader, self._topic = client, reader, topic
        self._started: set[Partition] = set()
        self._backlog = self._probe()
        self._moved_at = time.monotonic()

    @property
    def is_catching_up(self) -> bool:
        """Whether changes from before the start are unread, and no transaction holds them up."""
        is_behind = any(self.offsets[at.number] < end for at, end in self._backlog.items())
        return is_behind and time.monotonic() < self._moved_at + PATIENCE

    def poll(self) -> list[Incident]:
        """Return the next changes, having waited a moment for some."""
        if time.monotonic() > self._probed_at + _PROBE_SECONDS:
            self._probe()
        polled = self._reader.poll(_POLL_SECONDS, _POLL_RECORDS)
        if polled:
            self._moved_at = time.monotonic()
        # Positions pass commit markers, whose expiry would otherwise look like lost changes.
        self.offsets |= {at.number: self._reader.position(at) for at in self._started}
        return [change for change, _ in in_order(polled.items())]

    def _probe(self) -> dict[Partition, int]:
        """A poll alone would notice neither an outage nor a new partition."""
        ends = topic_ends(self._client, self._topic)
        if new := [partition for partition in ends if partition not in self._started]:
            for partition, first in self._client.first_offsets(new).items():
                offset = self.offsets.get(partition.number, first)
                if not first <= offset <= ends[partition]:
                    log.error(
                        "%s no longer has offset %d, where the notifier stood. Unread changes are "
                        "lost, and an alert whose end was among them goes on firing",
                        *(partition, offset),
                    )
                    offset = first
                self._reader.start(partition, offset)
                self._started.add(partition)
                self.offsets[partition.number] = offset
        self._probed_at = time.monotonic()
        return ends
