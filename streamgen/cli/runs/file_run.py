"""Taking a file's records through an operator, in time order if they were saved in another."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import Any, TypeAlias

from streamgen.cli.terminal import Stop, StopGuard
from streamgen.core.durations import MINUTE
from streamgen.core.errors import BadInput
from streamgen.core.wording import printable
from streamgen.files import EventFile
from streamgen.files.read.ordering import Steps, Stragglers
from streamgen.files.read.parts import Part, read_parts
from streamgen.files.read.spooling import Sorter, Spool
from streamgen.files.summary import Summary
from streamgen.files.write.results import Write
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch, Table
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.named_fields import ENOUGH_EVENTS
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output
from streamgen.pipeline.result_batches import Results
from streamgen.pipeline.windows.progress import Untimely

Observer: TypeAlias = Callable[[Output], object]

_STEPS_TO_JUDGE_A_PIPE = 20
_SORTED_BATCH = 2_048


class FileRun:
    """Bad lines are reported as they are met, and all else in `summary`.

    If the stream `goes_on` in another run, the windows that are open at the end stay so.
    With `step`, observers hear of each so many rows before the next are judged.
    """

    def __init__(
        self, file: EventFile, operator: Operator, goes_on: bool = False, step: int | None = None
    ) -> None:
        self.file, self.operator, self._goes_on, self._step = file, operator, goes_on, step
        self.summary = Summary(operator.config)
        self._rows_read, self._is_spooling = 0, False

    def fraction_done(self) -> float | None:
        read = self.file.fraction_read()
        if not self._is_spooling or read is None:
            return read
        return read * (0.2 + 0.8 * self.operator.state.position / max(self._rows_read, 1))

    def score(self, observers: list[Observer], guard: StopGuard, write: Write | None) -> None:
        """Give each output to `observers` as it comes, and results to `write` in input order."""

        def write_in_turn(output: Output, _: Sequence[int]) -> object:
            return write and write(output.results)

        guard.rest()
        if self.operator.config.events.time is None or not self.file.source.fully_visible:
            self._run(self._watched(self._read()), observers, guard, write_in_turn)
            return
        # Its order is known only at its end, so the events are kept, and need no second parse.
        with closing(Spool()) as spool:
            latest, is_in_order, self._is_spooling = -math.inf, True, True
            for part in self._read():
                spool.add(part)
                if is_in_order and (times := [t for t in part.batch.times if t is not None]):
                    is_in_order, latest = latest <= times[0] and times == sorted(times), times[-1]
            if is_in_order or not self._is_disordered(spool):
                self._run(spool, observers, guard, write_in_turn)
                return
            self.summary.was_sorted = True
            if self.operator.config.window or not write:  # their results have no place in the input
                self._run(_in_time_order(spool), observers, guard, write_in_turn)
            else:
                self._run_sorted(_in_time_order(spool), observers, guard, write)

    def _read(self) -> Iterator[Part]:
        def decode(table: Table) -> Batch:
            self.summary.absent.see_table(table)
            return self.operator.decode(table)

        for part in read_parts(self.file, decode, self.operator.config.events.is_split):
            self._rows_read += len(batch := part.batch)
            self.summary.see(batch)
            if batch.marks:
                self._report(part.sources(), batch.marks)
                batch.marks = dict.fromkeys(batch.marks)
            yield part

    def _run(
        self,
        parts: Iterable[Part],
        observers: list[Observer],
        guard: StopGuard,
        keep: Callable[[Output, Sequence[int]], object],
    ) -> None:
        def tell(outputs: Iterable[Output], sources: Sequence[Any], places: Sequence[int]) -> None:
            for output in outputs:
                self._report(sources, output.refused)
                for observe in (self.summary.add, *observers):
                    observe(output)
                keep(output, places)

        operator = self.operator
        for part in _cut(parts, self._step) if self._step else parts:
            guard.busy, sources = True, part.sources()
            tell(operator.run(part.batch, operator.places(sources)), sources, part.places)
            guard.rest()
        guard.busy = True
        if not self._goes_on:
            tell(operator.finish(), [], [])

    def _run_sorted(
        self, parts: Iterable[Part], observers: list[Observer], guard: StopGuard, write: Write
    ) -> None:
        def keep(output: Output, places: Sequence[int]) -> None:
            results.add(zip(map(places.__getitem__, output.rows), output.results, strict=True))

        with closing(Sorter()) as results:
            with suppress(Stop):  # what the models have learned by a stop must still be written
                self._run(parts, observers, guard, keep)
            guard.busy, ordered = True, iter(results)
            while some := list(islice(ordered, _SORTED_BATCH)):
                write(Results(some))

    def _is_disordered(self, parts: Iterable[Part]) -> bool:
        config, steps, stragglers = self.operator.config, Steps(), None
        if config.window or config.events.peers or self.operator.watches_silence:
            # Keys then share the stream's time, or a prior.
            stragglers = Stragglers(config.window.grace_seconds if config.window else MINUTE)
        for part in parts:
            for key, time in zip(part.batch.keys, part.batch.times, strict=True):
                if not config.window:
                    steps.add(key, time)
                if stragglers:
                    stragglers.add(time)
        return steps.are_disordered or bool(stragglers and stragglers.are_many)

    def _watched(self, parts: Iterator[Part]) -> Iterator[Part]:
        """A live pipe cannot be sorted, and may never reach its summary."""
        is_live = not self.file.source.fully_visible
        steps = Steps() if is_live and not self.operator.config.window else None
        is_told = not is_live
        for part in parts:
            if steps:
                for key, time in zip(part.batch.keys, part.batch.times, strict=True):
                    steps.add(key, time)
            if steps and steps.total >= _STEPS_TO_JUDGE_A_PIPE and steps.are_disordered:
                steps = None
                self._say(
                    "the times run backwards, and a pipe is scored as it arrives: "
                    "save it to a file, which is scored in time order"
                )
            if not is_told and (is_told := self.summary.decoded >= ENOUGH_EVENTS):
                for finding in self.summary.absent.findings():
                    self._say(finding)
            yield part

    def _report(self, sources: Sequence[dict[str, int]], faults: dict[int, BadInput]) -> None:
        for row, error in sorted(faults.items()):
            source = sources[row]
            if isinstance(error, PassedOver | Untimely):  # no fault of the line
                self.summary.leave_out(source["line"], error)
            else:
                self.summary.add_fault(source["line"], error)
                self._say(f"{', '.join(f'{name} {n}' for name, n in source.items())}: {error}")

    def _say(self, text: str) -> None:
        print(printable(f"{self.file.source.name}: {text}"), file=sys.stderr)


def _cut(parts: Iterable[Part], step: int) -> Iterator[Part]:
    for part in parts:
        kept = [row for row in range(len(part.batch)) if row not in part.batch.marks]
        yield from (part.only(kept[at : at + step]) for at in range(0, len(kept), step))


def _in_time_order(parts: Iterable[Part]) -> Iterator[Part]:
    with closing(Sorter()) as events:
        time, has_items = -math.inf, False
        for batch, places, lines, items in parts:
            ranked, has_items = [], items is not None
            for row in (row for row in range(len(batch)) if row not in batch.marks):
                if batch.times[row] is not None:  # one with no time stays behind the one before
                    time = batch.times[row]
                own = batch.event(row), places[row], lines[row], items[row] if items else 0
                ranked.append((time, own))
            events.add(ranked)
        ordered = iter(events)
        while some := list(islice(ordered, _SORTED_BATCH)):
            own_events, places, lines, items = zip(*some, strict=True)
            yield Part(Batch.of_events(own_events), places, lines, items if has_items else None)


def required_fields(config: PipelineConfig, ignored: list[str]) -> list[tuple[str, str]]:
    """Return the fields that a file must have besides its key and time, each after its flag."""
    peers = [("--peers", name)] if isinstance(name := config.events.peers, str) else []
    return [*(("--ignore", name) for name in ignored), *peers]
