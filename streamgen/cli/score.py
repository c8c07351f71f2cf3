"""`streamgen score`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamgen.cli import options
from streamgen.core.errors import BadInput


def score(
    file: options.EventFile,
    key: options.Key = None,
    time: options.Time = None,
    ignore: options.Ignore = None,
    timezone: options.Timezone = None,
    pipeline: options.Pipeline = None,
    state: Annotated[Path | None, typer.Option(help="Carry the models between runs.")] = None,
) -> None:
    """Score each event of a file or a pipe, then learn it."""
    from streamgen.files import read_records, replacing
    from streamgen.pipeline.scorer import Scorer, encode_result

    config = options.configure(pipeline, key=key, time=time, ignore=ignore, timezone=timezone)
    scorer, failed = Scorer(config), False
    if state and state.exists():
        scorer.restore(state.read_bytes())
    for line, record in read_records(file, config):
        try:
            if isinstance(record, BadInput):
                raise record
            sys.stdout.buffer.write(encode_result(scorer.score(record, {"line": line})) + b"\n")
        except BadInput as error:
            print(f"line {line}: {error}", file=sys.stderr)
            failed = True
        if str(file) == "-":
            sys.stdout.buffer.flush()
    if state:
        with replacing(state) as stream:
            stream.write(scorer.to_bytes())
    raise typer.Exit(failed)
