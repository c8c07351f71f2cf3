"""Events by the column. Every stage takes a batch, and one event is a batch of one."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.values import NESTED, SCALARS, flatten
from streamgen.pipeline.events.unreadable import or_fault

Column: TypeAlias = Sequence[Any]
#: For each row that holds no event: why it was refused, or its transport's notice of the time.
Marks: TypeAlias = dict[int, Any]

_EXTRAS = ("label", "included", "entity", "peers", "totals", "texts")


@dataclass(slots=True)
class Event:
    """One row of a batch. `fields` is flat, and holds only what the model may learn."""

    key: str | None
    time: float | None
    fields: dict[str, Any]
    #: The offset from UTC, in seconds, that the time was written with.
    offset: float = 0.0
    label: Any = None
    included: dict[str, Any] | None = None
    #: With a key of several fields, their values.
    entity: dict[str, str | None] | None = None
    #: With `events.peers`, the name of its entity's group.
    peers: str | None = None
    #: What a cumulative metric has added up, from which its empty fields are worked out.
    totals: str | None = None
    #: Its log messages, which are not among its fields.
    texts: dict[str, str] | None = None


class Block(NamedTuple):
    """The rows that have the same fields, in order, and a column for each field."""

    rows: Sequence[int]
    columns: dict[str, Column]

    def without(self, marks: Marks) -> "Block":
        if not marks or marks.keys().isdisjoint(self.rows):
            return self
        kept = [place for place, row in enumerate(self.rows) if row not in marks]
        columns = {name: _pick(column, kept) for name, column in self.columns.items()}
        return Block(_pick(self.rows, kept), columns)


class Places(NamedTuple):
    """For each row of a batch: its result's `source`, and its record's position in the log."""

    sources: Sequence[dict[str, Any]]
    positions: Sequence[int]
    #: The input partition that it came from, and when it entered its topic, in epoch seconds.
    origins: Sequence[int]
    arrivals: Sequence[float] | None = None


class Table(NamedTuple):
    """Records whose nested fields have dotted names. Each row is in one block, or is marked."""

    size: int
    blocks: list[Block]
    marks: Marks

    @classmethod
    def of_records(cls, records: Sequence[Any]) -> Self:
        """Anything that is not a record becomes its row's mark."""
        marks: Marks = {}
        rows: Sequence[int] = range(len(records))
        if set(map(type, records)) != {dict}:
            each = enumerate(map(or_fault, records))
            marks = {row: own for row, own in each if not isinstance(own, Mapping)}
            rows = [row for row in rows if row not in marks]
        blocks = _spread(rows, [_pick(records, rows)], records.__getitem__, marks) if rows else []
        return cls(len(records), blocks, marks)

    @classmethod
    def of_columns(cls, size: int, columns: Mapping[str, Column], marks: Marks) -> Self:
        """The cells of marked rows are not looked at."""
        rows, kept = Block(range(size), dict(columns)).without(marks)

        def record(row: int) -> dict[str, Any]:
            return {name: column[row] for name, column in columns.items()}

        return cls(size, _spread(rows, list(kept.values()), record, marks) if rows else [], marks)

    def records(self) -> list[Any]:
        """Return each row's flat record, or its mark."""
        records: list[Any] = [self.marks.get(row) for row in range(self.size)]
        for rows, columns in self.blocks:
            for place, row in enumerate(rows):
                if row not in self.marks:
                    records[row] = {name: column[place] for name, column in columns.items()}
        return records


@dataclass
class Batch:
    """A table whose key, time and other roles have been taken out. `extras` are `Event`'s."""

    keys: list[Any]
    times: list[Any]
    offsets: list[float]
    blocks: list[Block]
    marks: Marks = field(default_factory=dict)
    extras: dict[str, list[Any]] = field(default_factory=dict)
    #: The events whose empty fields have been worked out from their totals.
    filled: dict[int, Event] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of_events(cls, events: Sequence[Event]) -> Self:
        extras = {name: [getattr(event, name) for event in events] for name in _EXTRAS}
        return cls(
            [event.key for event in events],
            [event.time for event in events],
            [event.offset for event in events],
            Table.of_records([event.fields for event in events]).blocks,
            extras={name: own for name, own in extras.items() if own.count(None) < len(own)},
        )

    @functools.cached_property
    def _block_places(self) -> list[Any]:
        """For each event, its block's number and its place there."""
        places: list[Any] = [None] * len(self)
        for number, (rows, _) in enumerate(self.blocks):
            for place, row in enumerate(rows):
                places[row] = number, place
        return places

    def event(self, row: int) -> Event:
        if row in self.filled:
            return self.filled[row]
        number, place = (
            (0, row) if len(self.blocks[0].rows) == len(self) else self._block_places[row]
        )
        fields = {name: column[place] for name, column in self.blocks[number].columns.items()}
        extras = {name: own[row] for name, own in self.extras.items()}
        return Event(self.keys[row], self.times[row], fields, self.offsets[row], **extras)


def convert(
    read: Callable[[Any], Any], column: Column, rows: Sequence[int], marks: Marks
) -> list[Any]:
    """Return what `read` gives for each cell. One that it refuses is None, and marks its row."""
    # Equal values of different types, such as 1 and True, may not be read alike.
    kinds = set(map(type, column)) - {type(None)}
    if len(kinds) > 1 or not kinds <= SCALARS:
        return convert_each(read, column, rows, marks)
    distinct, faults = list(dict.fromkeys(column)), dict[Any, Any]()
    values = dict(zip(distinct, convert_each(read, distinct, distinct, faults), strict=True))
    for row, cell in zip(rows, column, strict=True) if faults else ():
        if cell in faults:
            marks.setdefault(row, faults[cell])
    return list(map(values.__getitem__, column))


def convert_each(
    read: Callable[[Any], Any], column: Iterable[Any], rows: Sequence[int], marks: Marks
) -> list[Any]:
    """`convert`, but `read` is called just once for each cell, in order."""
    values = []
    for row, cell in zip(rows, column, strict=True):
        try:
            values.append(read(cell))
        except BadInput as error:
            marks.setdefault(row, error.with_traceback(None))
            values.append(None)
    return values


def _spread(
    rows: Sequence[int], columns: list[Column], record: Callable[[int], Any], marks: Marks
) -> list[Block]:
    """Open nested columns until all are flat. Rows whose cells differ in shape part ways."""
    blocks: list[Block] = []
    pending = [(rows, list[Column](), columns[::-1])]
    while pending:
        rows, flat, waiting = pending.pop()
        while waiting and len(flat) <= MAX_FIELDS:
            kinds = set(map(type, column := waiting.pop()))
            if kinds <= SCALARS or not any(issubclass(kind, NESTED) for kind in kinds):
                flat.append(column)
                continue
            shapes = list(map(tuple if kinds == {dict} else _shape, column))
            if shapes.count(shapes[0]) < len(shapes):
                groups = defaultdict(list)
                for place, shape in enumerate(shapes):
                    groups[shape].append(place)
                for own in reversed(groups.values()):
                    parts = ([_pick(c, own) for c in part] for part in (flat, [*waiting, column]))
                    pending.append((_pick(rows, own), next(parts), next(parts)))
                break
            values = map(dict.values if kinds == {dict} else _children, column)
            waiting += reversed(list(zip(*values, strict=True)))
        else:
            try:  # one row gives the names of all, and shows whether they are within the limits
                blocks.append(Block(rows, dict(zip(flatten(record(rows[0])), flat, strict=True))))
            except BadInput as error:
                marks |= dict.fromkeys(rows, error)
    return blocks


def _shape(value: Any) -> object:
    if not isinstance(value, NESTED):
        return None
    return tuple(value) if isinstance(value, Mapping) else len(value)


def _children(value: Any) -> Any:
    return value.values() if isinstance(value, Mapping) else value


def _pick(column: Column, places: Sequence[int]) -> Column:
    return column if len(places) == len(column) else list(map(column.__getitem__, places))
