"""`streamgen state`: a pipeline's stored models."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from streamgen.cli.commands.options import PipelineFile, PipelineOrStore
from streamgen.core.errors import ConfigError

app = typer.Typer(help="Inspect, export, reset or seed a pipeline's models.", no_args_is_help=True)

_KEY_HELP = "The entity. '' stands for events that have none."


@app.command()
def inspect(
    pipeline: PipelineFile, key: Annotated[str | None, typer.Argument(help=_KEY_HELP)] = None
) -> None:
    """Describe one key's model in a Kafka pipeline, or else each partition, as JSON lines."""
    from streamgen.cli.pipeline_file import open_pipeline
    from streamgen.kafka.admin.inspection import inspecting_state

    if pipeline.is_dir():
        raise ConfigError(
            f"{pipeline} is a folder, and `state inspect` takes a Kafka pipeline's YAML file. "
            f"For the models in a store of `watch`, run `streamgen state export {pipeline} FILE`"
        )
    with open_pipeline(pipeline) as config, inspecting_state(config) as store:
        for facts in store.summary() if key is None else store.inspect(key or None):
            print(json.dumps(facts))


@app.command()
def export(
    pipeline: PipelineOrStore,
    output: Annotated[Path, typer.Argument(help="The file to write.")],
    key: Annotated[str | None, typer.Option(help=_KEY_HELP)] = None,
) -> None:
    """Write every model as a state file, or one key's as a snapshot for streamgen.from_bytes."""
    from streamgen.cli.runs.exporting import export_state
    from streamgen.files import refuse_overwriting

    refuse_overwriting({"the pipeline file": pipeline}, {"the export": output})
    export_state(pipeline, output, key)


@app.command()
def reset(pipeline: PipelineOrStore, key: Annotated[str, typer.Argument(help=_KEY_HELP)]) -> None:
    """Retire one key: its model is deleted, and it learns afresh if it comes back."""
    from streamgen.cli.runs import commanding

    raise typer.Exit(commanding.reset(pipeline, key or None))


@app.command()
def repair(pipeline: PipelineFile) -> None:
    """End the transactions that a broker's crash left hanging. Stop the workers first."""
    from streamgen.cli.pipeline_file import open_pipeline
    from streamgen.kafka.admin.repair import repair_transactions

    with open_pipeline(pipeline) as config:
        count = repair_transactions(config)
    print(f"repeated the outcome of the last transaction of {count} worker(s)", file=sys.stderr)


@app.command()
def seed(
    pipeline: PipelineFile,
    state: Annotated[Path, typer.Argument(help="From `score --state` or `state export`.")],
    partitioner: Annotated[
        Literal["murmur2", "crc32"] | None,
        typer.Option(help="How producers place keys, if the input's records do not show it."),
    ] = None,
) -> None:
    """Give a Kafka pipeline that has never run the models of a state file."""
    from streamgen.cli.pipeline_file import open_pipeline
    from streamgen.cli.state_file import read_state
    from streamgen.kafka.admin import seeding
    from streamgen.pipeline.state_file import StateFile

    source = read_state(state, StateFile.from_bytes)
    with open_pipeline(pipeline) as config:
        seeding.seed(config, source, partitioner)
    print(f"seeded {config.name} with {len(source.models):,} models", file=sys.stderr)
