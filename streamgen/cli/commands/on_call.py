"""The commands that are given to a running pipeline, and `commands`: their options."""

from typing import Annotated, Literal

import typer

from streamgen.cli.commands.options import AsJson, PipelineOrStore

Subject = Annotated[str, typer.Argument(help="The id of an incident, or of a problem.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the list of commands.")]


def mute(
    pipeline: PipelineOrStore,
    keys: Annotated[
        list[str],
        typer.Argument(
            metavar="KEY...", help="Keys, quoted patterns such as 'db-*', or a problem."
        ),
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
    pipeline: PipelineOrStore,
    mute: Annotated[str, typer.Argument(help="Its id in `streamgen commands`, or its problem's.")],
) -> None:
    """End a mute early."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.unmute(pipeline, mute))


def accept(
    pipeline: PipelineOrStore,
    incident: Subject,
    note: Note = "",
) -> None:
    """Say that an incident is normal: it ends, and the same behaviour does not page again."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.accept(pipeline, incident, note))


def feedback(
    pipeline: PipelineOrStore,
    incident: Subject,
    verdict: Annotated[Literal["noise", "useful"], typer.Argument(help="Was it worth a page?")],
    note: Note = "",
) -> None:
    """Say whether an incident mattered. After three verdicts of noise, similar ones stop paging."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.feedback(pipeline, incident, verdict, note))


def undo(
    pipeline: PipelineOrStore,
    command: Annotated[
        str, typer.Argument(help="Its id in `streamgen commands`, or a problem's for all of its.")
    ],
) -> None:
    """Take back a verdict, an accept or a mute. The models keep what they have learned."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.undo(pipeline, command))


def commands(pipeline: PipelineOrStore, as_json: AsJson = False) -> None:
    """List the commands that a pipeline was given, and which of them are in force."""
    from streamgen.cli.runs import commanding

    commanding.print_orders(pipeline, as_json)
