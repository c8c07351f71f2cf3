"""The settings that may change between runs, and yet decide what a model learns from an event.

They are stored with the state, since a replay must learn each event as it was first learned.
"""

from typing import Any, TypeAlias

from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.kafka.topics.names import kafka_settings
from streamgen.pipeline.config.on_call import Period
from streamgen.pipeline.config.settings import EventSettings, ModelSettings, PipelineConfig
from streamgen.pipeline.config.window import WindowSettings

InForce: TypeAlias = dict[str, Any]

_LATER = {"window", "calendar"}  # stored only where they are set


def in_force(config: PipelineConfig) -> InForce:
    """Return those settings as plain data, with no secret and no address."""
    # The arguments of any other model are shape. They are also given to the user's code, so none
    # may come from the state topic.
    fixed = {"type", "secret", "limits", *_arguments(config)}
    later = config.model_dump(mode="json", by_alias=True, exclude_none=True, include=_LATER)
    return {name: section for name, section in later.items() if section} | {
        "events": config.events.model_dump(mode="json", exclude_defaults=True),
        "model": config.model.model_dump(mode="json", exclude_defaults=True, exclude=fixed),
        "silence": config.keys.silence,
        "avro": kafka_settings(config).schema_registry is not None,
    }


def as_it_was(config: PipelineConfig, stored: InForce) -> PipelineConfig:
    """Return `config` with the stored settings in place of its own."""
    kafka, model = kafka_settings(config), config.model
    try:
        free = {
            name: value
            for name, value in stored["model"].items()
            if model.type == "detector" or name in ModelSettings.model_fields
        }
        fixed = {"type": model.type, "secret": model.secret, **_arguments(config)}
        registry = kafka.schema_registry if stored["avro"] else None
        sections = {
            "events": EventSettings.model_validate(stored["events"]),
            "model": ModelSettings.model_validate(free | fixed),
            "window": stored.get("window") and WindowSettings.model_validate(stored["window"]),
            "calendar": tuple(map(Period.model_validate, stored.get("calendar", ()))),
            "keys": config.keys.model_copy(update={"silence": bool(stored["silence"])}),
            "kafka": kafka.model_copy(update={"schema_registry": registry}),
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SnapshotError(
            "the settings stored with the state cannot be read: they are damaged, or were written "
            "by a newer streamgen"
        ) from None
    return config.model_copy(update=sections)


def check_replayable(config: PipelineConfig, stored: InForce | None) -> None:
    """Refuse to replay Avro with no registry."""
    if stored and stored.get("avro") and kafka_settings(config).schema_registry is None:
        raise ConfigError(
            "events that are in no snapshot yet were read through kafka.schema_registry: put that "
            "back, and stop the workers with SIGTERM before you remove it"
        )


def _arguments(config: PipelineConfig) -> dict[str, Any]:
    return {} if config.model.type == "detector" else config.model.model_extra or {}
