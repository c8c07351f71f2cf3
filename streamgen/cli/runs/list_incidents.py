"""`streamgen incidents` and `problems`: choosing them from a pipeline or a file."""

import gzip
import math
import sys
import time
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable
from datetime import UTC, tzinfo
from pathlib import Path
from typing import NamedTuple, TypeAlias

from streamgen.cli.listing import print_incidents, print_problems, shown
from streamgen.cli.pipeline_file import is_pipeline, open_log, read_pipeline
from streamgen.core.durations import parse_duration
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.times import find_zone, parse_iso
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.ledger import (
    Incident,
    Ledger,
    event_time,
    is_open,
    parse_change,
    reaches,
    start_of,
)
from streamgen.pipeline.problems.problems import Problems

_Changes: TypeAlias = list[tuple[Incident, float | None]]


class Choice(NamedTuple):
    since: str | None
    only_open: bool
    only_critical: bool


def list_incidents(source: Path, choice: Choice, as_json: bool) -> None:
    """Print the open incidents, and those that ended within `since`."""
    least = "critical" if choice.only_critical else "warning"
    chosen = [own for own in _read(source, choice)[1] if reaches(own, least)]
    print_incidents(chosen, as_json)


def list_problems(source: Path, choice: Choice, as_json: bool, pipeline: Path | None) -> None:
    """Print the problems of the incidents that `list_incidents` would print."""
    if pipeline and _is_live(source):
        raise ConfigError("--pipeline is for a file of incidents")
    changes, chosen, config = _read(source, choice)
    config = read_pipeline(pipeline, flags_follow=True) if pipeline else config
    problems = Problems.of((change for change, _ in changes), config.depends_on)
    each = dict.fromkeys(filter(None, (problems.get(incident["id"]) for incident in chosen)))
    records = [own.record() for own in each if own.is_critical or not choice.only_critical]
    print_problems(sorted(records, key=start_of), as_json)


def _read(source: Path, choice: Choice) -> tuple[_Changes, list[Incident], PipelineConfig]:
    """Return every change, the incidents that are recent enough, and the pipeline's settings."""
    changes: _Changes
    if _is_live(source):
        with open_log(source) as log:
            span, date = read_since(choice.since, find_zone(log.config.events.timezone))
            changes, config = list(log.changes()), log.config
    else:
        span, date = read_since(choice.since, UTC)
        changes, config = _read_file(source), PipelineConfig()
    ledger, ended = Ledger(changes), _ended
    if span is not None and _is_live(source):
        # By the time of writing, so that nothing is hidden by a backlog or a device's wrong clock.
        date, ended = time.time() - span, lambda incident: ledger.written(incident["id"])
    elif span is not None:
        date = _counted_back(ledger, span)
    chosen = ledger.open() if choice.only_open else _ended_after(ledger, date, ended)
    return changes, chosen, config


def _is_live(source: Path) -> bool:
    return is_pipeline(source) or source.is_dir()


def _counted_back(ledger: Ledger, span: float) -> float:
    times = [at for one in ledger if (at := event_time(one, "time", "end", "start")) is not None]
    if not times:
        return -math.inf
    # One wrong clock must not push the rest out of view.
    date = max([at for at in times if at <= time.time()] or times) - span
    print(f"since {shown(date)} UTC, counted from the file's latest change", file=sys.stderr)
    return date


def read_since(since: str | None, zone: tzinfo) -> tuple[float | None, float]:
    """Return the span of time that `since` names, or else None and its date."""
    if since is None:
        return None, -math.inf
    try:
        if "-" not in since:
            return parse_duration(since), -math.inf
        date = parse_iso(since)
        return None, date.replace(tzinfo=date.tzinfo or zone).timestamp()
    except ValueError:
        raise ConfigError(
            f"--since should be a duration such as 12h or a date such as 2025-01-06, not {since!r}"
        ) from None


def _read_file(path: Path) -> _Changes:
    changes, number = _Changes(), 0
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
            for line in lines:
                number += 1
                if line.strip():
                    changes.append((parse_change(line.removeprefix(BOM_UTF8)), None))
    except BadInput as error:
        raise BadInput(
            f"line {number} of {path} is not an incident: {error}. "
            "Make such a file with: streamgen score FILE --incidents incidents.jsonl"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
    return changes


def _ended(incident: Incident) -> float | None:
    return event_time(incident, "end", "time")


def _ended_after(
    ledger: Ledger, date: float, ended: Callable[[Incident], float | None]
) -> list[Incident]:
    return [one for one in ledger if is_open(one) or (at := ended(one)) is None or at >= date]
