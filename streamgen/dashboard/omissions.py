"""What a file's run left out, which its report must say."""

from streamgen.dashboard.report import Report
from streamgen.files import EventFile
from streamgen.files.summary import Summary, ignored_fields, printable
from streamgen.pipeline.scorer import Scorer

_FIELDS_NAMED = 12


def tell_omissions(
    report: Report,
    summary: Summary,
    file: EventFile,
    scorer: Scorer,
    is_cut: bool = False,
    label: str | None = None,
) -> None:
    """`is_cut` says that the run was stopped before the end of its input.

    No model sees the field `label`, but it was not ignored.
    """
    report.summary = summary.text(file, scorer)
    gaps, notes = report.condition.gaps, report.condition.notes
    if is_cut:
        gaps.append(f"The run was cut short after {summary.events:,} results.")
    if summary.dead_end:
        gaps.append(summary.dead_end)
    if skipped := summary.bad_lines:
        rows = (
            skipped + summary.passed_over + (summary.decoded if scorer.windows else summary.events)
        )
        gaps.append(f"{skipped:,} of {rows:,} rows could not be read, and were skipped.")
    is_partial = summary.late or scorer.unjudged.events or any(summary.absent.findings())
    (gaps if is_partial else notes).extend(summary.cautions(scorer))
    if scorer.config.events.time and scorer.watches_silence and len(scorer.table) == 1:
        notes.append("Gaps were not judged: a silence is noticed only while other entities report.")
    if ignored := [printable(name[:80]) for name in ignored_fields(file, scorer) if name != label]:
        more = len(ignored) - _FIELDS_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        notes.append(f"Ignored, and so not judged: {', '.join(ignored[:_FIELDS_NAMED])}{rest}.")
