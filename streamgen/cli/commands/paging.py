"""`streamgen notify`, `incidents` and `problems`."""

from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli.commands.kafka import Verbose, service
from streamgen.cli.commands.options import AsJson, PipelineFile

Source = Annotated[
    Path,
    typer.Argument(
        metavar="PIPELINE.yaml|STORE|FILE",
        help="A pipeline, the folder of `watch`, or a file from `score --incidents`.",
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="12h|DATE",
        help="Leave out those that ended earlier. In a file, 12h is before its latest change.",
    ),
]
OnlyOpen = Annotated[bool, typer.Option("--open", help="Leave out all that ended.")]
OnlyCritical = Annotated[bool, typer.Option("--critical", help="Leave out warnings.")]


def notify(pipeline: PipelineFile, verbose: Verbose = False) -> None:
    """Send a Kafka pipeline's incidents to Alertmanager or a webhook. Further copies stand by."""
    with service(pipeline, verbose) as (config, stopping):
        from streamgen.notify.run import run_notifier

        run_notifier(config, stopping)


def incidents(
    source: Source,
    since: Since = None,
    only_open: OnlyOpen = False,
    only_critical: OnlyCritical = False,
    as_json: AsJson = False,
) -> None:
    """List incidents as they stand now, oldest first."""
    from streamgen.cli.runs.list_incidents import Choice, list_incidents

    list_incidents(source, Choice(since, only_open, only_critical), as_json)


def problems(
    source: Source,
    since: Since = None,
    only_open: OnlyOpen = False,
    only_critical: OnlyCritical = False,
    as_json: AsJson = False,
    pipeline: Annotated[
        Path | None, typer.Option(metavar="PATH", help="With a file: take depends_on from here.")
    ] = None,
) -> None:
    """List problems, oldest first: the incidents that have one cause, with its likeliest origin."""
    from streamgen.cli.runs.list_incidents import Choice, list_problems

    list_problems(source, Choice(since, only_open, only_critical), as_json, pipeline)
