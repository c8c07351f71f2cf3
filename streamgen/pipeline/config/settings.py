"""A pipeline's settings. docs/settings.md explains each one."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from streamgen.core.durations import FALSE_ALARM_INTERVAL
from streamgen.core.errors import ConfigError
from streamgen.core.times import find_zone
from streamgen.pipeline.config.faults import explain
from streamgen.pipeline.config.kafka import KafkaSettings
from streamgen.pipeline.config.notify import NotifySettings
from streamgen.pipeline.config.section import Duration, Names, OneOrMoreNames, Settings, listed
from streamgen.pipeline.config.sources import is_secret, read_settings
from streamgen.pipeline.times import check_time_format


class EventSettings(Settings):
    """How records are read. Nested fields go by their dotted names."""

    format: Literal["json", "otlp", "line-protocol"] = "json"
    key: OneOrMoreNames = None
    time: OneOrMoreNames = None
    time_format: Annotated[str, AfterValidator(check_time_format)] | None = None
    unwrap: Annotated[str, Field(min_length=1)] | None = None
    label: str | None = None
    timezone: str = "UTC"
    ignore: Names = ()
    fields: dict[str, Literal["number", "category"]] = Field(default_factory=dict)

    @property
    def key_fields(self) -> tuple[str, ...]:
        return tuple(listed(self.key))

    @property
    def time_fields(self) -> tuple[str, ...]:
        return tuple(listed(self.time))

    @property
    def is_split(self) -> bool:
        """Whether one record may hold several events."""
        return self.unwrap is not None or self.format != "json"

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        find_zone(name)
        return name

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        named = [*self.key_fields, *self.time_fields, *listed(self.label)]
        if len(set(named)) < len(named):
            raise ValueError("key, time and label must name different fields")
        return self


class ModelSettings(Settings):
    """Which model each key gets. Further settings are arguments of the model's class."""

    model_config = ConfigDict(extra="allow")

    type: str = "detector"
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    false_alarm_interval: Duration = FALSE_ALARM_INTERVAL
    secret: SecretStr | None = None


class KeySettings(Settings):
    """How many keys have a model, and whether they are watched for silence."""

    limit: Annotated[int, Field(ge=1)] | None = None
    silence: bool = True


class ResultSettings(Settings):
    """What a result carries besides the judgement."""

    include: Names = ()
    ranges: Annotated[int, Field(ge=0)] = 8


class MetricsSettings(Settings):
    """Where a worker serves its metrics and health."""

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 9464


class PipelineConfig(Settings):
    """A whole pipeline file."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")] = "streamgen"
    kafka: KafkaSettings | None = None
    events: EventSettings = EventSettings()
    model: ModelSettings = ModelSettings()
    keys: KeySettings = KeySettings()
    results: ResultSettings = ResultSettings()
    notify: NotifySettings = NotifySettings()
    metrics: MetricsSettings = MetricsSettings()

    @model_validator(mode="after")
    def _named_for_kafka(self) -> Self:
        if self.kafka is not None and "name" not in self.model_fields_set:
            raise ValueError("name is required: it names the consumer group and the state topic")
        return self

    def redact(self, text: str) -> str:
        """Blank each secret in `text`. We never quote one, but a library or a model might."""
        for secret in sorted(filter(None, _secrets_in(self)), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def parse_config(text: bytes | str) -> PipelineConfig:
    """Read the contents of a pipeline file, with the environment's settings on top."""
    return build_config(read_settings(text, PipelineConfig))


def build_config(settings: Any) -> PipelineConfig:
    """Check settings given as nested dicts."""
    try:
        return PipelineConfig.model_validate(settings)
    except ValidationError as error:
        raise ConfigError(explain(error, PipelineConfig)) from None


def _secrets_in(section: Settings | dict[str, Any]) -> Iterator[str]:
    for name, value in section.items() if isinstance(section, dict) else section:
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, Settings | dict):
            yield from _secrets_in(value)
        elif isinstance(section, dict) and is_secret(name):
            yield str(value)
