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
) -> None:
    """Show results on a live web page."""
    from streamgen.cli.runs import serving

    is_pipeline = source.suffix.lower() in (".yaml", ".yml")
    feed = serving.topic_feed(source) if is_pipeline else serving.file_feed(source)
    serving.serve(feed, host, port)


def demo(
    port: Port = _PORT,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Watch real and simulated sensors in the dashboard. It needs no broker."""
    from streamgen.cli.runs import serving

    serving.serve(serving.demo_feed(), "127.0.0.1", port, open_browser=not no_browser)
