"""Taking a file's records through a scorer, in time order if they were saved in another."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, TypeAlias

from streamgen.cli.terminal import Stop, StopGuard
from streamgen.core.errors import BadInput
from streamgen.files import EventFile
from streamgen.files.read.ordering import Sorter, Steps
from streamgen.files.summary import Summary, printable
from streamgen.pipeline.events.decoding import Event, EventDecoder
from streamgen.pipeline.events.named_fields import ENOUGH_EVENTS
from streamgen.pipeline.scorer import Scorer

Observer: TypeAlias = Callable[[dict[str, Any]], object]
# An event's place in the input, its source, and the event.
_Placed: TypeAlias = tuple[int, dict[str, int], Event]

_STEPS_TO_JUDGE_A_PIPE = 20


def _discard(place: int, result: dict[str, Any]) -> None:
    pass


class FileRun:
    """Bad lines are reported as they are met, and all else in `summary`."""

    def __init__(self, file: EventFile, scorer: Scorer) -> None:
        self.file, self.scorer = file, scorer
        self.summary = Summary(scorer.config)
        self._events_sorted = 0

    def fraction_done(self) -> float | None:
        if self.summary.was_sorted:
            return self.summary.events / max(self._events_sorted, 1)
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
        self._judge(events, observers, guard, (lambda _, r: write(r)) if write else _discard)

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
                summary.lookalikes.see(event.fields)
                yield place, source, event

    def _judge(
        self,
        events: Iterable[_Placed],
        observers: list[Observer],
        guard: StopGuard,
        keep: Callable[[int, dict[str, Any]], object],
    ) -> None:
        observers, score = [self.summary.add, *observers], self.scorer.score_event
        for place, source, event in events:
            guard.busy = True
            try:
                result = score(event, source)
            except BadInput as error:
                self._report(source, error)
            else:
                for observe in observers:
                    observe(result)
                keep(place, result)
            guard.rest()
        guard.busy = True

    def _is_disordered(self) -> bool:
        if self.scorer.config.events.time is None:
            return False
        decode, steps = EventDecoder(self.scorer.config).decode, Steps()
        for record in self.file.reader.preview():
            try:
                event = decode(record)
            except BadInput:
                continue
            steps.add(event.key, event.time)
        return steps.are_disordered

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
            # What the models have learned by a stop must still be written.
            with suppress(Stop):
                self._judge(events, observers, guard, results.add if write else _discard)
            guard.busy = True
            if write:
                for result in results:
                    write(result)

    def _watched(self, events: Iterator[_Placed]) -> Iterator[_Placed]:
        """A live pipe cannot be sorted, and may never reach its summary."""
        steps: Steps | None = Steps()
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
        self.summary.add_fault(source["line"], error)
        self._say(f"{', '.join(f'{name} {n}' for name, n in source.items())}: {error}")

    def _say(self, text: str) -> None:
        print(printable(f"{self.file.source.name}: {text}"), file=sys.stderr)
