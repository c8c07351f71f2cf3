"""One run of `streamgen score`: a file, through the pipeline, to its outputs."""

import os
import sys
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from streamgen.cli.runs.file_run import FileRun, Observer, required_fields
from streamgen.cli.state_file import read_state
from streamgen.cli.terminal import Abort, Stop, StopGuard, progress_bar
from streamgen.core.errors import StreamgenError
from streamgen.dashboard.omissions import tell_omissions
from streamgen.dashboard.report import open_report
from streamgen.files import EventFile, ReadOptions, replacing
from streamgen.files.fields import field_kinds
from streamgen.files.write.locks import locked
from streamgen.files.write.results import Write, open_json_lines, open_results
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.result_batches import Results
from streamgen.pipeline.state_file import StateFile


@dataclass(frozen=True)
class Outputs:
    results: Path
    alerts_only: bool
    state: Path | None
    report: Path | None
    incidents: Path | None = None


def score_file(
    path: Path, config: PipelineConfig, reading: ReadOptions, ignored: list[str], outputs: Outputs
) -> int:
    """Score a file and return the exit status. After an error, the state file is as it was."""
    operator = Operator(config, watches_silence=bool(outputs.incidents or outputs.report))
    units: dict[str, list[str]] = {}

    def restore(data: bytes) -> None:
        (state := StateFile.from_bytes(data)).load_into(operator)
        units.update(state.units)

    with ExitStack() as stack:
        if outputs.state:
            stack.enter_context(locked(outputs.state))
            if os.path.exists(outputs.state):
                read_state(outputs.state, restore)
            # A model that cannot be stored fails before the work.
            operator.store.dump(operator.store.create())
        required = required_fields(config, ignored)
        reading = replace(reading, units=units)
        file = EventFile(path, config, reading, field_kinds(operator), required)
        run = FileRun(
            stack.enter_context(closing(file)), operator, goes_on=outputs.state is not None
        )
        try:
            status = _write_outputs(run, outputs)
        except OSError as error:
            _abandon_standard_output()
            raise StreamgenError(f"stopped after {run.summary.events:,} events: {error}") from None
        except Abort as abort:
            _abandon_standard_output()
            if outputs.state:
                raise StreamgenError(f"stopped at once: {outputs.state} was not saved") from None
            return 128 + abort.signal
    if status is None:
        print(run.summary.text(file, operator), file=sys.stderr)
    return status or int(run.summary.bad_lines > 0)


def _write_outputs(run: FileRun, outputs: Outputs) -> int | None:
    """Return None if the input was read to its end, or else the status to end quietly with."""
    source = run.file.source
    shares_terminal = str(outputs.results) == "-" and sys.stdout.isatty()
    bar = progress_bar(run.fraction_done, lambda: run.summary.events)
    # All outputs open before the work, so that a wrong path costs nothing. The state is renamed
    # last: models that have learned a file must not outlive a failure to write its results.
    with StopGuard() as guard, ExitStack() as stack:
        state = stack.enter_context(replacing(outputs.state)) if outputs.state else None
        observers: list[Observer] = []
        if outputs.report:
            report = stack.enter_context(open_report(outputs.report, source.title, run.operator))
            observers.append(report.add_output)
        if outputs.incidents:
            log = stack.enter_context(open_json_lines(outputs.incidents, not source.fully_visible))
            observers.append(lambda output: log(Results(output.changes)))
        status = None
        try:
            with (
                open_results(outputs.results, not source.fully_visible) as write,
                suppress(Stop),
                nullcontext() if shares_terminal else bar,
            ):
                run.score(
                    observers,
                    guard,
                    partial(_write_alerts, write) if outputs.alerts_only else write,
                )
        except BrokenPipeError:
            guard.busy, status = True, 0
            _abandon_standard_output()
        if outputs.report:
            is_cut = status is not None or guard.signal is not None
            tell_omissions(report, run.summary, run.file, run.operator, is_cut)
        if state:
            guard.is_saving = True
            state.write(StateFile.of(run.operator, run.file.reader.units).to_bytes())
    return status if guard.signal is None else 128 + guard.signal


def _write_alerts(write: Write, results: Results) -> None:
    write(Results(result for _, result in results.of_note() if result["alert"]))


def _abandon_standard_output() -> None:
    """Python flushes standard output as it exits, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
