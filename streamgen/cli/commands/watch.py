"""`streamgen watch`: its options."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamgen.cli.commands import options
from streamgen.cli.commands.dashboard import PORT, AllowCommands, Host, NoBrowser, Port


def _option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def watch(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PIPELINE.yaml|FILE]",
            help="A pipeline with queries, a file that grows, or - for standard input.",
        ),
    ] = None,
    prometheus: Annotated[str | None, _option("Prometheus", "URL", "Its address.")] = None,
    query: Annotated[
        list[str] | None, _option("Prometheus", "[NAME=]PROMQL", "What to watch. Repeatable.")
    ] = None,
    step: Annotated[str | None, _option("Prometheus", "DURATION", "1m by default.")] = None,
    history: Annotated[
        str | None, _option("Prometheus", "DURATION", "How much to learn first. 14d by default.")
    ] = None,
    alertmanager: Annotated[list[str] | None, _option("Paging", "URL", "Page through it.")] = None,
    webhook: Annotated[str | None, _option("Paging", "URL", "Post each change to it.")] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where models and incidents are kept.")
    ] = None,
    port: Port = PORT,
    host: Host = "127.0.0.1",
    no_browser: NoBrowser = False,
    allow_commands: AllowCommands = False,
    pipeline: options.Pipeline = None,
    key: options.Key = None,
    time: options.Time = None,
    format: options.Format = None,
    unwrap: options.Unwrap = None,
    peers: options.Peers = None,
    context: options.Context = None,
    holidays: options.Holidays = None,
    window: options.Window = None,
    ignore: options.Ignore = None,
    timezone: options.Timezone = None,
    false_alarm_rate: options.FalseAlarmRate = None,
    false_alarm_interval: options.FalseAlarmInterval = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    time_format: options.TimeFormat = None,
) -> None:
    """Score Prometheus queries or a growing file, serve the dashboard and page, in one process."""
    from streamgen.cli.runs import watching
    from streamgen.files import ReadOptions

    pipeline, file = watching.sort_arguments(source, pipeline)
    asked = {"url": prometheus, "queries": query or None, "step": step, "history": history}
    config = options.configure(
        pipeline,
        file=file,
        key=key,
        time=time,
        format=format,
        unwrap=unwrap,
        peers=peers,
        context=context,
        holidays=holidays,
        window=window,
        ignore=ignore,
        timezone=timezone,
        false_alarm_rate=false_alarm_rate,
        false_alarm_interval=false_alarm_interval,
        further={
            "prometheus": asked,
            "notify": {"alertmanager": alertmanager or None, "webhook": webhook},
        },
    )
    reading = ReadOptions(encoding, delimiter, decimal, date_order, time_format)
    serving = watching.Serving(host, port, not no_browser, allow_commands)
    watching.watch(config, pipeline, file, reading, store, serving)
