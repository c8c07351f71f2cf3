"""What a run found, for the person at the terminal."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.wording import explain, printable
from streamgen.files.fields import field_lines, suggestions
from streamgen.files.lookalikes import Lookalikes
from streamgen.files.read.event_file import EventFile
from streamgen.files.read.source import DeadEnd
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.named_fields import AbsentFields
from streamgen.pipeline.incidents.ledger import is_open
from streamgen.pipeline.keys.unjudged import Unjudged
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output
from streamgen.pipeline.windows.advice import MOST_EVENTS_LOOKED_AT, suggest_window

_ALERTS_SHOWN = 5


class Summary:
    """Counts results as they pass."""

    def __init__(self, config: PipelineConfig) -> None:
        self.absent, self.lookalikes = AbsentFields(config), Lookalikes()
        self.was_sorted = False
        self.passed_over = self.late = self.decoded = self.refused = 0
        self._first_late = self._first_refusal = ""
        self._first_events: list[tuple[str | None, float | None]] = []
        self.unjudged = Unjudged()
        self.events = self.bad_lines = 0
        self._warming_up = self._anomalous = self._alerts = self._warnings = 0
        #: Where the reading ended, if that was before the end of the input.
        self.dead_end = ""
        self._strongest: list[tuple[float, int, dict[str, Any]]] = []

    def see(self, batch: Batch) -> None:
        """Note events as they are read."""
        self.decoded += len(batch) - len(batch.marks)
        for block in batch.blocks:
            self.lookalikes.see(block.columns)
        wanted = MOST_EVENTS_LOOKED_AT - len(self._first_events)
        self._first_events += islice(zip(batch.keys, batch.times, strict=True), wanted)

    def leave_out(self, line: int, reason: BadInput) -> None:
        """Count a sound event that gets no result."""
        if isinstance(reason, PassedOver):
            self.passed_over += 1
        else:
            self.late += 1
            self._first_late = self._first_late or f"line {line}: {reason}"

    def add(self, output: Output) -> None:
        self._warming_up += int(np.isnan(output.results.ordinary_thresholds()).sum())
        for key, events in output.unjudged.items():
            self.unjudged.add(key, events)
        for place, result in output.results.of_note():
            if "refused" in result:
                self.refused += 1
                self._first_refusal = self._first_refusal or result["refused"]
            elif "unjudged" not in result:
                self._warming_up += result["warming_up"]
            self._anomalous += result["anomalous"]
            if result["alert"]:
                self._alerts += 1
                heapq.heappush(self._strongest, (result["score"], -self.events - place, result))
                if len(self._strongest) > _ALERTS_SHOWN:
                    heapq.heappop(self._strongest)
        for change in output.changes:  # those that have not become critical
            if is_open(change):
                is_raised = change["alerts"] == 1 and change["status"] == "worsened"
                self._warnings += (not change["alerts"]) - is_raised
        self.events += len(output.results)

    def add_fault(self, line: int, fault: BadInput) -> None:
        self.bad_lines += 1
        if isinstance(fault, DeadEnd):
            self.dead_end = f"The reading ended at line {line}: nothing after it was scored."

    def text(self, file: EventFile, operator: Operator) -> str:
        lines = [
            *self._totals(file, operator),
            *field_lines(file, operator),
            *file.reader.notes,
            *self._alert_lines(),
            *suggestions(file, operator),
            *self.cautions(operator),
        ]
        if advice := suggest_window(operator.config, self._first_events):
            lines.append(f"{advice[0].upper()}{advice[1:]}.")
        if self.bad_lines:
            lines.append(f"{_count(self.bad_lines, 'bad line')}, listed above, went unscored.")
        if self.dead_end:
            lines.append(self.dead_end)
        return "\n".join(map(printable, lines))

    def cautions(self, operator: Operator) -> Iterator[str]:
        """Yield what makes the results other than the file and the settings would suggest."""
        table = operator.table
        if self.was_sorted:
            yield "The times often step backwards, so the events were scored in time order."
        yield from (f"{finding}." for finding in self.absent.findings())
        yield from self.lookalikes.findings(table.entries)
        if self.passed_over:
            yield f"events.where left out {_count(self.passed_over, 'event')}."
        if self.late:
            yield f"{_count(self.late, 'late event')} went in no window, first {self._first_late}."
        if self.refused:
            yield f"{_count(self.refused, 'window')} went unjudged: {self._first_refusal}."
        if self.unjudged.events:
            yield f"{self.unjudged.describe(table.budget)}."
        if table.evictions:
            yield f"{_count(table.evictions, 'model')} gave way to stay within {table.budget}."

    def _totals(self, file: EventFile, operator: Operator) -> Iterator[str]:
        if operator.config.window and self.decoded and not self.events:
            yield f"No window has closed yet, after {_count(self.decoded, 'event')}."
            return
        if not self.events:
            yield f"Scored no events from {file.source.name}."
            return
        keyed = operator.config.events.key is not None
        keys = f" with {_count(len(operator.table), 'key')}" if keyed else ""
        unit = "window" if operator.config.window else "event"
        of = f" of {_count(self.decoded - self.late, 'event')}" if operator.config.window else ""
        yield (
            f"Scored {_count(self.events, unit)}{of}{keys} from {file.source.name} "
            f"({file.reader.description}): {_count(self._alerts, 'alert')}, "
            f"{_count(max(self._warnings, 0), 'warning')}, "
            f"{self._anomalous:,} anomalous, {self._warming_up:,} in warm-up."
        )
        if self._warming_up == self.events:
            yield f"Nothing could be judged yet: each key needs up to 150 {unit}s of history."

    def _alert_lines(self) -> Iterator[str]:
        if self._strongest:
            yield "Strongest alerts:"
        for _, _, result in sorted(self._strongest, reverse=True):
            place = [f"line {result['source']['line']}", result["time"], result["key"]]
            yield f"  {'  '.join(part[:60] for part in place if part)}  {explain(result)}".rstrip()


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
