"""From the answers to some queries to events: one for each set of labels at each step."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streamgen.core.errors import ConfigError
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_FIELDS
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.config.watch import KEY, TIME
from streamgen.pipeline.events.batches import Batch, Block, Table
from streamgen.pipeline.events.decoding import EventDecoder
from streamgen.pipeline.events.labels import series_name

#: A batch is whole steps, until it has so many events or values.
_BATCH_EVENTS, _BATCH_VALUES = 16_384, 200_000


class Series(NamedTuple):
    """One field of one entity, with its `[time, "value"]` pairs."""

    field: str
    labels: tuple[tuple[str, str], ...]
    points: list[Any]


@functools.lru_cache(maxsize=1 << 17)
def _entity(labels: tuple[tuple[str, str], ...]) -> tuple[str, dict[str, str]]:
    own = sorted(pair for pair in labels if pair[0] != "__name__")
    return series_name("", own) or "{}", dict(own)


class Samples:
    """All that is known of `count` steps from `start`.

    Events do not depend on how the time was cut into ranges: keys and fields are in a fixed order,
    and a value that is absent is like NaN.
    """

    def __init__(self, series: Sequence[Series], start: float, step: float, count: int) -> None:
        self._start, self._step, self._count = start, step, count
        entities = [_entity(own.labels) for own in series]
        self._entities = dict(sorted(entities, key=itemgetter(0)))
        place = {key: at for at, key in enumerate(self._entities)}
        by_field: defaultdict[str, list[int]] = defaultdict(list)
        for at, own in enumerate(series):
            by_field[own.field].append(at)
        self._present = np.zeros((count, len(place)), bool)
        #: For each field: the places of its keys in order, and a column of values for each.
        self._fields: dict[str, tuple[Any, Floats]] = {}
        for name in sorted(by_field):
            keys = np.array([place[entities[at][0]] for at in by_field[name]])
            self._add(name, keys, [series[at].points for at in by_field[name]])

    def __len__(self) -> int:
        return len(self._entities)

    def summary(self, step: int) -> tuple[int, float]:
        """Return the count and the sum of a step's values, which a late sample would change."""
        each = [values[step] for _, values in self._fields.values()]
        finite = np.concatenate([own[np.isfinite(own)] for own in each] or [np.zeros(0)])
        return len(finite), float(np.abs(finite).sum())

    def batches(self, config: PipelineConfig, first: int) -> Iterator[tuple[float, Batch | None]]:
        """Yield the steps from number `first` on, each batch after the time of its last step.

        A step with no sample at all is None.
        """
        decode, sizes = EventDecoder(config).decode, self._present.sum(axis=1).tolist()
        groups, labels = self._groups(), np.array([*self._entities.values()], object)
        width = max(sum(len(keys) for keys, _ in self._fields.values()) / max(len(self), 1), 1.0)
        most = min(_BATCH_EVENTS, _BATCH_VALUES / width)
        while (end := first + 1) <= self._count:
            events, batch = sizes[first], None
            while 0 < events < most and end < self._count and sizes[end]:
                events, end = events + sizes[end], end + 1
            if events:
                batch = decode(self._table(config, groups, slice(first, end), events))
                for _, columns in batch.blocks:  # a label is no field, though `where` may read it
                    for name in config.events.where.keys() - self._fields.keys():
                        columns.pop(name, None)
                batch.extras["entity"] = labels[self._present[first:end].nonzero()[1]].tolist()
            yield self._start + (end - 1) * self._step, batch
            first = end

    def _add(self, name: str, keys: Any, points: list[list[Any]]) -> None:
        flat = list(chain.from_iterable(points))
        own, columns = np.unique(keys, return_inverse=True)
        times = np.fromiter(map(itemgetter(0), flat), np.float64, len(flat))
        numbers = np.fromiter(map(float, map(itemgetter(1), flat)), np.float64, len(flat))
        steps = np.rint((times - self._start) / self._step).astype(np.int64)
        is_asked = (steps >= 0) & (steps < self._count)
        steps, columns = steps[is_asked], np.repeat(columns, list(map(len, points)))[is_asked]
        values = np.full((self._count, len(own)), np.nan)
        values[steps, columns], self._present[steps, own[columns]] = numbers[is_asked], True
        self._fields[name] = own, values

    def _groups(self) -> list[tuple[tuple[str, ...], Any]]:
        """Return each set of fields, and the places of the keys that have just those."""
        fields: list[list[str]] = [[] for _ in self._entities]
        for name, (keys, _) in self._fields.items():
            for at in keys.tolist():
                fields[at].append(name)
        groups = defaultdict(list)
        for at, names in enumerate(fields):
            groups[tuple(names)].append(at)
        if (widest := max(map(len, groups), default=0)) > MAX_FIELDS:
            raise ConfigError(
                f"one set of labels has {widest:,} metrics; the limit is {MAX_FIELDS:,}"
            )
        return [(names, np.array(keys)) for names, keys in groups.items()]

    def _table(self, config: PipelineConfig, groups: list[Any], steps: slice, size: int) -> Table:
        present, names, blocks = self._present[steps], np.array([*self._entities], object), []
        rows, events = present.cumsum().reshape(present.shape) - 1, config.events
        wanted = {*events.where, *events.role_fields} - {KEY, TIME, *self._fields}
        for fields, keys in groups:
            at, of = present[:, keys].nonzero()
            own = names[keys[of]].tolist()
            columns = {KEY: own, TIME: (self._start + (steps.start + at) * self._step).tolist()}
            columns |= {name: [self._entities[key].get(name) for key in own] for name in wanted}
            for name in fields:
                has, values = self._fields[name]
                columns[name] = values[steps.start + at, has.searchsorted(keys)[of]].tolist()
            if own:
                blocks.append(Block(rows[at, keys[of]].tolist(), columns))
        return Table(size, blocks, {})
