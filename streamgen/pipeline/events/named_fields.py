"""Noticing that a setting names a field which no event has."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_FIELDS
from streamgen.core.values import flatten
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.config.window import MEASURED
from streamgen.pipeline.events.batches import Table

#: A stream that has no end is reported on after this many events.
ENOUGH_EVENTS = 1_000
_WITH_NESTED = ("events.ignore", "events.use", "events.context")


def named_fields(config: PipelineConfig) -> list[tuple[str, str]]:
    """Return each setting that names a field, with that field."""
    events, model = config.events, config.model
    by_setting = {
        "events.key": events.key_fields,
        "events.time": events.time_fields,
        "events.label": () if events.label is None else (events.label,),
        "events.peers": (events.peers,) if isinstance(events.peers, str) else (),
        "events.where": tuple(events.where),
        "events.use": events.use,
        "events.ignore": events.ignore,
        "events.context": events.context,
        "events.fields": tuple(events.fields),
        "results.include": config.results.include,
    }
    # Each of the detector's own settings is a section by field.
    sections = (model.model_extra or {}) if model.type == "detector" else {}
    for setting, by_field in (sections | {"limits": model.limits}).items():
        if isinstance(by_field, dict):
            names = map(str, by_field)
            by_setting[f"model.{setting}"] = tuple(_measured(names) if config.window else names)
    if config.window:
        by_setting["window.measures"] = tuple(config.window.measures)
    return [(setting, name) for setting, names in by_setting.items() for name in names]


def _measured(measures: Iterable[str]) -> Iterator[str]:
    """Yield the field of each of a window's measures, such as latency.p95 or status=503."""
    for measure in measures:
        if measure != "count":
            yield MEASURED.sub("", measure)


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

    def see_table(self, table: Table) -> None:
        for rows, columns in table.blocks:
            self.records += len(rows)
            if self.pending:
                self.see_names([name for name in columns if name not in self._found])

    def see_names(self, names: list[str]) -> None:
        if names:
            self._found |= dict.fromkeys(names[: max(MAX_FIELDS - len(self._found), 0)])
            self.pending = [
                (setting, wanted)
                for setting, wanted in self.pending
                if wanted not in names
                and not (setting in _WITH_NESTED and any(covers(wanted, n) for n in names))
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
