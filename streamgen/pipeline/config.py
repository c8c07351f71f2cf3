"""A pipeline's settings, as written in YAML."""

from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from streamgen.core.errors import ConfigError
from streamgen.core.times import find_zone


class Settings(BaseModel):
    """A section of the pipeline file. Unknown settings are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class EventSettings(Settings):
    """How records are read. Nested fields go by their dotted names."""

    key: str | None = None
    time: str | None = None
    label: str | None = None
    timezone: str = "UTC"
    ignore: tuple[str, ...] = ()
    fields: dict[str, Literal["number", "category"]] = {}

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        find_zone(name)
        return name


class ModelSettings(Settings):
    """Which model each key gets. Further settings are arguments of the model's class."""

    model_config = ConfigDict(extra="allow")

    type: str = "detector"
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)] = 1e-4


class ResultSettings(Settings):
    """What a result carries besides the judgement."""

    include: tuple[str, ...] = ()
    ranges: Annotated[int, Field(ge=0)] = 8


class KafkaSettings(Settings):
    """Where events come from and results go."""

    bootstrap_servers: str
    input: str
    output: str


class PipelineConfig(Settings):
    """A whole pipeline file."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")] = "streamgen"
    kafka: KafkaSettings | None = None
    events: EventSettings = EventSettings()
    model: ModelSettings = ModelSettings()
    results: ResultSettings = ResultSettings()


def parse_config(text: bytes | str) -> PipelineConfig:
    """Read the contents of a pipeline file."""
    try:
        return build_config(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise ConfigError(f"the pipeline file is not valid YAML: {error}") from None


def build_config(settings: Any) -> PipelineConfig:
    """Check settings given as nested dicts."""
    try:
        return PipelineConfig.model_validate(settings)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ConfigError("; ".join(faults)) from None
