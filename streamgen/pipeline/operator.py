"""The operator: batches, ticks and commands in; results and incidents out. It does no I/O."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from streamgen.anomaly.driver.runs import Runs
from streamgen.anomaly.policy import Status
from streamgen.core.durations import HOUR
from streamgen.core.errors import BadInput, SnapshotError
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch, Places, Table
from streamgen.pipeline.events.decoding import EventDecoder
from streamgen.pipeline.incidents.commands import Command
from streamgen.pipeline.incidents.planned import PlannedWork
from streamgen.pipeline.incidents.tracker import Context
from streamgen.pipeline.keys.budget import Budget
from streamgen.pipeline.keys.silence import SourceClock, Tick
from streamgen.pipeline.keys.table import Entry, KeyTable
from streamgen.pipeline.logs.evidence import with_findings
from streamgen.pipeline.logs.logbook import FINDINGS
from streamgen.pipeline.models.kinds import ModelStore, innermost
from streamgen.pipeline.output import Output
from streamgen.pipeline.peers.observations import observer
from streamgen.pipeline.result_batches import BatchResults
from streamgen.pipeline.results import Judged
from streamgen.pipeline.review import Review
from streamgen.pipeline.scoring import Handling, Scoring, pipeline_kind
from streamgen.pipeline.state import State
from streamgen.pipeline.windows.clock import Closing, StreamClock
from streamgen.pipeline.windows.journal import Journal

if TYPE_CHECKING:
    from streamgen.pipeline.windowing import Windowing

#: How often, in stream time, the incidents of keys that have gone are looked for.
_SWEEP_SECONDS = HOUR
#: Stream time is stored with every commit, so it must stay small.
_SUSPECTS_STORED = 100
#: What `dump_time` gives before any event.
NO_TIME: dict[str, Any] = {"times": {}, "live": [], "journal": [], "outages": [], "clock": None}


class Operator:
    """One pipeline, or one partition of it. All that a method yields must be taken in turn.

    Without `keeps_time`, closings of windows and idle ticks come as the marks of its batches.
    Keys that stop reporting get incidents only if it `watches_silence`.
    """

    def __init__(
        self,
        config: PipelineConfig,
        state: State | None = None,
        keeps_time: bool = True,
        watches_silence: bool = True,
    ) -> None:
        self.state = state or State(KeyTable(Budget(config)))
        self.table = self.state.table
        #: For how many fields an output is to have `charted` ranges.
        self.charted = 0
        self.watches_silence, self._keeps_time = watches_silence, keeps_time
        self._clock: StreamClock | None = None
        self.configure(config)

    def configure(self, config: PipelineConfig) -> None:
        """Go on under settings of the same shape, with all that has been learned."""
        state, kind = self.state, pipeline_kind(config)
        self.config, self.decode = config, EventDecoder(config).decode
        self._planned, self._review = PlannedWork(config, state.side), Review(config, state)
        self._scoring = Scoring(config, kind, state.table, self._review.settle)
        self._is_watched = self.watches_silence and config.keys.silence and not config.window
        #: Makes and stores all that a key has: its model, and its windows if any.
        self.store: ModelStore = kind
        self._windowing: Windowing | None = None
        if config.window:
            from streamgen.pipeline import windowing  # late, as it imports SciPy

            self._windowing = windowing.Windowing(config, state, kind, self._planned, self._review)
            self.store = self._windowing.store
        if config.window and self._keeps_time:
            earlier, self._clock = self._clock, StreamClock(config)
            if earlier:
                self._clock.restore(earlier.dump())

    def clock(self, origin: int) -> StreamClock | SourceClock | None:
        """Return the clock that idle time moves, if it keeps one for this input partition."""
        return self._clock or (self.state.watch.clocks.get(origin) if self._keeps_time else None)

    def model(self, key: str | None) -> Any:
        """Return a key's model, if it has been made."""
        return innermost(entry.model) if (entry := self.table.entries.get(key)) else None

    def places(self, sources: Sequence[dict[str, Any]]) -> Places:
        """Return the places of the next rows, for a source that has no positions of its own."""
        start, size = self.state.position, len(sources)
        return Places(sources, range(start, start + size), [0] * size)

    def feed(self, records: Sequence[Any]) -> Iterator[Output]:
        """`run` records that come from nowhere in particular."""
        return self.run(self.decode(Table.of_records(records)), self.places([{}] * len(records)))

    def run(self, batch: Batch, places: Places) -> Iterator[Output]:
        """Judge and learn a batch, or put it in windows and judge those that it closes."""
        if self._windowing:
            yield from self._windowing.run(batch, places, self._clock)
        elif len(batch):
            self._judge(batch, places)
            self.state.position = places.positions[-1] + 1
        yield self.state.take_output()

    def tick(self, notice: Closing | Tick) -> Iterator[Output]:
        """Let time move on with no event."""
        if isinstance(notice, Tick):
            self._meet(notice, 0, self.state.position)
        elif self._windowing:
            yield from self._windowing.close([notice])
        yield self.state.take_output()

    def obey(self, command: Command) -> bool:
        """Apply a command before the next record. Say whether it found what it names."""
        state = self.state
        if command.action in ("mute", "unmute"):
            closed = -math.inf if state.progress.closed is None else state.progress.closed
            return self._planned.obey(command, closed if self._windowing else state.position)
        if command.action == "feedback":
            state.tracker.feedback.add(command)
            return True
        if command.action == "undo" and command.verdict:
            return state.tracker.feedback.remove(command.target)
        if command.key not in self.table.entries:
            return False
        if command.action == "accept":
            state.tracker.accept(command)
        elif command.action == "undo":
            state.tracker.withdraw(command)
        else:
            state.tracker.close(command.key, Status.ACCEPTED)
            self.table.retire(command.key)
            self._review.settle()
        return True

    def finish(self) -> Iterator[Output]:
        """Judge the windows that are still open, at the stream's end."""
        if self._windowing and self._clock and (closing := self._clock.finish()):
            yield from self._windowing.finish(closing)
        yield self.state.take_output()

    def dump_time(self) -> dict[str, Any]:
        """Return how far time has come, with what a replay of the unsaved keys needs of that."""
        state, clock = self.state, self._clock and self._clock.dump()
        state.journal.forget_before(next(iter(self.table.unsaved.values()), state.position))
        windows = {"journal": state.journal.steps, "outages": state.progress.outages}
        return state.watch.dump(_SUSPECTS_STORED) | windows | {"clock": clock}

    def restore_time(self, stored: Mapping[str, Any]) -> None:
        """Begin a restore from `dump_time`. Keys are loaded next, then `replay` and `resume`."""
        with _as_malformed_time():
            self.state.journal = Journal(stored["journal"])
            if self._clock and stored["clock"]:
                self._clock.restore(stored["clock"])

    def replay(self, batch: Batch, places: Places, saved: Mapping[Any, int]) -> None:
        """Learn the events that came after their keys were `saved`. No key comes or goes."""
        each = enumerate(zip(batch.keys, places.positions, strict=True))
        skipped = {*batch.marks, *(row for row, (key, at) in each if at < saved.get(key, math.inf))}
        if self._windowing:
            self._windowing.replay(batch, places, skipped)
            return
        (_, positions, origins, _), watch = places, self.state.watch
        handling = Handling(skipped, self._planned.muted_rows(batch, places), may_evict=False)
        for rows, entry, own in self._scoring.score(batch, positions, handling):
            if isinstance(own, Tick):
                watch.clock(own.origin, own.time).stand_at(own.time)
                continue
            has_model = entry is not None or type(own) is Runs
            for row in rows if self._is_watched else ():
                if (time := batch.times[row]) is not None:
                    watch.hear(batch.keys[row], time, origins[row], positions[row], has_model)

    def resume(self, position: int, stored: Mapping[str, Any]) -> None:
        """End a restore, and stand at `position`."""
        if self._windowing:
            self._windowing.replay_closings(position)
        with _as_malformed_time():
            self.state.position, self.state.progress.outages = position, list(stored["outages"])
            self.state.watch.restore(stored)

    def drop_strangers(self) -> None:
        """Let go of what belongs to keys that were reset while it did not run."""
        for key in [key for key in self._review.known_keys() if key not in self.table.entries]:
            self.state.tracker.close(key, Status.ACCEPTED)
            self.table.departed.append(key)
        self._review.settle()

    def _judge(self, batch: Batch, places: Places) -> None:
        (sources, positions, origins, _), keys, times = places, batch.keys, batch.times
        output, review, limits = self.state.output, self._review, self._review.limits
        muted, checked = self._planned.muted_rows(batch, places), limits.rows_to_check(batch)
        handling = Handling((), muted, checked if limits.look_ahead else ())
        tracker = self.state.tracker
        incidents, silences = tracker.incidents.items, tracker.silences.items
        is_watched, hear = self._is_watched, self.state.watch.hear
        observed = observer(batch) if review.fleet else None
        own = output.results.batch = BatchResults(batch, sources, self.config.results.ranges)
        results, rows, charted = output.results.items, output.rows, self.charted

        def result_of(row: int, entry: Entry | None, alone: Judged, is_of_note: bool) -> Any:
            if entry is None:
                output.unjudged[keys[row]] += 1
                return own.record(row, alone)
            if not entry.seen:
                output.admitted.append(row)
            if charted:
                output.charted[len(results)] = alone[1].pop("charted", {})
            is_muted = row in muted
            judged = review.among_peers(observed(row), alone, is_muted) if observed else alone
            if FINDINGS in judged[1]:
                judged = with_findings(judged)
            if not (is_of_note or judged[0].departs):  # the policy has nothing to decide
                return row if is_in_run and judged == alone else own.record(row, judged, is_muted)
            serial = entry.seen + keys[span.start : row].count(keys[row])
            context = Context(sources[row], is_muted, serial, origins[row])
            judged, verdict = review.decide(batch.event(row), entry.model, judged, context)
            return own.record(row, judged, is_muted, *verdict)

        entries, is_plain = self.table.entries, not (observed or charted)
        for span, entry, found in self._scoring.score(batch, positions, handling, charted):
            if is_in_run := type(found) is Runs:
                own.runs = found
            elif type(found) is not tuple:
                self._meet(found, span.start, positions[span.start])
                continue
            rows += span
            is_reporter = is_watched and (is_in_run or entry is not None)
            for row in span:
                is_of_note = (key := keys[row]) in incidents or key in silences or row in checked
                if not is_in_run:
                    results.append(result_of(row, entry, found, is_of_note))
                elif is_plain and not is_of_note:  # no stage adds to it, so it stays in columns
                    results.append(row)
                else:
                    judged = own.judged(row, charted)
                    results.append(result_of(row, entries[key], judged, is_of_note))
                if (is_watched or incidents or silences) and (time := times[row]) is not None:
                    origin, position = origins[row], positions[row]
                    if hear(key, time, origin, position, is_reporter):
                        self._look_for_silences(origin, position)

    def _meet(self, mark: BadInput | Tick | None, row: int, position: int) -> None:
        if isinstance(mark, BadInput):
            self.state.output.refused[row] = mark
        elif isinstance(mark, Tick):
            self.state.watch.clock(mark.origin, mark.time).stand_at(mark.time)
            self._look_for_silences(mark.origin, position, mark)

    def _look_for_silences(self, origin: int, position: int, tick: Tick | None = None) -> None:
        def is_planned(key: str, now: float) -> bool:
            return self._planned.covers(key, now, now, position)

        state, (is_idle, outage) = self.state, tick[2:] if tick else (False, None)
        for silence in (
            state.watch.silences(origin, is_planned, is_idle) if self._is_watched else ()
        ):
            state.output.silent_keys.append(silence.key)
            if self._review.silence(silence, origin, outage):
                state.output.silences.append((silence, origin))
        if seconds := state.watch.clocks[origin].take_elapsed(_SWEEP_SECONDS):
            state.tracker.sweep(origin, seconds, state.watch.clocks[origin].now)


@contextmanager
def _as_malformed_time() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise SnapshotError(f"the stored stream time is malformed: {error}") from None
