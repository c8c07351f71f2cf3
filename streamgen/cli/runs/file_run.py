"""Taking a file's records through a scorer, in time order if they were saved in another."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, TypeAlias

from streamgen.cli.terminal import Stop, StopGuard
from streamgen.core.durations import MINUTE
from streamgen.core.errors import BadInput
from streamgen.files import EventFile
from streamgen.files.read.ordering import Sorter, Steps, Stragglers
from streamgen.files.summary import Summary, printable
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.decoding import Event, EventDecoder
from streamgen.pipeline.events.named_fields import ENOUGH_EVENTS
from streamgen.pipeline.scorer import Scorer
from streamgen.pipeline.windows.progress import Untimely

Observer: TypeAlias = Callable[[dict[str, Any]], object]
# An event's place in the input, its source, and the event.
_Placed: TypeAlias = tuple[int, dict[str, int], Event]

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

    def score(self, observers: list[Observer], guard: StopGuard, write: Observer | None) -> None:
        """Give each result to `observers` as it is scored, and to `write` in input order."""
        guard.rest()
        if not self.file.source.fully_visible:
            events = self._watched(self._events())
        elif self._is_disordered():
            self._score_sorted(observers, guard, write)
            return
        else:
            events = self._events()
        self._judge(events, observers, guard, _in_turn(write))

    def _events(self) -> Iterator[_Placed]:
        decode, summary = self.scorer.decode, self.summary
        is_unwrapped = self.scorer.config.events.is_split
        item, last_line = 0, 0
        for place, (line, record) in enumerate(self.file.reader.records()):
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

    def _judge(
        self,
        events: Iterable[_Placed],
        observers: list[Observer],
        guard: StopGuard,
        keep: Callable[[int, dict[str, Any]], object],
    ) -> None:
        observers, scorer = [self.summary.add, *observers], self.scorer
        changes = scorer.holdings.changes

        def tell(place: int, results: Iterable[dict[str, Any]]) -> None:
            for result in results:
                for observe in observers:
                    observe(result)
                keep(place, result)
                for change in scorer.take_changes() if changes else ():
                    for observe in self.on_change:
                        observe(change)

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

    def _is_disordered(self) -> bool:
        if self.scorer.config.events.time is None:
            return False
        config = self.scorer.config
        decode, steps, stragglers = EventDecoder(config).decode, Steps(), None
        if config.window or config.events.peers:  # where keys share a time, or a prior
            stragglers = Stragglers(config.window.patience if config.window else MINUTE)
        for record in self.file.reader.preview():
            try:
                event = decode(record)
            except BadInput:
                continue
            steps.add(event.key, event.time)
            if stragglers:
                stragglers.add(event.time)
        if stragglers and config.window:  # within the grace, order does not matter
            return stragglers.are_many
        return steps.are_disordered or bool(stragglers and stragglers.are_many)

    def _score_sorted(
        self, observers: list[Observer], guard: StopGuard, write: Observer | None
    ) -> None:
        self.summary.was_sorted = True
        with closing(Sorter()) as events, closing(Sorter()) as results:
            time = -math.inf
            for placed in self._events():
                if placed[2].time is not None:  # one with no time stays behind the one before
                    time = placed[2].time
                events.add(time, placed)
                self._events_sorted += 1
            if self.scorer.windows:  # their results have no place in the input
                self._judge(events, observers, guard, _in_turn(write))
                return
            # What the models have learned by a stop must still be written.
            with suppress(Stop):
                self._judge(events, observers, guard, results.add if write else _discard)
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
