"""`streamgen score`: its options."""

from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli.commands import options
from streamgen.cli.commands.flags import ReadFlags, SettingFlags, Window, with_flag_groups


@with_flag_groups
def score(
    file: options.EventFile,
    *,
    pipeline: options.Pipeline = None,
    flags: SettingFlags,
    window: Window = None,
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
    reading: ReadFlags,
) -> None:
    """Score each event of a file or a pipe, and write one result for each, or for each window."""
    from streamgen.cli.runs.score_file import Outputs, score_file
    from streamgen.files import refuse_overwriting

    refuse_overwriting(
        {"the input": file, "the pipeline file": pipeline},
        {"the results": output, "--state": state, "--report": report, "--incidents": incidents},
    )
    config = flags.configure(pipeline, window=window, file=file)
    outputs = Outputs(output, alerts_only, state, report, incidents)
    raise typer.Exit(score_file(file, config, reading.options(), flags.ignore or [], outputs))
