"""Keeping series that differ in a label out of one model."""

import hashlib
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_KEY_LENGTH
from streamgen.pipeline.config.settings import EventSettings
from streamgen.pipeline.events.named_fields import covers

#: What the name of a metric's label starts with.
LABEL = "labels."
_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\,={}"})
_NAMES_SHOWN = 5
_PAIR = re.compile(r"[{,]([^=]+)=((?:\\.|[^,}\\])*)", re.S)


class MergedSeries(BadInput):
    """Two series have the same key. A file's run stops, as it is no fault of one line."""


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def series_name(name: str, labels: Iterable[tuple[str, str]]) -> str:
    """Return one text for a series. One that is too long for a key ends in a hash of the whole.

    >>> series_name("cpu", [("host", "a"), ("core", "1")])
    'cpu{core=1,host=a}'
    """
    pairs = ",".join(f"{n.translate(_ESCAPES)}={v.translate(_ESCAPES)}" for n, v in sorted(labels))
    series = name.translate(_ESCAPES) + (f"{{{pairs}}}" if pairs else "")
    if len(series) <= MAX_KEY_LENGTH:
        return series
    ending = f"...{digest(series)}"
    return series[: MAX_KEY_LENGTH - len(ending)] + ending


def labels_of(series: str) -> dict[str, str]:
    r"""Undo `series_name`, for a series with no name.

    >>> labels_of(series_name("", [("path", "/a,b={c}\\"), ("job", "api")]))
    {'job': 'api', 'path': '/a,b={c}\\'}
    """
    return {
        name: re.sub(r"\\(.)", r"\1", value, flags=re.S) for name, value in _PAIR.findall(series)
    }


def with_other_labels(
    key: str | None, fields: Mapping[str, Any], events: EventSettings
) -> str | None:
    """Add to a metric's key each label that no setting gives another job."""
    taken = (*events.ignore, *events.use)
    others = [
        (name.removeprefix(LABEL), value)
        for name, value in fields.items()
        if name.startswith(LABEL)
        and name not in events.role_fields
        and not isinstance(events.where.get(name), str | int | float)  # it has only that value
        and not any(covers(setting, name) for setting in taken)
    ]
    return series_name(key or "", others) if others else key


def check_labels(
    first: Mapping[str, Any], second: Mapping[str, Any], ignore: Iterable[str]
) -> None:
    """Raise `MergedSeries` if two series of one key differ in a label that is not ignored."""
    differing = sorted(
        name[:100]
        for name in first.keys() | second.keys()
        if first.get(name) != second.get(name) and not any(covers(n, name) for n in ignore)
    )[:_NAMES_SHOWN]
    if differing:
        flags = " ".join(f"--key {shlex.quote(name)}" for name in differing)
        raise MergedSeries(
            f"series that differ in {', '.join(differing)} would share a model: add that to "
            f"events.key ({flags}), or to events.ignore if they are one series"
        )
