"""One run of `streamgen evaluate`: a labelled file, through the pipeline, to figures and a plot."""

import json
import sys
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamgen.cli.runs.file_run import FileRun, required_fields
from streamgen.cli.terminal import StopGuard, progress_bar
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.values import read_value
from streamgen.core.wording import printable
from streamgen.dashboard.omissions import tell_omissions
from streamgen.dashboard.report import open_report
from streamgen.files import EventFile, ReadOptions
from streamgen.files.read.names import roles
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.evaluation import VERDICT_DELAY, Evaluation
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output

_WORDS: dict[float | str, bool] = {
    **dict.fromkeys((1.0, "true", "yes", "anomaly", "anomalous", "outlier", "attack"), True),
    **dict.fromkeys((0.0, "false", "no", "normal", "ok", "inlier", "benign"), False),
}
_PLOT_WIDTH, _PLOT_HEIGHT = 70, 8


@dataclass(frozen=True)
class Labels:
    """Where the truth is, and how it is spelled."""

    field: str
    normal: list[str]
    grace: int
    gives_verdicts: bool = False

    def read(self, result: dict[str, Any]) -> bool | None:
        raw = result["input"][self.field]
        value = _plain(raw)
        if value is None:
            return None
        if self.normal:
            return value not in map(_plain, self.normal)
        if value not in _WORDS:
            raise BadInput(
                f"line {result['source']['line']}: the label {str(raw)[:60]!r} is neither 0 nor 1; "
                "say which labels mean normal with --normal"
            )
        return _WORDS[value]


def evaluate_file(
    path: Path,
    config: PipelineConfig,
    reading: ReadOptions,
    ignored: list[str],
    labels: Labels,
    report: Path | None,
    as_json: bool,
) -> int:
    """Print how well a file's results agree with its labels, and return the exit status."""
    if roles(config).get(labels.field) in ("key", "time"):
        raise ConfigError(f"--label: {labels.field!r} is the {roles(config)[labels.field]} field")
    if config.window:
        raise ConfigError(
            "labels belong to events, so a pipeline with a window cannot be evaluated"
        )
    results = config.results.model_copy(update={"include": (labels.field,)})
    config = config.model_copy(update={"results": results})
    evaluation, operator = Evaluation(labels.grace), Operator(config, watches_silence=False)
    required = [("--label", labels.field), *required_fields(config, ignored)]
    with (
        closing(EventFile(path, config, reading, required=required)) as file,
        open_report(report, file.source.title, operator) if report else nullcontext() as page,
    ):

        def observe(output: Output) -> None:
            marks = []
            for result in output.results:
                label = labels.read(result)
                marks.append((bool(label), evaluation.add(result, label)))
            if page:
                page.add_output(output, marks)
            for verdict in evaluation.verdicts(output.changes) if labels.gives_verdicts else ():
                operator.obey(verdict)

        run = FileRun(file, operator, step=VERDICT_DELAY if labels.gives_verdicts else None)
        with progress_bar(run.fraction_done, lambda: run.summary.events):
            run.score([observe], StopGuard(), write=None)
        for caution in run.summary.cautions(run.operator):
            print(printable(caution), file=sys.stderr)
        figures = evaluation.figures()
        if not figures["events"]:
            raise BadInput(f"{file.source.name}: no labelled event comes after its key's warm-up")
        if page:
            page.evaluation = evaluation
            tell_omissions(page, run.summary, file, operator, label=labels.field)
    if as_json:
        print(json.dumps(figures))
    else:
        print(*(f"{name:19}{value}" for name, value in _rows(figures)), "", sep="\n")
        print(_plot(*evaluation.series()))
    return int(run.summary.bad_lines > 0)


def _plain(label: object) -> float | str | None:
    value = read_value(label)
    return value.casefold() if isinstance(value, str) else value


def _rows(figures: dict[str, Any]) -> list[tuple[str, str]]:
    events, delay = figures["events"], figures["median_delay"]
    auc = precision = "undefined, as the labels are all alike"
    if figures["roc_auc"] is not None:
        auc, chance = f"{figures['roc_auc']:.3f}", figures["anomalies"] / events
        precision = f"{figures['average_precision']:.3f} (chance gives {chance:.3f})"
    found = f"{figures['incidents_found']:,} of {figures['incidents']:,}"
    return [
        ("ROC AUC", auc),
        ("Average precision", precision),
        (
            "Incidents found",
            found + ("" if delay is None else f", a median of {delay:g} events in"),
        ),
        ("False alerts", f"{figures['false_alerts']:,} of {figures['alerts']:,} alerts"),
        (
            "With warnings",
            f"{figures['incidents_noticed']:,} of {figures['incidents']:,} found; "
            f"{figures['false_openings']:,} of {figures['openings']:,} openings false",
        ),
        ("Events judged", f"{events:,}, of which {figures['anomalies']:,} are labelled anomalous"),
        ("Left out", f"{figures['warming_up']:,} in warm-up, {figures['unlabelled']:,} unlabelled"),
    ]


def _plot(scores: Any, labels: Any) -> str:
    """Draw the highest score in each stretch of the file, over a mark where it has anomalies."""
    starts = np.unique(np.arange(_PLOT_WIDTH) * len(scores) // _PLOT_WIDTH)
    heights = np.maximum.reduceat(scores, starts) * _PLOT_HEIGHT
    lines = [
        f"{(row + 1) / _PLOT_HEIGHT:6.2f} |" + "".join(" #"[int(h > row + 0.5)] for h in heights)
        for row in reversed(range(_PLOT_HEIGHT))
    ]
    marks = "".join(" ^"[int(any_)] for any_ in np.logical_or.reduceat(labels, starts))
    return "\n".join(line.rstrip() for line in [" score", *lines, f"labels  {marks}"])
