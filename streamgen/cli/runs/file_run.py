"""Taking a file's records through a scorer, in time order if they were saved in another."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from operator import itemgetter
from typing import Any, TypeAlias

from streamgen.cli.terminal import Stop, StopGuard
from streamgen.core.durations import MINUTE
from streamgen.core.errors import BadInput
from streamgen.files import EventFile
from streamgen.files.read.batches import LineBatches
from streamgen.files.read.ordering import Sorter, Steps, Stragglers
from streamgen.files.read.source import NumberedRecord
from streamgen.files.summary import Summary, printable
from streamgen.files.write.results import ResultWriter
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.decoding import Event, EventDecoder
from streamgen.pipeline.events.named_fields import ENOUGH_EVENTS
from streamgen.pipeline.ordinary import OrdinaryResults
from streamgen.pipeline.scorer import Scorer
from streamgen.pipeline.windows.progress import Untimely

Observer: TypeAlias = Callable[[dict[str, Any]], object]
# An event's place in the input, its source, and the event.
_Placed: TypeAlias = tuple[int, dict[str, int], Event]
_Results: TypeAlias = Iterable[dict[str, Any]]

_STEPS_TO_JUDGE_A_PIPE = 20


def _discard(place: int, result: dict[str, Any]) -> None:
    pass


def _in_turn(write: Observer | None) -> Callable[[int, dict[str, Any]], object]:
    return (lambda _, result: write(result)) if write else _discard


class FileRun:
    """Bad lines are reported as they are met, and all else in `summary`.

    If the stream `goes_on` in another run, the windows that are open at the end stay so.
    """

    def __init__(self, file: EventFile, scorer: Scorer, goes_on: bool = False) -> None:
        self.file, self.scorer, self._goes_on = file, scorer, goes_on
        #: Each hears of every change to an incident, after the result that brought it about.
        self.on_change: list[Observer] = []
        self.summary = Summary(scorer.config)
        self._events_sorted = 0

    def fraction_done(self) -> float | None:
        if self.summary.was_sorted:
            return self.scorer.position / max(self._events_sorted, 1)
        return self.file.fraction_read()

    def score(
        self, observers: list[Observer], guard: StopGuard, writer: ResultWriter | None
    ) -> None:
        """Give each result to `observers` as it is scored, and to `writer` in input order."""
        guard.rest()
        write = writer.one if writer else None
        batches = LineBatches.of(self.file, self.scorer.config)
        events = self._events(self.file.reader.records)
        if not self.file.source.fully_visible:
            events = self._watched(events)
        elif self._is_disordered(batches):
            self._score_sorted(events, observers, guard, write)
            return
        tell = self._teller(observers, _in_turn(write))

        def tell_batch(results: _Results) -> None:
            if isinstance(results, OrdinaryResults) and writer and not observers:
                self.summary.add_ordinary(results)
                writer.ordinary(results)
            else:
                tell(0, results)

        if batches and self.scorer.takes_batches:
            events = self._events(lambda: self._left_by_batches(batches, guard, tell_batch))
        self._judge(events, tell, guard)

    def _left_by_batches(
        self, batches: LineBatches, guard: StopGuard, tell: Callable[[_Results], object]
    ) -> Iterator[NumberedRecord]:
        """Score what can be scored by the batch, and yield each other record in its turn."""
        for lines, batch in batches.batches():
            if batch is None or self.summary.absent.pending:
                yield from batches.records(lines)
                continue
            guard.busy, seen = True, 0
            sources = [{"line": number} for number, _ in lines]
            for at in self.scorer.feed_many(batch, sources.__getitem__, tell):
                self.summary.see_run(batch, seen, at)
                yield from batches.records(lines[at : at + 1])
                guard.busy, seen = True, at + 1
            self.summary.see_run(batch, seen, len(lines))
            guard.rest()

    def _events(self, records: Callable[[], Iterator[NumberedRecord]]) -> Iterator[_Placed]:
        decode, summary = self.scorer.decode, self.summary
        is_unwrapped = self.scorer.config.events.is_split
        item, last_line = 0, 0
        for place, (line, record) in enumerate(records()):
            source = {"line": line}
            if is_unwrapped:
                source["item"] = item = item + 1 if line == last_line else 0
                last_line = line
            try:
                if isinstance(record, BadInput):
                    raise record
                summary.absent.see(record)
                event = decode(record)
            except BadInput as error:
                self._report(source, error)
            else:
                summary.see(event)
                yield place, source, event

    def _teller(
        self, observers: list[Observer], keep: Callable[[int, dict[str, Any]], object]
    ) -> Callable[[int, _Results], None]:
        """Return what passes on the results that the event at a place has brought about."""
        observers, scorer = [self.summary.add, *observers], self.scorer
        changes = scorer.holdings.changes

        def tell(place: int, results: _Results) -> None:
            for result in results:
                for observe in observers:
                    observe(result)
                keep(place, result)
                for change in scorer.take_changes() if changes else ():
                    for observe in self.on_change:
                        observe(change)

        return tell

    def _judge(
        self, events: Iterable[_Placed], tell: Callable[[int, _Results], None], guard: StopGuard
    ) -> None:
        scorer = self.scorer
        for place, source, event in events:
            guard.busy = True
            try:
                results = scorer.feed(event, source)
            except BadInput as error:
                self._report(source, error)
            else:
                tell(place, results)
            guard.rest()
        guard.busy = True
        if not self._goes_on:
            tell(0, scorer.finish())

    def _is_disordered(self, batches: LineBatches | None) -> bool:
        if self.scorer.config.events.time is None:
            return False
        config, steps, stragglers = self.scorer.config, Steps(), None
        if config.window or config.events.peers or self.scorer.watches_silence:
            # Keys then share the stream's time, or a prior.
            stragglers = Stragglers(config.window.patience if config.window else MINUTE)
        for key, time in self._keys_and_times(batches):
            if not config.window:
                steps.add(key, time)
            if stragglers:
                stragglers.add(time)
        return steps.are_disordered or bool(stragglers and stragglers.are_many)

    def _keys_and_times(self, batches: LineBatches | None) -> Iterator[tuple[Any, float | None]]:
        decode = EventDecoder(self.scorer.config).decode

        def of_records(records: Iterable[Any]) -> Iterator[tuple[Any, float | None]]:
            for record in records:
                with suppress(BadInput):
                    if not isinstance(record, BadInput):
                        yield (event := decode(record)).key, event.time

        if batches is None:
            return of_records(self.file.reader.preview())
        return chain.from_iterable(
            zip(batch.keys, map(itemgetter(0), batch.moments), strict=True)
            if batch
            else of_records(record for _, record in batches.records(lines))
            for lines, batch in batches.batches(preview=True)
        )

    def _score_sorted(
        self,
        unsorted: Iterator[_Placed],
        observers: list[Observer],
        guard: StopGuard,
        write: Observer | None,
    ) -> None:
        self.summary.was_sorted = True
        with closing(Sorter()) as events, closing(Sorter()) as results:
            time = -math.inf
            for placed in unsorted:
                if placed[2].time is not None:  # one with no time stays behind the one before
                    time = placed[2].time
                events.add(time, placed)
                self._events_sorted += 1
            if self.scorer.windows:  # their results have no place in the input
                self._judge(events, self._teller(observers, _in_turn(write)), guard)
                return
            # What the models have learned by a stop must still be written.
            with suppress(Stop):
                self._judge(
                    events, self._teller(observers, results.add if write else _discard), guard
                )
            guard.busy = True
            if write:
                for result in results:
                    write(result)

    def _watched(self, events: Iterator[_Placed]) -> Iterator[_Placed]:
        """A live pipe cannot be sorted, and may never reach its summary."""
        steps = None if self.scorer.windows else Steps()
        for count, (place, source, event) in enumerate(events, 1):
            if steps is not None:
                steps.add(event.key, event.time)
                if steps.total >= _STEPS_TO_JUDGE_A_PIPE and steps.are_disordered:
                    steps = None
                    self._say(
                        "the times run backwards, and a pipe is scored as it arrives: "
                        "save it to a file, which is scored in time order"
                    )
            if count == ENOUGH_EVENTS:
                for finding in self.summary.absent.findings():
                    self._say(finding)
            yield place, source, event

    def _report(self, source: dict[str, int], error: BadInput) -> None:
        if isinstance(error, PassedOver | Untimely):  # no fault of the line
            self.summary.leave_out(source["line"], error)
            return
        self.summary.add_fault(source["line"], error)
        self._say(f"{', '.join(f'{name} {n}' for name, n in source.items())}: {error}")

    def _say(self, text: str) -> None:
        print(printable(f"{self.file.source.name}: {text}"), file=sys.stderr)
