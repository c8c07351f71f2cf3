"""One run of `streamgen score`: a file, through the pipeline, to its outputs."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamgen.cli.state_file import read_state
from streamgen.cli.terminal import Stop, StopGuard, progress_bar
from streamgen.core.errors import BadInput, StreamgenError
from streamgen.dashboard.report import open_report
from streamgen.files import EventFile, ReadOptions, replacing
from streamgen.files.summary import Summary, field_kinds, printable
from streamgen.files.writing import open_results
from streamgen.pipeline.config import PipelineConfig
from streamgen.pipeline.scorer import Scorer


@dataclass(frozen=True)
class Outputs:
    results: Path
    alerts_only: bool
    state: Path | None
    report: Path | None


def score_file(
    path: Path, config: PipelineConfig, reading: ReadOptions, ignored: list[str], outputs: Outputs
) -> int:
    """Score a file and return the exit status. After an error, the state file is as it was."""
    scorer, summary = Scorer(config), Summary()
    if outputs.state:
        if os.path.exists(outputs.state):
            read_state(outputs.state, scorer.restore)
        # A model that cannot be stored fails before the work.
        scorer.kind.dump(scorer.kind.create())
    required = [("--ignore", name) for name in ignored]
    with closing(EventFile(path, config, reading, field_kinds(scorer), required)) as file:
        try:
            status = _write_outputs(file, scorer, summary, outputs)
        except OSError as error:
            _abandon_standard_output()
            raise StreamgenError(f"stopped after {summary.events:,} events: {error}") from None
    if status is None:
        print(summary.text(file, scorer), file=sys.stderr)
    return status or int(summary.bad_lines > 0)


def _write_outputs(
    file: EventFile, scorer: Scorer, summary: Summary, outputs: Outputs
) -> int | None:
    """Return None if the input was read to its end, or else the status to end quietly with."""
    live = not file.source.fully_visible
    shares_terminal = str(outputs.results) == "-" and sys.stdout.isatty()
    bar = progress_bar(file.fraction_read, lambda: summary.events)
    # All outputs open before the work, so that a wrong path costs nothing. The state is renamed
    # last: models that have learned a file must not outlive a failure to write its results.
    with StopGuard() as guard, ExitStack() as stack:
        state = stack.enter_context(replacing(outputs.state)) if outputs.state else None
        observers: list[Callable[[dict[str, Any]], object]] = [summary.add]
        if outputs.report:
            observers.append(
                stack.enter_context(open_report(outputs.report, file.source.title)).add
            )
        status = None
        try:
            with open_results(outputs.results, live) as write, suppress(Stop):
                observers.append(
                    (lambda r: r["alert"] and write(r)) if outputs.alerts_only else write
                )
                with nullcontext() if shares_terminal else bar:
                    score_records(file, scorer, observers, summary, guard)
        except BrokenPipeError:
            guard.busy, status = True, 0
            _abandon_standard_output()
        if state:
            state.write(scorer.to_bytes())
    return status if guard.signal is None else 128 + guard.signal


def score_records(
    file: EventFile,
    scorer: Scorer,
    observers: list[Callable[[dict[str, Any]], object]],
    summary: Summary,
    guard: StopGuard,
) -> None:
    """Give each record's result to the observers, and report each bad line."""
    guard.rest()
    for line, record in file.reader.records():
        guard.busy = True
        try:
            if isinstance(record, BadInput):
                raise record
            result = scorer.score(record, {"line": line})
        except BadInput as error:
            summary.add_fault(line, error)
            print(printable(f"{file.source.name}: line {line}: {error}"), file=sys.stderr)
        else:
            for observe in observers:
                observe(result)
        guard.rest()
    guard.busy = True


def _abandon_standard_output() -> None:
    """Python flushes standard output as it exits, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
