"""`streamgen score`: its options."""

from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli.commands import options


def score(
    file: options.EventFile,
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
    pipeline: options.Pipeline = None,
    false_alarm_rate: options.FalseAlarmRate = None,
    false_alarm_interval: options.FalseAlarmInterval = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Start from the models in this file, and save them."),
    ] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="PATH", help="A .jsonl, .csv or .parquet file."),
    ] = Path("-"),
    alerts_only: Annotated[bool, typer.Option("--alerts-only", help="Write only alerts.")] = False,
    incidents: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Also write each change to an incident, as JSON Lines."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="HTML", help="Also write a self-contained page of charts."),
    ] = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    time_format: options.TimeFormat = None,
) -> None:
    """Score each event of a file or a pipe, and write one result for each, or for each window."""
    from streamgen.cli.runs.score_file import Outputs, score_file
    from streamgen.files import ReadOptions, refuse_overwriting

    refuse_overwriting(
        {"the input": file, "the pipeline file": pipeline},
        {"the results": output, "--state": state, "--report": report, "--incidents": incidents},
    )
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
    )
    reading = ReadOptions(encoding, delimiter, decimal, date_order, time_format)
    outputs = Outputs(output, alerts_only, state, report, incidents)
    raise typer.Exit(score_file(file, config, reading, ignore or [], outputs))
