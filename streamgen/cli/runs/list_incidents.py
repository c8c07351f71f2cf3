"""`streamgen incidents`: choosing incidents from a topic or a file, and printing them."""

import gzip
import math
import sys
import time
import zlib
from collections.abc import Callable
from datetime import UTC, tzinfo
from pathlib import Path

import orjson
from rich.cells import cell_len, set_cell_size

from streamgen.cli.pipeline_file import secretive_pipeline
from streamgen.core.durations import parse_duration
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.times import find_zone, format_time, parse_iso
from streamgen.pipeline.incidents.ledger import (
    Incident,
    Ledger,
    event_time,
    is_open,
    parse_change,
    reaches,
    severity,
)
from streamgen.pipeline.wording import duration

_HEADINGS = ("ID", "STATUS", "SEVERITY", "START (UTC)", "LASTED", "KEY", "MESSAGE")
_WIDEST_COLUMN = 40


def list_incidents(
    source: Path, since: str | None, only_open: bool, only_critical: bool, as_json: bool
) -> None:
    """Print the open incidents, and those that ended within `since`."""
    is_pipeline = source.suffix.lower() in (".yaml", ".yml")
    chosen = _from_topic(source, since) if is_pipeline else _from_file(source, since)
    if only_open:
        chosen = list(filter(is_open, chosen))
    if only_critical:
        chosen = [incident for incident in chosen if reaches(incident, "critical")]
    if as_json:
        sys.stdout.buffer.writelines(orjson.dumps(incident) + b"\n" for incident in chosen)
    elif chosen:
        _print_table([_HEADINGS, *map(_row, chosen)])
    else:
        print("no incidents", file=sys.stderr)


def _from_topic(pipeline: Path, since: str | None) -> list[Incident]:
    from streamgen.kafka.admin.incident_log import read_incidents

    with secretive_pipeline(pipeline) as config:
        span, date = _read_since(since, find_zone(config.events.timezone))
        ledger = read_incidents(config)
    if span is None:
        return _ended_after(ledger, date, _ended)
    # By the time of writing, so that nothing is hidden by a backlog or a device's wrong clock.
    return _ended_after(ledger, time.time() - span, lambda ended: ledger.written(ended["id"]))


def _from_file(path: Path, since: str | None) -> list[Incident]:
    span, date = _read_since(since, UTC)
    ledger = _read_file(path)
    times = [at for one in ledger if (at := event_time(one, "time", "end", "start")) is not None]
    if span is not None and times:
        # One wrong clock must not push the rest out of view.
        date = max([at for at in times if at <= time.time()] or times) - span
        print(f"since {_shown(date)} UTC, counted from the file's latest change", file=sys.stderr)
    return _ended_after(ledger, date, _ended)


def _read_since(since: str | None, zone: tzinfo) -> tuple[float | None, float]:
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


def _read_file(path: Path) -> Ledger:
    ledger, number = Ledger(), 0
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
            for line in lines:
                number += 1
                if line.strip():
                    ledger.add(parse_change(line))
    except BadInput as error:
        raise BadInput(
            f"line {number} of {path} is not an incident: {error}. "
            "Make such a file with: streamgen score FILE --incidents incidents.jsonl"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
    return ledger


def _ended(incident: Incident) -> float | None:
    return event_time(incident, "end", "time")


def _ended_after(
    ledger: Ledger, date: float, ended: Callable[[Incident], float | None]
) -> list[Incident]:
    return [one for one in ledger if is_open(one) or (at := ended(one)) is None or at >= date]


def _row(incident: Incident) -> tuple[str, ...]:
    start, end = event_time(incident, "start"), event_time(incident, "end")
    cells = (
        incident["id"],
        "open" if is_open(incident) else incident["status"],
        severity(incident),
        None if start is None else _shown(start),
        None if start is None or end is None else duration(max(end - start, 0)),
        incident.get("key"),
        incident.get("message"),
    )
    # Keys and categories come from events, and must not drive the terminal.
    return tuple(
        "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell or "-")) for cell in cells
    )


def _shown(seconds: float) -> str:
    return format_time(seconds)[:19].replace("T", " ")


def _print_table(rows: list[tuple[str, ...]]) -> None:
    """Nothing is wrapped or cut, so that each line can be searched, and its id and key copied."""
    widths = [min(max(map(cell_len, cells)), _WIDEST_COLUMN) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, widths, strict=True)
        print("  ".join(set_cell_size(c, max(width, cell_len(c))) for c, width in cells).rstrip())
