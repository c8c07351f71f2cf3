"""Matching a file's field names with those that the settings and the stored models use."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

from streamgen.core.errors import ConfigError
from streamgen.pipeline.config.settings import PipelineConfig

_NAMES_SHOWN = 20


def fold(name: str) -> str:
    """Reduce a name to what people mean by it.

    >>> fold(" Flow Rate ") == fold("flow_rate")
    True
    """
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def roles(config: PipelineConfig) -> dict[str, str]:
    """Return the fields that have a role, with that role: key, time or label."""
    events = config.events
    named = dict.fromkeys(events.key_fields, "key") | dict.fromkeys(events.time_fields, "time")
    return named if events.label is None else named | {events.label: "label"}


def renamings(found: Collection[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each found name to the wanted one that differs from it only in case or spaces."""
    names = dict.fromkeys(wanted)
    spare: dict[str, list[str]] = {}
    for name in found:
        if name not in names:
            spare.setdefault(fold(name), []).append(name)
    renamed: dict[str, str] = {}
    for name in names:
        if name not in found and len(alike := spare.get(fold(name), [])) == 1:
            renamed.setdefault(alike[0], name)
    return renamed


def unknown_field(flag: str, name: str, fields: list[str], place: str) -> ConfigError:
    listed = ", ".join(repr(field[:60]) for field in fields[:_NAMES_SHOWN])
    more = ", ..." if len(fields) > _NAMES_SHOWN else ""
    close = difflib.get_close_matches(name, fields, 1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return ConfigError(f"{flag}: {place} has no field {name!r}. It has {listed}{more}.{guess}")
