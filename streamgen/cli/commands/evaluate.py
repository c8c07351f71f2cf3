"""`streamgen evaluate`: its options."""

from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli.commands import options


def evaluate(
    file: options.EventFile,
    label: Annotated[
        str,
        typer.Option(
            "--label",
            metavar="FIELD",
            help="The truth: 1 or true for an anomaly. No model sees it.",
        ),
    ] = "label",
    normal: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="A label for normal; all others are anomalies."),
    ] = None,
    grace: Annotated[
        int, typer.Option(min=0, metavar="N", help="An alert may come N events after an incident.")
    ] = 0,
    feedback: Annotated[
        bool, typer.Option("--feedback", help="Give each incident its label's verdict as it ends.")
    ] = False,
    key: options.Key = None,
    time: options.Time = None,
    format: options.Format = None,
    unwrap: options.Unwrap = None,
    peers: options.Peers = None,
    context: options.Context = None,
    holidays: options.Holidays = None,
    ignore: options.Ignore = None,
    timezone: options.Timezone = None,
    pipeline: options.Pipeline = None,
    false_alarm_rate: options.FalseAlarmRate = None,
    false_alarm_interval: options.FalseAlarmInterval = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="HTML", help="Also write a page of charts, with the labels shaded."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    time_format: options.TimeFormat = None,
) -> None:
    """Judge the scores against a file's labels. Each event is scored before it is learned."""
    from streamgen.cli.runs.evaluate_file import Labels, evaluate_file
    from streamgen.files import ReadOptions, refuse_overwriting

    refuse_overwriting({"the input": file, "the pipeline file": pipeline}, {"--report": report})
    config = options.configure(
        pipeline,
        key=key,
        time=time,
        format=format,
        unwrap=unwrap,
        peers=peers,
        context=context,
        holidays=holidays,
        ignore=[*(ignore or ()), label],
        timezone=timezone,
        false_alarm_rate=false_alarm_rate,
        false_alarm_interval=false_alarm_interval,
    )
    reading = ReadOptions(encoding, delimiter, decimal, date_order, time_format)
    labels = Labels(label, normal or [], grace, feedback)
    raise typer.Exit(evaluate_file(file, config, reading, ignore or [], labels, report, as_json))
