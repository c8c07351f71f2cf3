"""`streamgen dashboard` and `streamgen demo`: their options."""

from pathlib import Path
from typing import Annotated

import typer

Port = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")]

_PORT = 8050


def dashboard(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="PIPELINE.yaml|RESULTS.jsonl",
            help="A pipeline, whose results topic is followed, or a file of results.",
        ),
    ],
    port: Port = _PORT,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs a token in STREAMGEN_DASHBOARD_TOKEN.")
    ] = "127.0.0.1",
    incidents: Annotated[
        Path | None,
        typer.Option(help="With a file of results: the file that `score --incidents` wrote."),
    ] = None,
    allow_commands: Annotated[
        bool,
        typer.Option(
            "--allow-commands", help="With a pipeline: let the page mute and accept incidents."
        ),
    ] = False,
) -> None:
    """Show results on a live web page."""
    from streamgen.cli.runs import serving

    serving.serve(serving.open_source(source, incidents, allow_commands), host, port)


def demo(
    port: Port = _PORT,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Watch sensors and a web service in the dashboard. It needs no broker."""
    from streamgen.cli.runs import serving

    serving.serve(serving.open_demo(), "127.0.0.1", port, open_browser=not no_browser)
