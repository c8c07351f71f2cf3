"""Giving a running pipeline a command, waiting until it has taken effect, and listing past ones."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from streamgen.core.errors import ConfigError
from streamgen.kafka.admin.incident_log import read_incidents, read_until, topic_ends
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.records.commands import Confirmation, as_message, read_record
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.kafka.topics.survey import survey
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.commands import Command
from streamgen.pipeline.wording import main_reasons

#: Long enough for a dead worker's partitions to be taken over.
_WAIT_SECONDS = 60.0


@dataclass
class Order:
    """A command, and what the pipeline's partitions have said of it so far."""

    command: Command
    confirmations: dict[int, Confirmation] = field(default_factory=dict)

    @property
    def is_confirmed(self) -> bool:
        return any(len(self.confirmations) == own.partitions for own in self.confirmations.values())

    @property
    def was_found(self) -> bool:
        return any(own.found for own in self.confirmations.values())


def new_command(action: str, **parts: Any) -> Command:
    try:
        given = {"id": uuid.uuid4().hex[:12], "action": action, "given": time.time()}
        return Command.model_validate(given | parts)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ConfigError(f"the command's {fault['loc'][0]}: {fault['msg']}") from None


def accept_command(config: PipelineConfig, incident_id: str, note: str = "") -> Command:
    """Return the command that accepts an incident, which need not be open any more."""
    if (incident := read_incidents(config).get(incident_id)) is None:
        raise ConfigError(
            f"{config.name} has no incident {incident_id!r:.60}; `streamgen incidents` lists them"
        )
    reasons = main_reasons(incident)
    return new_command(
        "accept", key=incident["key"], target=incident_id, reasons=reasons, note=note
    )


def give(config: PipelineConfig, command: Command) -> Order:
    """Record a command. While workers run, wait until every partition has applied it."""
    at, order = Partition(topic_names(config).commands, 0), Order(command)
    with closing(connect(kafka_settings(config))) as client:
        if not client.partition_count(at.topic):
            survey(client, config, create=True)
        start = client.end_offsets([at])[at]
        with closing(client.writer()) as writer:
            writer.write({at: [as_message(command)]})
        if not client.group_size(config.name):
            return order
        with closing(client.reader(config.name)) as reader:
            reader.start(at, start)
            deadline = time.monotonic() + _WAIT_SECONDS
            while not order.is_confirmed and time.monotonic() < deadline:
                for record in _readable(reader.poll(0.1, 1_000).get(at, ())):
                    if isinstance(record, Confirmation) and record.confirms == command.id:
                        order.confirmations[record.partition] = record
    return order


def list_orders(config: PipelineConfig) -> list[Order]:
    """Return every command that was given, oldest first."""
    orders: dict[str, Order] = {}
    with closing(connect(kafka_settings(config))) as client:
        batches = read_until(client, config.name, topic_ends(client, topic_names(config).commands))
        for record in _readable(record for _, records in batches for record in records):
            if isinstance(record, Command):
                orders[record.id] = Order(record)
            elif record.confirms in orders:
                orders[record.confirms].confirmations[record.partition] = record
    return list(orders.values())


def has_workers(config: PipelineConfig) -> bool:
    with closing(connect(kafka_settings(config))) as client:
        return client.group_size(config.name) > 0


def _readable(records: Iterable[Record]) -> Iterator[Command | Confirmation]:
    return filter(None, (read_record(value) for _, _, value, _, _ in records))
