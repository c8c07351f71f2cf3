"""The names of a pipeline's topics."""

from dataclasses import dataclass

from streamgen.core.errors import ConfigError
from streamgen.pipeline.config.kafka import KafkaSettings
from streamgen.pipeline.config.settings import PipelineConfig


@dataclass(frozen=True)
class TopicNames:
    """`repartition` and `offsets` exist only when the input must be sorted by entity first."""

    input: str
    output: str
    alerts: str
    dead_letters: str
    incidents: str
    commands: str
    state: str
    repartition: str | None
    offsets: str | None

    @property
    def scored(self) -> str:
        """The topic whose partitions hold each entity's events together."""
        return self.repartition or self.input

    @property
    def read(self) -> list[str]:
        """The topics that the consumer group shares out."""
        return [self.input, self.repartition] if self.repartition else [self.input]

    @property
    def written(self) -> list[str]:
        """The topics that workers write, and create if they are missing."""
        own = (self.repartition, self.offsets, self.state)
        told = (self.output, self.alerts, self.dead_letters, self.incidents, self.commands)
        return [topic for topic in (*own, *told) if topic]


def kafka_settings(config: PipelineConfig) -> KafkaSettings:
    """Return the section that every Kafka command needs."""
    if config.kafka is None:
        raise ConfigError("the pipeline needs a kafka section: bootstrap_servers, input and output")
    return config.kafka


def topic_names(config: PipelineConfig) -> TopicNames:
    """Return the topics that `config` names or implies."""
    kafka, name = kafka_settings(config), config.name
    # The events in one record may be of several entities, however the record is keyed.
    is_in_place = kafka.input_is_keyed and not config.events.is_split
    is_regrouped = config.events.key is not None and not is_in_place
    names = TopicNames(
        input=kafka.input,
        output=kafka.output,
        alerts=kafka.alerts or f"{name}-alerts",
        dead_letters=kafka.dead_letters or f"{name}-dead-letters",
        incidents=f"{name}-incidents",
        commands=f"{name}-commands",
        state=f"{name}-state",
        repartition=f"{name}-repartition" if is_regrouped else None,
        offsets=f"{name}-offsets" if is_regrouped else None,
    )
    used = [names.input, *names.written]
    if twice := [topic for topic in used if used.count(topic) > 1]:
        raise ConfigError(
            f"the topic {twice[0]} has two roles: input, output, alerts, dead letters "
            "and state each need their own"
        )
    return names
