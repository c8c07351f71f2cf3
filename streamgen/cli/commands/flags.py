"""The groups of flags of the commands that read events, each declared once as a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from streamgen.files import ReadOptions
    from streamgen.pipeline.config.settings import PipelineConfig


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a dataclass parameter as an option, since it has no groups."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    options = [
        option.replace(kind=option.KEYWORD_ONLY)
        for p in parameters
        for option in (
            inspect.signature(p.annotation).parameters.values() if p.name in groups else [p]
        )
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def option(panel: str | None, metavar: str | None, text: str) -> Any:
    """Return an option that `--help` lists under the heading `panel`."""
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


_field = functools.partial(option, "Fields")
_spelling = functools.partial(option, "If the file is ambiguous")

Window = Annotated[
    str | None,
    _field(
        "DURATION",
        "For raw events, such as requests: judge each entity's counts and means over this long, "
        "such as 1m.",
    ),
]


@dataclass(frozen=True)
class SettingFlags:
    """The flags that override a pipeline file's `events` and `model`."""

    key: Annotated[
        list[str] | None,
        _field(
            "FIELD", "The entity. Each gets its own model. Repeat it for a key of several fields."
        ),
    ] = None
    time: Annotated[
        list[str] | None,
        _field(
            "FIELD",
            "The time. With it, each entity's events are a time series. Repeat it to join fields.",
        ),
    ] = None
    format: Annotated[
        Literal["json", "otlp", "line-protocol"] | None,
        _field(None, "For a format of metrics. The default, json, also reads tables and logs."),
    ] = None
    unwrap: Annotated[
        str | None, _field("FIELD", "Where each record holds its event, or an array of them.")
    ] = None
    peers: Annotated[
        str | None,
        _field(
            "FIELD",
            "Entities that agree in this field learn from each other; true for all of them.",
        ),
    ] = None
    context: Annotated[
        list[str] | None,
        _field(
            "FIELD", "A field that explains the others, such as the weather, and is not judged."
        ),
    ] = None
    holidays: Annotated[
        str | None,
        _field(
            "COUNTRY",
            "Whose public holidays count: a country such as US, or a region such as DE-BY.",
        ),
    ] = None
    ignore: Annotated[list[str] | None, _field("FIELD", "Leave a field out. Repeatable.")] = None
    timezone: Annotated[
        str | None,
        _field("ZONE", "The zone of daily cycles, and of times that name none. UTC by default."),
    ] = None
    false_alarm_rate: Annotated[
        float | None, option(None, "RATE", "The share of normal events to call anomalous.")
    ] = None
    false_alarm_interval: Annotated[
        str | None,
        option(
            None,
            "DURATION",
            "With --time: allow an entity one false alert in this long. 90d by default.",
        ),
    ] = None

    def configure(
        self,
        pipeline: Path | None,
        *,
        window: str | None = None,
        further: dict[str, dict[str, Any]] | None = None,
        file: Path | None = None,
    ) -> "PipelineConfig":
        """Return the settings of the pipeline file, if any, with the flags laid over them.

        `further` has the flags of other sections, whose secrets come from the environment.
        If `file` is a log, its lines' times need no flag.
        """
        from streamgen.cli.pipeline_file import read_pipeline
        from streamgen.pipeline.config.settings import PipelineConfig, build_config, parse_config

        base = parse_config("{}", flags_follow=True) if further else PipelineConfig()
        base = read_pipeline(pipeline, flags_follow=True) if pipeline else base
        time = self.time
        if file and not (time or base.events.time or self.format):
            from streamgen.files.read.event_file import log_time

            time = [own] if (own := log_time(file, bool(window or base.window))) else None
        flags: dict[str, dict[str, object]] = {
            "events": {
                "key": self.key or None,
                "time": time or None,
                "format": self.format,
                "unwrap": self.unwrap,
                "peers": self.peers,
                "context": self.context or None,
                "timezone": self.timezone,
                "ignore": (*base.events.ignore, *(self.ignore or ())),
            },
            "model": {
                "holidays": self.holidays,
                "false_alarm_rate": self.false_alarm_rate,
                "false_alarm_interval": self.false_alarm_interval,
            },
            **(further or {}),
        }
        sections = {
            section: getattr(base, section).model_dump(exclude_unset=True)
            | {name: value for name, value in given.items() if value is not None}
            for section, given in flags.items()
        }
        if window is not None:
            kept = base.window.model_dump(exclude_unset=True) if base.window else {}
            sections["window"] = kept | {"every": window}
        return build_config(
            {name: getattr(base, name) for name in base.model_fields_set} | sections
        )


@dataclass(frozen=True)
class ReadFlags:
    """The flags for what a file's own bytes cannot settle."""

    encoding: Annotated[str | None, _spelling("NAME", "If not UTF-8: cp1252, utf-16, ...")] = None
    delimiter: Annotated[str | None, _spelling("CHAR", "The character between cells.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, _spelling(None, "The decimal mark.")] = (
        None
    )
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _spelling(None, "How to read 01/02/03.")
    ] = None
    time_format: Annotated[
        str | None,
        _spelling("FORMAT", "epoch, serial (a spreadsheet's days), or a strptime pattern."),
    ] = None

    def options(self) -> "ReadOptions":
        from streamgen.files import ReadOptions

        return ReadOptions(**vars(self))
