"""A pipeline's settings. docs/settings.md explains each one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from streamgen.core.durations import FALSE_ALARM_INTERVAL
from streamgen.core.errors import ConfigError, StreamgenError
from streamgen.core.times import find_zone
from streamgen.pipeline.config.faults import explain
from streamgen.pipeline.config.kafka import KafkaSettings
from streamgen.pipeline.config.notify import NotifySettings
from streamgen.pipeline.config.on_call import Limit, Period, RuleSettings
from streamgen.pipeline.config.section import Duration, Names, OneOrMoreNames, Settings, listed
from streamgen.pipeline.config.sources import is_secret, read_settings
from streamgen.pipeline.config.watch import KEY, TIME, PrometheusSettings, StoreSettings
from streamgen.pipeline.config.window import MEASURED, WindowSettings
from streamgen.pipeline.times import check_time_format

_FLAGS_FOLLOW = "flags follow"


def _field_or_all(given: Any) -> Any:
    """A flag or a variable can only spell true and false as text."""
    if given in (True, "true", False, "false", "", None):
        return given in (True, "true") or None
    if not isinstance(given, str):
        raise ValueError("should be the name of one field, or true")
    return given


def _norway(given: Any) -> Any:
    if given is False:
        raise ValueError('is false, as YAML reads a bare NO: for Norway, write "NO" in quotes')
    return given


class EventSettings(Settings):
    """How records are read. Nested fields go by their dotted names."""

    format: Literal["json", "otlp", "line-protocol"] = "json"
    key: OneOrMoreNames = None
    time: OneOrMoreNames = None
    time_format: Annotated[str, AfterValidator(check_time_format)] | None = None
    unwrap: Annotated[str, Field(min_length=1)] | None = None
    label: str | None = None
    timezone: str = "UTC"
    peers: Annotated[Literal[True] | str | None, BeforeValidator(_field_or_all)] = None
    where: dict[str, Any] = Field(default_factory=dict)
    use: Names = ()
    ignore: Names = ()
    context: Names = ()
    fields: dict[str, Literal["number", "category", "text"]] = Field(default_factory=dict)

    @property
    def key_fields(self) -> tuple[str, ...]:
        return tuple(listed(self.key))

    @property
    def time_fields(self) -> tuple[str, ...]:
        return tuple(listed(self.time))

    @property
    def role_fields(self) -> tuple[str, ...]:
        """The fields that say whose an event is, when, and of which class."""
        peers = [self.peers] if isinstance(self.peers, str) else []
        return (*self.key_fields, *self.time_fields, *listed(self.label), *peers)

    @property
    def is_split(self) -> bool:
        """Whether one record may hold several events."""
        return self.unwrap is not None or self.format != "json"

    @model_validator(mode="before")
    @classmethod
    def _a_model_for_each_series(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("format", "json") == "json":
            return given
        if given.get("unwrap") is not None:
            raise ValueError("unwrap is only for the format json: metrics need none")
        return {"key": "series", "time": "time"} | given

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        find_zone(name)
        return name

    @field_validator("where")
    @classmethod
    def _plain_conditions(cls, given: dict[str, Any]) -> dict[str, Any]:
        for name, wanted in given.items():
            values = wanted["not"] if isinstance(wanted, dict) and [*wanted] == ["not"] else wanted
            for value in values if isinstance(values, list) else [values]:
                if not isinstance(value, str | int | float | None):
                    raise ValueError(f"{name} takes a value, a list of values, or {{not: ...}}")
        return given

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        named = [*self.key_fields, *self.time_fields, *listed(self.label), *{*self.context}]
        if len(set(named)) < len(named):
            raise ValueError("key, time, label and context must name different fields")
        if ignored := sorted({*self.context} & {*self.ignore}):
            raise ValueError(f"{ignored[0]} is both context and ignored")
        return self


class ModelSettings(Settings):
    """Which model each key gets. Further settings are arguments of the model's class."""

    model_config = ConfigDict(extra="allow")

    type: str = "detector"
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    false_alarm_interval: Duration = FALSE_ALARM_INTERVAL
    holidays: Annotated[str | None, BeforeValidator(_norway)] = None
    limits: dict[str, Limit] = Field(default_factory=dict)
    secret: SecretStr | None = None

    @model_validator(mode="before")
    @classmethod
    def _fields_as_text(cls, given: Any) -> Any:
        """YAML reads a field's name such as 1 as a number, which would match no field."""
        if not isinstance(given, dict) or given.get("type", "detector") != "detector":
            return given
        return given | {
            setting: {str(field): value for field, value in given[setting].items()}
            for setting in ("direction", "min_size")
            if isinstance(given.get(setting), dict)
        }


class KeySettings(Settings):
    """How many keys have a model, and whether they are watched for silence."""

    limit: Annotated[int, Field(ge=1)] | None = None
    silence: bool = True


class ResultSettings(Settings):
    """What a result carries besides the judgement."""

    include: Names = ()
    ranges: Annotated[int, Field(ge=0)] = 8


class MetricsSettings(Settings):
    """Where workers and notifiers serve their metrics and health."""

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 9464
    #: Past the ports that workers try, so that it takes none of theirs.
    notifier_port: Annotated[int, Field(ge=0, le=65_535)] = 9564


class PipelineConfig(Settings):
    """A whole pipeline file."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")] = "streamgen"
    kafka: KafkaSettings | None = None
    events: EventSettings = EventSettings()
    window: WindowSettings | None = None
    calendar: tuple[Period, ...] = ()
    model: ModelSettings = ModelSettings()
    rules: tuple[RuleSettings, ...] = ()
    depends_on: Annotated[dict[str, Names], BeforeValidator(lambda own: own or {})] = Field({})
    keys: KeySettings = KeySettings()
    results: ResultSettings = ResultSettings()
    notify: NotifySettings = NotifySettings()
    metrics: MetricsSettings = MetricsSettings()
    prometheus: PrometheusSettings = PrometheusSettings()
    store: StoreSettings = StoreSettings()

    @model_validator(mode="before")
    @classmethod
    def _keyed_by_labels(cls, given: Any) -> Any:
        section = given.get("prometheus") if isinstance(given, dict) else None
        if not (isinstance(section, dict) and section.get("queries")):
            return given
        events = given.get("events") or {}
        if not isinstance(events, dict):
            return given
        roles = {"key": KEY, "time": TIME}
        if any(events.get(name, own) != own for name, own in roles.items()) or given.get("window"):
            raise ValueError(
                "a series' labels are its key and the steps its times: with prometheus.queries, "
                "leave out events.key, events.time and window"
            )
        return given | {"events": events | roles}

    @model_validator(mode="after")
    def _named_for_kafka(self) -> Self:
        if self.kafka is not None and "name" not in self.model_fields_set:
            raise ValueError("name is required: it names the consumer group and the state topic")
        return self

    @model_validator(mode="after")
    def _has_what_each_needs(self, info: ValidationInfo) -> Self:
        if info.context == _FLAGS_FOLLOW:
            return self
        timed = {
            "window": self.window,
            "calendar": self.calendar,
            "model.holidays": self.model.holidays,
            "a rule's for": any(rule.lasts for rule in self.rules),
            "model.limits' within": any(limit.within for limit in self.model.limits.values()),
        }
        for name, is_set in timed.items():
            if is_set and self.events.time is None:
                raise ValueError(f"{name} needs the events' time: set events.time, or give --time")
        if self.window and self.events.format == "otlp":
            raise ValueError("OTLP's points are aggregates already: leave out window")
        if self.window and (self.events.label is not None or self.results.include):
            raise ValueError(
                "a window is many events, so it has no events.label or results.include"
            )
        if self.window:
            for name in self.model.limits:
                if name != "count" and not MEASURED.search(name):
                    raise ValueError(
                        f"model.limits: with a window, name a measure, such as {name}.mean or count"
                    )
        if ":" in self.model.type and any(
            rule.direction or rule.min_size or rule.fields != ("*",) for rule in self.rules
        ):
            raise ValueError("rules: your own model blames no field, so set only for and severity")
        only_its = {
            "events.peers": self.events.peers,
            "events.context": self.events.context,
            "model.holidays": self.model.holidays,
            "a text field": "text" in self.events.fields.values(),
        }
        for name, setting in only_its.items():
            if setting and self.model.type != "detector":
                raise ValueError(f"{name} works only with the detector as model.type")
        return self

    def redact(self, text: str) -> str:
        """Blank each secret in `text`. We never quote one, but a library or a model might."""
        for secret in sorted(filter(None, _secrets_in(self)), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


@contextmanager
def redacting_errors(config: PipelineConfig) -> Iterator[PipelineConfig]:
    """Yield the settings, and blank their secrets in any error raised meanwhile."""
    try:
        yield config
    except StreamgenError as error:
        raise StreamgenError(config.redact(str(error))) from None


def parse_config(text: bytes | str, flags_follow: bool = False) -> PipelineConfig:
    """Read the contents of a pipeline file, with the environment's settings on top."""
    return build_config(read_settings(text, PipelineConfig), flags_follow)


def build_config(settings: Any, flags_follow: bool = False) -> PipelineConfig:
    """Check settings given as nested dicts. If `flags_follow`, they may yet be completed."""
    try:
        return PipelineConfig.model_validate(settings, context=flags_follow and _FLAGS_FOLLOW)
    except ValidationError as error:
        raise ConfigError(explain(error, PipelineConfig)) from None


def plain_settings(config: PipelineConfig) -> dict[str, Any]:
    """Return what was set for reading and judging events, as `parse_config` takes it. No secret."""
    secrets = {name for name in config.model.model_extra or () if is_secret(name)}
    left_out: Any = {"kafka": True, "notify": True, "model": {"secret", *secrets}}
    left_out["prometheus"] = {"token", "password"}
    return config.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=left_out)


def _secrets_in(section: Settings | dict[str, Any]) -> Iterator[str]:
    for name, value in section.items() if isinstance(section, dict) else section:
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, Settings | dict):
            yield from _secrets_in(value)
        elif value is not None and is_secret(str(name)):
            yield str(value)
