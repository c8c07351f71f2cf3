"""From a record's bytes to the event that a model sees."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from pydantic_core import from_json

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES, MAX_KEY_LENGTH
from streamgen.core.times import find_zone, parse_moment
from streamgen.core.values import Category, flatten, read_value
from streamgen.pipeline.config import PipelineConfig

_FLAT = frozenset({float, int, str, bool, type(None), Category})


@dataclass(slots=True)
class Event:
    """One record, taken apart. `fields` is flat, and holds only what the model may learn."""

    key: str | None
    time: float | None
    fields: dict[str, Any]
    label: Any = None
    included: dict[str, Any] | None = None
    #: The offset from UTC, in seconds, that the time was written with.
    offset: float = 0.0


def parse_record(data: bytes) -> dict[str, Any]:
    """Read one JSON object. Bare NaN and Infinity are accepted, as Python producers write them."""
    if len(data) > MAX_EVENT_BYTES:
        raise BadInput(f"the event has {len(data):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
    try:
        record = from_json(data.removeprefix(BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from None
    if not isinstance(record, dict):
        raise BadInput("an event must be a JSON object")
    return record


class EventDecoder:
    """Applies the `events` settings to records."""

    def __init__(self, config: PipelineConfig) -> None:
        events = config.events
        self._key, self._time, self._label = events.key, events.time, events.label
        self._zone = find_zone(events.timezone)
        self._kinds = tuple(events.fields.items())
        self._include = config.results.include
        self._ignored_prefixes = prefixes = tuple(f"{name}." for name in events.ignore)
        self._ignored = (*events.ignore, *(n for n in self._include if n.startswith(prefixes)))
        self._checked_names: frozenset[str] = frozenset()

    def decode(self, record: Mapping[str, Any], key: str | None = None) -> Event:
        """Take `record` apart. `key`, the transport's own, serves when no key field is set."""
        # Most records are flat and have the names of the one before, so they need no walk.
        if self._checked_names.issuperset(record) and _FLAT.issuperset(map(type, record.values())):
            fields = {**record}
        else:
            fields = self._flatten(record)
        included = {name: fields.get(name) for name in self._include} if self._include else None
        if self._key is not None:
            key = as_text(fields.pop(self._key, None))
        if key is not None and len(key) > MAX_KEY_LENGTH:
            raise BadInput(f"the key is longer than {MAX_KEY_LENGTH:,} characters")
        time, offset = None, 0.0
        if self._time is not None:
            time, offset = parse_moment(fields.pop(self._time, None), self._zone)
        label = None if self._label is None else fields.pop(self._label, None)
        for name in self._ignored:
            fields.pop(name, None)
        for name, kind in self._kinds:
            if name in fields:
                fields[name] = _as_kind(name, fields[name], kind)
        return Event(key, time, fields, label, included, offset)

    def _flatten(self, record: Mapping[str, Any]) -> dict[str, Any]:
        fields = flatten(record)
        for name in (self._key, self._time, self._label):
            if (
                name is not None
                and name not in fields
                and any(n.startswith(f"{name}.") for n in fields)
            ):
                raise BadInput(f"{name} should be one value, not an object or a list")
        if self._ignored_prefixes:
            roles = (self._key, self._time, self._label, *self._include)
            fields = {
                name: value
                for name, value in fields.items()
                if not name.startswith(self._ignored_prefixes) or name in roles
            }
        self._checked_names = frozenset(fields)
        return fields


def as_text(value: object) -> str | None:
    """Spell a key or category so that a CSV cell and a JSON value agree; `007` stays `007`."""
    if isinstance(value, str):
        return (value if value.isascii() else normalize("NFC", value)) or None
    if type(value) is int:
        return str(value)
    plain = read_value(value)
    return repr(plain).removesuffix(".0") if isinstance(plain, float) else plain


def _as_kind(name: str, value: object, kind: str) -> float | str | None:
    if kind == "category":
        text = as_text(value)
        return None if text is None else Category(text)
    number = float(value) if isinstance(value, bool) else read_value(value)
    if isinstance(number, str):
        raise BadInput(f"{name} is set to be a number, but is {number[:60]!r}")
    return number
