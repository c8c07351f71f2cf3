"""`streamgen watch`: its options."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamgen.cli.commands import options
from streamgen.cli.commands.dashboard import PORT, AllowCommands, Host, NoBrowser, Port
from streamgen.cli.commands.flags import ReadFlags, SettingFlags, Window, option, with_flag_groups


@with_flag_groups
def watch(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PIPELINE.yaml|FILE]",
            help="A pipeline with queries, a file that grows, or - for standard input.",
        ),
    ] = None,
    *,
    prometheus: Annotated[
        str | None, option("Prometheus", "URL", "Its address, such as http://127.0.0.1:9090.")
    ] = None,
    query: Annotated[
        list[str] | None, option("Prometheus", "[NAME=]PROMQL", "What to watch. Repeatable.")
    ] = None,
    step: Annotated[
        str | None, option("Prometheus", "DURATION", "The time between events. 1m by default.")
    ] = None,
    history: Annotated[
        str | None, option("Prometheus", "DURATION", "How much to learn first. 14d by default.")
    ] = None,
    alertmanager: Annotated[list[str] | None, option("Paging", "URL", "Page through it.")] = None,
    webhook: Annotated[str | None, option("Paging", "URL", "Post each change to it.")] = None,
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Where models and incidents are kept. By default it is named after the "
            "pipeline file, or else after the file or the queries.",
        ),
    ] = None,
    port: Port = PORT,
    host: Host = "127.0.0.1",
    no_browser: NoBrowser = False,
    allow_commands: AllowCommands = False,
    pipeline: options.Pipeline = None,
    flags: SettingFlags,
    window: Window = None,
    reading: ReadFlags,
) -> None:
    """Score Prometheus queries or a growing file, serve the dashboard and page, in one process."""
    from streamgen.cli.runs import watching

    pipeline, file = watching.sort_arguments(source, pipeline)
    asked = {"url": prometheus, "queries": query or None, "step": step, "history": history}
    told = {"alertmanager": alertmanager or None, "webhook": webhook}
    further: dict[str, dict[str, Any]] = {"prometheus": asked, "notify": told}
    config = flags.configure(pipeline, window=window, further=further, file=file)
    serving = watching.Serving(host, port, not no_browser, allow_commands)
    watching.watch(config, pipeline, file, reading.options(), store, serving)
