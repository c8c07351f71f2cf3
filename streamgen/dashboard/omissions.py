"""What a file's run left out, which its report must say."""

import re

from streamgen.dashboard.report import Report
from streamgen.files import EventFile
from streamgen.files.summary import Summary
from streamgen.pipeline.scorer import Scorer

# Lines of the summary: a field that no model saw, and the end of what could be read.
_IGNORED = re.compile(r"^  (\S.*?)  +(?:ignored|\w+, which the model does not use)", re.MULTILINE)
_DEAD_END = re.compile(r"^The reading ended at .*", re.MULTILINE)
_FIELDS_NAMED = 12


def tell_omissions(
    report: Report, summary: Summary, file: EventFile, scorer: Scorer, is_cut: bool = False
) -> None:
    """`is_cut` says that the run was stopped before the end of its input."""
    report.summary = text = summary.text(file, scorer)
    gaps, notes = report.condition.gaps, report.condition.notes
    if is_cut:
        gaps.append(f"The run was cut short after {summary.events:,} results.")
    gaps += _DEAD_END.findall(text)
    if skipped := summary.bad_lines:
        rows = (
            skipped + summary.passed_over + (summary.decoded if scorer.windows else summary.events)
        )
        gaps.append(f"{skipped:,} of {rows:,} rows could not be read, and were skipped.")
    is_partial = summary.late or scorer.unjudged.events or any(summary.absent.findings())
    (gaps if is_partial else notes).extend(summary.cautions(scorer))
    if ignored := _IGNORED.findall(text):
        more = len(ignored) - _FIELDS_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        notes.append(f"Ignored, and so not judged: {', '.join(ignored[:_FIELDS_NAMED])}{rest}.")
