"""A batch's events through their keys' models, which give each its evidence."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgen.anomaly import Detector
from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.driver.runs import Runs
from streamgen.anomaly.driver.wall_clock import WallClock
from streamgen.anomaly.findings import Evidence
from streamgen.anomaly.result import FALSE_ALARM_RATE
from streamgen.core.errors import BadInput
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch
from streamgen.pipeline.formats.differencing import DifferencingKind
from streamgen.pipeline.keys.table import Entry, KeyTable
from streamgen.pipeline.logs.logbook import LogbookKind
from streamgen.pipeline.models.kinds import ModelKind, innermost, model_kind

#: What is said of an event that no model has judged.
UNJUDGED = Evidence(None, 1.0, 0.0, False, True, FALSE_ALARM_RATE)
#: Fewer events would not repay the cost of laying them out for the engines.
_LEAST_BATCH = 12


class Handling(NamedTuple):
    """The rows that are to be passed by, not learned, or judged with a pause after each."""

    skipped: Collection[int]
    muted: Collection[int]
    alone: Collection[int] = ()
    may_evict: bool = True


def pipeline_kind(config: PipelineConfig) -> ModelKind:
    """Return the kind that `model.type` names, with what peers, totals and logs add to it."""
    kind = model_kind(config)
    if config.events.peers:
        from streamgen.pipeline.peers.young import YoungKind  # late, as few pipelines have peers

        kind = YoungKind(kind, config.model.false_alarm_rate or FALSE_ALARM_RATE)
    if config.model.type == "detector" and config.events.format == "json":
        return LogbookKind(kind)
    return DifferencingKind(kind) if config.events.format == "otlp" else kind


class Scoring:
    """Gives each key that there is room for a model. `settle` is called after any eviction."""

    def __init__(
        self, config: PipelineConfig, kind: ModelKind, table: KeyTable, settle: Callable[[], object]
    ) -> None:
        self._kind, self._table, self._settle = kind, table, settle
        self._clock, self._ranges = WallClock.of(config.events.timezone), config.results.ranges
        self._has_engines = config.model.type == "detector"

    def score(
        self, batch: Batch, positions: Sequence[int], handling: Handling, charted: int = 0
    ) -> Iterator[tuple[range, Entry | None, Any]]:
        """Judge and learn the rows. Yield them in order, with what was found.

        For a run of ordinary rows that is the `Runs` that holds their verdicts. One row comes with
        its key's entry and a `Judged`, with up to `charted` ranges in its field "charted"; or with
        its mark, or the error. No entry's `seen` counts the rows yet.
        """
        keys, table, at = batch.keys, self._table, 0
        owner_of = {key: owner for owner, key in enumerate(dict.fromkeys(keys))}
        runs = self._runs(batch, owner_of, handling, max(self._ranges, charted))
        while at < len(batch):
            if runs and (end := runs.end_of_run(at)) > at:
                yield range(at, end), None, runs
                growth, changed, at = self._count(keys[at:end], positions[at:end]), set[Any](), end
            else:
                growth = yield from self._step(batch, at, positions[at], handling, charted)
                at, changed = at + 1, {keys[at]}
            if growth > 0 and handling.may_evict:
                table.shed(growth, positions[at - 1])
            for key in changed.union(table.departed) & owner_of.keys() if runs else ():
                runs.resume(owner_of[key], self._engine(key), at)  # type: ignore[union-attr]
            if table.departed:
                self._settle()

    def _count(self, keys: list[Any], positions: Sequence[int]) -> int:
        """Tell the table and the models of a run. Return the bytes that those have grown by."""
        table, counts, growth = self._table, Counter(keys), 0
        firsts = dict(zip(reversed(keys), reversed(positions), strict=True))
        lasts = dict(zip(keys, positions, strict=True))
        for key in counts:
            table.unsaved.setdefault(key, firsts[key])
        for key in reversed(firsts):  # by their last events
            innermost((entry := table.entries[key]).model).count_events(counts[key])
            growth += table.touch(key, entry, lasts[key], counts[key])
        return growth

    def _step(self, batch: Batch, row: int, position: int, handling: Handling, charted: int) -> Any:
        """Take a row that no run has. Return the bytes that its model has grown by."""
        key, table, rows = batch.keys[row], self._table, range(row, row + 1)
        if row in batch.marks or row in handling.skipped:
            yield rows, None, batch.marks.get(row)
            return 0
        if (known := table.entries.get(key)) is None and not table.may_enter(key, position):
            table.turn_away(key, position)
            yield rows, None, (UNJUDGED, {"unjudged": True})
            return 0
        if known:  # first: a user's model may change and then fail, which a replay must repeat
            table.unsaved.setdefault(key, position)
        entry, event = known or Entry(self._kind.create(), 0, position), batch.event(row)
        try:
            evidence, further = self._kind.step(entry.model, event, row not in handling.muted)
        except BadInput as error:
            yield rows, None, error
            return 0
        if event.totals is not None:  # its measures were filled in, and later stages need them
            batch.filled[row] = event
        if charted and isinstance(model := innermost(entry.model), Detector):
            further = further | {"charted": model.ranges(charted)}
        yield rows, entry, (evidence, further)
        if known:
            return table.touch(key, entry, position)
        entry.seen = 1
        table.enter(key, entry)
        return 0

    def _runs(
        self, batch: Batch, owner_of: dict[Any, int], handling: Handling, ranges: int
    ) -> Runs | None:
        if not self._has_engines or len(batch) < _LEAST_BATCH:
            return None
        offsets = self._clock.offsets_at(batch.times, batch.offsets)
        moments = np.array([batch.times, offsets], np.float64).T.copy()
        owners = np.fromiter(map(owner_of.__getitem__, batch.keys), np.int64, len(batch))
        alone = {*handling.skipped, *handling.muted, *handling.alone}
        for column in (batch.extras.get(name, ()) for name in ("totals", "texts")):
            alone.update(row for row, own in enumerate(column) if own is not None)
        if len(alone) == len(batch):
            return None
        return Runs(batch.blocks, moments, owners, list(map(self._engine, owner_of)), alone, ranges)

    def _engine(self, key: str | None) -> Engine | None:
        model = innermost(entry.model) if (entry := self._table.entries.get(key)) else None
        return None if model is None else model.engine_for_batches()
