"""`streamgen backtest`: its options."""

from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli.commands.options import AsJson, PipelineOrStore


def backtest(
    pipeline: PipelineOrStore,
    since: Annotated[str, typer.Option(metavar="30d|DATE", help="How far back to start.")] = "30d",
    against: Annotated[
        Path | None,
        typer.Option(metavar="OTHER", help="List only the problems on which two pipelines differ."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="HTML", help="Also draw the problems on a page.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the problems that a pipeline would have raised in its source's past. Writes nothing."""
    from streamgen.cli.runs.backtest import backtest
    from streamgen.files import refuse_overwriting

    refuse_overwriting({"the pipeline file": pipeline, "--against": against}, {"--report": report})
    backtest(pipeline, since, against, report, as_json)
