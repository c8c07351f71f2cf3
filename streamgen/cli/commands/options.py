"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

PipelineFile = Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline's YAML file.")]
PipelineOrStore = Annotated[
    Path, typer.Argument(metavar="PIPELINE", help="Its YAML file, or the folder of `watch`.")
]
EventFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="CSV, JSON Lines, a JSON array, Parquet or a log; - is standard input."
    ),
]
Pipeline = Annotated[
    Path | None,
    typer.Option("--pipeline", metavar="YAML", help="Settings. Flags take precedence."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON lines.")]
