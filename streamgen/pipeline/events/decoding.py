"""From a table of records to the events that models see."""

import functools
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_KEY_LENGTH
from streamgen.core.times import find_zone
from streamgen.core.values import Category, read_value
from streamgen.pipeline.config.settings import EventSettings, PipelineConfig
from streamgen.pipeline.events.batches import Batch, Block, Column, Marks, Table, convert
from streamgen.pipeline.events.conditions import Conditions
from streamgen.pipeline.events.labels import LABEL, with_other_labels
from streamgen.pipeline.events.messages import take_messages
from streamgen.pipeline.events.named_fields import covers
from streamgen.pipeline.events.spelling import as_key, as_text, join_key
from streamgen.pipeline.times import TimeReader, join_time


def batch_size(config: PipelineConfig) -> int:
    """Many events of one key are cheapest together, but a batch's results should fit the cache."""
    return 8_192 if config.window else 4_096


class EventDecoder:
    """Applies the `events` settings to a table. A row that they refuse is marked."""

    def __init__(self, config: PipelineConfig) -> None:
        self._settings = events = config.events
        self._key, self._time = events.key_fields, events.time_fields
        self._conditions = Conditions(events.where)
        self._times = TimeReader(find_zone(events.timezone), events.time_format)
        self._include = config.results.include
        self._has_messages = config.model.type == "detector" and events.format == "json"
        self._is_judged = functools.lru_cache(maxsize=4_096)(partial(_is_judged, events))

    def decode(self, table: Table, keys: Sequence[str | None] | None = None) -> Batch:
        """`keys`, the transport's own, serve when no key field is set."""
        size, marks = table.size, table.marks
        roles: dict[str, list[Any]] = {"key": list(keys or [None] * size), "time": [None] * size}
        roles["offset"], blocks = [0.0] * size, []
        for block in table.blocks:
            self._check(block, marks)
            if not (block := block.without(marks)).rows:
                continue
            for name, values in self._roles(block, roles["key"], marks).items():
                if len(values) == size:
                    roles[name] = values
                    continue
                whole = roles.setdefault(name, [None] * size)
                for row, value in zip(block.rows, values, strict=True):
                    whole[row] = value
            block = Block(block.rows, self._fields(block, marks))
            if self._has_messages and (found := take_messages(block, self._settings.fields)):
                texts = roles.setdefault("texts", [None] * size)
                for row, *lines in zip(block.rows, *found.values(), strict=True):
                    texts[row] = {
                        n: own for n, own in zip(found, lines, strict=True) if own
                    } or None
            blocks.append(block.without(marks))
        keys, times, offsets = (roles.pop(name) for name in ("key", "time", "offset"))
        for row in marks:
            keys[row], times[row], offsets[row] = None, None, 0.0
        return Batch(keys, times, offsets, [own for own in blocks if own.rows], marks, roles)

    def _check(self, block: Block, marks: Marks) -> None:
        for name in self._settings.role_fields:
            if name not in block.columns and any(covers(name, own) for own in block.columns):
                error = BadInput(f"{name} should be one value, not an object or a list")
                marks |= {row: error for row in block.rows if row not in marks}
        self._conditions.mark(block, marks)

    def _roles(self, block: Block, keys: list[Any], marks: Marks) -> dict[str, list[Any]]:
        """Return the columns of all that is said about events, and is not judged."""
        (rows, columns), events, roles = block, self._settings, {}

        def column(name: str) -> Column:
            return columns[name] if name in columns else [None] * len(rows)

        if isinstance(events.peers, str):
            group = partial(_as_group, events.peers)
            roles["peers"] = convert(group, column(events.peers), rows, marks)
        elif events.peers:
            roles["peers"] = [""] * len(rows)
        if self._include:
            roles["included"] = _as_dicts(self._include, list(map(column, self._include)))
        parts = [convert(as_key, column(name), rows, marks) for name in self._key]
        if len(parts) > 1:
            roles["entity"], joined = _as_dicts(self._key, parts), list(zip(*parts, strict=True))
            parts = [list(map({own: join_key(own) for own in set(joined)}.__getitem__, joined))]
        if events.format != "json" and parts and "series" not in self._key:
            labels = {name: own for name, own in columns.items() if name.startswith(LABEL)}
            each = zip(parts[0], _as_dicts(list(labels), list(labels.values())), strict=False)
            parts = [[with_other_labels(*own, events) for own in each] if labels else parts[0]]
        roles["key"] = own = parts[0] if parts else list(map(keys.__getitem__, rows))
        if max(map(len, filter(None, set(own))), default=0) > MAX_KEY_LENGTH:
            convert(_check_length, own, rows, marks)
        if self._time:
            times = list(map(column, self._time))
            whole = times[0] if len(times) == 1 else list(map(join_time, zip(*times, strict=True)))
            roles["time"], roles["offset"] = self._moments(whole, rows, marks)
        if self._key and None in own and (self._time or columns.keys().isdisjoint(self._key)):
            # Such a record is of another kind, and would only spoil the model of the missing key.
            for row, key, time in zip(rows, own, roles.get("time", own), strict=True):
                if key is None and time is None:
                    marks.setdefault(row, self._stranger())
        if events.label is not None:
            roles["label"] = list(column(events.label))
        if events.format != "json" and "cumulative" in columns:
            roles["totals"] = list(columns["cumulative"])
        return roles

    def _moments(
        self, column: Column, rows: Sequence[int], marks: Marks
    ) -> tuple[list[Any], list[Any]]:
        if (seconds := self._times.epochs(column)) is not None:
            return seconds, [0.0] * len(rows)
        moments = [own or (None, 0.0) for own in convert(self._times.moment, column, rows, marks)]
        return list(map(itemgetter(0), moments)), list(map(itemgetter(1), moments))

    def _fields(self, block: Block, marks: Marks) -> dict[str, Column]:
        fields = {name: own for name, own in block.columns.items() if self._is_judged(name)}
        for name, kind in self._settings.fields.items():
            if name in fields:
                fields[name] = convert(
                    partial(_as_kind, name, kind), fields[name], block.rows, marks
                )
        return fields

    def _stranger(self) -> BadInput:
        key, time = (" and ".join(names) for names in (self._key, self._time))
        if time:
            return BadInput(f"the record has neither the key ({key}) nor the time ({time})")
        return BadInput(f"the record has no key ({key})")


def _is_judged(events: EventSettings, field: str) -> bool:
    if field in (*events.key_fields, *events.time_fields, events.label, events.peers):
        return False
    if any(covers(name, field) for name in events.ignore):
        return False
    if any(covers(name, field) for name in events.context):  # the model needs it
        return True
    if events.format != "json" and (
        field == "cumulative" or not (events.use or _is_measure(field))
    ):
        return False
    return not events.use or any(covers(name, field) for name in events.use)


def _as_dicts(names: Sequence[str], columns: Sequence[Column]) -> list[dict[str, Any]]:
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def _as_group(name: str, value: object) -> str:
    if len(group := as_key(value) or "") > MAX_KEY_LENGTH:
        raise BadInput(f"{name} is longer than {MAX_KEY_LENGTH:,} characters")
    return group


def _check_length(key: str | None) -> None:
    if key is not None and len(key) > MAX_KEY_LENGTH:
        raise BadInput(f"the key is longer than {MAX_KEY_LENGTH:,} characters")


def _is_measure(field: str) -> bool:
    """The other fields of a metric only name its series."""
    return "." in field and not field.startswith(LABEL)


def _as_kind(name: str, kind: str, value: object) -> float | str | None:
    if kind == "text":
        return None if (text := as_text(value)) is None else str(text)
    if kind == "category":
        text = as_text(value)
        return None if text is None else Category(text)
    number = float(value) if isinstance(value, bool) else read_value(value)
    if isinstance(number, str):
        raise BadInput(f"{name} is set to be a number, but is {number[:60]!r}")
    return number
