"""Bringing operators' commands to a worker's partitions."""

import logging
import time
from collections.abc import Collection

from streamgen.kafka.clients.interface import Client, LoneReader, Partition
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.state.shard import Shard
from streamgen.pipeline.incidents.commands import Command, read_record

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class CommandReader:
    """Each shard keeps its own place in the topic, so each obeys every command once."""

    def __init__(self, client: Client, reader: LoneReader, topic: str) -> None:
        self._client, self._reader, self._partition = client, reader, Partition(topic, 0)
        self._commands: list[tuple[int, Command]] = []
        self._read_from: int | None = None
        self._polled_at = 0.0

    def follow(self, shard: Shard) -> None:
        """Make sure of reading the commands that a newly restored shard has not had."""
        at = self._partition
        first, end = self._client.first_offsets([at])[at], self._client.end_offsets([at])[at]
        if not first <= shard.commands_from <= end:  # the topic was trimmed, or made again
            shard.commands_from = first
        if self._read_from is None or shard.commands_from < self._read_from:
            self._read_from, self._commands = shard.commands_from, []
            self._reader.stop()
            self._reader.start(at, self._read_from)

    def deliver(self, shards: Collection[Shard], outgoing: Outgoing) -> None:
        """Apply the new commands, each shard at the offset where it stands."""
        if self._read_from is None or time.monotonic() < self._polled_at + _POLL_SECONDS:
            return
        self._polled_at = time.monotonic()
        for offset, _, value, _, _ in self._reader.poll(0, 500).get(self._partition, ()):
            if isinstance(record := read_record(value), Command):
                self._commands.append((offset, record))
            elif record is None:
                log.warning(
                    "offset %d of %s is no command, and is skipped", offset, self._partition
                )
        for shard in shards:
            for offset, command in self._commands:
                if offset >= shard.commands_from and not shard.is_busy:
                    shard.obey(command, offset, outgoing)
        if self._commands and all(shard.commands_from > self._commands[-1][0] for shard in shards):
            self._read_from, self._commands = self._commands[-1][0] + 1, []
