"""The names of a pipeline's topics."""

from dataclasses import dataclass

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients.interface import Partition
from streamgen.pipeline.config.kafka import KafkaSettings
from streamgen.pipeline.config.settings import PipelineConfig

_MOST_PARTITIONS = 1 << 20


@dataclass(frozen=True)
class TopicNames:
    """`repartition` and `offsets` exist only when the input must be sorted by entity first."""

    inputs: tuple[str, ...]
    output: str
    alerts: str
    dead_letters: str
    incidents: str
    commands: str
    state: str
    repartition: str | None
    offsets: str | None

    @property
    def input(self) -> str:
        """The first input, whose partitions and replicas the other topics follow."""
        return self.inputs[0]

    def origin_of(self, partition: Partition) -> int:
        """Return one number for a partition of any input. The first input's keep their own."""
        return self.inputs.index(partition.topic) * _MOST_PARTITIONS + partition.number

    def partition_at(self, origin: int) -> Partition:
        """Undo `origin_of`."""
        return Partition(self.inputs[origin // _MOST_PARTITIONS], origin % _MOST_PARTITIONS)

    @property
    def scored(self) -> str:
        """The topic whose partitions hold each entity's events together."""
        return self.repartition or self.input

    @property
    def read(self) -> list[str]:
        """The topics that the consumer group shares out."""
        return [*self.inputs, self.repartition] if self.repartition else [self.input]

    @property
    def written(self) -> list[str]:
        """The topics that workers write, and create if they are missing."""
        own = (self.repartition, self.offsets, self.state)
        told = (self.output, self.alerts, self.dead_letters, self.incidents, self.commands)
        return [topic for topic in (*own, *told) if topic]


def kafka_settings(config: PipelineConfig) -> KafkaSettings:
    """Return the section that every Kafka command needs."""
    if config.kafka is None and config.prometheus:
        raise ConfigError("this command is for Kafka; for Prometheus, run `streamgen watch`")
    if config.kafka is None:
        raise ConfigError("the pipeline needs a kafka section: bootstrap_servers, input and output")
    return config.kafka


def topic_names(config: PipelineConfig) -> TopicNames:
    """Return the topics that `config` names or implies."""
    kafka, name = kafka_settings(config), config.name
    # The events in one record may be of several entities, however the record is keyed.
    is_in_place = kafka.input_is_keyed and not config.events.is_split
    is_regrouped = config.events.key is not None and not is_in_place
    is_regrouped |= kafka.repartition or bool(config.events.peers) or len(kafka.inputs) > 1
    names = TopicNames(
        inputs=kafka.inputs,
        output=kafka.output,
        alerts=kafka.alerts or f"{name}-alerts",
        dead_letters=kafka.dead_letters or f"{name}-dead-letters",
        incidents=f"{name}-incidents",
        commands=f"{name}-commands",
        state=f"{name}-state",
        repartition=f"{name}-repartition" if is_regrouped else None,
        offsets=f"{name}-offsets" if is_regrouped else None,
    )
    used = [*names.inputs, *names.written]
    if twice := [topic for topic in used if used.count(topic) > 1]:
        raise ConfigError(
            f"the topic {twice[0]} has two roles: each input, the output, alerts, dead letters, "
            "incidents, commands and state need their own"
        )
    return names
