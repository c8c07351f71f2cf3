"""What a file's run left out, which its report must say."""

from streamgen.core.wording import printable
from streamgen.dashboard.report import Report
from streamgen.files import EventFile
from streamgen.files.fields import ignored_fields
from streamgen.files.summary import Summary
from streamgen.pipeline.operator import Operator

_FIELDS_NAMED = 12


def tell_omissions(
    report: Report,
    summary: Summary,
    file: EventFile,
    operator: Operator,
    is_cut: bool = False,
    label: str | None = None,
) -> None:
    """`is_cut` says that the run was stopped before the end of its input.

    No model sees the field `label`, but it was not ignored.
    """
    report.summary = summary.text(file, operator)
    gaps, notes = report.condition.gaps, report.condition.notes
    if is_cut:
        gaps.append(f"The run was cut short after {summary.events:,} results.")
    if summary.dead_end:
        gaps.append(summary.dead_end)
    if skipped := summary.bad_lines:
        read = summary.decoded if operator.config.window else summary.events
        rows = skipped + summary.passed_over + read
        gaps.append(f"{skipped:,} of {rows:,} rows could not be read, and were skipped.")
    is_partial = (
        summary.late
        or summary.refused
        or (operator.config.window and summary.unjudged.events)
        or any(summary.absent.findings())
    )
    (gaps if is_partial else notes).extend(summary.cautions(operator))
    if operator.config.events.time and operator.watches_silence and len(operator.table) == 1:
        notes.append("Gaps were not judged: a silence is noticed only while other entities report.")
    if ignored := [
        printable(name[:80]) for name in ignored_fields(file, operator) if name != label
    ]:
        more = len(ignored) - _FIELDS_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        notes.append(f"Ignored, and so not judged: {', '.join(ignored[:_FIELDS_NAMED])}{rest}.")
