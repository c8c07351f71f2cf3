"""Which records are events at all, as `events.where` says."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.patterns import matcher
from streamgen.pipeline.events.batches import Block, Marks, convert
from streamgen.pipeline.events.spelling import as_text


class PassedOver(BadInput):
    """A record that `events.where` leaves out. It is counted, and is no fault."""


class Conditions:
    """Values are compared as text, so 200 in the settings matches "200" in a table's cell.

    Text may be a pattern, such as node_*. Only null matches a missing value.
    """

    def __init__(self, where: Mapping[str, Any]) -> None:
        self._tests = {}
        for name, wanted in where.items():
            is_barred = isinstance(wanted, dict)
            values = wanted["not"] if is_barred else wanted
            listed = values if isinstance(values, list) else [values]
            texts = tuple(map(as_text, listed))
            patterns = tuple(text for text in texts if text is not None)
            self._tests[name] = matcher(patterns), None in texts, is_barred

    def check(self, fields: Mapping[str, Any]) -> None:
        """Raise `PassedOver` unless every condition holds."""
        for name in self._tests:
            self._check(name, fields.get(name))

    def mark(self, block: Block, marks: Marks) -> None:
        """`check` each row of a block, and mark those that are left out."""
        for name in self._tests:
            column = block.columns.get(name, [None] * len(block.rows))
            convert(partial(self._check, name), column, block.rows, marks)

    def _check(self, name: str, value: object) -> None:
        (matches, has_null, is_barred), text = self._tests[name], as_text(value)
        if (has_null if text is None else bool(matches(text))) == is_barred:
            raise PassedOver(f"events.where leaves it out, for its {name}")
