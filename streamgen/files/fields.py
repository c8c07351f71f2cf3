"""How each field of a file was read and judged, in words."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from streamgen.files.read.event_file import EventFile
from streamgen.files.read.names import roles
from streamgen.files.read.table.numbers import is_missing, looks_like_number
from streamgen.pipeline.config.window import MEASURED
from streamgen.pipeline.events.named_fields import covers
from streamgen.pipeline.logs.logbook import logbook_of
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.times import looks_like_time

_FIELDS_SHOWN, _MODELS_ASKED = 40, 1_000
_MESSAGES = "log messages, judged by their templates"
_UNUSED = ", which the model does not use"
_TIME_NAME = re.compile(r"time|date|epoch|^ts?$|[_.](ts|at)$", re.I)
_ENTITY_NAME = re.compile(
    r"(^|[\W_])(id|key|name|entity|host|hostname|server|service|device|sensor|machine|node|user"
    r"|account|customer|site|station|store|meter|pump|unit|instance|symbol)$|(?-i:Id$)",
    re.I,
)


def field_kinds(operator: Operator) -> dict[str, Counter[str]]:
    """Return how the models treat each field, where they say."""
    kinds: dict[str, Counter[str]] = {}
    for model in map(operator.model, islice(operator.table.entries, _MODELS_ASKED)):
        for name, kind in getattr(model, "field_kinds", dict)().items():
            kinds.setdefault(str(name), Counter())[kind] += 1
    for entry in islice(operator.table.entries.values(), _MODELS_ASKED):
        for name in logbook.mixes if (logbook := logbook_of(entry.model)) else ():
            kinds[name] = Counter([_MESSAGES])
    return kinds


def ignored_fields(file: EventFile, operator: Operator) -> list[str]:
    """Return the names of the fields that no model judged."""
    return [
        name
        for name, reading in _readings(file, operator).items()
        if reading.startswith("ignored") or reading.endswith(_UNUSED)
    ]


def _readings(file: EventFile, operator: Operator) -> dict[str, str]:
    kinds = field_kinds(operator)
    names = dict.fromkeys([*file.reader.fields, *(() if operator.config.window else kinds)])
    return {name: _reading(name, kinds, file, operator) for name in names}


def field_lines(file: EventFile, operator: Operator) -> Iterator[str]:
    """Yield a line for each field. Of many fields, the plain numbers share one."""
    readings = {
        name: ", ".join([reading, *file.reader.remarks(name)])
        for name, reading in _readings(file, operator).items()
    }
    if len(readings) > _FIELDS_SHOWN:
        plain = [name for name, reading in readings.items() if reading == "number"]
        readings = {name: reading for name, reading in readings.items() if reading != "number"}
        if plain:
            readings[f"{len(plain):,} other fields"] = "number"
    width = min(max(map(len, readings), default=0), 40)
    for name, reading in readings.items():
        yield f"  {name[:80]:{width}}  {reading}"


def _reading(name: str, kinds: dict[str, Counter[str]], file: EventFile, operator: Operator) -> str:
    if role := roles(operator.config).get(name):
        return role
    if any(covers(prefix, name) for prefix in operator.config.events.ignore):
        return "ignored, as asked"
    if name == operator.config.events.peers:
        return "peers"
    if any(covers(prefix, name) for prefix in operator.config.events.context):
        return "context"
    if (used := operator.config.events.use) and not any(covers(prefix, name) for prefix in used):
        return "ignored: it is not in events.use"
    if _MESSAGES in kinds.get(name, ()):
        return _MESSAGES
    if operator.config.window and (
        measures := [m for m in kinds if m != MEASURED.sub("", m) == name]
    ):
        return f"judged as {', '.join(measures[:4])}{', ...' if measures[4:] else ''}"
    if name in file.reader.unnamed:
        return "ignored: it has no name in the header"
    if name in kinds:
        kind = kinds[name].most_common(1)[0][0]
        return "ignored: an identifier or free text" if kind == "identifier" else kind
    cells = [cell for cell in file.reader.sample[name] if not is_missing(cell)]
    if not cells:
        return "ignored: it has no values"
    kind = "number" if 2 * sum(map(looks_like_number, cells)) > len(cells) else "category"
    return kind + _UNUSED if kinds else kind


def suggestions(file: EventFile, operator: Operator) -> Iterator[str]:
    """Name a field that may be the time, and one that may be the key, where none is set."""
    events = operator.config.events
    free = {
        name: filled
        for name, cells in file.reader.sample.items()
        if name not in roles(operator.config)
        and not any(covers(prefix, name) for prefix in events.ignore)
        and (filled := [cell.strip() for cell in cells if not is_missing(cell)])
    }
    times = [name for name, cells in free.items() if _is_time(name, cells)]
    if events.time is None and times:
        yield f"{times[0]} looks like a time. For a time series, add --time {shlex.quote(times[0])}"
    entities = [name for name in free if name not in times and _is_entity(name, free[name])]
    if events.key is None and entities:
        best = max(entities, key=lambda name: bool(_ENTITY_NAME.search(name)))
        yield f"{best} looks like an entity. For a model of each, add --key {shlex.quote(best)}"


def _is_time(name: str, cells: list[str]) -> bool:
    cells = cells[:50]
    if _TIME_NAME.search(name) and all(re.fullmatch(r"1\d{9}(\d{3})*(\.\d*)?", c) for c in cells):
        return True
    return sum(map(looks_like_time, cells)) > 0.8 * len(cells)


def _is_entity(name: str, cells: list[str]) -> bool:
    """An entity repeats. Its column is named like one, or its values are, such as pump-7."""
    values = set(cells)
    if _ENTITY_NAME.search(name):
        return 1 < len(values) <= len(cells) / 2
    numbered = all(re.fullmatch(r"[^\W\d][\w .-]*\d", value) for value in values)
    return numbered and 1 < len(values) <= len(cells) / 5
