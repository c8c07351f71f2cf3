"""The windows of all the keys of one table: taking in events, and closing windows in order."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from streamgen.anomaly import Detector
from streamgen.core.durations import DAY, HOUR
from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_OPEN_WINDOWS
from streamgen.core.times import format_time
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.config.window import MEASURED
from streamgen.pipeline.events.batches import Event
from streamgen.pipeline.keys.table import KeyTable
from streamgen.pipeline.models.kinds import innermost
from streamgen.pipeline.windows.clock import Closing
from streamgen.pipeline.windows.grid import Grid
from streamgen.pipeline.windows.measures import USUAL_MEASURES, Reading
from streamgen.pipeline.windows.progress import Progress, Untimely
from streamgen.pipeline.windows.rows import OpenWindow
from streamgen.pipeline.windows.series import Series
from streamgen.pipeline.windows.summary import Summary, Wishes

# What lasts this long, and for so many windows, is the new normal, as it is to the detector.
_PATIENCE, _PATIENCE_WINDOWS = 6.0 * HOUR, 24
#: A leap of over a year, and so many windows, is a clock's and no outage: it gets no empty windows.
_CLOCK_LEAP, _CLOCK_LEAP_WINDOWS = 366.0 * DAY, 1_000
_INSTANT = 1e-6

#: Says whether planned work covers a key, from one time to another, at a window's number.
IsPlanned = Callable[[str | None, float, float, int], bool]


class Closed(NamedTuple):
    """One key's window, ready to be judged. `event` holds its signals."""

    number: int
    series: Series
    event: Event
    is_muted: bool
    summary: Summary
    reading: Reading
    outage: str | None
    #: The key has gone, and gets no more windows unless it comes back.
    is_last: bool
    #: The key has sent an event for the next window already.
    is_followed: bool
    #: The seconds that the key has sent nothing for, if chance cannot explain them.
    silent: float | None
    #: What its messages add to its result.
    logged: dict[str, Any]


class Windows:
    """Every model in `table` is a `Series`."""

    def __init__(
        self, config: PipelineConfig, table: KeyTable, progress: Progress, is_planned: IsPlanned
    ) -> None:
        assert config.window is not None
        self.grid = Grid(config.window.every, config.events.timezone)
        self.progress, self._table, self._wanted = progress, table, _wanted_measures(config)
        self._patience = max(round(_PATIENCE / self.grid.every), _PATIENCE_WINDOWS)
        self._is_planned = is_planned
        self._clock_leap = max(_CLOCK_LEAP / self.grid.every, _CLOCK_LEAP_WINDOWS)
        #: The keys that may have a window to report, or None if they must be looked for.
        self._active: set[str | None] | None = None

    def add(
        self, key: str | None, series: Series, number: int | None, events: Iterable[Any]
    ) -> OpenWindow:
        """Put events, as `Rows.of` gives them, in a window. On `BadInput` nothing has changed."""
        if number is None:
            raise BadInput("the event has no time, and so no window")
        closed, window = self.progress.closed, series.open.get(number)
        if (closed is not None and number < closed) or (not window and series.has_written(number)):
            start = format_time(self.grid.start(number))
            raise Untimely(
                f"late: its window, from {start}, has closed; window.grace allows more time"
            )
        if window is None:
            if len(series.open) >= MAX_OPEN_WINDOWS and number > max(series.open):
                raise Untimely(
                    f"the key has {MAX_OPEN_WINDOWS:,} windows open: its clock is far ahead of the "
                    "stream's"
                )
            window = series.open[number] = OpenWindow()
            if self._active is not None:
                self._active.add(key)
        wishes = Wishes(self._wanted, series.measurer.amounts)
        for piece in events:
            window.add(piece, wishes)
        return window

    def note(self, closing: Closing) -> bool:
        """Let windows close. Return True if time has gone back, or a clock has leapt."""
        progress = self.progress
        step = 0 if progress.closed is None else closing.until - progress.closed
        progress.closed = closing.until
        progress.outages = [*progress.outages, *closing.outages]
        if has_leapt := not 0 <= step < self._clock_leap:
            self._active = None
        for entry in self._table.entries.values() if step < 0 else ():
            if self._due(entry.model) is not None:
                entry.model.go_back(closing.until, self.grid.start(closing.until))
        return has_leapt

    def close(
        self, most: float = math.inf, until: tuple[int, str] | None = None
    ) -> Iterator[Closed]:
        """Yield up to `most` windows that are over, or all before `until`, and move `reached`."""
        progress = self.progress
        if progress.closed is None:
            return
        until = until or (progress.closed, "")
        agenda, progress.reached = self._agenda(until), until
        while agenda:
            number, name = heapq.heappop(agenda)
            if (most := most - 1) < 0:
                progress.reached = number, name
                return
            series = self._table.entries[name or None].model
            yield self._take(name or None, series, number)
            if (due := self._due(series)) is not None and (due, name) < until:
                heapq.heappush(agenda, (due, name))
        progress.outages = [outage for outage in progress.outages if outage[1] > until[0]]

    def close_all(self, last: int) -> Iterator[Closed]:
        """Yield every window, at the end of a stream whose newest is `last` and may be partial."""
        for closed in self.close():
            yield _as_partial(closed) if closed.number >= last else closed
        # What is left comes from clocks that were ahead, which bring no empty windows about.
        for key, entry in sorted(self._table.entries.items(), key=lambda item: item[0] or ""):
            for number in sorted(entry.model.open):
                yield _as_partial(self._take(key, entry.model, number))

    def learn(self, closed: Closed) -> None:
        series = closed.series
        ended = series.measurer.learn(closed.summary, closed.reading, self._wanted, self._patience)
        if ended and isinstance(model := innermost(series), Detector):
            model.stop_expecting(ended)

    def _due(self, series: Series) -> int | None:
        closed = self.progress.closed
        return series.due(
            self.grid.every, -math.inf if closed is None else closed - self._clock_leap
        )

    def _agenda(self, until: tuple[int, str]) -> list[tuple[int, str]]:
        entries = self._table.entries
        keys = entries.keys() if self._active is None else self._active
        dues = {key: self._due(entries[key].model) for key in keys if key in entries}
        self._active = {key for key, due in dues.items() if due is not None}
        return sorted(
            at for key, due in dues.items() if due is not None and (at := (due, key or "")) < until
        )

    def _take(self, key: str | None, series: Series, number: int) -> Closed:
        start, end = self.grid.start(number), self.grid.start(number + 1)
        is_muted = self._is_planned(key, start, end - _INSTANT, number)
        window, is_first = series.take(number, start, is_muted)
        wishes = Wishes(self._wanted, series.measurer.amounts)
        summary = Summary() if window is None else window.summarise(wishes)
        logged = {}
        if window and window.lines:
            logged = series.inner.read_window(window.lines, start, end - start, is_muted)
            for name, counts in logged["template_counts"].items():  # the commonest are a category
                summary.add_counts(name, counts)
        reading = series.measurer.read(summary, self._wanted, number)
        event = series.event(key, start, reading.signals)
        outage = next((name for a, b, name in self.progress.outages if a <= number < b), None)
        is_last = window is None and self._due(series) != number + 1
        later = is_last, number + 1 in series.open, None if window else series.silence(end)
        closed = Closed(number, series, event, is_muted, summary, reading, outage, *later, logged)
        return _as_partial(closed) if is_first else closed


def _wanted_measures(config: PipelineConfig) -> dict[str, tuple[str, ...]]:
    """A measure that has a limit is always worked out, even of what looks like a code."""
    wanted = dict(config.window.measures if config.window else {})
    for measure in config.model.limits:
        name = MEASURED.sub("", measure)
        if measure[len(name) :].startswith("."):
            kinds = (*wanted.get(name, USUAL_MEASURES), measure[len(name) + 1 :])
            wanted[name] = tuple(dict.fromkeys(kinds))
    return wanted


def _as_partial(closed: Closed) -> Closed:
    """A window that the key was there for only a part of has totals that mean nothing."""
    signals = closed.reading.signals
    for name in [
        name for name in signals if name == "count" or name.endswith((".sum", ".distinct"))
    ]:
        del signals[name]
        closed.reading.partial.append(name)
    return closed
