"""`streamgen evaluate`: its options."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli.commands import options
from streamgen.cli.commands.flags import ReadFlags, SettingFlags, with_flag_groups


@with_flag_groups
def evaluate(
    file: options.EventFile,
    *,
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
    pipeline: options.Pipeline = None,
    flags: SettingFlags,
    report: Annotated[
        Path | None,
        typer.Option(metavar="HTML", help="Also write a page of charts, with the labels shaded."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    reading: ReadFlags,
) -> None:
    """Judge the scores against a file's labels. Each event is scored before it is learned."""
    from streamgen.cli.runs.evaluate_file import Labels, evaluate_file
    from streamgen.files import refuse_overwriting

    refuse_overwriting({"the input": file, "the pipeline file": pipeline}, {"--report": report})
    ignored = flags.ignore or []
    config = replace(flags, ignore=[*ignored, label]).configure(pipeline, file=file)
    labels = Labels(label, normal or [], grace, feedback)
    raise typer.Exit(
        evaluate_file(file, config, reading.options(), ignored, labels, report, as_json)
    )
