"""What a run found, and how it read each field, for the person at the terminal."""

import heapq
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.wording import explain
from streamgen.files.lookalikes import Lookalikes
from streamgen.files.read.event_file import EventFile
from streamgen.files.read.names import roles
from streamgen.files.read.source import DeadEnd
from streamgen.files.read.table.numbers import is_missing, looks_like_number
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.config.window import MEASURED
from streamgen.pipeline.events.batches import Batch
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.named_fields import AbsentFields, covers
from streamgen.pipeline.incidents.ledger import is_open
from streamgen.pipeline.keys.unjudged import Unjudged
from streamgen.pipeline.logs.logbook import logbook_of
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output
from streamgen.pipeline.times import looks_like_time
from streamgen.pipeline.windows.advice import EVENTS_LOOKED_AT, suggest_window

_ALERTS_SHOWN, _FIELDS_SHOWN, _MODELS_ASKED = 5, 40, 1_000
_EVENTS_SAMPLED = 8 * EVENTS_LOOKED_AT
_MESSAGES = "log messages, judged by their templates"
_UNUSED = ", which the model does not use"
_TIME_NAME = re.compile(r"time|date|epoch|^ts?$|[_.](ts|at)$", re.I)
_ENTITY_NAME = re.compile(
    r"(^|[\W_])(id|key|name|entity|host|hostname|server|service|device|sensor|machine|node|user"
    r"|account|customer|site|station|store|meter|pump|unit|instance|symbol)$|(?-i:Id$)",
    re.I,
)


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
        wanted = _EVENTS_SAMPLED - len(self._first_events)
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
            *_field_lines(file, operator),
            *file.reader.notes,
            *self._alert_lines(),
            *_suggestions(file, operator),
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


def printable(text: str) -> str:
    """Escape control characters, so that a file's text cannot steer the terminal."""
    return text if text.isprintable() else "".join(repr(c)[1:-1] if c != "\\" else c for c in text)


def field_kinds(operator: Operator) -> dict[str, Counter[str]]:
    """Return how the models treat each field, where they say."""
    kinds: dict[str, Counter[str]] = {}
    for model in map(operator.model, islice(operator.table.entries, _MODELS_ASKED)):
        for name, kind in getattr(model, "field_kinds", dict)().items():
            kinds.setdefault(str(name), Counter())[kind] += 1
    for entry in islice(operator.table.entries.values(), _MODELS_ASKED):
        for name in logbook.mixes if (logbook := logbook_of(entry.model)) else ():
            kinds[name] = Counter([_MESSAGES])
    return kinds


def ignored_fields(file: EventFile, operator: Operator) -> list[str]:
    """Return the names of the fields that no model judged."""
    return [
        name
        for name, reading in _readings(file, operator).items()
        if reading.startswith("ignored") or reading.endswith(_UNUSED)
    ]


def _readings(file: EventFile, operator: Operator) -> dict[str, str]:
    kinds = field_kinds(operator)
    names = dict.fromkeys([*file.reader.fields, *(() if operator.config.window else kinds)])
    return {name: _reading(name, kinds, file, operator) for name in names}


def _field_lines(file: EventFile, operator: Operator) -> Iterator[str]:
    readings = {
        name: ", ".join([reading, *file.reader.remarks(name)])
        for name, reading in _readings(file, operator).items()
    }
    if len(readings) > _FIELDS_SHOWN:
        plain = [name for name, reading in readings.items() if reading == "number"]
        readings = {name: reading for name, reading in readings.items() if reading != "number"}
        if plain:
            readings[f"{len(plain):,} other fields"] = "number"
    width = min(max(map(len, readings), default=0), 40)
    for name, reading in readings.items():
        yield f"  {name[:80]:{width}}  {reading}"


def _reading(name: str, kinds: dict[str, Counter[str]], file: EventFile, operator: Operator) -> str:
    if role := roles(operator.config).get(name):
        return role
    if any(covers(prefix, name) for prefix in operator.config.events.ignore):
        return "ignored, as asked"
    if name == operator.config.events.peers:
        return "peers"
    if any(covers(prefix, name) for prefix in operator.config.events.context):
        return "context"
    if (used := operator.config.events.use) and not any(covers(prefix, name) for prefix in used):
        return "ignored: it is not in events.use"
    if _MESSAGES in kinds.get(name, ()):
        return _MESSAGES
    if operator.config.window and (
        measures := [m for m in kinds if m != MEASURED.sub("", m) == name]
    ):
        return f"judged as {', '.join(measures[:4])}{', ...' if measures[4:] else ''}"
    if name in file.reader.unnamed:
        return "ignored: it has no name in the header"
    if name in kinds:
        kind = kinds[name].most_common(1)[0][0]
        return "ignored: an identifier or free text" if kind == "identifier" else kind
    cells = [cell for cell in file.reader.sample[name] if not is_missing(cell)]
    if not cells:
        return "ignored: it has no values"
    kind = "number" if 2 * sum(map(looks_like_number, cells)) > len(cells) else "category"
    return kind + _UNUSED if kinds else kind


def _suggestions(file: EventFile, operator: Operator) -> Iterator[str]:
    events = operator.config.events
    free = {
        name: filled
        for name, cells in file.reader.sample.items()
        if name not in roles(operator.config)
        and not any(covers(prefix, name) for prefix in events.ignore)
        and (filled := [cell.strip() for cell in cells if not is_missing(cell)])
    }
    times = [name for name, cells in free.items() if _is_time(name, cells)]
    if events.time is None and times:
        yield f"{times[0]} looks like a time. For a time series, add --time {shlex.quote(times[0])}"
    entities = [name for name in free if name not in times and _is_entity(name, free[name])]
    if events.key is None and entities:
        best = max(entities, key=lambda name: bool(_ENTITY_NAME.search(name)))
        yield f"{best} looks like an entity. For a model of each, add --key {shlex.quote(best)}"


def _is_time(name: str, cells: list[str]) -> bool:
    cells = cells[:50]
    if _TIME_NAME.search(name) and all(re.fullmatch(r"1\d{9}(\d{3})*(\.\d*)?", c) for c in cells):
        return True
    return sum(map(looks_like_time, cells)) > 0.8 * len(cells)


def _is_entity(name: str, cells: list[str]) -> bool:
    """An entity repeats. Its column is named like one, or its values are, such as pump-7."""
    values = set(cells)
    if _ENTITY_NAME.search(name):
        return 1 < len(values) <= len(cells) / 2
    numbered = all(re.fullmatch(r"[^\W\d][\w .-]*\d", value) for value in values)
    return numbered and 1 < len(values) <= len(cells) / 5


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
