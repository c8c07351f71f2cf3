"""`streamgen backtest`: a source's past under one pipeline file, or under two."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from streamgen.cli.listing import print_problems
from streamgen.cli.pipeline_file import read_pipeline, store_of
from streamgen.cli.runs.list_incidents import read_since
from streamgen.cli.runs.pasts import Past, past_of
from streamgen.cli.terminal import progress_bar
from streamgen.core.errors import ConfigError
from streamgen.core.times import find_zone
from streamgen.core.wording import printable
from streamgen.dashboard.report import Report, open_report
from streamgen.pipeline.config.settings import PipelineConfig, build_config, redacting_errors
from streamgen.pipeline.incidents.ledger import Incident, start_of
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output
from streamgen.pipeline.problems.comparison import only_in
from streamgen.pipeline.problems.problem import Problem
from streamgen.pipeline.problems.problems import Problems
from streamgen.pipeline.result_batches import Results
from streamgen.watch.store.database import Database
from streamgen.watch.store.log import StoreLog


def backtest(
    path: Path, since: str, against: Path | None, report: Path | None, as_json: bool
) -> None:
    """Print the problems that a pipeline would have raised, or that only one of two would."""
    config = StoreLog(Database(path)).config if path.is_dir() else read_pipeline(path, True)
    with redacting_errors(config):
        other = against and _completed(read_pipeline(against, flags_follow=True), config)
        span, date = read_since(since, find_zone(config.events.timezone))
        store = path if path.is_dir() else store_of(path, config)
        past = past_of(config, store, date if span is None else time.time() - span)
        operator = Operator(config)
        with open_report(report, config.name, operator) if report else nullcontext() as page:
            if not (against and other):
                _, problems = _run(path, past, operator, page)
                print_problems(sorted((own.record() for own in problems), key=start_of), as_json)
                return
            runs = _run(path, past, Operator(config)), _run(against, past, Operator(other))
            sides = [
                (str(name), changes, only_in(problems, theirs))
                for name, (changes, problems), (_, theirs) in zip(
                    (path, against), runs, reversed(runs), strict=True
                )
            ]
            records = [own.record() | {"only_in": name} for name, _, each in sides for own in each]
            print_problems(sorted(records, key=start_of), as_json)
            if page:
                _draw(page, past, operator, sides)


def _completed(other: PipelineConfig, first: PipelineConfig) -> PipelineConfig:
    """A file that names no source has the first's, and one with no `events` reads it alike."""
    own = {name: getattr(other, name) for name in other.model_fields_set}
    shared = {"events", "prometheus"} & first.model_fields_set
    sections = {name: getattr(first, name) for name in shared} | own
    for name in {"events", "prometheus"} & sections.keys():
        given = getattr(first, name).model_dump(exclude_unset=True) if name == "prometheus" else {}
        sections[name] = given | sections[name].model_dump(exclude_unset=True)
    return build_config(sections)


def _run(
    path: Path, past: Past, operator: Operator, page: Report | None = None
) -> tuple[list[Incident], Problems]:
    changes, results = list[Incident](), 0

    def observe(output: Output) -> None:
        nonlocal results
        changes.extend(output.changes)
        results += len(output.results)
        if page:
            page.add_output(output)

    with progress_bar(past.fraction_done, lambda: results):
        omissions = past.feed(operator, observe)
    for omission in omissions:
        print(printable(f"{path}: {omission}"), file=sys.stderr)
    if not results:
        raise ConfigError(f"{path}: the source has no event to score in that time")
    problems = Problems.of(changes, operator.config.depends_on)
    grades = [problem.is_critical for problem in problems]
    counts = f"{results:,} results, {len(grades):,} problems, {sum(grades):,} of them critical"
    print(f"{path}: {counts}", file=sys.stderr)
    return changes, problems


def _draw(
    page: Report,
    past: Past,
    operator: Operator,
    sides: list[tuple[str, list[Incident], list[Problem]]],
) -> None:
    """Chart the first pipeline's results, with no incidents but those of the problems listed."""
    for name, changes, problems in sides:
        groups = {member.id: problem.id for problem in problems for member in problem.members}
        for change in (own for own in changes if own["id"] in groups):
            message = f"only with {Path(name).name}: {change['message']}"
            page.add_change(change | {"group": groups[change["id"]], "message": message})
    shown = {member.id for problem in sides[0][2] for member in problem.members}
    unmarked: dict[str, Any] = {"incident": None, "alert": False, "severity": None}

    def draw(output: Output) -> None:
        results = (own if own["incident"] in shown else own | unmarked for own in output.results)
        page.add_output(Output(Results(results), charted=output.charted))

    past.feed(operator, draw)
    names = " and ".join(Path(name).name for name, _, _ in sides)
    page.condition.notes.append(f"Only the problems on which {names} differ are shown.")
