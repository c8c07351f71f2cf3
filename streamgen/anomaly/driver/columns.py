"""From an event's dict to the row of numbers that the engine reads."""

import functools
import math
import struct
import zlib
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from streamgen.anomaly.driver.layout import BlockLayout
from streamgen.anomaly.driver.workspace import Values
from streamgen.anomaly.engine.state import FIRST_FIELD
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.values import SCALARS, flatten, read_column, read_value

_PLAIN = frozenset({float, int, np.float64, np.float32, np.int64})
_NUMBER_OR_NONE = frozenset({float, int, type(None)})
_SCALAR = _PLAIN | SCALARS

Names = tuple[Hashable, ...]


class Columns:
    """A set of fields, each with its place in a row. It never changes, so keys can share it.

    A field that holds both numbers and text has a place among each kind.
    """

    def __init__(
        self, time: Hashable | None, numbers: Names, categories: Names, context: Names
    ) -> None:
        if max(len(numbers), len(categories)) > MAX_FIELDS:
            raise BadInput(f"a model has places for {MAX_FIELDS:,} fields of each kind")
        self.time, self.numbers, self.categories = time, numbers, categories
        self.context = context
        capacity = _capacity(len(numbers)), _capacity(len(categories))
        self.layout = BlockLayout.of(*capacity, time is not None, bool(context))
        self.width = FIRST_FIELD + sum(capacity)
        self.number_at = {name: FIRST_FIELD + j for j, name in enumerate(numbers)}
        self.category_at = {
            name: FIRST_FIELD + capacity[0] + c for c, name in enumerate(categories)
        }
        if (len(self.number_at), len(self.category_at)) != (len(numbers), len(categories)):
            raise BadInput("a field is named twice")
        #: The places of the fields that are context. A window's measures of one are too.
        self.context_places = [
            at - FIRST_FIELD
            for name, at in (*self.number_at.items(), *self.category_at.items())
            if is_context(name, context)
        ]
        self._pack = struct.Struct(f"{self.width}d").pack
        self._spare = (math.nan,) * (self.width - FIRST_FIELD - len(numbers))
        self._all_numbers = _getter(numbers)

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def of(
        time: Hashable | None, numbers: Names = (), categories: Names = (), context: Names = ()
    ) -> "Columns":
        return Columns(time, numbers, categories, context)

    def name_at(self, place: int) -> Hashable:
        first = self.layout.numbers
        return self.numbers[place] if place < first else self.categories[place - first]

    def new_fields(self, values: Values) -> tuple[list[Hashable], list[Hashable]]:
        """Return the numbers and the categories without a place, in an order of their own."""
        names = sorted(flatten(values), key=repr)  # which also checks the limits on names
        numbers = [n for n in names if isinstance(values[n], float) and n not in self.number_at]
        texts = [n for n in names if isinstance(values[n], str) and n not in self.category_at]
        return numbers, texts

    def pack_plain(self, x: Mapping[Any, Any], time: float, offset: float) -> bytes | None:
        """Return the row of an event that has just the known numeric fields, or else None."""
        if type(x) is not dict or len(x) - (self.time in x) != len(self.numbers):
            return None
        try:
            values = self._all_numbers(x)
            if _PLAIN.issuperset(map(type, values)):
                return self._pack(time, offset, *values, *self._spare)
        except (KeyError, struct.error):
            pass
        return None

    def read(self, x: Mapping[Any, Any], identifiers: Callable[[], Container[Hashable]]) -> Values:
        """Return the values of any event, without the missing ones."""
        if type(x) is not dict and not isinstance(x, Mapping):
            raise BadInput(f"an event is a dict of fields, not a {type(x).__name__}")
        values: Values = {}
        known = len(x) <= len(self.numbers) + len(self.categories) + 1
        flat = x if known and _SCALAR.issuperset(map(type, x.values())) else flatten(x)
        for name, raw in flat.items():
            value = read_value(raw)
            if value is None or name == self.time:
                continue
            if type(raw) is str and type(value) is float and name in self.category_at:
                # Now and then a hexadecimal identifier spells a number.
                value = raw if name in identifiers() else value
            values[name] = value
        return values

    def pack(self, values: Values, time: float, offset: float) -> tuple[bytes, bool]:
        """Return the row of `values`, and whether every one of them has a place in it."""
        row, complete = [time, offset, *[math.nan] * (self.width - FIRST_FIELD)], True
        for name, value in values.items():
            at = (self.number_at if type(value) is float else self.category_at).get(name)
            if at is None:
                complete = False
            else:
                row[at] = code_of(value) if isinstance(value, str) else value
        return self._pack(*row), complete


class Cells(NamedTuple):
    """A column's numbers and its categories' codes, with NaN where it has none, and their texts."""

    numbers: Floats
    codes: Floats | None = None
    texts: list[str | None] | None = None

    @classmethod
    def of(cls, column: Sequence[Any], longest: int | None = None) -> Self:
        """Text is cut to `longest` characters."""
        if _NUMBER_OR_NONE.issuperset(map(type, column)):
            with suppress(OverflowError):
                return cls(np.fromiter(column, np.float64, len(column)))
        values = read_column(column)
        cut: dict[Any, str] = {own: own[:longest] for own in set(values) if isinstance(own, str)}
        if not cut:
            return cls(np.array(values, np.float64))
        codes = {value: float(code_of(text)) for value, text in cut.items()}
        cells = np.fromiter(map(codes.get, values, repeat(math.nan)), np.float64, len(values))
        numbers, places = np.full(len(values), np.nan), np.flatnonzero(np.isnan(cells)).tolist()
        numbers[places] = np.array([values[place] for place in places], np.float64)
        return cls(numbers, cells, list(map(cut.get, values)))


def code_of(text: str) -> int:
    """Return the number by which the engine knows a category."""
    return zlib.crc32(text.encode(errors="surrogatepass"))


def is_context(name: Hashable, context: Names) -> bool:
    """A name in `context` stands for all that is under it too, such as `weather.wind`."""
    if name in context or not isinstance(name, str):
        return name in context
    return any(name.startswith((f"{own}.", f"{own}=")) for own in context)


def _capacity(fields: int) -> int:
    """Round a large number of fields up, so that adding them one by one copies little."""
    step = 1 << max(fields.bit_length() - 5, 0)
    return -(-fields // step) * step


def _getter(names: Names) -> Callable[[Any], Any]:
    if len(names) > 1:
        return itemgetter(*names)
    return (lambda x: (x[names[0]],)) if names else (lambda x: ())
