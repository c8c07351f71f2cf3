"""The dashboard's page for a finished run, as one file that needs no server."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json

from streamgen.dashboard.page import as_json, render_page, require_extra
from streamgen.dashboard.sources.close_up import CloseUp, blamed_fields
from streamgen.dashboard.sources.forecast import forecast
from streamgen.dashboard.state.board import MAX_ENTITIES, WHOLE_FILE, Board
from streamgen.dashboard.state.history import FIRST_FIELDS
from streamgen.dashboard.state.reading import Record, place_of
from streamgen.files.write.atomic import replacing
from streamgen.pipeline.evaluation import Evaluation, Labelled
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output

# The leading entities get detailed charts even when there are hundreds.
_POINTS_IN_ALL, _LEADING, _LEADING_POINTS = 30_000, 10, 1_500
_MOST_CHARTED, _MOST_FORECASTS, _MOST_CLOSE_UPS, _MOST_FIELDS = 2_000, 50, 100, 64


class Report:
    """Takes a run's results and incidents. `operator`, if given, is the one that makes them."""

    def __init__(self, title: str, spool: IO[bytes], operator: Operator | None) -> None:
        depends_on = operator.config.depends_on if operator else None
        self._board = Board(title, WHOLE_FILE, depends_on, has_log=operator is not None)
        self._spool, self._operator = spool, operator
        self.condition, self.add_change = self._board.condition, self._board.add_change
        if operator:  # any further field may yet get the blame, and then needs a chart
            operator.charted = _MOST_FIELDS
        #: The run's summary, as the terminal shows it.
        self.summary = ""
        self.evaluation: Evaluation | None = None

    def add_output(self, output: Output, labels: list[tuple[bool, bool]] | None = None) -> None:
        """Take results and incidents, with what the user's labels say of each result."""
        for place, result in enumerate(output.results):
            if len(result.get("ranges", ())) >= FIRST_FIELDS and place in output.charted:
                result = result | {"ranges": output.charted[place] | result["ranges"]}
            self.add(result, *(labels[place] if labels else ()))
        for change in output.changes:
            self.add_change(change)

    def add(self, result: Record, labelled: bool = False, is_false_alert: bool = False) -> None:
        marks = {"labelled": labelled, "false_alert": is_false_alert}
        shown = {**result, **{mark: True for mark, is_so in marks.items() if is_so}}
        shown.pop("input", None)
        self._board.add(shown)
        self._spool.write(as_json(shown) + b"\n")

    def data(self) -> dict[str, Any]:
        board = self._board
        overview, (incidents, problems) = board.overview(limit=MAX_ENTITIES), self._news()
        keys = [row["key"] for row in overview["entities"][:_MOST_CHARTED]]
        points, labelled = _POINTS_IN_ALL // max(len(keys), 1), self._labelled()
        forecasts = [
            {"key": key} | ahead
            for key in keys[:_MOST_FORECASTS]
            if (ahead := forecast(board.held(key), self._model(key)))
        ]
        entities = [
            board.entity(key, max(points, _LEADING_POINTS * (rank < _LEADING)))
            for rank, key in enumerate(keys)
        ]
        missed = [one for one in labelled if one["incident"] is None][: _MOST_CLOSE_UPS // 2]
        strongest = sorted(incidents, key=lambda incident: -incident["score"])
        return {
            "overview": overview
            | {"incidents": incidents, "problems": problems, "models": forecasts and "ready"},
            "entities": entities,
            "forecasts": forecasts,
            "close_ups": self._close_ups([*missed, *strongest], set(keys)),
            "summary": self.summary,
            "labels": self.evaluation and self._labels(self.evaluation, labelled),
        }

    def _model(self, key: str | None) -> Any:
        return self._operator and self._operator.model(key)

    def _news(self) -> tuple[list[Any], list[Any]]:
        """Return every incident in full, and the problems that have several."""
        news, names, problems = self._board.news(), [], dict[str, Any]()
        while news["incidents"]:
            names += [row["id"] for row in news["incidents"]]
            problems |= {row["id"]: row for row in news["problems"]}
            news = self._board.news(news["epoch"], news["revision"])
        return list(map(self._board.incident, names)), list(problems.values())

    def _close_ups(self, subjects: list[Record], charted: set[str | None]) -> list[dict[str, Any]]:
        """Read the results again, for the first subjects that their entity's charts do not show."""
        wanted: list[tuple[str | None, CloseUp]] = []
        for subject in subjects:
            key, (start, end), blamed = subject["key"], subject["span"], blamed_fields(subject)
            entity = self._board.held(key) if key in charted else None
            is_whole = entity and len(entity.history) == entity.events
            if not (entity and is_whole and {*blamed} <= {*entity.history.fields[:FIRST_FIELDS]}):
                wanted.append((key, CloseUp(key, start, end, blamed)))
            if len(wanted) == _MOST_CLOSE_UPS:
                break
        by_key: dict[str | None, list[CloseUp]] = {}
        for key, close_up in wanted:
            by_key.setdefault(key, []).append(close_up)
        self._spool.seek(0)
        for line in self._spool if wanted else ():
            result = from_json(line, cache_strings="keys")
            if (close_ups := by_key.get(result["key"])) and (place := place_of(result)):
                for close_up in close_ups:
                    close_up.add(result, place[1])
        return [close_up.view() for _, close_up in wanted]

    def _labelled(self) -> list[dict[str, Any]]:
        return list(map(self._locate, self.evaluation.labelled if self.evaluation else ()))

    def _locate(self, one: Labelled) -> dict[str, Any]:
        unit, start = place_of(one.first) or ("event", 0.0)
        end, found = (_on_axis(place, unit) for place in (one.last, one.alert))
        entity = self._board.held(one.key)
        end = start if end is None else end
        return {
            "key": one.key,
            "unit": unit,
            "start": start,
            "span": entity.span_around(start, end, unit) if entity else (start, end),
            "parts": [],
            "outcome": one.outcome,
            "incident": one.alert and one.alert["incident"],
            "delay": one.delay,
            "found": found,
        }

    def _labels(self, evaluation: Evaluation, labelled: list[dict[str, Any]]) -> dict[str, Any]:
        false_alerts = [
            {"key": alert["key"], "incident": alert["incident"]}
            | dict(zip(("unit", "start"), place_of(alert) or ("event", 0.0), strict=True))
            for alert in evaluation.false_alerts
        ]
        return {
            "labelled": labelled,
            "false_alerts": false_alerts,
            "unlisted": evaluation.unlisted,
            "figures": evaluation.figures(),
        }


def _on_axis(record: Record | None, unit: str) -> float | None:
    place = place_of(record) if record else None
    return place[1] if place and place[0] == unit else None


@contextmanager
def open_report(path: Path, title: str, operator: Operator | None = None) -> Iterator[Report]:
    """Yield a report to `add` results to, and write its page to `path` when the block ends."""
    require_extra("plotly")
    with replacing(path) as stream, tempfile.TemporaryFile() as spool:
        report = Report(title, spool, operator)
        yield report
        stream.write(render_page(report.data()).encode())
