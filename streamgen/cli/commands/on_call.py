"""`streamgen mute`, `unmute`, `accept` and `commands`: their options."""

from typing import Annotated

import typer

from streamgen.cli.commands.kafka import PipelineFile

Note = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the list of commands.")]


def mute(
    pipeline: PipelineFile,
    keys: Annotated[
        list[str], typer.Argument(metavar="KEY...", help="Keys, or quoted patterns such as 'db-*'.")
    ],
    lasts: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 30m or 2h.")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="When it starts, if not now.")
    ] = None,
    note: Note = "",
) -> None:
    """Score some keys' events for a time, but neither learn them nor alert on them."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.mute(pipeline, keys, lasts, start, note))


def unmute(
    pipeline: PipelineFile,
    mute: Annotated[str, typer.Argument(help="The mute's id, as `streamgen commands` lists it.")],
) -> None:
    """End a mute early."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.unmute(pipeline, mute))


def accept(
    pipeline: PipelineFile,
    incident: Annotated[str, typer.Argument(help="Its id, as `streamgen incidents` lists it.")],
    note: Note = "",
) -> None:
    """Say that an incident is normal: it ends, and the same behaviour does not page again."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.accept(pipeline, incident, note))


def commands(
    pipeline: PipelineFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
) -> None:
    """List the mutes, accepts and resets that a pipeline was given, and if each took effect."""
    from streamgen.cli.runs import commanding

    commanding.print_orders(pipeline, as_json)
