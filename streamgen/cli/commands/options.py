"""The arguments and options of every command that reads a file of events."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from streamgen.pipeline.config.settings import PipelineConfig


_FIELDS, _SPELLING = "Fields", "If the file is ambiguous"

EventFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="CSV, JSON Lines, a JSON array, Parquet or a log; - is standard input."
    ),
]
Key = Annotated[
    list[str] | None,
    typer.Option(
        "--key",
        metavar="FIELD",
        help="The entity. Each gets its own model. Repeat it for a key of several fields.",
        rich_help_panel=_FIELDS,
    ),
]
Time = Annotated[
    list[str] | None,
    typer.Option(
        "--time",
        metavar="FIELD",
        help="The time. With it, each entity's events are a time series. Repeat it to join fields.",
        rich_help_panel=_FIELDS,
    ),
]
Format = Annotated[
    Literal["json", "otlp", "line-protocol"] | None,
    typer.Option(
        "--format",
        help="For metrics, each series of which gets its own model. json covers tables too.",
        rich_help_panel=_FIELDS,
    ),
]
Unwrap = Annotated[
    str | None,
    typer.Option(
        "--unwrap",
        metavar="FIELD",
        help="Where each record holds its event, or an array of them.",
        rich_help_panel=_FIELDS,
    ),
]
Peers = Annotated[
    str | None,
    typer.Option(
        "--peers",
        metavar="FIELD",
        help="Entities that agree in this field learn from each other; true for all of them.",
        rich_help_panel=_FIELDS,
    ),
]
Context = Annotated[
    list[str] | None,
    typer.Option(
        "--context",
        metavar="FIELD",
        help="A field that explains the others, such as the weather, and is not judged.",
        rich_help_panel=_FIELDS,
    ),
]
Holidays = Annotated[
    str | None,
    typer.Option(
        "--holidays",
        metavar="COUNTRY",
        help="Whose public holidays count: a country such as US, or a region such as DE-BY.",
        rich_help_panel=_FIELDS,
    ),
]
Window = Annotated[
    str | None,
    typer.Option(
        "--window",
        metavar="DURATION",
        help="For single requests and the like: judge each entity's events by the minute, as 1m.",
        rich_help_panel=_FIELDS,
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore", metavar="FIELD", help="Leave a field out. Repeatable.", rich_help_panel=_FIELDS
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        help="The zone of daily cycles, and of times that name none. UTC by default.",
        rich_help_panel=_FIELDS,
    ),
]
Pipeline = Annotated[
    Path | None,
    typer.Option("--pipeline", metavar="YAML", help="Settings. Flags take precedence."),
]
FalseAlarmRate = Annotated[
    float | None,
    typer.Option(
        "--false-alarm-rate", metavar="RATE", help="The share of normal events to call anomalous."
    ),
]
FalseAlarmInterval = Annotated[
    str | None,
    typer.Option(
        "--false-alarm-interval",
        metavar="DURATION",
        help="With --time: allow an entity one false alert in this long. 90d by default.",
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="If not UTF-8: cp1252, utf-16, ...",
        rich_help_panel=_SPELLING,
    ),
]
Delimiter = Annotated[
    str | None,
    typer.Option(
        "--delimiter", metavar="CHAR", help="What parts the cells.", rich_help_panel=_SPELLING
    ),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    typer.Option("--decimal", help="The decimal mark.", rich_help_panel=_SPELLING),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option("--date-order", help="How to read 01/02/03.", rich_help_panel=_SPELLING),
]
TimeFormat = Annotated[
    str | None,
    typer.Option(
        "--time-format",
        metavar="FORMAT",
        help="epoch, serial (a spreadsheet's days), or a strptime pattern.",
        rich_help_panel=_SPELLING,
    ),
]


def configure(
    pipeline: Path | None,
    *,
    key: list[str] | None = None,
    time: list[str] | None = None,
    format: str | None = None,
    unwrap: str | None = None,
    peers: str | None = None,
    context: list[str] | None = None,
    holidays: str | None = None,
    window: str | None = None,
    ignore: list[str] | None = None,
    timezone: str | None = None,
    false_alarm_rate: float | None = None,
    false_alarm_interval: str | None = None,
    further: dict[str, dict[str, Any]] | None = None,
    file: Path | None = None,
) -> "PipelineConfig":
    """Return the settings of the pipeline file, if any, with the flags laid over them.

    `further` has the flags of other sections, whose secrets come from the environment.
    """
    from streamgen.cli.pipeline_file import read_pipeline
    from streamgen.pipeline.config.settings import PipelineConfig, build_config, parse_config

    base = parse_config("{}", flags_follow=True) if further else PipelineConfig()
    base = read_pipeline(pipeline, flags_follow=True) if pipeline else base
    if file and not (time or base.events.time or format):
        from streamgen.files.read.event_file import log_time

        time = [own] if (own := log_time(file, bool(window or base.window))) else None
    flags: dict[str, dict[str, object]] = {
        "events": {
            "key": key or None,
            "time": time or None,
            "format": format,
            "unwrap": unwrap,
            "peers": peers,
            "context": context or None,
            "timezone": timezone,
            "ignore": (*base.events.ignore, *(ignore or ())),
        },
        "model": {
            "holidays": holidays,
            "false_alarm_rate": false_alarm_rate,
            "false_alarm_interval": false_alarm_interval,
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
    return build_config({name: getattr(base, name) for name in base.model_fields_set} | sections)
