"""The `streamgen` command. Commands import what they need when they run, so help is quick."""

import gc
import sys
import traceback
from typing import Annotated

import typer

from streamgen.cli.commands import kafka, on_call, state
from streamgen.cli.commands.backtest import backtest
from streamgen.cli.commands.dashboard import dashboard, demo
from streamgen.cli.commands.evaluate import evaluate
from streamgen.cli.commands.paging import incidents, notify, problems
from streamgen.cli.commands.score import score
from streamgen.cli.commands.watch import watch
from streamgen.core.errors import StreamgenError

app = typer.Typer(
    help="Calibrated, explained anomaly scores for Prometheus, files and Kafka topics.",
    no_args_is_help=True,
    add_completion=False,
    # Rich tracebacks can show local variables, and so secrets.
    pretty_exceptions_enable=False,
)
app.command()(watch)
app.command()(score)
app.command()(evaluate)
app.command()(kafka.run)
app.command()(kafka.check)
app.command()(kafka.replay)
app.command()(notify)
app.command()(incidents)
app.command()(problems)
app.command()(backtest)
app.add_typer(state.app, name="state")
app.command()(on_call.mute)
app.command()(on_call.unmute)
app.command()(on_call.accept)
app.command()(on_call.feedback)
app.command()(on_call.undo)
app.command()(on_call.commands)
app.command()(dashboard)
app.command()(demo)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"streamgen {version('streamgen')}")
        raise typer.Exit


@app.callback()
def _shared_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command, and turn an error that names its cause into one message."""
    # A batch holds many small objects at once; at Python's default, each would set off collections.
    gc.set_threshold(200_000)
    try:
        app()
    except StreamgenError as error:
        print(f"streamgen: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("streamgen: out of memory: give it more, or lower keys.limit", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status, 1, means that the work was done but for bad lines
        traceback.print_exc()
        sys.exit(2)
