"""From an event's dict to the row of numbers that the engine reads."""

import math
import struct
import zlib
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from streamgen.anomaly.engine.categories import SLOTS
from streamgen.anomaly.engine.state import FIRST_FIELD
from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.values import SCALARS, flatten, read_value

_PLAIN = frozenset({float, int, np.float64, np.float32, np.int64})
_SCALAR = _PLAIN | SCALARS
_LABEL_LENGTH = 80

Values = dict[Hashable, float | str]


class Columns:
    """The fields that a detector knows, each with its place in a row.

    A field that holds both numbers and text has a place among each kind.
    """

    def __init__(self, time: Hashable | None) -> None:
        self._time = time
        self.numbers: list[Hashable] = []
        self.categories: list[Hashable] = []
        #: For each categorical field, the text behind its codes.
        self.labels: list[dict[int, str]] = []
        self.place([], [])

    def place(self, numbers: Iterable[Hashable], categories: Iterable[Hashable]) -> None:
        """Give further fields a place."""
        numbers, categories = [*self.numbers, *numbers], [*self.categories, *categories]
        if len({*numbers, *categories}) > MAX_FIELDS:
            raise BadInput(
                f"a key may have {MAX_FIELDS:,} fields over its life, and this event brings more; "
                "ignore the fields whose names keep changing"
            )
        self.numbers, self.categories = numbers, categories
        self.labels += [{} for _ in categories[len(self.labels) :]]
        self.room = _room(len(numbers)), _room(len(categories))
        self.number_at = {name: FIRST_FIELD + j for j, name in enumerate(numbers)}
        first = FIRST_FIELD + self.room[0]
        self._category_at = {name: first + c for c, name in enumerate(categories)}
        self.width = first + self.room[1]
        self._pack = struct.Struct(f"{self.width}d").pack
        self._spare = (math.nan,) * (self.width - FIRST_FIELD - len(numbers))
        self._all_numbers: Callable[[Any], Any] = _getter(numbers)

    def pack_plain(self, x: Mapping[Any, Any], time: float, local_time: float) -> bytes | None:
        """Return the row of an event that has just the known numeric fields, or else None."""
        if type(x) is not dict or len(x) - (self._time in x) != len(self.numbers):
            return None
        try:
            values = self._all_numbers(x)
            if _PLAIN.issuperset(map(type, values)):
                return self._pack(time, local_time, *values, *self._spare)
        except (KeyError, struct.error):
            pass
        return None

    def read(self, x: Mapping[Any, Any], is_identifier: Callable[[int], bool]) -> Values:
        """Return the values of any event, without the missing ones."""
        if not isinstance(x, Mapping):
            raise BadInput(f"an event is a dict of fields, not a {type(x).__name__}")
        values: Values = {}
        known = len(x) <= len(self.numbers) + len(self.categories) + 1
        flat = x if known and _SCALAR.issuperset(map(type, x.values())) else flatten(x)
        for name, raw in flat.items():
            value = read_value(raw)
            if value is None or name == self._time:
                continue
            if type(raw) is str and type(value) is float and name in self._category_at:
                # Now and then a hexadecimal identifier spells a number.
                value = raw if is_identifier(self.categories.index(name)) else value
            values[name] = value
        return values

    def pack(self, values: Values, time: float, local_time: float) -> tuple[bytes, bool]:
        """Return the row of `values`, and whether every one of them has a place in it."""
        row, complete = [time, local_time, *[math.nan] * (self.width - FIRST_FIELD)], True
        for name, value in values.items():
            is_text = isinstance(value, str)
            at = (self._category_at if is_text else self.number_at).get(name)
            if at is None:
                complete = False
            else:
                row[at] = _code(value) if isinstance(value, str) else value
        return self._pack(*row), complete

    def admit(self, values: Values) -> None:
        """Give a place to each new field, in an order that does not depend on the event's."""
        names = sorted(flatten(values), key=repr)  # which also checks the limits on names
        self.place(
            [n for n in names if isinstance(values[n], float) and n not in self.number_at],
            [n for n in names if isinstance(values[n], str) and n not in self._category_at],
        )

    def note_labels(self, values: Values, codes_of: Callable[[int], Container[float]]) -> None:
        """Keep the text of an event's categories, for as long as the engine counts their codes."""
        for c, name in enumerate(self.categories):
            if isinstance(text := values.get(name), str):
                self.labels[c][_code(text)] = text[:_LABEL_LENGTH]
                if len(self.labels[c]) > 2 * SLOTS:
                    self.labels[c] = self.labels_among(c, codes_of(c))

    def labels_among(self, c: int, codes: Container[float]) -> dict[int, str]:
        return {code: text for code, text in sorted(self.labels[c].items()) if code in codes}


def _room(fields: int) -> int:
    """Round a large number of fields up, so that adding them one by one copies little."""
    step = 1 << max(fields.bit_length() - 5, 0)
    return -(-fields // step) * step


def _getter(names: list[Hashable]) -> Callable[[Any], Any]:
    if len(names) > 1:
        return itemgetter(*names)
    return (lambda x: (x[names[0]],)) if names else (lambda x: ())


def _code(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))
