"""A Kafka pipeline's incidents and commands, as the desk needs them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from streamgen.core.errors import ConfigError
from streamgen.kafka.admin.incident_log import read_changes
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.kafka.topics.reading import read_until, topic_ends
from streamgen.kafka.topics.survey import survey
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.commands import (
    Command,
    Confirmation,
    Order,
    Orders,
    await_confirmations,
    read_record,
    spell_record,
)
from streamgen.pipeline.incidents.ledger import Incident


class KafkaLog:
    """See `pipeline.desk.Log`. It reads from outside the workers' group."""

    def __init__(self, config: PipelineConfig) -> None:
        self.config, self._names = config, topic_names(config)

    def changes(self) -> list[tuple[Incident, float]]:
        with closing(connect(kafka_settings(self.config))) as client:
            if not (ends := topic_ends(client, topic := self._names.incidents)):
                raise ConfigError(f"there is no topic {topic} yet: start `streamgen run`")
            return read_changes(client, self.config.name, ends)

    def orders(self) -> Orders:
        with closing(connect(kafka_settings(self.config))) as client:
            batches = read_until(client, self.config.name, topic_ends(client, self._names.commands))
            return Orders(_readable(record for _, records in batches for record in records))

    def give(self, commands: Sequence[Command]) -> list[Order]:
        config, at = self.config, Partition(self._names.commands, 0)
        with closing(connect(kafka_settings(config))) as client:
            if not client.partition_count(at.topic):
                survey(client, config, create=True)
            start = client.end_offsets([at])[at]
            with closing(client.writer()) as writer:
                writer.write({at: [(None, spell_record(command), None) for command in commands]})
            if not client.group_size(config.name):
                return await_confirmations(commands, ())
            with closing(client.reader(config.name)) as reader:
                reader.start(at, start)
                polls = (reader.poll(0.1, 1_000).get(at, ()) for _ in itertools.count())
                return await_confirmations(commands, map(_readable, polls))

    def has_workers(self) -> bool:
        with closing(connect(kafka_settings(self.config))) as client:
            return client.group_size(self.config.name) > 0


def _readable(records: Iterable[Record]) -> Iterator[Command | Confirmation]:
    return filter(None, (read_record(value) for _, _, value, _, _ in records))
