"""Noticing that a setting names a field which no event has."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.values import flatten
from streamgen.pipeline.config.settings import PipelineConfig

#: A stream that has no end is reported on after this many events.
ENOUGH_EVENTS = 1_000


def named_fields(config: PipelineConfig) -> list[tuple[str, str]]:
    """Return each setting that names a field, with that field."""
    events, model = config.events, config.model
    by_setting = {
        "events.key": events.key_fields,
        "events.time": events.time_fields,
        "events.label": () if events.label is None else (events.label,),
        "events.ignore": events.ignore,
        "events.fields": tuple(events.fields),
        "results.include": config.results.include,
    }
    if model.type == "detector":  # each of its own settings is a section by field
        for setting, by_field in (model.model_extra or {}).items():
            if isinstance(by_field, dict):
                by_setting[f"model.{setting}"] = tuple(map(str, by_field))
    return [(setting, name) for setting, names in by_setting.items() for name in names]


def covers(name: str, field: str) -> bool:
    """Say whether `field` is `name`, or is nested in it."""
    return field == name or field.startswith(f"{name}.")


class AbsentFields:
    """`pending` holds the (setting, field) pairs that no record has borne out so far."""

    def __init__(self, config: PipelineConfig) -> None:
        self.pending = named_fields(config)
        self.records = 0
        self._found: dict[str, None] = {}

    def see(self, record: Mapping[str, Any]) -> None:
        self.records += 1
        if self.pending:
            with suppress(BadInput):
                self.see_names([name for name in flatten(record) if name not in self._found])

    def see_names(self, names: list[str]) -> None:
        if names:
            self._found |= dict.fromkeys(names[: max(MAX_FIELDS - len(self._found), 0)])
            self.pending = [
                (setting, wanted)
                for setting, wanted in self.pending
                if wanted not in names
                and not (setting == "events.ignore" and any(covers(wanted, n) for n in names))
            ]

    def likely(self, name: str) -> str:
        """Return the fields that `name` may have been meant for, or else the first few."""
        close = difflib.get_close_matches(name, self._found) or list(self._found)[:10]
        return ", ".join(repr(field[:60]) for field in close)

    def findings(self) -> list[str]:
        return [
            f"{setting} names {name!r}, but none of {self.records:,} events has that field, "
            f"so it had no effect; they have {self.likely(name)}"
            for setting, name in (self.pending if self._found else ())
        ]
