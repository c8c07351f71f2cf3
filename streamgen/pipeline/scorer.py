"""A whole stream in one process, as a file or the demo is, with its own time and its state file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from streamgen.core.errors import SnapshotError
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch, takes_batches
from streamgen.pipeline.events.decoding import Event
from streamgen.pipeline.express import Express, Source
from streamgen.pipeline.keys.silence import SilenceWatch
from streamgen.pipeline.keys.table import Claim, Entry
from streamgen.pipeline.keys.unjudged import Unjudged
from streamgen.pipeline.road import Road
from streamgen.pipeline.state_file import StateFile, StoredModel, check_shape, state_shape
from streamgen.pipeline.windows.clock import StreamClock

_EVENTS_A_SWEEP = 4_096


class Scorer(Road):
    """`feed` it events, and `take_changes` for their incidents.

    Keys that stop reporting are noticed only with `watches_silence`.
    """

    def __init__(self, config: PipelineConfig, watches_silence: bool = False) -> None:
        super().__init__(config)
        #: The units that the models' fields are in, where a table wrote them after its numbers.
        self.units: dict[str, list[str]] = {}
        #: The events that no window was opened for, for want of room.
        self.unjudged = Unjudged()
        self.position = 0
        self._clock = StreamClock(config) if config.window else None
        is_watched = watches_silence and not config.window
        self._watch = SilenceWatch() if is_watched else None

    def score(self, record: Mapping[str, Any], source: dict[str, Any]) -> dict[str, Any]:
        """Score a record, then learn it, where there are no windows. See `judge`."""
        result = self.judge(self.decode(record), source, self.position)
        self.position += 1
        return result

    def feed(self, event: Event, source: dict[str, Any]) -> Iterable[dict[str, Any]]:
        """Return an event's result or, with windows, those of the windows that it closes.

        These are judged as they are taken, and all must be. `BadInput` comes before any.
        """
        position = self.position
        self.position += 1
        if self._clock is None or self.windows is None:
            result = self.judge(event, source, position)
            if self._watch is not None and event.time is not None:
                self._listen(self._watch, event.key, event.time, position)
            return (result,)
        closing = None
        try:
            if not self.gather(event, source, position):
                self.unjudged.add(event.key)
        finally:  # a late event has a vote too, or time could never go back
            if event.time is not None and (closing := self._clock.hear(event.time, event.key)):
                self.windows.note(closing)
        return map(self.judge_window, self.windows.close()) if closing else ()

    @property
    def watches_silence(self) -> bool:
        return self._watch is not None

    @property
    def takes_batches(self) -> bool:
        return takes_batches(self.config) and not self.watches_silence

    def feed_many(
        self, batch: Batch, source: Source, tell: Callable[[Iterable[dict[str, Any]]], object]
    ) -> Iterator[int]:
        """`feed` a batch, and `tell` its results. Yield each event that must be fed by itself."""
        first, size, at = self.position, len(batch.keys), 0
        express = Express(self, batch, range(first, first + size), source)
        while at < size:
            closing = None
            if self.windows is None:
                if results := express.judge(at):
                    tell(results)
                    at += len(results)
            else:
                at, closing = express.gather(at, self._clock)
            self.position = first + at
            if closing and self.windows:
                self.windows.note(closing)
                tell(map(self.judge_window, self.windows.close()))
            elif at < size:
                yield at
                at += 1

    def finish(self) -> Iterator[dict[str, Any]]:
        """Yield the results of the windows that are still open, at the stream's end."""
        if self._clock and self.windows and (closing := self._clock.finish()):
            self.windows.note(closing)
            yield from map(self.judge_window, self.windows.close_all(closing.until - 1))

    def to_bytes(self) -> bytes:
        """Return all that has been learned: the contents of a state file."""
        entries = sorted(self.table.entries.items(), key=lambda item: item[1].last)
        models = [StoredModel(key, e.seen, self.kind.dump(e.model)) for key, e in entries]
        now = self.position
        lasts = [entry.last - now for _, entry in entries]
        claims = {
            key: Claim(since - now, events, last - now, absence)
            for key, (since, events, last, absence) in self.table.claims.items()
        }
        shape, side = state_shape(self.config, self.kind), self.holdings.side.dump()
        windows = self._clock.dump() if self._clock else None
        return StateFile(shape, models, {}, lasts, claims, self.units, side, windows).to_bytes()

    def restore(self, data: bytes) -> None:
        """Take over the contents of a state file. On an error nothing has changed."""
        state = StateFile.from_bytes(data)
        shape = state_shape(self.config, self.kind)
        check_shape(state.shape, shape, "the state", "start afresh with another state file")
        entries = {
            key: Entry(self.kind.load(model), seen, last)
            for (key, seen, model), last in zip(state.models, state.lasts, strict=True)
        }
        clock = self._clock and StreamClock(self.config)
        if clock and state.windows:
            try:
                clock.restore(state.windows)
            except (ValueError, TypeError, LookupError, OverflowError) as error:
                raise SnapshotError(f"the state's stream time is malformed: {error}") from None
        self.holdings.side.restore(state.side)
        self.table.replace(entries, state.claims)
        self.units, self.position, self._clock = state.units, 0, clock
        self.holdings.progress.closed = clock.closed if clock else None

    def _listen(self, watch: SilenceWatch, key: str | None, time: float, position: int) -> None:
        if not (key and key in self.table.entries and self.config.keys.silence):
            watch.overhear(time, 0)
        elif watch.hear(key, time, 0, position):
            for silence in watch.silences(
                0, lambda key, now: self.planned.covers(key, now, now, 0)
            ):
                if silence["key"] in self.table.entries:
                    self.report_silence(silence)
        if position % _EVENTS_A_SWEEP == 0:
            self.tracker.sweep(watch.stream_times()[0])
            if len(watch.rhythms) > 2 * len(self.table):
                watch.rhythms = {
                    k: own for k, own in watch.rhythms.items() if k in self.table.entries
                }
