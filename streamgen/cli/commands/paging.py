"""`streamgen notify` and `streamgen incidents`."""

from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli.commands.kafka import PipelineFile, Verbose, service


def notify(pipeline: PipelineFile, verbose: Verbose = False) -> None:
    """Tell Alertmanager or a webhook of a pipeline's incidents. Further copies stand by."""
    with service(pipeline, verbose) as (config, stopping):
        from streamgen.notify.run import run_notifier

        run_notifier(config, stopping)


def incidents(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="PIPELINE.yaml|FILE",
            help="A pipeline, whose incidents topic is read, or a file from `score --incidents`.",
        ),
    ],
    since: Annotated[
        str | None,
        typer.Option(
            metavar="12h|DATE",
            help="Leave out those that ended earlier. In a file, 12h is before its latest change.",
        ),
    ] = None,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out all that ended.")] = False,
    only_critical: Annotated[bool, typer.Option("--critical", help="Leave out warnings.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
) -> None:
    """List incidents as they stand now, oldest first."""
    from streamgen.cli.runs.list_incidents import list_incidents

    list_incidents(source, since, only_open, only_critical, as_json)
