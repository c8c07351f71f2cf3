"""`streamgen dashboard` and `streamgen demo`: their options."""

from pathlib import Path
from typing import Annotated

import typer

Port = Annotated[
    int, typer.Option(min=0, max=65_535, help="The dashboard's port. 0 takes any free one.")
]

Host = Annotated[
    str,
    typer.Option(
        help="The dashboard's address. Any but loopback needs a token in STREAMGEN_DASHBOARD_TOKEN."
    ),
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the address.")]
AllowCommands = Annotated[
    bool, typer.Option("--allow-commands", help="Let the page mute, accept and give verdicts.")
]

PORT = 8050


def dashboard(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="PIPELINE.yaml|RESULTS.jsonl",
            help="A pipeline, whose results topic is followed, or a file of results.",
        ),
    ],
    port: Port = PORT,
    host: Host = "127.0.0.1",
    incidents: Annotated[
        Path | None,
        typer.Option(help="With a file of results: the file that `score --incidents` wrote."),
    ] = None,
    allow_commands: AllowCommands = False,
) -> None:
    """Show results on a live web page."""
    from streamgen.cli.runs import serving

    serving.serve(serving.open_source(source, incidents, allow_commands), host, port)


def demo(port: Port = PORT, no_browser: NoBrowser = False) -> None:
    """Watch sensors, services and a log in the dashboard. It needs no source."""
    from streamgen.cli.runs import watching

    watching.demo(watching.Serving("127.0.0.1", port, not no_browser, allows_commands=True))
