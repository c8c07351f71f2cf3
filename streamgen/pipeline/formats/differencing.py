"""Giving a model what a cumulative metric added since its last report, in place of its totals.

The last report is kept and stored with the key's model, so a restore continues bit for bit.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from streamgen.anomaly import Result
from streamgen.core.errors import SnapshotError
from streamgen.core.limits import MAX_CUMULATIVE_SERIES
from streamgen.core.storage.packing import pack, unpack
from streamgen.pipeline.events.decoding import Event
from streamgen.pipeline.formats.totals import Totals

_TAG = b"SGTOTALS"


@dataclass(slots=True)
class WithTotals:
    """A key's model, and the last report of each of its streams, the oldest first."""

    model: Any
    reports: dict[str, Totals] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        """Whoever asks a model for its size or its fields gets the model's answer."""
        if name.startswith("_") or name == "model":
            raise AttributeError(name)
        return getattr(self.model, name)

    def differenced(self, event: Event) -> tuple[Event, Totals | None]:
        """Return the event with its measures filled in, and the report to `keep`."""
        if event.totals is None:
            return event, None
        totals = Totals.from_text(event.totals)
        measures, report = totals.since(self.reports.get(totals.stream))
        # The event has an empty field for each measure that the settings did not leave out.
        named = {f"{totals.name}.{measure}": value for measure, value in measures.items()}
        fields = {name: named.get(name, value) for name, value in event.fields.items()}
        return replace(event, fields=fields), report

    def keep(self, report: Totals | None) -> None:
        if report is not None:
            self.reports.pop(report.stream, None)
            self.reports[report.stream] = report
            if len(self.reports) > MAX_CUMULATIVE_SERIES:
                del self.reports[next(iter(self.reports))]


class DifferencingKind:
    """A `ModelKind` around any other."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind

    def create(self) -> WithTotals:
        return WithTotals(self._kind.create())

    def step(self, model: WithTotals, event: Event) -> tuple[Result, dict[str, Any]]:
        event, report = model.differenced(event)
        result, further = self._kind.step(model.model, event)
        model.keep(report)
        return result, further

    def judge(self, model: WithTotals, event: Event) -> tuple[Result, dict[str, Any]]:
        result, further = self._kind.judge(model.model, model.differenced(event)[0])
        return result, further

    def learn(self, model: WithTotals, event: Event) -> None:
        event, report = model.differenced(event)
        self._kind.learn(model.model, event)
        model.keep(report)

    def dump(self, model: WithTotals) -> bytes:
        snapshot: bytes = self._kind.dump(model.model)
        reports = [report.to_text() for report in model.reports.values()]
        return _TAG + pack([snapshot, reports]) if reports else snapshot

    def load(self, data: bytes) -> WithTotals:
        snapshot, reports = split_snapshot(data)
        return WithTotals(self._kind.load(snapshot), {each.stream: each for each in reports})

    def shape(self) -> dict[str, Any]:
        return dict(self._kind.shape())


def split_snapshot(data: bytes) -> tuple[bytes, list[Totals]]:
    """Return the model's own snapshot, and the reports that were stored with it, if any."""
    if not data.startswith(_TAG):
        return data, []
    match unpack(data.removeprefix(_TAG)):
        case [bytes(snapshot), list(reports)]:
            try:
                return snapshot, [Totals.from_text(report) for report in reports]
            except ValueError:
                pass
    raise SnapshotError("the totals that are stored with the model cannot be read")
